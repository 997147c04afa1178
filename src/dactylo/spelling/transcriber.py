"""`Transcriber`, which reads fingerspelling from videos, photos, landmark files and arrays.

It checks a call's options, and a `Reader` does the work. A video's road is `Reader._read_video`.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from dactylo.errors import DactyloError, logger, pluralize
from dactylo.kinds import Kind, kind_of
from dactylo.modeldir import ModelFolder
from dactylo.options import takes_options
from dactylo.progress import progress
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.arrays import as_clip, check_fps, preprocess
from dactylo.spelling.data.clip import MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.dataset import Entry, is_dataset, read_clips, read_entries
from dactylo.spelling.data.files import (
    ClipId,
    check_clip_lengths,
    has_landmarks,
    read_landmark_file,
    stored_aspect,
)
from dactylo.spelling.data.folders import list_files
from dactylo.spelling.data.hand_slots import assign_slots, order_left_right
from dactylo.spelling.data.landmarks import FPS, Floats, detected
from dactylo.spelling.decoding.decoder import Decoded, Decoder
from dactylo.spelling.decoding.only_words import NOTHING_FITS
from dactylo.spelling.decoding.options import (
    DecodingOptions,
    configure_decoder,
    require_beam_search,
)
from dactylo.spelling.decoding.phrases import PhraseSegmenter
from dactylo.spelling.decoding.vocabulary import (
    Vocabulary,
    Words,
    as_spelled,
    as_vocabulary,
    letters_of,
)
from dactylo.spelling.inference import load_decoder
from dactylo.spelling.input_checks import InputChecker
from dactylo.spelling.metrics import evaluate_predictions, score_prediction
from dactylo.spelling.orientation import Orientation
from dactylo.spelling.replay import Replay, make_replay
from dactylo.spelling.results import Evaluation, Prediction, Transcript, words_of
from dactylo.spelling.streaming import Stream
from dactylo.spelling.video.photos import PhotoReader, is_photo
from dactylo.spelling.video.tracker import open_video

_NO_HAND = "no hand was found"
_NO_LETTER = "no letter was read"
_LOOKAHEAD_FRAMES = 4 * MAX_WINDOW_FRAMES
"""So much of a video is tracked before it is read, as its first word may not show what is up."""


class Source(NamedTuple):
    """A clip of raw landmarks with its `fps` and `aspect`, or else a video or photo to track."""

    path: Path | None
    id: ClipId = None
    clip: Clip | None = None
    fps: float = FPS
    aspect: float = 1.0


class Transcriber:
    """A fingerspelling model, ready to read. Get one from `dactylo.load`."""

    def __init__(self, folder: ModelFolder, hand_model: Path | None = None) -> None:
        self.folder, self._decoder = folder, load_decoder(folder)
        self._hand_model, self._is_asl = hand_model, folder.read(SpellingManifest).is_asl

    @property
    def alphabet(self) -> str:
        """The characters that the model can output."""
        return str(self._decoder.alphabet)

    def vocabulary(self, words: Words) -> Vocabulary:
        """Prepare a word list once, to pass as `words` to many calls."""
        require_beam_search(self._decoder.architecture, "words")
        return as_vocabulary(words, self.alphabet)

    @takes_options
    def transcribe(
        self,
        source: str | os.PathLike[str] | ArrayLike,
        *,
        fps: float = FPS,
        aspect: float = 1.0,
        alternatives: int = 0,
        **options: Unpack[DecodingOptions],
    ) -> Transcript:
        """Read one clip: a video, a photo of one letter, a landmark file, or an array.

        An array holds MediaPipe's coordinates, NaN where there is no hand, and z is optional:
        `[frames, 21, 3]` for one hand, `[frames, 2, 21, 3]` for two, `[frames, 543, 3]` for
        Holistic's points, or any of these flattened to one row for each frame.

        `fps` and `aspect`, the picture's width over its height, describe landmarks. A video
        carries its own. `alternatives` is how many of the likeliest texts to list, with the best.
        """
        if not isinstance(source, str | os.PathLike):
            array = Source(None, None, as_clip(source), fps, aspect)
            return open_reader(self, alternatives, **options).read(array)
        first, *others = islice(
            self.transcribe_all(
                source, fps=fps, aspect=aspect, alternatives=alternatives, **options
            ),
            2,
        )
        if others:
            raise DactyloError(f"{source} has several clips. Read them with transcribe_all.")
        return first

    @takes_options
    def transcribe_all(
        self,
        source: str | os.PathLike[str],
        *,
        fps: float = FPS,
        aspect: float = 1.0,
        alternatives: int = 0,
        on_error: Callable[[Exception], object] | None = None,
        **options: Unpack[DecodingOptions],
    ) -> Iterator[Transcript]:
        """Read every clip of a file, a data set, or a plain folder of such files, in order.

        With `on_error`, a file of a plain folder that cannot be read is passed over, and its error
        is passed to that function.
        """
        path = Path(source)
        with open_reader(self, alternatives, **options) as reader:
            if is_dataset(path):
                yield from reader.read_entries(read_entries(path, fps=fps, aspect=aspect))
                return
            for file in list_files(path) if path.is_dir() else [path]:
                try:
                    yield from map(reader.read, reader.sources_in(file, fps, aspect))
                except (DactyloError, OSError) as error:
                    if not on_error:
                        raise
                    on_error(error)

    @takes_options
    def stream(self, *, alternatives: int = 0, **options: Unpack[DecodingOptions]) -> Stream:
        """Start a stream, which takes live frames with their times and returns the text so far."""
        return Stream(configure_decoder(self._decoder, alternatives, **options), self._hand_model)


def open_reader(
    transcriber: Transcriber, alternatives: int = 0, **options: Unpack[DecodingOptions]
) -> "Reader":
    """Return a model's reader with these options, or refuse them."""
    decoder = configure_decoder(transcriber._decoder, alternatives, **options)
    return Reader(decoder, transcriber._hand_model, transcriber._is_asl)


