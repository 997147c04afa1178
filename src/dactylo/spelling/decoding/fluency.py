"""Sets how much room the language prior gets, by how fluently the hand spells.

A network is sure of itself at any pace. But in a quick sentence the letters are half formed and the
words have no gaps, while a slow or short string, such as a name or a code, is spelled as meant.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from dactylo.spelling.alphabet import BLANK, Alphabet
from dactylo.spelling.data.landmarks import Floats

_PACES = (4, 7)
"""In steps from one letter to the next. *Haste* falls from 1 to 0 between these."""
_LENGTHS = (5, 12)
"""In letters. Haste also rises from 0 to 1 between these."""
_NEIGHBOURS = 3
"""The pace is the median over so many letters to either side."""
_IN_ADDRESSES = "./@_"
"""A word with one of these may be a web or mail address, and is read without haste."""

_TEMPERATURES = (0.9, 1.5)
"""Without haste, and at full haste."""
_SPACE_FLOOR = 0.05
"""The least probability of a word gap between two letters, at full haste and the usual interval."""
_FAINT_SPACE = 0.3
"""Without haste, a space that is less likely than this is made less likely still."""
_HIDDEN_FLOOR = 0.004
"""The least probability of each letter at a step of a gap in tracking that could hide one."""
_MAX_HIDDEN_STEPS = 24
"""Letters that are further apart than this have a pause between them, and not more letters."""


def loosened(probs: Floats, seen: NDArray[np.bool_], alphabet: Alphabet) -> Floats:
    """Return `[steps, classes]` with the doubt that the pace and the tracking call for.

    `seen`, `[steps]`, is true where there is a hand.
    """
    best, space, steps = probs.argmax(axis=1), alphabet.space_class, np.arange(len(probs))
    peaks = np.flatnonzero((best != BLANK) & (best != space) & (np.diff(best, prepend=BLANK) != 0))
    if len(peaks) < 2:
        return probs
    # Each step belongs to the interval between two letters' peaks, and has that interval's pace.
    intervals, interval_of = np.diff(peaks), peaks[1:-1].searchsorted(steps)
    around = sliding_window_view(np.pad(intervals, _NEIGHBOURS, "symmetric"), 2 * _NEIGHBOURS + 1)
    interval, pace = intervals[interval_of], np.sort(around)[interval_of, _NEIGHBOURS]
    haste = np.interp(pace, _PACES, (1, 0)) * np.interp(len(peaks), _LENGTHS, (0, 1))
    word = ((best == space) & (space != BLANK)).cumsum()
    is_mark = np.array([False, *(char in _IN_ADDRESSES for char in alphabet)])
    haste *= np.bincount(word, is_mark[best])[word] == 0

    probs = probs ** (1 / np.interp(haste, (0, 1), _TEMPERATURES)[:, None])
    probs /= probs.sum(axis=1, keepdims=True)
    is_lost = ~seen & (peaks[0] < steps) & (steps < peaks[-1]) & (interval <= _MAX_HIDDEN_STEPS)
    could_hide = np.bincount(interval_of, is_lost)[interval_of] >= np.maximum(pace / 3, 2)
    floors = np.outer(_HIDDEN_FLOOR * (is_lost & could_hide), [0, *map(str.isalpha, alphabet)])
    if space != BLANK:
        probs[:, space] *= np.minimum(haste + probs[:, space] / _FAINT_SPACE, 1)
        space_floors = _SPACE_FLOOR * haste * np.minimum(interval / pace, 2) ** 2
        floors[peaks[:-1] + intervals // 2, space] = space_floors[peaks[1:]]
    return np.asarray(np.maximum(probs, floors * probs[:, [BLANK]]))
