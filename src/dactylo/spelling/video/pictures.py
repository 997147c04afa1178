"""Decodes a video's pictures, upright and with their times, after checking its file.

An animation, a photo and a folder of frames are videos too.
"""

import math
import re
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from dactylo.errors import DactyloError, logger, require_file
from dactylo.kinds import first_bytes
from dactylo.progress import raise_if_cancelled
from dactylo.runtime import available_cores
from dactylo.spelling.data.clip import MAX_SECONDS
from dactylo.spelling.data.folders import list_frames
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.video.photos import (
    MAX_PIXELS,
    MAX_SIDE,
    animation_frames,
    is_photo,
    is_read_by_pillow,
    read_photo,
)
from dactylo.spelling.video.tracker import is_too_soon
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

_MAX_DECODER_THREADS = 4
"""Enough to keep up with the tracker. Each holds pictures, and many decoders run at once."""
_MAX_MISSING_SECONDS = 1.0
"""Recorders that take the duration from the wall clock overstate it by less than this."""
_MAX_STEP_BACK_SECONDS = 0.5
_MAX_STEP_AHEAD_SECONDS = 600
"""In a transport stream, a longer step is another recording's clock, and not a pause."""
_UNKNOWN_AVI_FRAMES = 2**30
_UNCHANGED_PICTURE_BYTES = 200
_FFMPEG_COLOUR_SPACES, _YCGCO = {0, 1, 2, 4, 5, 6, 7, 9}, 8
"""As ITU-T H.273 numbers them."""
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

    def __init__(self, container: InputContainer, stream: av.VideoStream | None = None) -> None:
        self.period = 1 / float((stream and stream.guessed_rate) or FPS)
        self.restarts = 0
        self.origin = (container.start_time or 0) / av.time_base
        may_jump = av.format.Flags(container.format.flags) & av.format.Flags.ts_discont
        self._max_step = _MAX_STEP_AHEAD_SECONDS if may_jump else math.inf
        self._last: float | None = None

    def seconds(self, timestamp: float | None) -> float:
        """Convert the next picture's timestamp. One without any follows the last."""
        due = 0.0 if self._last is None else self._last + self.period
        seconds = due if timestamp is None else timestamp - self.origin
        step = 0.0 if self._last is None else seconds - self._last
        if not -_MAX_STEP_BACK_SECONDS < step < self._max_step:
            self.origin += seconds - due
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
    key_frames: list[float] = field(default_factory=list)
    """The times of the pictures at which decoding can begin."""
    can_seek: bool = True
    """Whether a timestamp names one picture, without those that came before it."""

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


def _find_track(path: Path) -> Track:
    """Return the track that holds the video, or refuse a file that is cut short or has none."""
    with open_container(path) as container:
        kind = container.format.name.partition(",")[0]
        stated = _stated_seconds(container, kind)
        _check_length(path, stated)
        tracks, end, is_partial = _scan(path, container)
        if is_partial or stated > end + _MAX_MISSING_SECONDS or lacks_bytes(path, kind):
            raise _cut_short(path)
        videos = [each for each in tracks if len(each.sizes) > 1]
        for each in tracks if kind == "avi" else ():  # see `_decode`
            codec = container.streams[each.index].codec_context
            each.can_seek &= not getattr(codec, "has_b_frames", False)
        if container.streams.audio and not videos:
            raise DactyloError(f"{path} is a sound file. It has no video.")
    if not tracks:
        raise DactyloError(f"{path} has no video in it, or is cut short.")
    chosen = next((each for each in videos if not each.is_still), (videos or tracks)[0])
    if len(videos) > 1:
        number = tracks.index(chosen) + 1
        logger.warning(f"{path} has {len(tracks)} video tracks. Only number {number} is read.")
    return chosen


def _stated_seconds(container: InputContainer, kind: str) -> float:
    """Return the duration in the header, or 0 if it has none."""
    if kind == "avi":  # FFmpeg's own figure is scaled to the bytes that are there
        counted = (s for s in container.streams.video if s.frames < _UNKNOWN_AVI_FRAMES)
        return max((s.frames * float(s.time_base or 0) for s in counted), default=0)
    has_duration = kind in ("mov", "matroska", "flv", "mxf")
    return (container.duration or 0) / av.time_base if has_duration else 0


def _check_length(path: Path, seconds: float) -> None:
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
            track, clock = tracks[index], clocks[index]
            track.index, track.seconds = index, clock.seconds(stamp and stamp * unit)
            track.sizes.append(packet.size)
            if packet.pts is None or clock.restarts:
                track.can_seek = False
            elif packet.is_keyframe:
                track.key_frames.append(packet.pts * unit - clock.origin)
            _check_length(path, track.seconds)
    return _Scan([tracks[index] for index in sorted(tracks)], end, is_partial)


def _why_unreadable(path: Path) -> DactyloError:
    if not (head := first_bytes(path)):
        return DactyloError(f"{path} is empty.")
    if _SIGNATURES.match(head):
        return _cut_short(path)
    return DactyloError(
        f"{path} is not a video, a photo or a landmark file. "
        "Use MP4, MOV, WebM or AVI; JPEG or PNG; or Parquet, .npy or .pose."
    )


def _cut_short(path: Path) -> DactyloError:
    return DactyloError(f"{path} is cut short or damaged. Copy or download the whole video again.")


class Picture(NamedTuple):
    rgb: Callable[[], NDArray[np.uint8]]
    """Gives `[height, width, 3]` in square pixels. It is lazy, as not every picture is tracked."""
    seconds: float
    """The time at which a player shows it."""
    share: float
    """The progress through the video, from 0 to 1."""
    recording: int = 0
    """Counts the recordings in a file that joins several."""


