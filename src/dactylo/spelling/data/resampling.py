"""Resamples the hands from a camera or a video to the 30 fps that models take."""

import math

import numpy as np

from dactylo.errors import DactyloError
from dactylo.spelling.data.clip import PAUSE_FRAMES, interpolate
from dactylo.spelling.data.hand_slots import SlotTracker
from dactylo.spelling.data.landmarks import FPS, Floats

_MAX_TIMESTAMP = 1e12
"""In seconds. A larger time is in another unit, or has lost its fractions to rounding."""


class LiveFrames:
    """Turns detections at any rising times into frames at 30 fps, with stable hand slots."""

    def __init__(self) -> None:
        self._slots, self._resampler = SlotTracker(), Resampler()
        self._origin = self._last_seconds = -math.inf

    def push(self, hands: Floats, seconds: float) -> tuple[int, Floats]:
        """Add hands `[0 to 2, 21, 3]`, and return `(skipped, frames)`.

        `frames` is `[n, 2, 21, 3]`. `skipped` counts the frames of a long pause before them.
        """
        self.check(seconds)
        skipped, elapsed = 0, seconds - self._last_seconds
        if elapsed > PAUSE_FRAMES / FPS:  # never interpolate across a pause
            skipped = max(round(elapsed * FPS) - 1, PAUSE_FRAMES) if math.isfinite(elapsed) else 0
            self._origin, self._resampler = seconds, Resampler()
        self._last_seconds = seconds
        return skipped, self._resampler.push(self._slots.place(hands), seconds - self._origin)

    def check(self, seconds: float) -> None:
        """Check that a time is usable, and later than the last one."""
        if not abs(seconds) < _MAX_TIMESTAMP:
            hint = " Divide milliseconds by 1,000." if math.isfinite(seconds) else ""
            raise DactyloError(f"The time {seconds} is not a usable number of seconds.{hint}")
        if seconds - self._origin <= self._last_seconds - self._origin:
            raise DactyloError(f"Times must rise, and {seconds} came after {self._last_seconds}.")


class Resampler:
    """Interpolates frames at any rising times to 30 fps."""

    def __init__(self) -> None:
        self._previous: tuple[Floats, float] | None = None
        self._frames_emitted = 0

    def push(self, frame: Floats, seconds: float) -> Floats:
        """Add one frame, `[2, 21, 3]`, and return those that are due by then, `[n, 2, 21, 3]`."""
        previous_frame, previous_seconds = self._previous or (frame, seconds - 1)
        due = np.arange(self._frames_emitted, int(seconds * FPS + 1e-3) + 1)
        self._previous, self._frames_emitted = (frame, seconds), self._frames_emitted + len(due)
        positions = (due / FPS - previous_seconds) / (seconds - previous_seconds)
        return interpolate(np.stack([previous_frame, frame]), positions)
