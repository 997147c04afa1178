"""Decodes a video's pictures with PyAV, upright and with their times."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from dactylo.errors import DactyloError
from dactylo.spelling.data.clip import MAX_SECONDS
from dactylo.spelling.data.landmarks import FPS

_MAX_SIDE = 1280
"""Pictures are scaled down to this. The tracker sees a hand at 224 pixels, so more is wasted."""

_ALLOWED_FORMATS = "mov,matroska,avi,mpegts,mpeg,ogg,flv,asf,gif,dv,mxf,ivf,h264,hevc,yuv4mpegpipe"
"""Only self-contained formats, because a playlist could name any other file or address."""
_DECODER_LIMITS = {"max_pixels": str(8192 * 8192)}
_METADATA_OPTIONS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
)
"""Before version 19, PyAV refuses tags that are not UTF-8 unless it is told otherwise."""


@dataclass(frozen=True)
class Picture:
    _convert: Callable[[], NDArray[np.uint8]]
    seconds: float
    """The time since the first picture."""
    share: float
    """The progress through the video from 0 to 1, or 0 if its length is not recorded."""

    @cached_property
    def rgb(self) -> NDArray[np.uint8]:
        """`[height, width, 3]` in square pixels. It is lazy, as not every picture is tracked."""
        return self._convert()


def pictures(path: Path) -> Generator[Picture, None, None]:
    """Yield a video's pictures, at most 30 per second, which is all that a model takes."""
    try:
        # The prefix keeps a file's name from being taken for a network address.
        name, options = f"file:{path.absolute()}", {"format_whitelist": _ALLOWED_FORMATS}
        with av.open(name, options=options | _DECODER_LIMITS, **_METADATA_OPTIONS) as container:
            yield from _decode(path, container)
    except av.FFmpegError as error:
        raise DactyloError(
            f"Cannot read {path} as a video: {error.strerror}. Use a whole MP4, MOV, WebM or AVI."
        ) from error


def _decode(path: Path, container: av.container.InputContainer) -> Iterator[Picture]:
    if not container.streams.video:
        raise DactyloError(f"{path} has no picture track, or is cut short.")
    stream = container.streams.video[0]
    if stream.codec_context is None:
        raise DactyloError(f"{path} has pictures in a codec that cannot be read. Use H.264.")
    stream.codec_context.thread_type, stream.codec_context.options = "AUTO", dict(_DECODER_LIMITS)
    duration = (container.duration or 0) / av.time_base
    _check_length(path, duration)
    pixel_aspect = float(stream.sample_aspect_ratio or 1)
    period = 1 / float(stream.guessed_rate or FPS)
    scaler = av.video.reformatter.VideoReformatter()

    def to_rgb(frame: av.VideoFrame) -> NDArray[np.uint8]:
        scale = min(1, _MAX_SIDE / max(frame.width * pixel_aspect, frame.height))
        width, height = round(frame.width * pixel_aspect * scale), round(frame.height * scale)
        rgb = scaler.reformat(frame, max(width, 1), max(height, 1), "rgb24").to_ndarray()
        return _upright(rgb, frame)

    start, next_due = None, 0.0
    for index, frame in enumerate(container.decode(stream)):
        # AVI stores no presentation times; those that the decoder makes up are out of order.
        is_avi = container.format.name == "avi"
        timestamp = index * period if frame.time is None or is_avi else frame.time
        start = timestamp if start is None else start
        seconds = timestamp - start
        _check_length(path, seconds)
        # Drop pictures that come faster than 30 fps, with some slack for uneven timestamps.
        if seconds < next_due - 0.25 / FPS:
            continue
        next_due = max(next_due + 1 / FPS, seconds + 0.5 / FPS)
        yield Picture(partial(to_rgb, frame), seconds, seconds / duration if duration else 0)


def _upright(rgb: NDArray[np.generic], frame: av.VideoFrame) -> NDArray[np.uint8]:
    """Apply the display matrix, in which phones record a rotation or a flip."""
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)
        if abs(b) > abs(a):
            rgb, a, d = rgb.transpose(1, 0, 2), c, b
        rgb = rgb[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(rgb, np.uint8)


def _check_length(path: Path, seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise DactyloError(f"{path} is longer than {MAX_SECONDS // 3600} hours. Split it.")
