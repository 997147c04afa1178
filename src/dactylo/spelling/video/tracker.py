"""Follows up to two hands from picture to picture, live or through a video.

All that the tracker remembers is its last `Sighting`, and it keeps to the clock and not to where it
began. So two runs that begin at different pictures soon have equal sightings, and stay equal.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dactylo.spelling.data.landmarks import FPS, Floats, palm_size
from dactylo.spelling.video.landmarker import NO_HANDS, Landmarker

_SEARCH_RATE = 2
"""Searches a second for another hand, since the first that was found may not be the one that
spells. A search costs more than following a hand."""
_STILL_SPEED = 0.6
"""Hands that move less than this many palm lengths per second count as still."""
_CALM_RATE = FPS / 2
"""The pictures a second in which still or lowered hands are tracked. Spelling can be read at it."""


class Sighting(NamedTuple):
    """The hands in the last picture that was tracked."""

    hands: Floats = NO_HANDS
    """`[0 to 2, 21, 3]`, in picture widths."""
    seconds: float = -math.inf
    is_still: bool = False

    def equals(self, other: "Sighting") -> bool:
        return self[1:] == other[1:] and np.array_equal(self.hands, other.hands)


def follow(
    landmarker: Landmarker, last: Sighting, rgb: Callable[[], NDArray[np.uint8]], seconds: float
) -> Sighting:
    """Track the next picture, or skip it and return `last`. Only tracking calls `rgb`."""
    is_between = is_too_soon(last.seconds, seconds, _CALM_RATE)
    if is_between and last.is_still:
        return last
    search = not len(last.hands) or _tick(last.seconds, _SEARCH_RATE) < _tick(seconds, _SEARCH_RATE)
    is_kept = _is_lowered(last.hands) & is_between
    hands = landmarker.find(rgb(), last.hands[~is_kept], search, last.hands[is_kept])
    is_still = len(hands) == len(last.hands) and all(
        np.abs(hand - last.hands)[..., :2].mean(axis=(1, 2)).min()
        < _STILL_SPEED * palm_size(hand) * (seconds - last.seconds)
        for hand in hands[~_is_lowered(hands)]
    )
    return Sighting(hands, seconds, is_still)


def _is_lowered(hands: Floats) -> NDArray[np.bool_]:
    """Mark a hand that is over a palm's length below the other, and so is probably idle."""
    heights = hands[..., 1].mean(axis=1)
    return np.asarray(heights - heights.min(initial=np.inf) > palm_size(hands))


def is_too_soon(last: float, seconds: float, rate: float) -> bool:
    """Return whether to drop a picture so as to keep to a rate. Uneven times get some slack."""
    return (seconds - last) * rate < 0.75 and _tick(seconds, rate) <= _tick(last, rate)


def _tick(seconds: float, rate: float) -> int:
    # A little early, as the times of most videos lie on the ticks, give or take their rounding.
    return math.floor((seconds + 0.1 / FPS) * rate)
