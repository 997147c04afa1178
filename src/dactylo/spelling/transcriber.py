"""Fingerspelling to text, from any kind of input."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from dactylo.errors import DactyloError, notes
from dactylo.modeldir import ModelFolder
from dactylo.spelling.clip import LONGEST_WINDOW, Clip
from dactylo.spelling.landmarks import FPS, POINTS, detected
from dactylo.spelling.network import Network
from dactylo.spelling.read.arrays import as_clip, prepare
from dactylo.spelling.read.dataset import Entry, is_dataset, read_entries, stored_clips
from dactylo.spelling.read.parquet import ClipId, is_parquet, read_landmarks
from dactylo.spelling.read.steady import by_side
from dactylo.spelling.reading import Reader, Recording, text_of
from dactylo.spelling.replay import Replay, replay
from dactylo.spelling.results import Character, Prediction, Transcript
from dactylo.spelling.stream import Stream
from dactylo.spelling.video.tracker import track
from dactylo.spelling.vocabulary import Vocabulary, Words, as_vocabulary


class Transcriber:
    """A fingerspelling model, ready to read. Get one from `dactylo.load`."""

    def __init__(self, folder: ModelFolder, hand_model: Path | None = None) -> None:
        self.folder, self._network = folder, Network(folder)
        self._hand_model = hand_model

    @property
    def alphabet(self) -> str:
        """The characters that the model can give."""
        return self._network.alphabet

    def vocabulary(self, words: Words) -> Vocabulary:
        """Prepare a word list once, to pass as `words` to many calls."""
        if self._network.architecture.kind != "ctc":
            raise DactyloError("An encoder-decoder cannot take --words. Use a CTC model.")
        return as_vocabulary(words, self.alphabet)

    def transcribe(
        self,
        source: str | os.PathLike[str] | ArrayLike,
        *,
        fps: float = FPS,
        aspect: float = 1.0,
        words: Words | None = None,
    ) -> Transcript:
        """Read one clip: a video, a Parquet file of one clip, or an array of landmarks.

        An array holds MediaPipe's coordinates, NaN where there is no hand, and z is optional:
        `[frames, 21, 3]` for one hand, `[frames, 2, 21, 3]` for two, `[frames, 543, 3]` for
        Holistic's points, or Kaggle's columns as `[frames, 126]` or `[frames, 1629]`.

        `fps` and `aspect`, the picture's width over its height, describe landmarks. A video
        carries its own. `words` are preferred where the model is in doubt.
        """
        if not isinstance(source, str | os.PathLike):
            return _from_clip(None, None, as_clip(source), fps, aspect, self._reader(words))
        only, *others = islice(self.transcribe_all(source, fps=fps, aspect=aspect, words=words), 2)
        if others:
            raise DactyloError(f"{source} has several clips. Read them with transcribe_all.")
        return only

    def transcribe_all(
        self,
        source: str | os.PathLike[str],
        *,
        fps: float = FPS,
        aspect: float = 1.0,
        words: Words | None = None,
    ) -> Iterator[Transcript]:
        """Read every clip of a data set folder, a Parquet file or a video, in order."""
        path = Path(source)
        if is_dataset(path):
            yield from self.transcribe_entries(read_entries(path, fps=fps, aspect=aspect), words)
        elif is_parquet(path):
            reader = self._reader(words)
            for name, clip in read_landmarks(path, reader.architecture.body).items():
                yield _from_clip(path, name, clip, fps, aspect, reader)
        else:
            yield self._from_video(path, None, self._reader(words))

    def transcribe_entries(
        self, entries: Sequence[Entry], words: Words | None = None
    ) -> Iterator[Transcript]:
        """Read a data set's rows, in order."""
        reader = self._reader(words)
        waiting, due = {}, 0
        for position, clip in stored_clips(entries, reader.architecture.body):
            entry = entries[position]
            if clip is None:
                waiting[position] = self._from_video(entry.path, entry.id, reader)
            else:
                waiting[position] = _from_clip(
                    entry.path, entry.id, clip, entry.fps, entry.aspect, reader
                )
            while due in waiting:
                yield waiting.pop(due)
                due += 1

    def stream(self, *, words: Words | None = None) -> Stream:
        """Read live input: push frames with their times, and read the text so far."""
        return Stream(self._reader(words), self._hand_model)

    def replay(self, entry: Entry, prediction: Prediction) -> Replay:
        """A data set's row beside what the model makes of each moment."""
        return replay(self._reader(None), self._clip_of(entry), prediction)

    def first_clip(self, source: str | os.PathLike[str]) -> Clip:
        """A video, or the first clip of a Parquet file or data set, as the model takes it."""
        path, architecture = Path(source), self._network.architecture
        if is_dataset(path):
            entries = read_entries(path)
            clip, count = self._clip_of(entries[0]), len(entries)
        elif is_parquet(path):
            clips = list(read_landmarks(path, architecture.body).values())
            clip, count = prepare(clips[0], FPS, 1, architecture.steady), len(clips)
        else:
            clip, count = self._tracked(path), 1
        if count > 1:
            notes.warning(f"{path} has {count:,} clips. This is the first.")
        return clip

    def _clip_of(self, entry: Entry) -> Clip:
        architecture = self._network.architecture
        ((_, clip),) = stored_clips([entry], architecture.body)
        if clip is None:
            return self._tracked(entry.path)
        return prepare(clip, entry.fps, entry.aspect, architecture.steady)

    def _tracked(self, path: Path) -> Clip:
        """Enough of a video's start to fill the longest window."""
        frames = chain.from_iterable(track(path, self._hand_model))
        hands = np.array([*islice(frames, LONGEST_WINDOW + 1)]).reshape(-1, 2, POINTS, 3)
        return Clip(hands if self._network.architecture.steady else by_side(hands))

    def _reader(self, words: Words | None) -> Reader:
        vocabulary = None if words is None else self.vocabulary(words)
        return Reader(self._network, self._network.architecture, self.alphabet, vocabulary)

    def _from_video(self, path: Path, clip: ClipId, reader: Reader) -> Transcript:
        recording = Recording(reader)
        for frames in track(path, self._hand_model):
            recording.push(frames)
        return _transcript(path, clip, recording.finish(), recording.frames, recording.saw_a_hand)


def _from_clip(
    path: Path | None, name: ClipId, clip: Clip, fps: float, aspect: float, reader: Reader
) -> Transcript:
    clip = prepare(clip, fps, aspect, reader.architecture.steady)
    return _transcript(path, name, reader.read(clip), len(clip.frames), detected(clip.frames).any())


def _transcript(
    path: Path | None, clip: ClipId, characters: list[Character], frames: int, any_hand: object
) -> Transcript:
    source = None if path is None else str(path)
    if characters:
        confidence = round(fmean(character.confidence for character in characters), 4)
        return Transcript(source, clip, text_of(characters), confidence, tuple(characters))
    note = "no letter was read" if any_hand else "no hand was found" if frames else "no frames"
    name = (source or "The clip") + ("" if clip is None else f", clip {clip}")
    notes.warning(f"{name}: {note}, so the text is empty.")
    return Transcript(source, clip, "", 0.0, (), note)
