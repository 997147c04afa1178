"""`Transcriber`, which reads fingerspelling from videos, photos, landmark files and arrays.

It checks a call's options, and a `Reader` does the work. A video's road is `Reader._read_video`.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import chain, compress, groupby, islice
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
from dactylo.spelling.data.dataset import Entry, group_by_file, is_dataset, read_clips, read_entries
from dactylo.spelling.data.files import (
    ClipId,
    check_clip_lengths,
    has_landmarks,
    rate_and_aspect,
    read_landmark_file,
    stored_aspect,
)
from dactylo.spelling.data.folders import list_files
from dactylo.spelling.data.hand_slots import assign_slots, order_left_right
from dactylo.spelling.data.landmarks import FPS, Floats, detected, no_hands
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
from dactylo.spelling.results import (
    Evaluation,
    Sketch,
    Transcript,
    attach_sketch,
)
from dactylo.spelling.streaming import Stream
from dactylo.spelling.video.tracking import Footage, TrackedVideo, Tracking, track_one

_NO_HAND = "no hand was found"
_NO_LETTER = "no letter was read"
_LOOKAHEAD_FRAMES = 4 * MAX_WINDOW_FRAMES
"""So much of a video is tracked before it is read, as its first word may not show what is up."""

OnError = Callable[[Exception], object]


class Source(NamedTuple):
    """A clip of raw landmarks with its `fps` and `aspect`, or else `Footage` to track."""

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
            return open_reader(self, alternatives, True, **options).read(array)
        with open_reader(self, alternatives, True, **options) as reader:
            first, *others = islice(reader.read_paths([Path(source)], fps, aspect, _raise), 2)
        if others:
            raise DactyloError(f"{source} has several clips. Read them with transcribe_all.")
        return first

    @takes_options
    def transcribe_all(
        self,
        source: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        *,
        fps: float = FPS,
        aspect: float = 1.0,
        alternatives: int = 0,
        keep_hands: bool = False,
        on_error: OnError | None = None,
        **options: Unpack[DecodingOptions],
    ) -> Iterator[Transcript]:
        """Read every clip of files, data sets, or plain folders of such files, in order.

        With `keep_hands`, each transcript keeps its hands for an MP4, as that of `transcribe` does.
        With `on_error`, a file or a data set that cannot be read is passed over, and its error is
        passed to that function.
        """
        paths = map(Path, [source] if isinstance(source, str | os.PathLike) else source)
        with open_reader(self, alternatives, keep_hands, **options) as reader:
            yield from reader.read_paths(paths, fps, aspect, on_error or _raise)

    @takes_options
    def stream(self, *, alternatives: int = 0, **options: Unpack[DecodingOptions]) -> Stream:
        """Start a stream, which takes live frames with their times and returns the text so far."""
        return Stream(configure_decoder(self._decoder, alternatives, **options), self._hand_model)


def open_reader(
    transcriber: Transcriber,
    alternatives: int = 0,
    keep_hands: bool = False,
    **options: Unpack[DecodingOptions],
) -> "Reader":
    """Return a model's reader with these options, or refuse them."""
    decoder = configure_decoder(transcriber._decoder, alternatives, **options)
    return Reader(decoder, transcriber._hand_model, transcriber._is_asl, keep_hands)


class _Reading(NamedTuple):
    decoded: Decoded
    why_empty: str
    """What to note if there is no text."""
    doubt: str | None
    frames: list[Floats]
    """The hands from time 0, in parts. Those of a video are left out unless they are kept."""


