"""Opens a video file, and checks it before any picture is decoded."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer

from dactylo.errors import DactyloError, logger
from dactylo.progress import raise_if_cancelled
from dactylo.spelling.data.clip import MAX_SECONDS
from dactylo.spelling.data.file_kinds import first_bytes
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.video.landmarker import MAX_PIXELS
from dactylo.spelling.video.truncation import lacks_bytes

DECODER_LIMITS = {"max_pixels": str(MAX_PIXELS)}

_VIDEO_FORMATS = "mov,matroska,avi,mpegts,mpeg,ogg,flv,asf,gif,dv,mxf,ivf,h264,hevc,yuv4mpegpipe"
"""Only self-contained formats, because a playlist could name any other file or address."""
_SOUND_FORMATS = "mp3,wav,flac,aac,aiff,caf,amr,ac3"
"""These are opened only to tell the user what the file is."""
_METADATA_OPTIONS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
)
"""Before version 19, PyAV refuses tags that are not UTF-8 unless it is told otherwise."""

_MAX_MISSING_SECONDS = 1.0
"""Recorders that take the duration from the wall clock overstate it by less than this."""
_MAX_STEP_BACK_SECONDS = 0.5
_MAX_STEP_AHEAD_SECONDS = 600
"""In a transport stream, a longer step is another recording's clock, and not a pause."""
_UNKNOWN_AVI_FRAMES = 2**30
_UNCHANGED_PICTURE_BYTES = 200
_SIGNATURES = re.compile(rb"....(ftyp|moov|mdat|wide)|\x1a\x45\xdf\xa3|RIFF....AVI ", re.DOTALL)
"""How MP4, MOV, Matroska, WebM and AVI files begin."""


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """Open a video, and turn FFmpeg's errors into messages that name the cause."""
    # The prefix keeps a file's name from being taken for a network address.
    name = f"file:{path.absolute()}"
    options = {"format_whitelist": f"{_VIDEO_FORMATS},{_SOUND_FORMATS}"} | DECODER_LIMITS
    try:
        container = av.open(name, options=options, **_METADATA_OPTIONS)
    except av.FFmpegError as error:
        raise _why_unreadable(path) from error
    try:
        with container:
            yield container
    except av.FFmpegError as error:
        raise _cut_short(path) from error


class Clock:
    """Turns a track's timestamps into the seconds that a player shows.

    Recordings that were joined byte by byte each have their own clock. Each goes on from the last.
    """

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self.period = 1 / float(stream.guessed_rate or FPS)
        self.restarts = 0
        self._origin = (container.start_time or 0) / av.time_base
        may_jump = av.format.Flags(container.format.flags) & av.format.Flags.ts_discont
        self._max_step = _MAX_STEP_AHEAD_SECONDS if may_jump else math.inf
        self._last: float | None = None

    def seconds(self, timestamp: float | None) -> float:
        """Convert the next picture's timestamp. One without any follows the last."""
        due = 0.0 if self._last is None else self._last + self.period
        seconds = due if timestamp is None else timestamp - self._origin
        step = 0.0 if self._last is None else seconds - self._last
        if not -_MAX_STEP_BACK_SECONDS < step < self._max_step:
            self._origin += seconds - due
            self.restarts += 1
            seconds = due
        self._last = seconds
        return max(seconds, 0.0)


@dataclass
class Track:
    """What one pass over a file's packets shows about a track of pictures."""

    index: int = 0
    seconds: float = 0.0
    """The time of its last picture."""
    sizes: list[int] = field(default_factory=list)
    """The bytes of each picture."""

    @property
    def is_still(self) -> bool:
        """Whether it shows one picture, once or again and again."""
        is_repeated = len(set(self.sizes)) == 1
        return is_repeated or bool(np.percentile(self.sizes, 75) < _UNCHANGED_PICTURE_BYTES)


class _Scan(NamedTuple):
    tracks: list[Track]
    end: float
    """The timestamp, in seconds, at which the last track of any kind ends."""
    is_last_packet_partial: bool


def find_track(path: Path) -> Track:
    """Return the track that holds the video, or refuse a file that is cut short or has none."""
    with open_container(path) as container:
        stated = _stated_seconds(container)
        check_length(path, stated or 0)
        tracks, end, is_partial = _scan(path, container)
        is_short = stated is not None and (is_partial or stated > end + _MAX_MISSING_SECONDS)
        if is_short or lacks_bytes(path):
            raise _cut_short(path)
        videos = [each for each in tracks if len(each.sizes) > 1]
        if container.streams.audio and not videos:
            raise DactyloError(f"{path} is a sound file. It has no video.")
    if not tracks:
        raise DactyloError(f"{path} has no video in it, or is cut short.")
    chosen = next((each for each in videos if not each.is_still), (videos or tracks)[0])
    if len(videos) > 1:
        number = tracks.index(chosen) + 1
        logger.warning(f"{path} has {len(tracks)} video tracks. Only number {number} is read.")
    return chosen


def _stated_seconds(container: InputContainer) -> float | None:
    """Return the duration in the header, 0 if it is blank, or None for a format without one."""
    kind = container.format.name.partition(",")[0]
    if kind == "avi":  # FFmpeg's own figure is scaled to the bytes that are there
        counted = (s for s in container.streams.video if s.frames < _UNKNOWN_AVI_FRAMES)
        return max((s.frames * float(s.time_base or 0) for s in counted), default=0)
    return (container.duration or 0) / av.time_base if kind in ("mov", "matroska", "flv") else None


def check_length(path: Path, seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise DactyloError(f"{path} is longer than {MAX_SECONDS // 3600} hours. Split it.")


def _scan(path: Path, container: InputContainer) -> _Scan:
    clocks = {stream.index: Clock(container, stream) for stream in container.streams.video}
    tracks: dict[int, Track] = defaultdict(Track)
    end, is_partial = 0.0, False
    for packet in container.demux():
        raise_if_cancelled()
        if not packet.size:
            continue
        index, is_partial = packet.stream.index, packet.is_corrupt
        stamp = packet.pts if packet.dts is None else packet.dts
        unit = float(packet.time_base or 0)
        end = max(end, ((packet.pts or stamp or 0) + (packet.duration or 0)) * unit)
        if index in clocks:
            track = tracks[index]
            track.index, track.seconds = index, clocks[index].seconds(stamp and stamp * unit)
            track.sizes.append(packet.size)
            check_length(path, track.seconds)
    return _Scan([tracks[index] for index in sorted(tracks)], end, is_partial)


def _why_unreadable(path: Path) -> DactyloError:
    if not (head := first_bytes(path)):
        return DactyloError(f"{path} is empty.")
    if _SIGNATURES.match(head):
        return _cut_short(path)
    return DactyloError(
        f"{path} is not a video, a photo or a landmark file. "
        "Use MP4, MOV, WebM or AVI; JPEG or PNG; or Parquet or .npy."
    )


def _cut_short(path: Path) -> DactyloError:
    return DactyloError(f"{path} is cut short or damaged. Copy or download the whole video again.")
