"""A data set at any scale: its clips in the cache, and an account of those that are no use."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dactylo.errors import DactyloError, counted, some
from dactylo.progress import progress
from dactylo.spelling.clip import LONGEST_WINDOW, Clip, fits, frames_at_model_rate
from dactylo.spelling.landmarks import FPS
from dactylo.spelling.manifest import Architecture, CtcArchitecture
from dactylo.spelling.read.arrays import prepare
from dactylo.spelling.read.cache import Cache, CachedFile, Span
from dactylo.spelling.read.dataset import Entry, by_file, clip_of
from dactylo.spelling.read.parquet import is_parquet
from dactylo.spelling.read.steady import by_side

LONGEST_TO_TRAIN = 2 * LONGEST_WINDOW


@dataclass(frozen=True, slots=True)
class Stored:
    """A clip in the cache. It is small, as one is held for every clip of a corpus."""

    name: str
    phrase: str
    signer: str | None
    fps: float
    aspect: float
    tracked: bool
    """Whether it came from a video, and so has no labels for left and right."""
    file: CachedFile
    span: Span

    @property
    def length(self) -> int:
        """In frames as models take them."""
        return frames_at_model_rate(self.span.frames, self.fps)

    def load(self, architecture: Architecture) -> Clip:
        """The clip as the readers would give it to a model."""
        clip, steady = self.file.clip(self.span), architecture.steady
        clip = replace(clip, phrase=self.phrase, signer=self.signer)
        if self.tracked:
            return clip if steady else replace(clip, frames=by_side(clip.frames))
        clip = clip if architecture.body else replace(clip, body=None)
        return prepare(clip, self.fps, self.aspect, steady)

    def flaw(self, architecture: Architecture) -> str | None:
        """Why a model of this architecture cannot learn from the clip, if it cannot."""
        if self.length > LONGEST_TO_TRAIN:
            return f"longer than {LONGEST_TO_TRAIN // FPS} seconds"
        if isinstance(architecture, CtcArchitecture):
            if not fits(self.phrase, self.length):
                return "too short for the phrase"
        elif len(self.phrase) >= architecture.positions:
            return f"with a phrase of over {architecture.positions - 1} characters"
        return None if self.span.with_hand else "without a hand"


@dataclass(frozen=True)
class Problem:
    """Clips that share a fault, each by its `sequence_id` or its row."""

    cause: str
    clips: tuple[str, ...]

    def __str__(self) -> str:
        return f"{counted(len(self.clips), 'clip')} {self.cause} ({some(self.clips)})"


@dataclass
class Corpus:
    clips: list[Stored] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """The clips that could not be read."""
    lacking: dict[Path, list[str]] = field(default_factory=dict)
    """For the landmark files that lack any, the columns of lips and arms."""


def load_corpus(entries: Sequence[Entry], cache: Cache) -> Corpus:
    """Bring the entries' files into the cache. One that cannot be read costs only its own clips."""
    corpus, found, files = Corpus(), {}, by_file(entries)
    if cache.hand_model and not all(map(is_parquet, files)) and cache.tracker_fault:
        raise DactyloError(cache.tracker_fault)
    with progress("Preparing clips") as advance:
        for done, (path, positions) in enumerate(files.items()):
            advance(done / len(files), f"{done:,} of {counted(len(files), 'file')}")
            try:
                file, spans = cache.open(path)
            except DactyloError as error:
                names = tuple(_name(entries[position]) for position in positions)
                corpus.problems.append(Problem(f"unread, as {str(error).rstrip('.')}", names))
                continue
            absent = []
            for position in positions:
                entry = entries[position]
                if span := clip_of(entry, spans):
                    found[position] = _stored(entry, file, span)
                else:
                    absent.append(_name(entry))
            if absent:
                corpus.problems.append(Problem(f"that {path} has no frames for", tuple(absent)))
            if file.lacking:
                corpus.lacking[path] = file.lacking
    corpus.clips = [found[position] for position in sorted(found)]
    return corpus


def flaws(clips: Iterable[Stored], architecture: Architecture) -> list[Problem]:
    """The clips that a model of this architecture cannot learn from, by cause."""
    names = defaultdict(list)
    for clip in clips:
        if cause := clip.flaw(architecture):
            names[cause].append(clip.name)
    return [Problem(cause, tuple(clips)) for cause, clips in names.items()]


def _stored(entry: Entry, file: CachedFile, span: Span) -> Stored:
    tracked = not is_parquet(entry.path)
    fps = FPS if tracked else entry.fps
    return Stored(_name(entry), entry.phrase, entry.signer, fps, entry.aspect, tracked, file, span)


def _name(entry: Entry) -> str:
    return f"row {entry.row.number}" if entry.id is None else str(entry.id)