class Reader:
    """Reads sources with one decoder. Use it in a `with` block, whose end stops the tracking."""

    def __init__(
        self, decoder: Decoder, hand_model: Path | None, is_asl: bool, keep_hands: bool
    ) -> None:
        self.decoder, self._hand_model, self._is_asl = decoder, hand_model, is_asl
        self._keep_hands, self._tracking = keep_hands, Tracking([])

    def read(self, source: Source, tracking: Tracking | None = None) -> Transcript:
        """Transcribe a source. Footage is the next file of `tracking`, if that is given."""
        if source.clip:
            reading = self._read_landmarks(self.load(source), source.fps)
        else:
            with tracking.next() if tracking else self._track(source) as video:
                reading = self._read_photo(video) if video.is_photo else self._read_video(video)
        transcript = self._transcript(source, reading)
        if self._keep_hands:
            attach_sketch(transcript, Sketch(np.concatenate(reading.frames), source.fps))
        return transcript

    def _transcript(self, source: Source, reading: _Reading) -> Transcript:
        """If the text is empty or in doubt, note why and log a warning."""
        decoded, why_empty, doubt, _ = reading
        path = None if source.path is None else str(source.path)
        name = (path or "The clip") + ("" if source.id is None else f", clip {source.id}")
        best, *_ = ranked = decoded.ranked()
        alternatives = tuple([each for each in ranked if each.text][: self.decoder.alternatives])
        if doubt:
            logger.warning(f"{name}: {doubt}.")
        if characters := tuple(decoded.characters):
            text, words = decoded.text, decoded.words
            return Transcript(
                path, source.id, text, best.confidence, characters, doubt, alternatives, words
            )
        note = NOTHING_FITS if self.decoder.only_words and decoded.is_rejected else why_empty
        logger.warning(f"{name}: {note}, so the text is empty.")
        return Transcript(path, source.id, "", 0.0, (), note, alternatives)

    def load(self, source: Source, whole: bool = False) -> Clip:
        """Return a preprocessed, upright clip, with the times of its transcript.

        Of a video that is one window and a frame more, unless it is wanted `whole`.
        """
        stable_slots = self.decoder.architecture.stable_slots
        orientation = Orientation(self._is_asl, self.decoder)
        if source.clip:
            clip = preprocess(source.clip, source.fps, source.aspect, stable_slots)
            return orientation.upright(clip, source.aspect)
        with self._track(source) as video:
            parts = chain([no_hands(video.first_frame)], video.frames())
            clip = next(_in_blocks(parts, None if whole else MAX_WINDOW_FRAMES + 1))
        return self._in_slots(clip if video.is_photo else orientation.upright(clip, video.aspect))

    def read_paths(
        self, paths: Iterable[Path], fps: float, aspect: float, on_error: OnError
    ) -> Iterator[Transcript]:
        """Read files, data sets and plain folders, in order."""
        for is_file, group in groupby(paths, _is_plain_file):
            if is_file:
                yield from self._read_files(list(group), fps, aspect, on_error)
                continue
            for path in group:
                try:
                    if is_dataset(path):
                        yield from self.read_entries(read_entries(path, fps=fps, aspect=aspect))
                        continue
                    files = list_files(path)
                except (DactyloError, OSError) as error:
                    on_error(error)
                else:
                    yield from self._read_files(files, fps, aspect, on_error)

    def _read_files(
        self, files: Sequence[Path], fps: float, aspect: float, on_error: OnError
    ) -> Iterator[Transcript]:
        is_filmed = list(map(_is_filmed, files))
        with self._track_ahead(map(Footage, compress(files, is_filmed))) as tracking:
            for file, filmed in zip(files, is_filmed, strict=True):
                try:
                    sources = [Source(file)] if filmed else self.sources_in(file, fps, aspect)
                    yield from (self.read(source, tracking) for source in sources)
                except (DactyloError, OSError) as error:
                    on_error(error)

    def read_entries(self, entries: Sequence[Entry]) -> Iterator[Transcript]:
        """Read a data set's rows, in order."""
        footage = (
            Footage(path, entries[position].fps)
            for path, positions in group_by_file(entries).items()
            if _is_filmed(path)
            for position in positions
        )
        # Clips arrive grouped by file, so each transcript waits until it is next in order.
        finished, next_position = {}, 0
        with self._track_ahead(footage) as tracking:
            for position, source in self.sources_of(entries):
                finished[position] = self.read(source, tracking)
                while next_position in finished:
                    yield finished.pop(next_position)
                    next_position += 1

    def evaluate(self, entries: Sequence[Entry]) -> Evaluation:
        """Read a data set's rows, and score the texts against their phrases."""
        alphabet, predictions = self.decoder.alphabet, []
        if unreadable := [char for each in entries for char in each.phrase if char not in alphabet]:
            logger.warning(
                f"The model's alphabet lacks {''.join(sorted(set(unreadable)))!r}, "
                f"so {pluralize(len(unreadable), 'character')} will be scored as wrong."
            )
        with progress("Evaluating") as update:
            for entry, transcript in zip(entries, self.read_entries(entries), strict=True):
                text = transcript.text
                if self.decoder.only_words:
                    text = _as_phrase(text, entry.phrase, alphabet)
                predictions.append(score_prediction(entry.phrase, text, entry.signer, entry.origin))
                update(len(predictions) / len(entries), "")
        return evaluate_predictions(predictions)

    def sources_in(self, path: Path, fps: float, aspect: float) -> list[Source]:
        if not has_landmarks(path):
            return [Source(path)]
        check_fps(fps)
        check_clip_lengths(path, fps)
        fps, aspect = rate_and_aspect(path, fps, aspect)
        aspect = (kind_of(path) is Kind.PARQUET and stored_aspect(path)) or aspect
        clips = read_landmark_file(path, self.decoder.architecture.reads_body)
        return [Source(path, name, clip, fps, aspect) for name, clip in clips.items()]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._tracking.close()

    def sources_of(self, entries: Sequence[Entry]) -> Iterator[tuple[int, Source]]:
        for position, clip in read_clips(entries, self.decoder.architecture.reads_body):
            entry = entries[position]
            fps, aspect = rate_and_aspect(entry.path, entry.fps, entry.aspect)
            yield position, Source(entry.path, entry.id, clip, fps, aspect)

    def _track(self, source: Source) -> AbstractContextManager[TrackedVideo]:
        assert source.path
        return track_one(Footage(source.path, source.fps), self._hand_model)

    def _track_ahead(self, files: Iterable[Footage]) -> Tracking:
        """The caller may be a generator that is left halfway, so the reader stops this too."""
        self._tracking = Tracking(files, self._hand_model)
        return self._tracking

    def _in_slots(self, tracked: Clip) -> Clip:
        is_stable = self.decoder.architecture.stable_slots
        return tracked if is_stable else Clip(order_left_right(tracked.frames))

    def _read_landmarks(self, clip: Clip, fps: float) -> _Reading:
        decoded, checker = self.decoder.read(clip), InputChecker(self.decoder)
        stable_slots = self.decoder.architecture.stable_slots
        frames = clip.frames if stable_slots else assign_slots(clip.frames)
        for start in range(0, len(frames), MAX_WINDOW_FRAMES):
            checker.add_phrase(frames[start : start + MAX_WINDOW_FRAMES])
        why_empty = (
            _NO_LETTER if detected(frames).any() else _NO_HAND if len(frames) else "no frames"
        )
        return _Reading(decoded, why_empty, checker.note(fps), [clip.frames])

    def _read_video(self, video: TrackedVideo) -> _Reading:
        segmenter, checker = PhraseSegmenter(self.decoder), InputChecker(self.decoder)
        segmenter.skip(video.first_frame)
        kept = [no_hands(video.first_frame)] if self._keep_hands else []
        for recording in video.recordings():
            orientation = Orientation(self._is_asl, self.decoder)
            for block in _in_blocks(recording, _LOOKAHEAD_FRAMES):
                frames = orientation.upright(block, video.aspect).frames
                segmenter.push(frames)
                checker.push(frames)
                if self._keep_hands:
                    kept.append(block.frames)
            segmenter.end_phrase()
            checker.end_phrase()
        decoded = segmenter.finish()
        why_empty = _NO_LETTER if segmenter.saw_a_hand else _NO_HAND
        return _Reading(decoded, why_empty, checker.note(video.fps), kept)

    def _read_photo(self, photo: TrackedVideo) -> _Reading:
        held = self._in_slots(Clip(photo.all_frames()))
        if not detected(held.frames).any():
            return _Reading(Decoded(), _NO_HAND, None, [held.frames])
        return _Reading(self.decoder.read_letter(held), _NO_LETTER, None, [held.frames])


def _raise(error: Exception) -> None:
    raise error


def _is_plain_file(path: Path) -> bool:
    with suppress(OSError):  # reading it will say so
        return not (path.is_dir() or is_dataset(path))
    return True


def _is_filmed(path: Path) -> bool:
    with suppress(OSError):  # tracking it will say so
        return not has_landmarks(path)
    return True


def _in_blocks(parts: Iterable[Floats], size: int | None) -> Iterator[Clip]:
    """Gather a video's frames in clips of `size`, and a shorter last one."""
    frames = chain.from_iterable(parts)
    while block := list(islice(frames, size)):
        yield Clip(np.array(block))


def _as_phrase(listed: str, phrase: str, alphabet: str) -> str:
    """Write an entry of a word list as a phrase is written, so that Mary-Jane equals mary jane."""
    is_match = letters_of(listed, alphabet) == letters_of(phrase, alphabet)
    return phrase if listed and is_match else as_spelled(listed, alphabet)
