"""Opens a video file, and checks it before any picture is decoded."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from dactylo.errors import DactyloError, logger
from dactylo.progress import raise_if_cancelled
from dactylo.spelling.data.clip import MAX_SECONDS
from dactylo.spelling.data.file_kinds import first_bytes
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.video.landmarker import MAX_PIXELS

DECODER_LIMITS = {"max_pixels": str(MAX_PIXELS)}

_VIDEO_FORMATS = "mov,matroska,avi,mpegts,mpeg,ogg,flv,asf,gif,dv,mxf,ivf,h264,hevc,yuv4mpegpipe"
"""Only self-contained formats, because a playlist could name any other file or address."""
_SOUND_FORMATS = "mp3,wav,flac,aac,aiff,caf,amr,ac3"
"""These are opened only to tell the user what the file is."""
_METADATA_OPTIONS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
)
"""Before version 19, PyAV refuses tags that are not UTF-8 unless it is told otherwise."""

_TIMED_FORMATS = {"mov", "matroska", "flv"}
"""Their headers state the duration. For the others, FFmpeg estimates it from what is there."""
_MAX_MISSING_SECONDS = 1.0
"""Recorders that take the duration from the wall clock overstate it by less than this."""
_MAX_STEP_BACK_SECONDS = 0.5
_MAX_STEP_AHEAD_SECONDS = 10.0
"""FFmpeg too takes a longer step in a transport stream for a new clock, and not for a pause."""
_STILL_SHARE = 0.1
"""A track with less than this share of the busiest one's changes is a still picture."""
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

    @property
    def changes(self) -> int:
        """The bytes that it holds beyond one whole picture."""
        return sum(self.sizes) - max(self.sizes)


def find_track(path: Path) -> Track:
    """Return the track that holds the video, or refuse a file that is cut short or has none."""
    with open_container(path) as container:
        kind = container.format.name.partition(",")[0]
        stated = (container.duration or 0) / av.time_base if kind in _TIMED_FORMATS else 0
        check_length(path, stated)
        tracks, end, is_last_partial = _scan(path, container)
        # A transport stream may begin and end anywhere.
        is_partial = is_last_partial and kind in {*_TIMED_FORMATS, "avi"}
        if is_partial or stated > end + _MAX_MISSING_SECONDS or _lacks_bytes(path):
            raise _cut_short(path)
        if container.streams.audio and all(len(each.sizes) == 1 for each in tracks):
            raise DactyloError(f"{path} is a sound file. It has no video.")
    if not tracks:
        raise DactyloError(f"{path} has no video in it, or is cut short.")
    most = max(each.changes for each in tracks)
    first, *others = (each for each in tracks if each.changes >= _STILL_SHARE * most)
    if others:
        logger.warning(f"{path} has {len(others) + 1} video tracks. Only the first is read.")
    return first


def check_length(path: Path, seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise DactyloError(f"{path} is longer than {MAX_SECONDS // 3600} hours. Split it.")


def _scan(path: Path, container: InputContainer) -> tuple[list[Track], float, bool]:
    """Return the picture tracks, when the last of any track ends, and if a packet breaks off."""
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
    return [tracks[index] for index in sorted(tracks)], end, is_partial


def _lacks_bytes(path: Path) -> bool:
    """Return whether an AVI or Matroska file is shorter than its header says.

    FFmpeg reads what is there without an error. A live recording sets every bit of the size.
    """
    head, stated = first_bytes(path), 0
    if head.startswith(b"RIFF") and head[4:8] != b"\xff" * 4:
        stated = int.from_bytes(head[4:8], "little")
    elif segment := re.match(rb"\x1a\x45\xdf\xa3.*?\x18\x53\x80\x67(.{8})", head, re.DOTALL):
        # The size has 1 to 8 bytes, and as many leading bits say how many.
        length = 9 - segment[1][0].bit_length()
        unknown = 2 ** (7 * length) - 1
        size = int.from_bytes(segment[1][:length]) & unknown
        stated = 0 if size == unknown else segment.start(1) + length + size
    return path.stat().st_size < stated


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
