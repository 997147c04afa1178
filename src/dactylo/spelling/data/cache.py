"""An on-disk cache of the landmarks in landmark files and videos, for random access to clips.

Each source file has a file of float32 rows, which is memory-mapped, and a JSON index that says
which version of the source it was made from.
"""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs
from pydantic import BaseModel

from dactylo.errors import DactyloError, abbreviate, pluralize, require_file
from dactylo.files import atomic_file, write_atomically
from dactylo.progress import progress
from dactylo.spelling.data.arrays import clean_landmarks, preprocess
from dactylo.spelling.data.clip import MAX_TRAINING_FRAMES, Clip, frames_at_model_rate
from dactylo.spelling.data.dataset import Entry, Origin, find_clip, group_by_file
from dactylo.spelling.data.files import (
    ClipId,
    check_clip_lengths,
    has_landmarks,
    lacking_columns,
    rate_and_aspect,
    read_landmark_file,
)
from dactylo.spelling.data.folders import list_frames
from dactylo.spelling.data.hand_slots import order_left_right
from dactylo.spelling.data.landmarks import COLUMNS, FPS, HAND_COLUMNS, detected, no_hands
from dactylo.spelling.models.base import Architecture
from dactylo.spelling.orientation import Orientation, may_be_asl
from dactylo.spelling.video.landmarker import Landmarker
from dactylo.spelling.video.tracking import Footage, Tracking

_VERSION = 1
_TRACKING_VERSION = 3
"""Raising this has videos tracked again, and then an unfinished run has other data."""
_BYTES_PER_VALUE = np.dtype(np.float32).itemsize


class Span(NamedTuple):
    """Where a clip is among a file's rows."""

    start: int
    frames: int
    with_hand: int
    """The number of frames that have a hand."""


class _Index(BaseModel):
    stamp: tuple[int, ...]
    """Changes whenever the source, the hand model or the cache's format does."""
    width: int
    digest: str
    lacking: list[str]
    spans: list[tuple[ClipId, Span]]


@dataclass(frozen=True, eq=False)
class CachedFile:
    """The cached landmarks of one source file: `width` float32 columns in the file `rows`."""

    rows: Path
    width: int
    digest: str
    """A hash of the values, so a copy of the source has the same one."""
    lacking: list[str]
    """The columns of lips and arms that the source does not have."""

    def clip(self, span: Span) -> Clip:
        """Load a raw clip. Only its own rows are mapped, so memory does not grow with the file."""
        if not span.frames:
            return Clip(no_hands(0))
        offset = span.start * self.width * _BYTES_PER_VALUE
        mapped = np.memmap(self.rows, np.float32, "r", offset, (span.frames, self.width))
        return Clip.of_columns(np.array(mapped))


@dataclass(frozen=True)
class ClipCache:
    folder: Path
    hand_model: Path | None = None
    """A MediaPipe `.task` file to track videos with, instead of the downloaded weights."""

    @classmethod
    def at(cls, folder: str | Path | None, hand_model: str | Path | None = None) -> "ClipCache":
        """Use `folder`, or by default the user's cache folder, as the data's may be read-only."""
        if hand_model:
            require_file(Path(hand_model))
        location = Path(folder) if folder else platformdirs.user_cache_path("dactylo") / "clips"
        return cls(location, Path(hand_model) if hand_model else None)

    def open_all(
        self, sources: Mapping[Path, float], is_asl: bool = True
    ) -> Generator[tuple[CachedFile, dict[ClipId, Span]] | DactyloError, None, None]:
        """Yield each source's cached file and clips, or else its error, given its frame rate.

        A source is read only if it is new or has changed, and videos are tracked side by side.
        """
        videos = {}
        for source, fps in sources.items():
            with suppress(DactyloError):  # it is met again below
                if not has_landmarks(source):
                    videos[source] = self._look_up(source, fps, is_asl)
        stale = [Footage(path, sources[path]) for path, (*_, index) in videos.items() if not index]
        if stale and self.hand_model:
            Landmarker(self.hand_model)  # a wrong one is a mistake, and not a problem of each clip
        with Tracking(stale, self.hand_model) as tracking:
            for source, fps in sources.items():
                try:
                    check_clip_lengths(source, fps)
                    rows, stamp, index = videos.get(source) or self._look_up(source, fps, is_asl)
                    if source in videos and not index:
                        index = _write_entry(rows, stamp, {None: _next_clip(tracking, is_asl)}, [])
                    index = index or _copy_landmarks(source, rows, stamp)
                except DactyloError as error:
                    yield error
                    continue
                yield CachedFile(rows, index.width, index.digest, index.lacking), dict(index.spans)

    def _look_up(
        self, source: Path, fps: float, is_asl: bool
    ) -> tuple[Path, tuple[int, ...], _Index | None]:
        """Return the file for a source's rows, the stamp that they need, and any valid index."""
        if source.is_dir():
            frames = [(each.name, _file_stamp(each)) for each in list_frames(source)]
            stamp: tuple[int, ...] = (_VERSION, zlib.crc32(ascii((frames, float(fps))).encode()))
        else:
            stamp = (_VERSION, *_file_stamp(source))
        if not has_landmarks(source):
            stamp += (_TRACKING_VERSION, is_asl, *self._hand_model_stamp)
        rows = self.folder / f"{hashlib.sha256(bytes(source.resolve())).hexdigest()[:32]}.f32"
        return rows, stamp, _read_index(rows, stamp)

    @cached_property
    def _hand_model_stamp(self) -> tuple[int, ...]:
        return (zlib.crc32(self.hand_model.read_bytes()),) if self.hand_model else ()


