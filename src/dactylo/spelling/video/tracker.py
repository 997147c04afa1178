"""Tracks up to two hands from picture to picture."""

import math
from pathlib import Path
from typing import Self

import numpy as np

from dactylo.spelling.data.landmarks import FPS, POINTS, Floats, palm_size
from dactylo.spelling.video.landmarker import open_landmarker

_SEARCH_INTERVAL_SECONDS = 0.5
"""While one hand is followed, the time between searches for a second."""
_STILL_SPEED = 0.6
"""Hands that move less than this many palm lengths per second count as still."""
_SKIP_SECONDS = 1.5 / FPS
"""Pictures are skipped for this long after still hands, which tracks them 15 times a second."""


class Tracker:
    """Follows up to two hands, because the first that it finds may not be the one that spells.

    A landmarker searches the whole picture whenever it has room for another hand, which costs twice
    as much as following one. So a single hand is followed by a one-hand landmarker, and the
    two-hand landmarker searches for a second only now and then.
    """

    def __init__(self, hand_model: Path | None = None) -> None:
        self._two_hands, self._one_hand = (open_landmarker(hand_model, hands) for hands in (2, 1))
        self.hands: Floats = np.empty((0, POINTS, 3), np.float32)
        """`[0 to 2, 21, 3]`, in picture widths."""
        self._last_search, self._last_tracked, self._skip_seconds = -math.inf, -math.inf, 0.0

    def wants(self, seconds: float) -> bool:
        """Return whether to track a picture. Half are skipped while the hands are still."""
        return not self._last_tracked < seconds < self._last_tracked + self._skip_seconds

    def find(self, rgb: np.ndarray, seconds: float) -> Floats:
        """Return the hands in the next picture, and keep them as `hands`."""
        hands = self.hands[:0]
        if len(self.hands) == 1 and 0 <= seconds - self._last_search < _SEARCH_INTERVAL_SECONDS:
            hands = self._one_hand.find(rgb)
        if not len(hands):
            hands, self._last_search = self._two_hands.find(rgb), seconds
        is_still = len(hands) == len(self.hands) and all(
            np.abs(hand - self.hands)[..., :2].mean(axis=(1, 2)).min()
            < _STILL_SPEED * palm_size(hand) * (seconds - self._last_tracked)
            for hand in hands
        )
        self.hands, self._last_tracked = hands, seconds
        self._skip_seconds = _SKIP_SECONDS if is_still else 0.0
        return hands

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._two_hands.close()
        self._one_hand.close()
