"""`Transcriber`, which reads fingerspelling from videos, landmark files and arrays."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from dactylo.errors import DactyloError, logger
from dactylo.modeldir import ModelFolder
from dactylo.spelling.data.arrays import as_clip, preprocess
from dactylo.spelling.data.clip import MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.dataset import Entry, is_dataset, read_clips, read_entries
from dactylo.spelling.data.hand_slots import order_left_right
from dactylo.spelling.data.landmarks import FPS, POINTS, detected
from dactylo.spelling.data.parquet import ClipId, is_parquet, read_landmarks
from dactylo.spelling.decoding.decoder import Decoder
from dactylo.spelling.decoding.hypotheses import Decoded
from dactylo.spelling.decoding.only_words import NOTHING_FITS
from dactylo.spelling.decoding.options import (
    DecodingArguments,
    configure_decoder,
    require_beam_search,
)
from dactylo.spelling.decoding.phrases import PhraseSegmenter
from dactylo.spelling.decoding.vocabulary import Vocabulary, Words, as_vocabulary
from dactylo.spelling.inference import load_decoder
from dactylo.spelling.replay import Replay, make_replay
from dactylo.spelling.results import Prediction, Transcript
from dactylo.spelling.streaming import Stream
from dactylo.spelling.video.tracker import track


class Transcriber:
    """A fingerspelling model, ready to read. Get one from `dactylo.load`."""

    def __init__(self, folder: ModelFolder, hand_model: Path | None = None) -> None:
        self.folder, self._decoder = folder, load_decoder(folder)
        self._hand_model = hand_model

    @property
    def alphabet(self) -> str:
        """The characters that the model can output."""
        return str(self._decoder.alphabet)

    def vocabulary(self, words: Words) -> Vocabulary:
        """Prepare a word list once, to pass as `words` to many calls."""
        require_beam_search(self._decoder.architecture, "words")
        return as_vocabulary(words, self.alphabet)

    def transcribe(
        self,
        source: str | os.PathLike[str] | ArrayLike,
        *,
        fps: float = FPS,
        aspect: float = 1.0,
        words: Words | None = None,
        **decoding: Unpack[DecodingArguments],
    ) -> Transcript:
        """Read one clip: a video, a Parquet file of one clip, or an array of landmarks.

        An array holds MediaPipe's coordinates, NaN where there is no hand, and z is optional:
        `[frames, 21, 3]` for one hand, `[frames, 2, 21, 3]` for two, `[frames, 543, 3]` for
        Holistic's points, or Kaggle's columns as `[frames, 126]` or `[frames, 1629]`.

        `fps` and `aspect`, the picture's width over its height, describe landmarks. A video
        carries its own. `words` are preferred where the model is in doubt.

        `language` chooses the prior: "en", "none", or by default the model's own. With
        `only_words`, each phrase is one line of `words`, as it is listed, or nothing if no line
        fits. `alternatives` is how many of the likeliest texts to list, the best one included.
        """
        if not isinstance(source, str | os.PathLike):
            return _transcribe_clip(
                None,
                None,
                as_clip(source),
                fps,
                aspect,
                configure_decoder(self._decoder, words, **decoding),
            )
        first, *others = islice(
            self.transcribe_all(source, fps=fps, aspect=aspect, words=words, **decoding), 2
        )
        if others:
            raise DactyloError(f"{source} has several clips. Read them with transcribe_all.")
        return first

    def transcribe_all(
        self,
        source: str | os.PathLike[str],
        *,
        fps: float = FPS,
        aspect: float = 1.0,
        words: Words | None = None,
        **decoding: Unpack[DecodingArguments],
    ) -> Iterator[Transcript]:
        """Read every clip of a data set folder, a Parquet file or a video, in order."""
        path = Path(source)
        if is_dataset(path):
            yield from self.transcribe_entries(
                read_entries(path, fps=fps, aspect=aspect), words, **decoding
            )
        elif is_parquet(path):
            decoder = configure_decoder(self._decoder, words, **decoding)
            for clip_id, clip in read_landmarks(path, decoder.architecture.reads_body).items():
                yield _transcribe_clip(path, clip_id, clip, fps, aspect, decoder)
        else:
            yield self._transcribe_video(
                path, None, configure_decoder(self._decoder, words, **decoding)
            )

    def transcribe_entries(
        self,
        entries: Sequence[Entry],
        words: Words | None = None,
        **decoding: Unpack[DecodingArguments],
    ) -> Iterator[Transcript]:
        """Read a data set's rows, in order."""
        decoder = configure_decoder(self._decoder, words, **decoding)
        # Clips arrive grouped by file, so each transcript waits until it is next in order.
        finished, next_position = {}, 0
        for position, clip in read_clips(entries, decoder.architecture.reads_body):
            entry = entries[position]
            if clip is None:
                finished[position] = self._transcribe_video(entry.path, entry.id, decoder)
            else:
                finished[position] = _transcribe_clip(
                    entry.path, entry.id, clip, entry.fps, entry.aspect, decoder
                )
            while next_position in finished:
                yield finished.pop(next_position)
                next_position += 1

    def stream(
        self, *, words: Words | None = None, **decoding: Unpack[DecodingArguments]
    ) -> Stream:
        """Start a stream, which takes live frames with their times and returns the text so far."""
        return Stream(configure_decoder(self._decoder, words, **decoding), self._hand_model)

    def replay(self, entry: Entry, prediction: Prediction) -> Replay:
        """Return a data set row's hand with the model's probabilities at each step."""
        return make_replay(self._decoder, self._load_entry(entry), prediction)

    def first_clip(self, source: str | os.PathLike[str]) -> Clip:
        """Load and preprocess a video, or the first clip of a Parquet file or data set."""
        path, architecture = Path(source), self._decoder.architecture
        if is_dataset(path):
            entries = read_entries(path)
            clip, count = self._load_entry(entries[0]), len(entries)
        elif is_parquet(path):
            clips = list(read_landmarks(path, architecture.reads_body).values())
            clip, count = preprocess(clips[0], FPS, 1, architecture.stable_slots), len(clips)
        else:
            clip, count = self._track_first_window(path), 1
        if count > 1:
            logger.warning(f"{path} has {count:,} clips. This is the first.")
        return clip

    def _load_entry(self, entry: Entry) -> Clip:
        architecture = self._decoder.architecture
        ((_, clip),) = read_clips([entry], architecture.reads_body)
        if clip is None:
            return self._track_first_window(entry.path)
        return preprocess(clip, entry.fps, entry.aspect, architecture.stable_slots)

    def _track_first_window(self, path: Path) -> Clip:
        """Track a video's first window, and one frame more to show whether it goes on."""
        frames = chain.from_iterable(track(path, self._hand_model))
        hands = np.array([*islice(frames, MAX_WINDOW_FRAMES + 1)]).reshape(-1, 2, POINTS, 3)
        return Clip(hands if self._decoder.architecture.stable_slots else order_left_right(hands))

    def _transcribe_video(self, path: Path, clip_id: ClipId, decoder: Decoder) -> Transcript:
        segmenter = PhraseSegmenter(decoder)
        for frames in track(path, self._hand_model):
            segmenter.push(frames)
        return _make_transcript(
            path, clip_id, decoder, segmenter.finish(), segmenter.frames, segmenter.saw_a_hand
        )


