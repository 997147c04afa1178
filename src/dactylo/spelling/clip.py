"""A clip of landmarks, and the arithmetic on its time axis."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dactylo.spelling.landmarks import FPS, Floats, Ints, detected

MAX_SECONDS = 4 * 3600
LONGEST_WINDOW = 30 * FPS
"""The most frames that a model reads at once. No clip in Kaggle's corpus is as long."""

FRAMES_A_STEP = 2

BLANK = 0
"""The class that means "no character". Character `i` of an alphabet is class `i + 1`."""

LOOKALIKES = ("0o", "2v", "6w", "9f")
"""Pairs that share a handshape, which only context tells apart."""


@dataclass(frozen=True)
class Clip:
    """Hands over time, `[frames, 2, 21, 3]`, at 30 frames a second and in square pixels."""

    frames: Floats
    phrase: str = ""
    signer: str | None = None
    shown: Ints | None = None
    """Composed clips only: the code point of the character in each frame, or 0 for none."""


def steps_for(frames: int) -> int:
    """How many predictions a model makes for so many frames."""
    return frames // FRAMES_A_STEP + 1


def fits(phrase: str, frames: int) -> bool:
    """Whether CTC can align the phrase: a step a character, and one between doubles."""
    doubles = sum(first == second for first, second in pairwise(phrase))
    return frames > 0 and len(phrase) + doubles <= steps_for(frames)


def sample(frames: Floats, positions: Floats) -> Floats:
    """`[time, 2, 21, 3]` at fractional positions. A hand is never blended with its absence."""
    positions = np.clip(positions, 0, len(frames) - 1)
    before = positions.astype(int)
    after = np.minimum(before + 1, len(frames) - 1)
    share = (positions - before).astype(np.float32)[:, None, None, None]
    blend = frames[before] * (1 - share) + frames[after] * share
    nearest = frames[np.rint(positions).astype(int)]
    return np.asarray(np.where(detected(blend)[..., None, None], blend, nearest))


def at_model_rate(frames: Floats, fps: float) -> Floats:
    """Evenly spaced frames, resampled to the 30 a second that models take."""
    if fps == FPS or not len(frames):
        return frames
    return sample(frames, np.arange(max(1, round(len(frames) * FPS / fps))) * (fps / FPS))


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
        return sample(np.stack([before, frame]), (due / FPS - since) / (seconds - since))