def _file_stamp(path: Path) -> tuple[int, ...]:
    require_file(path)
    status = path.stat()
    # A copy may keep the size and the modification time, but never the inode's change time.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read_index(rows: Path, stamp: tuple[int, ...]) -> _Index | None:
    """Return the index of a cached file, or None if it is missing, stale or damaged."""
    with suppress(FileNotFoundError, ValueError):
        index = _Index.model_validate_json(rows.with_suffix(".json").read_bytes())
        size = sum(span.frames for _, span in index.spans) * index.width * _BYTES_PER_VALUE
        if index.stamp == stamp and rows.stat().st_size == size:
            return index
    return None


def _next_clip(tracking: Tracking, is_asl: bool) -> Clip:
    with tracking.next() as video:
        clip = Clip(video.all_frames())
    return clip if video.is_photo else Orientation(is_asl).upright(clip, video.aspect)


def _copy_landmarks(source: Path, rows: Path, stamp: tuple[int, ...]) -> _Index:
    clips = read_landmark_file(source, body=True)
    return _write_entry(rows, stamp, clips, lacking_columns(source, next(iter(clips.values()))))


def _write_entry(
    rows: Path, stamp: tuple[int, ...], clips: Mapping[ClipId, Clip], lacking: list[str]
) -> _Index:
    """Write a source's rows and then its index."""
    rows.parent.mkdir(parents=True, exist_ok=True)
    layout = HAND_COLUMNS if next(iter(clips.values())).body is None else COLUMNS
    digest, spans, start = hashlib.sha256(), [], 0
    with atomic_file(rows) as file:
        for name, clip in clips.items():
            values = clip.columns(layout).tobytes()
            file.write(values)
            digest.update(values)
            with_hand = int(detected(clean_landmarks(clip.frames)).any(axis=1).sum())
            spans.append((name, Span(start, len(clip.frames), with_hand)))
            start += len(clip.frames)
    index = _Index(
        stamp=stamp, width=len(layout), digest=digest.hexdigest(), lacking=lacking, spans=spans
    )
    write_atomically(rows.with_suffix(".json"), index.model_dump_json())
    return index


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
    rates = {path: max(entries[at].fps for at in positions) for path, positions in files.items()}
    opened = cache.open_all(rates, may_be_asl(entry.phrase for entry in entries))
    with closing(opened), progress("Preparing clips") as advance:
        for done, (path, positions) in enumerate(files.items()):
            advance(done / len(files), f"{done:,} of {pluralize(len(files), 'file')}")
            if isinstance(result := next(opened), DactyloError):
                names = tuple(_clip_name(entries[position]) for position in positions)
                corpus.problems.append(Problem(f"unread, as {str(result).rstrip('.')}", names))
                continue
            file, spans = result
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
    fps, aspect = rate_and_aspect(entry.path, FPS if tracked else entry.fps, entry.aspect)
    name, origin = _clip_name(entry), entry.origin
    return CachedClip(name, entry.phrase, entry.signer, fps, aspect, tracked, file, span, origin)


def _clip_name(entry: Entry) -> str:
    return f"row {entry.row.number}" if entry.id is None else str(entry.id)
