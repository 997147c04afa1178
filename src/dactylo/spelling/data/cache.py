"""An on-disk cache of the landmarks in landmark files and videos, for random access to clips.

Each source file has a file of float32 rows, which is memory-mapped, and a JSON index that says
which version of the source it was made from.
"""

import hashlib
import zlib
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs
from pydantic import BaseModel

from dactylo.errors import DactyloError, require_file
from dactylo.files import atomic_file, write_atomically
from dactylo.spelling.data.arrays import clean_landmarks
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.file_kinds import is_photo
from dactylo.spelling.data.landmark_files import has_landmarks, lacking_columns, read_landmark_file
from dactylo.spelling.data.landmarks import COLUMNS, HAND_COLUMNS, detected, no_hands
from dactylo.spelling.data.parquet import ClipId
from dactylo.spelling.video.photos import PhotoReader
from dactylo.spelling.video.tracked_video import open_video
from dactylo.spelling.video.tracker import Tracker

_VERSION = 1
_TRACKING_VERSION = 2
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
    is_resuming: bool = False
    """Whether to keep an earlier release's tracking, since a resumed run needs the same frames."""

    @classmethod
    def at(cls, folder: str | Path | None, hand_model: str | Path | None = None) -> "ClipCache":
        """Use `folder`, or by default the user's cache folder, as the data's may be read-only."""
        if hand_model:
            require_file(Path(hand_model))
        location = Path(folder) if folder else platformdirs.user_cache_path("dactylo") / "clips"
        return cls(location, Path(hand_model) if hand_model else None)

    def open(self, source: Path) -> tuple[CachedFile, dict[ClipId, Span]]:
        """Return a source's cached file and clips. It is read only if it is new or has changed."""
        require_file(source)
        status = source.stat()
        # A copy may keep the size and the modification time, but never the inode's change time.
        stamp: tuple[int, ...] = (_VERSION, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        former = stamp
        if not has_landmarks(source):
            former += self._hand_model_stamp
            stamp += (_TRACKING_VERSION, *self._hand_model_stamp)
        rows = self.folder / f"{hashlib.sha256(bytes(source.resolve())).hexdigest()[:32]}.f32"
        if not (index := _read_index(rows, [stamp, former] if self.is_resuming else [stamp])):
            if not has_landmarks(source) and self.tracker_error:
                raise DactyloError(self.tracker_error)
            index = _write_entry(source, rows, stamp, self.hand_model)
        return CachedFile(rows, index.width, index.digest, index.lacking), dict(index.spans)

    @cached_property
    def tracker_error(self) -> str | None:
        """Why the hand tracker cannot start, or None. Cached, so each video does not retry it."""
        try:
            with Tracker(self.hand_model):
                return None
        except DactyloError as error:
            return str(error)

    @cached_property
    def _hand_model_stamp(self) -> tuple[int, ...]:
        return (zlib.crc32(self.hand_model.read_bytes()),) if self.hand_model else ()


def _read_index(rows: Path, stamps: list[tuple[int, ...]]) -> _Index | None:
    """Return the index of a cached file, or None if it is missing, stale or damaged."""
    with suppress(FileNotFoundError, ValueError):
        index = _Index.model_validate_json(rows.with_suffix(".json").read_bytes())
        size = sum(span.frames for _, span in index.spans) * index.width * _BYTES_PER_VALUE
        if index.stamp in stamps and rows.stat().st_size == size:
            return index
    return None


def _write_entry(
    source: Path, rows: Path, stamp: tuple[int, ...], hand_model: Path | None
) -> _Index:
    """Read or track a source, and write its rows and then its index."""
    rows.parent.mkdir(parents=True, exist_ok=True)
    if has_landmarks(source):
        clips = read_landmark_file(source, body=True)
        lacking = lacking_columns(source, next(iter(clips.values())))
    elif is_photo(source):
        with closing(PhotoReader(hand_model)) as photos:
            clips, lacking = {None: photos.read(source).held()}, []
    else:
        with open_video(source, hand_model) as video:
            clips, lacking = {None: Clip(np.concatenate(list(video.frames())))}, []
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
