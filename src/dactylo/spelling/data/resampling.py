"""Hands as a camera or a video gives them, made into the frames that models take."""

import math

import numpy as np

from dactylo.errors import DactyloError
from dactylo.spelling.data.clip import PAUSE_FRAMES, interpolate
from dactylo.spelling.data.hand_slots import SlotTracker
from dactylo.spelling.data.landmarks import (
    FPS,
    Floats,
)

_LATEST = 1e12
"""Times are in seconds. Beyond this they are in another unit, or have lost their fractions."""


class LiveFrames:
    """Hands at any rising times in, steadied frames at the models' rate out."""

    def __init__(self) -> None:
        self._steadier, self._resampler = SlotTracker(), Resampler()
        self._origin = self._last = -math.inf

    def push(self, hands: Floats, seconds: float) -> tuple[int, Floats]:
        """`[0 to 2, 21, 3]` to how many frames a long gap left out, and `[n, 2, 21, 3]`."""
        self.check(seconds)
        skipped, gap = 0, seconds - self._last
        if gap > PAUSE_FRAMES / FPS:  # nothing is known of that time, so nothing is made up for it
            skipped = max(round(gap * FPS) - 1, PAUSE_FRAMES) if math.isfinite(gap) else 0
            self._origin, self._resampler = seconds, Resampler()
        self._last = seconds
        return skipped, self._resampler.push(self._steadier.place(hands), seconds - self._origin)

    def check(self, seconds: float) -> None:
        if not abs(seconds) < _LATEST:
            raise DactyloError(f"The time {seconds} is not a usable number of seconds.")
        if seconds - self._origin <= self._last - self._origin:
            raise DactyloError(f"Times must rise, and {seconds} came after {self._last}.")


class Resampler:
    """Takes frames at any rising times, and gives them at the 30 a second that models take."""

    def __init__(self) -> None:
        self._last: tuple[Floats, float] | None = None
        self._given = 0

    def push(self, frame: Floats, seconds: float) -> Floats:
        """One frame `[2, 21, 3]` in; the frames `[n, 2, 21, 3]` that are due by then out."""
        before, since = self._last or (frame, seconds - 1)
        due = np.arange(self._given, int(seconds * FPS + 1e-3) + 1)
        self._last, self._given = (frame, seconds), self._given + len(due)
        return interpolate(np.stack([before, frame]), (due / FPS - since) / (seconds - since))