Pictures = Generator[Picture, None, None]


@dataclass(frozen=True)
class Video:
    """A checked video, which several threads can decode at once. Get one from `open_video`."""

    path: Path
    _decode_from: Callable[[float], Pictures]
    seconds: float = 0.0
    key_frames: Sequence[float] = ()
    """The times at which `pictures` can start, besides 0."""
    is_photo: bool = False

    def pictures(self, start: float = 0.0) -> Pictures:
        """Yield about 30 a second at most, as a model takes. A lone one is held for a second."""
        first: Picture | None = None
        last = None
        with closing(self._decode_from(start)) as every:
            for picture in every:
                _check_length(self.path, picture.seconds)
                is_dropped: bool = last is not None and is_too_soon(
                    last.seconds, picture.seconds, FPS
                )
                if picture.seconds >= start and not is_dropped:
                    first, last = first or picture, picture
                    yield picture
        if first and first is last and not start:
            still = first._replace(rgb=cache(first.rgb))
            yield from (still._replace(seconds=still.seconds + n / FPS) for n in range(1, FPS))


def open_video(path: Path, fps: float = FPS) -> Video:
    """Check a file, or a folder of frames that were taken at `fps`."""
    if path.is_dir():
        frames = list_frames(path)
        _check_length(path, len(frames) / fps)
        times = [number / fps for number in range(len(frames))]
        return Video(path, partial(_of_photos, frames, fps), times[-1], times)
    require_file(path)
    if is_photo(path):
        return Video(path, partial(_of_photos, [path], FPS), is_photo=True)
    if is_read_by_pillow(path):
        return Video(path, lambda _: _of_animation(path))
    track = _find_track(path)
    key_frames = track.key_frames if track.can_seek else []
    return Video(path, partial(_of_track, path, track), track.seconds, key_frames)


def _of_animation(path: Path) -> Pictures:
    for rgb, seconds, share in animation_frames(path):
        yield Picture(rgb.view, seconds, share)


def _of_photos(files: Sequence[Path], fps: float, start: float) -> Pictures:
    for number in range(round(start * fps), len(files)):
        yield Picture(cache(partial(read_photo, files[number])), number / fps, number / len(files))


def _of_track(path: Path, track: Track, start: float) -> Pictures:
    with open_container(path) as container:
        stream = container.streams[track.index]
        assert isinstance(stream, av.VideoStream)
        if stream.codec_context is None:
            raise DactyloError(f"{path} has pictures in a codec that cannot be read. Use H.264.")
        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.thread_count = min(available_cores(), _MAX_DECODER_THREADS)
        stream.codec_context.options = dict(DECODER_LIMITS)
        clock, scaler = Clock(container, stream), av.video.reformatter.VideoReformatter()
        if start and stream.time_base:
            container.seek(round((start + clock.origin) / stream.time_base), stream=stream)
        to_rgb = partial(_to_rgb, path, scaler, float(stream.sample_aspect_ratio or 1))
        for frame, timestamp in _decode(container, stream):
            seconds = clock.seconds(timestamp)
            share = min(seconds / track.seconds, 1) if track.seconds else 1
            yield Picture(partial(to_rgb, frame), seconds, share, clock.restarts)


def _decode(
    container: InputContainer, stream: av.VideoStream
) -> Iterator[tuple[av.VideoFrame, float | None]]:
    """Yield each picture with its timestamp in seconds, if it has one."""
    if container.format.name != "avi":
        yield from ((frame, frame.time) for frame in container.decode(stream))
        return
    # AVI has times only for packets. Those that FFmpeg makes up for pictures are late or unordered.
    unit, waiting = float(stream.time_base or 0), deque[int]()
    for packet in container.demux(stream):
        if packet.dts is not None and stream.codec_context.has_b_frames:
            waiting.append(packet.dts)  # reordered pictures take the times in the file's order
        for frame in stream.decode(packet):
            stamp = waiting.popleft() if waiting else frame.dts
            yield frame, None if stamp is None else stamp * unit


def _to_rgb(
    path: Path,
    scaler: av.video.reformatter.VideoReformatter,
    pixel_aspect: float,
    frame: av.VideoFrame,
) -> NDArray[np.uint8]:
    scale = min(1, MAX_SIDE / max(frame.width * pixel_aspect, frame.height))
    width, height = round(frame.width * pixel_aspect * scale), round(frame.height * scale)
    convert = partial(scaler.reformat, frame, max(width, 1), max(height, 1))
    # FFmpeg refuses the rarer colour spaces. All but YCgCo are near enough to BT.709.
    space = (
        None
        if frame.colorspace in _FFMPEG_COLOUR_SPACES
        else av.video.reformatter.Colorspace.ITU709
    )
    try:
        if frame.colorspace == _YCGCO:
            planes = convert("yuv444p", space, space, dst_color_range="JPEG").to_ndarray()
            y, green, orange = planes - np.array([0, 128, 128], np.int16)[:, None, None]
            rgb = np.dstack([y - green + orange, y + green, y - green - orange]).clip(0, 255)
        else:
            rgb = convert("rgb24", space).to_ndarray()
    except av.FFmpegError as error:
        raise DactyloError(f"{path} has pixels that cannot be read. Save it as H.264.") from error
    return _upright(rgb, frame)


def _upright(rgb: NDArray[np.generic], frame: av.VideoFrame) -> NDArray[np.uint8]:
    """Apply the display matrix, in which phones record a rotation or a flip."""
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)
        if abs(b) > abs(a):
            rgb, a, d = rgb.transpose(1, 0, 2), c, b
        rgb = rgb[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(rgb, np.uint8)
