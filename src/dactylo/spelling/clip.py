"""A clip of landmarks, and the arithmetic on its time axis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np

from dactylo.spelling.landmarks import (
    BODY_COLUMNS,
    BODY_POINTS,
    COLUMNS,
    FPS,
    HAND_COLUMNS,
    Floats,
    Ints,
    detected,
    from_columns,
    to_columns,
)

MAX_SECONDS = 4 * 3600
LONGEST_WINDOW = 30 * FPS
"""The most frames that a model reads at once. No clip in Kaggle's corpus is as long."""

PAUSE = 2 * FPS
"""So many frames without a hand end a phrase in a video or a stream."""

FRAMES_A_STEP = 2

BLANK = 0
"""The class that means "no character". Character `i` of an alphabet is class `i + 1`."""

LOOKALIKES = ("0o", "2v", "6w", "9f")
"""Pairs that share a handshape, which only context tells apart."""


@dataclass(frozen=True)
class Clip:
    """Hands over time, `[frames, 2, 21, 3]`. Models take 30 frames a second and square pixels."""

    frames: Floats
    phrase: str = ""
    signer: str | None = None
    shown: Ints | None = None
    """Composed clips only: the code point of the character in each frame, or 0 for none."""
    body: Floats | None = None
    """`[frames, 52, 2]`, where the source has it and the model reads it."""

    @classmethod
    def of_columns(cls, values: Floats) -> "Clip":
        """From `[frames, columns]`, in the order of `HAND_COLUMNS` or of `COLUMNS`."""
        hands, rest = np.split(values, [len(HAND_COLUMNS)], axis=1)
        body = rest.reshape(len(rest), 2, BODY_POINTS).transpose(0, 2, 1) if rest.shape[1] else None
        return cls(from_columns(hands), body=body)

    def columns(self, names: tuple[str, ...]) -> Floats:
        """`[frames, len(names)]` in float32, with NaN for what the clip lacks."""
        values = np.full((len(self.frames), len(COLUMNS)), np.nan, np.float32)
        values[:, : len(HAND_COLUMNS)] = to_columns(self.frames)
        if self.body is not None:
            body = self.body.transpose(0, 2, 1).reshape(len(values), len(BODY_COLUMNS))
            values[:, len(HAND_COLUMNS) :] = body
        return values.take(_places(names), axis=1)

    def sampled(self, positions: Floats) -> "Clip":
        """The clip at fractional frame numbers."""
        nearest = np.rint(np.clip(positions, 0, len(self.frames) - 1)).astype(int)
        return replace(
            self,
            frames=sample(self.frames, positions),
            shown=None if self.shown is None else self.shown[nearest],
            body=None if self.body is None else sample(self.body[:, :, None], positions)[:, :, 0],
        )

    def at_model_rate(self, fps: float) -> "Clip":
        """Evenly spaced frames, resampled to the 30 a second that models take."""
        if fps == FPS or not len(self.frames):
            return self
        return self.sampled(np.arange(frames_at_model_rate(len(self.frames), fps)) * (fps / FPS))


@cache
def _places(names: tuple[str, ...]) -> Ints:
    return np.array([COLUMNS.index(name) for name in names])


def frames_at_model_rate(frames: int, fps: float) -> int:
    return max(1, round(frames * FPS / fps)) if frames else 0


def steps_for(frames: int) -> int:
    """How many predictions a model makes for so many frames."""
    return frames // FRAMES_A_STEP + 1


def needed_steps(phrase: Sequence[object]) -> int:
    """The fewest that CTC can align a phrase with: one a character, and one between doubles."""
    return len(phrase) + sum(first == second for first, second in pairwise(phrase))


def fits(phrase: str, frames: int) -> bool:
    return frames > 0 and needed_steps(phrase) <= steps_for(frames)


def sample(frames: Floats, positions: Floats) -> Floats:
    """`[time, parts, points, axes]` at fractional positions. No part blends with its absence."""
    positions = np.clip(positions, 0, len(frames) - 1)
    before = positions.astype(int)
    after = np.minimum(before + 1, len(frames) - 1)
    share = (positions - before).astype(np.float32)[:, None, None, None]
    blend = frames[before] * (1 - share) + frames[after] * share
    nearest = frames[np.rint(positions).astype(int)]
    return np.asarray(np.where(detected(blend)[..., None, None], blend, nearest))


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
