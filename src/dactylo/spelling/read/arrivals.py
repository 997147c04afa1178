"""Hands as a camera or a video gives them, made into the frames that models take."""

import math

from dactylo.errors import DactyloError
from dactylo.spelling.clip import PAUSE, Resampler
from dactylo.spelling.landmarks import FPS, Floats
from dactylo.spelling.read.steady import Steadier

_LATEST = 1e12
"""Times are in seconds. Beyond this they are in another unit, or have lost their fractions."""


class Arrivals:
    """Hands at any rising times in, steadied frames at the models' rate out."""

    def __init__(self) -> None:
        self._steadier, self._resampler = Steadier(), Resampler()
        self._origin = self._last = -math.inf

    def push(self, hands: Floats, seconds: float) -> tuple[int, Floats]:
        """`[0 to 2, 21, 3]` to how many frames a long gap left out, and `[n, 2, 21, 3]`."""
        self.check(seconds)
        skipped, gap = 0, seconds - self._last
        if gap > PAUSE / FPS:  # nothing is known of that time, so nothing is made up for it
            skipped = max(round(gap * FPS) - 1, PAUSE) if math.isfinite(gap) else 0
            self._origin, self._resampler = seconds, Resampler()
        self._last = seconds
        return skipped, self._resampler.push(self._steadier.place(hands), seconds - self._origin)

    def check(self, seconds: float) -> None:
        if not abs(seconds) < _LATEST:
            raise DactyloError(f"The time {seconds} is not a usable number of seconds.")
        if seconds - self._origin <= self._last - self._origin:
            raise DactyloError(f"Times must rise, and {seconds} came after {self._last}.")
