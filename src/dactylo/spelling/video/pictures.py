"""Decodes a video's pictures with PyAV, upright and with their times."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from dactylo.errors import DactyloError
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.video.container import (
    DECODER_LIMITS,
    Clock,
    check_length,
    find_track,
    open_container,
)
from dactylo.spelling.video.landmarker import MAX_SIDE


@dataclass(frozen=True)
class Picture:
    _convert: Callable[[], NDArray[np.uint8]]
    seconds: float
    """The time at which a player shows it."""
    share: float
    """The progress through the video, from 0 to 1."""
    recording: int
    """Counts the recordings in a file that joins several, from 0."""

    @cached_property
    def rgb(self) -> NDArray[np.uint8]:
        """`[height, width, 3]` in square pixels. It is lazy, as not every picture is tracked."""
        return self._convert()


def pictures(path: Path) -> Generator[Picture, None, None]:
    """Yield a video's pictures, at most 30 per second, which is all that a model takes."""
    track = find_track(path)
    with open_container(path) as container:
        stream = container.streams[track.index]
        assert isinstance(stream, av.VideoStream)
        if stream.codec_context is None:
            raise DactyloError(f"{path} has pictures in a codec that cannot be read. Use H.264.")
        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.options = dict(DECODER_LIMITS)
        clock, next_due = Clock(container, stream), 0.0
        to_rgb = partial(
            _to_rgb, av.video.reformatter.VideoReformatter(), float(stream.sample_aspect_ratio or 1)
        )
        for frame, timestamp in _decode(container, stream):
            seconds = clock.seconds(timestamp)
            check_length(path, seconds)
            # Drop pictures that come faster than 30 fps, with some slack for uneven timestamps.
            if seconds < next_due - 0.25 / FPS:
                continue
            next_due = max(next_due + 1 / FPS, seconds + 0.5 / FPS)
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
    scaler: av.video.reformatter.VideoReformatter, pixel_aspect: float, frame: av.VideoFrame
) -> NDArray[np.uint8]:
    scale = min(1, MAX_SIDE / max(frame.width * pixel_aspect, frame.height))
    width, height = round(frame.width * pixel_aspect * scale), round(frame.height * scale)
    rgb = scaler.reformat(frame, max(width, 1), max(height, 1), "rgb24").to_ndarray()
    return _upright(rgb, frame)


def _upright(rgb: NDArray[np.generic], frame: av.VideoFrame) -> NDArray[np.uint8]:
    """Apply the display matrix, in which phones record a rotation or a flip."""
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)
        if abs(b) > abs(a):
            rgb, a, d = rgb.transpose(1, 0, 2), c, b
        rgb = rgb[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(rgb, np.uint8)
