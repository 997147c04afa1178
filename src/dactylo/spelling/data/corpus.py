"""Loads a data set of any size through the cache, and reports the clips that cannot be used."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dactylo.errors import DactyloError, abbreviate, pluralize
from dactylo.progress import progress
from dactylo.spelling.data.arrays import preprocess
from dactylo.spelling.data.cache import CachedFile, ClipCache, Span
from dactylo.spelling.data.clip import MAX_TRAINING_FRAMES, Clip, frames_at_model_rate
from dactylo.spelling.data.dataset import Entry, Origin, find_clip, group_by_file
from dactylo.spelling.data.hand_slots import order_left_right
from dactylo.spelling.data.landmark_files import check_clip_lengths, has_landmarks
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.models.base import Architecture


@dataclass(frozen=True, slots=True)
class CachedClip:
    """A handle to a clip in the cache. It is small, as a corpus keeps one for every clip."""

    name: str
    phrase: str
    signer: str | None
    fps: float
    aspect: float
    tracked: bool
    """Whether it came from a video, and so has no labels for left and right."""
    file: CachedFile
    span: Span
    origin: Origin

    @property
    def length(self) -> int:
        """The number of frames after resampling to 30 fps."""
        return frames_at_model_rate(self.span.frames, self.fps)

    def load(self, architecture: Architecture) -> Clip:
        """Load the clip, preprocessed as `Transcriber` would for this architecture."""
        clip, stable_slots = self.file.clip(self.span), architecture.stable_slots
        clip = replace(clip, phrase=self.phrase, signer=self.signer)
        if self.tracked:
            return clip if stable_slots else replace(clip, frames=order_left_right(clip.frames))
        clip = clip if architecture.reads_body else replace(clip, body=None)
        return preprocess(clip, self.fps, self.aspect, stable_slots)

    def why_unlearnable(self, architecture: Architecture) -> str | None:
        """Say why a model of this architecture cannot learn from the clip, or return None."""
        if self.length > MAX_TRAINING_FRAMES:
            return f"longer than {MAX_TRAINING_FRAMES // FPS} seconds"
        reason = architecture.why_unlearnable(self.phrase, self.length)
        return reason or (None if self.span.with_hand else "without a hand")


@dataclass(frozen=True)
class Problem:
    """A `cause` and the clips that it affects, each named by its `sequence_id` or its row."""

    cause: str
    clips: tuple[str, ...]

    def __str__(self) -> str:
        return f"{pluralize(len(self.clips), 'clip')} {self.cause} ({abbreviate(self.clips)})"


@dataclass
class Corpus:
    clips: list[CachedClip] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """The clips that could not be read."""
    lacking: dict[Path, list[str]] = field(default_factory=dict)
    """The missing columns of the lips and arms, for each landmark file that lacks some."""


def load_corpus(entries: Sequence[Entry], cache: ClipCache) -> Corpus:
    """Bring the entries' files into the cache. An unreadable file loses only its own clips."""
    corpus, by_position, files = Corpus(), {}, group_by_file(entries)
    if cache.hand_model and not all(map(has_landmarks, files)) and cache.tracker_error:
        raise DactyloError(cache.tracker_error)
    with progress("Preparing clips") as advance:
        for done, (path, positions) in enumerate(files.items()):
            advance(done / len(files), f"{done:,} of {pluralize(len(files), 'file')}")
            try:
                check_clip_lengths(path, max(entries[position].fps for position in positions))
                file, spans = cache.open(path)
            except DactyloError as error:
                names = tuple(_clip_name(entries[position]) for position in positions)
                corpus.problems.append(Problem(f"unread, as {str(error).rstrip('.')}", names))
                continue
            absent = []
            for position in positions:
                entry = entries[position]
                if span := find_clip(entry, spans):
                    by_position[position] = _cached_clip(entry, file, span)
                else:
                    absent.append(_clip_name(entry))
            if absent:
                corpus.problems.append(Problem(f"that {path} has no frames for", tuple(absent)))
            if file.lacking:
                corpus.lacking[path] = file.lacking
    corpus.clips = [by_position[position] for position in sorted(by_position)]
    return corpus


def unlearnable_clips(clips: Iterable[CachedClip], architecture: Architecture) -> list[Problem]:
    """Group the clips that a model of this architecture cannot learn from by cause."""
    names = defaultdict(list)
    for clip in clips:
        if cause := clip.why_unlearnable(architecture):
            names[cause].append(clip.name)
    return [Problem(cause, tuple(clips)) for cause, clips in names.items()]


def _cached_clip(entry: Entry, file: CachedFile, span: Span) -> CachedClip:
    tracked = not has_landmarks(entry.path)
    fps = FPS if tracked else entry.fps
    name, origin = _clip_name(entry), entry.origin
    return CachedClip(
        name, entry.phrase, entry.signer, fps, entry.aspect, tracked, file, span, origin
    )


def _clip_name(entry: Entry) -> str:
    return f"row {entry.row.number}" if entry.id is None else str(entry.id)
