"""`Clip`, which holds landmarks over time, and resampling to the models' frame rate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np

from dactylo.spelling.data.landmarks import (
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
"""The longest clip or video that is accepted."""
MAX_WINDOW_FRAMES = 30 * FPS
"""The most frames that a model reads at once. No clip in Kaggle's corpus is as long."""
MAX_TRAINING_FRAMES = 2 * MAX_WINDOW_FRAMES

PAUSE_FRAMES = 2 * FPS
"""This many frames without a hand end a phrase in a video or a stream."""

FRAMES_PER_STEP = 2
"""A CTC model makes one prediction, a *step*, for this many frames."""


@dataclass(frozen=True)
class Clip:
    """Hands over time, `[frames, 2, 21, 3]`. Models expect 30 fps and square pixels."""

    frames: Floats
    phrase: str = ""
    signer: str | None = None
    shown: Ints | None = None
    """Synthetic clips only: the code point of the character in each frame, or 0 for none."""
    body: Floats | None = None
    """The lips and arms, `[frames, 52, 2]`, if the source has them and the model reads them."""

    @classmethod
    def of_columns(cls, values: Floats) -> "Clip":
        """Build a clip from `[frames, columns]`, in the order of `HAND_COLUMNS` or `COLUMNS`."""
        hands, rest = np.split(values, [len(HAND_COLUMNS)], axis=1)
        body = rest.reshape(len(rest), 2, BODY_POINTS).transpose(0, 2, 1) if rest.shape[1] else None
        return cls(from_columns(hands), body=body)

    def columns(self, names: tuple[str, ...]) -> Floats:
        """Return `[frames, len(names)]` in float32, with NaN for what the clip lacks."""
        values = np.full((len(self.frames), len(COLUMNS)), np.nan, np.float32)
        values[:, : len(HAND_COLUMNS)] = to_columns(self.frames)
        if self.body is not None:
            body = self.body.transpose(0, 2, 1).reshape(len(values), len(BODY_COLUMNS))
            values[:, len(HAND_COLUMNS) :] = body
        return values.take(_column_indices(names), axis=1)

    def sampled(self, positions: Floats) -> "Clip":
        """Return the clip interpolated at fractional frame numbers."""
        nearest = np.rint(np.clip(positions, 0, len(self.frames) - 1)).astype(int)
        shown = None if self.shown is None else self.shown[nearest]
        body = self.body
        if body is not None:  # each point as a part of its own, as each can be missing alone
            body = interpolate(body[:, :, None], positions)[:, :, 0]
        return replace(self, frames=interpolate(self.frames, positions), shown=shown, body=body)

    def at_model_rate(self, fps: float) -> "Clip":
        """Resample a clip that was recorded at `fps` to the 30 fps that models take."""
        if fps == FPS or not len(self.frames):
            return self
        return self.sampled(np.arange(frames_at_model_rate(len(self.frames), fps)) * (fps / FPS))


@cache
def _column_indices(names: tuple[str, ...]) -> Ints:
    return np.array([COLUMNS.index(name) for name in names])


def frames_at_model_rate(frames: int, fps: float) -> int:
    return max(1, round(frames * FPS / fps)) if frames else 0


def num_steps(frames: int) -> int:
    """Return the number of predictions that a CTC model makes for a number of frames."""
    return frames // FRAMES_PER_STEP + 1


def min_ctc_steps(phrase: Sequence[object]) -> int:
    """Return the fewest steps that CTC needs: one per character, and a blank between repeats."""
    return len(phrase) + sum(first == second for first, second in pairwise(phrase))


def fits_ctc(phrase: str, frames: int) -> bool:
    """Return whether a clip of this many frames is long enough for CTC to align the phrase."""
    return frames > 0 and min_ctc_steps(phrase) <= num_steps(frames)


def interpolate(frames: Floats, positions: Floats) -> Floats:
    """Interpolate `[time, parts, points, axes]` linearly at fractional frame numbers.

    A part that is missing in one of the two neighbours is copied from the nearer one.
    """
    positions = np.clip(positions, 0, len(frames) - 1)
    before = positions.astype(int)
    after = np.minimum(before + 1, len(frames) - 1)
    weight = (positions - before).astype(np.float32)[:, None, None, None]
    blend = frames[before] * (1 - weight) + frames[after] * weight
    nearest = frames[np.rint(positions).astype(int)]
    return np.asarray(np.where(detected(blend)[..., None, None], blend, nearest))