class _Reading(NamedTuple):
    decoded: Decoded
    why_empty: str
    """What to note if there is no text."""
    doubt: str | None


class Reader:
    """Reads sources with one decoder. Use it in a `with` block, which frees the hand tracker."""

    def __init__(self, decoder: Decoder, hand_model: Path | None, is_asl: bool) -> None:
        self._decoder, self._hand_model, self._is_asl = decoder, hand_model, is_asl
        self._photos = PhotoReader(hand_model)

    def read(self, source: Source) -> Transcript:
        """Transcribe a source. If its text is empty or in doubt, note why and log a warning."""
        if source.clip:
            decoded, why_empty, doubt = self._read_landmarks(self.load(source), source.fps)
        elif source.path and not is_photo(source.path):
            decoded, why_empty, doubt = self._read_video(source.path)
        else:
            decoded, why_empty, doubt = self._read_photo(self.load(source))

        path = None if source.path is None else str(source.path)
        name = (path or "The clip") + ("" if source.id is None else f", clip {source.id}")
        best, *_ = ranked = decoded.ranked()
        alternatives = tuple([each for each in ranked if each.text][: self._decoder.alternatives])
        if doubt:
            logger.warning(f"{name}: {doubt}.")
        if characters := tuple(decoded.characters):
            text, words = decoded.text, words_of(characters, decoded.hypotheses)
            return Transcript(
                path, source.id, text, best.confidence, characters, doubt, alternatives, words
            )
        note = NOTHING_FITS if self._decoder.only_words and decoded.is_rejected else why_empty
        logger.warning(f"{name}: {note}, so the text is empty.")
        return Transcript(path, source.id, "", 0.0, (), note, alternatives)

    def load(self, source: Source) -> Clip:
        """Return a preprocessed, upright clip. Of a video, that is one window and a frame more."""
        stable_slots = self._decoder.architecture.stable_slots
        orientation = Orientation(self._is_asl, self._decoder)
        if source.clip:
            clip = preprocess(source.clip, source.fps, source.aspect, stable_slots)
            return orientation.upright(clip, source.aspect)
        assert source.path
        if is_photo(source.path):
            hands = self._photos.read(source.path).held().frames
        else:
            with open_video(source.path, self._hand_model) as video:
                first = next(_in_blocks(video.frames(), MAX_WINDOW_FRAMES + 1))
            hands = orientation.upright(first, video.aspect).frames
        return Clip(hands if stable_slots else order_left_right(hands))

    def read_entries(self, entries: Sequence[Entry]) -> Iterator[Transcript]:
        """Read a data set's rows, in order."""
        # Clips arrive grouped by file, so each transcript waits until it is next in order.
        finished, next_position = {}, 0
        for position, source in self._sources_of(entries):
            finished[position] = self.read(source)
            while next_position in finished:
                yield finished.pop(next_position)
                next_position += 1

    def evaluate(self, entries: Sequence[Entry]) -> Evaluation:
        """Read a data set's rows, and score the texts against their phrases."""
        alphabet, predictions = self._decoder.alphabet, []
        if unreadable := [char for each in entries for char in each.phrase if char not in alphabet]:
            logger.warning(
                f"The model's alphabet lacks {''.join(sorted(set(unreadable)))!r}, "
                f"so {pluralize(len(unreadable), 'character')} will be scored as wrong."
            )
        with progress("Evaluating") as update:
            for entry, transcript in zip(entries, self.read_entries(entries), strict=True):
                text = transcript.text
                if self._decoder.only_words:
                    text = _as_phrase(text, entry.phrase, alphabet)
                predictions.append(score_prediction(entry.phrase, text, entry.signer, entry.origin))
                update(len(predictions) / len(entries), "")
        return evaluate_predictions(predictions)

    def replay(self, entry: Entry, prediction: Prediction) -> Replay:
        """Return a data set row's hand with the model's probabilities at each step."""
        ((_, source),) = self._sources_of([entry])
        return make_replay(self._decoder, self.load(source), prediction)

    def load_first(self, path: Path) -> Clip:
        """Load a video or a photo, or the first clip of a file or data set."""
        if is_dataset(path) or path.is_dir():
            entries = read_entries(path)
            ((_, first),), count = self._sources_of(entries[:1]), len(entries)
        else:
            sources = self.sources_in(path, FPS, 1.0)
            first, count = sources[0], len(sources)
        if count > 1:
            logger.warning(f"{path} has {count:,} clips. This is the first.")
        return self.load(first)

    def sources_in(self, path: Path, fps: float, aspect: float) -> list[Source]:
        if not has_landmarks(path):
            return [Source(path)]
        check_fps(fps)
        check_clip_lengths(path, fps)
        aspect = (kind_of(path) is Kind.PARQUET and stored_aspect(path)) or aspect
        clips = read_landmark_file(path, self._decoder.architecture.reads_body)
        return [Source(path, name, clip, fps, aspect) for name, clip in clips.items()]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._photos.close()

    def _sources_of(self, entries: Sequence[Entry]) -> Iterator[tuple[int, Source]]:
        for position, clip in read_clips(entries, self._decoder.architecture.reads_body):
            entry = entries[position]
            yield position, Source(entry.path, entry.id, clip, entry.fps, entry.aspect)

    def _read_landmarks(self, clip: Clip, fps: float) -> _Reading:
        decoded, checker = self._decoder.read(clip), InputChecker(self._decoder)
        stable_slots = self._decoder.architecture.stable_slots
        frames = clip.frames if stable_slots else assign_slots(clip.frames)
        for start in range(0, len(frames), MAX_WINDOW_FRAMES):
            checker.add_phrase(frames[start : start + MAX_WINDOW_FRAMES])
        why_empty = (
            _NO_LETTER if detected(frames).any() else _NO_HAND if len(frames) else "no frames"
        )
        return _Reading(decoded, why_empty, checker.note(fps))

    def _read_video(self, path: Path) -> _Reading:
        segmenter, checker = PhraseSegmenter(self._decoder), InputChecker(self._decoder)
        with open_video(path, self._hand_model) as video:
            segmenter.skip(video.first_frame)
            for recording in video.recordings():
                orientation = Orientation(self._is_asl, self._decoder)
                for block in _in_blocks(recording, _LOOKAHEAD_FRAMES):
                    frames = orientation.upright(block, video.aspect).frames
                    segmenter.push(frames)
                    checker.push(frames)
                segmenter.end_phrase()
                checker.end_phrase()
        decoded = segmenter.finish()
        why_empty = _NO_LETTER if segmenter.saw_a_hand else _NO_HAND
        return _Reading(decoded, why_empty, checker.note(video.fps))

    def _read_photo(self, held: Clip) -> _Reading:
        if not detected(held.frames).any():
            return _Reading(Decoded(), _NO_HAND, None)
        return _Reading(self._decoder.read_letter(held), _NO_LETTER, None)


def _in_blocks(parts: Iterable[Floats], size: int) -> Iterator[Clip]:
    """Gather a video's frames in clips of `size`, and a shorter last one."""
    frames = chain.from_iterable(parts)
    while block := list(islice(frames, size)):
        yield Clip(np.array(block))


def _as_phrase(listed: str, phrase: str, alphabet: str) -> str:
    """Write an entry of a word list as a phrase is written, so that Mary-Jane equals mary jane."""
    is_match = letters_of(listed, alphabet) == letters_of(phrase, alphabet)
    return phrase if listed and is_match else as_spelled(listed, alphabet)
