"""Copies a video's sound into an MP4. It is encoded anew, as an MP4 cannot hold every codec."""

import math
from collections.abc import Generator
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer

from dactylo.errors import logger
from dactylo.spelling.video.photos import is_read_by_pillow
from dactylo.spelling.video.pictures import Clock, open_container

_RATE, _FORMAT = 48_000, "fltp"
_MAX_SLIP_SECONDS = 0.04
"""Timestamps are rounded, so sound that is less early or late than this just follows the last."""


class SoundCopy:
    """Adds a source's sound, if it has any, a little at a time as the pictures are written."""

    def __init__(self, source: Path | None, output: OutputContainer) -> None:
        self._output, self._frames = output, _timed_frames(source)
        self._next = next(self._frames, None)
        self._stream = self._next and output.add_stream("aac", _RATE, layout=self._next.layout.name)

    def copy_until(self, seconds: float) -> None:
        while self._stream and self._next and (self._next.time or 0) <= seconds:
            self._output.mux(self._stream.encode(self._next))
            self._next = next(self._frames, None)

    def finish(self) -> None:
        self.copy_until(math.inf)
        if self._stream:
            self._output.mux(self._stream.encode())

    def close(self) -> None:
        self._frames.close()


def _timed_frames(source: Path | None) -> Generator[av.AudioFrame, None, None]:
    """Yield the sound without a break from time 0, with silence wherever a player has none."""
    written = 0
    for frame, seconds in _decoded(source):
        late = round(seconds * _RATE) - written
        if late < -_MAX_SLIP_SECONDS * _RATE:
            continue
        gap = late if late > _MAX_SLIP_SECONDS * _RATE else 0
        silence = (_silence(min(_RATE, gap - at), frame.layout) for at in range(0, gap, _RATE))
        for part in chain(silence, [frame]):
            part.pts, part.time_base = written, Fraction(1, _RATE)
            written += part.samples
            yield part


def _decoded(source: Path | None) -> Generator[tuple[av.AudioFrame, float], None, None]:
    """Yield the sound at one rate, in mono or stereo, with the times at which a player has it."""
    if not source or is_read_by_pillow(source):
        return
    with open_container(source) as container:
        if not (stream := container.streams.best("audio")):
            return
        assert isinstance(stream, av.AudioStream)
        try:
            clock, layout = Clock(container), "mono" if stream.channels == 1 else "stereo"
            # Joined recordings may each have another format.
            for _, frames in groupby(container.decode(stream), _format_of):
                resampler = av.AudioResampler(_FORMAT, layout, _RATE)
                for frame in frames:
                    seconds = clock.seconds(frame.time)
                    clock.period, frame.pts = frame.samples / frame.sample_rate, None
                    yield from ((each, seconds) for each in resampler.resample(frame))
        except av.FFmpegError:
            logger.warning(f"{source} has sound that cannot be read, so its copy falls silent.")


def _format_of(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _silence(samples: int, layout: av.AudioLayout) -> av.AudioFrame:
    zeros = np.zeros((layout.nb_channels, samples), np.float32)
    frame = av.AudioFrame.from_ndarray(zeros, _FORMAT, layout.name)
    frame.sample_rate = _RATE
    return frame