def _transcribe_clip(
    path: Path | None, clip_id: ClipId, clip: Clip, fps: float, aspect: float, decoder: Decoder
) -> Transcript:
    clip = preprocess(clip, fps, aspect, decoder.architecture.stable_slots)
    return _make_transcript(
        path, clip_id, decoder, decoder.read(clip), len(clip.frames), detected(clip.frames).any()
    )


def _make_transcript(
    path: Path | None,
    clip_id: ClipId,
    decoder: Decoder,
    decoded: Decoded,
    frames: int,
    any_hand: object,
) -> Transcript:
    """Build a transcript. If it is empty, note why and log a warning."""
    source = None if path is None else str(path)
    best, *_ = ranked = decoded.ranked()
    texts = [each for each in ranked if each.text]
    alternatives = tuple(texts[: decoder.alternatives])
    if characters := tuple(decoded.characters):
        return Transcript(
            source, clip_id, decoded.text, best.confidence, characters, None, alternatives
        )
    if decoder.only_words and decoded.is_rejected:
        note = NOTHING_FITS
    elif any_hand:
        note = "no letter was read"
    elif frames:
        note = "no hand was found"
    else:
        note = "no frames"
    name = (source or "The clip") + ("" if clip_id is None else f", clip {clip_id}")
    logger.warning(f"{name}: {note}, so the text is empty.")
    return Transcript(source, clip_id, "", 0.0, (), note, alternatives)
