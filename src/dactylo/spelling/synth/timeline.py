"""Key poses in time, and the interpolation that turns them into frames."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dactylo.spelling.data.landmarks import FPS, Floats, Ints
from dactylo.spelling.synth import pose as p

_TIMING_JITTER = 0.12
"""The standard deviation of a joint's timing, as a share of the time between key poses."""
_MAX_JITTERED_SECONDS = 0.25
"""Key poses that are further apart than this get no more jitter."""


class Motion(NamedTuple):
    """One hand's movement, frame by frame."""

    poses: Floats
    """`[frames, pose.SIZE]`."""
    shown: Ints
    """`[frames]`: the code point of the character that is shown, or 0."""
    hidden: NDArray[np.bool_]
    """`[frames]`: true where the tracker finds no hand."""

    @classmethod
    def without_text(cls, poses: Floats) -> "Motion":
        return cls(poses, np.zeros(len(poses), np.int64), np.zeros(len(poses), bool))

    @classmethod
    def concatenate(cls, *parts: "Motion") -> "Motion":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Timeline:
    """A hand's movement as key frames, appended in order. Times are in seconds."""

    def __init__(self, first: Floats) -> None:
        self._times = [0.0]
        self._poses = [first]
        self._shown: list[tuple[float, float, str]] = []
        self._hidden: list[tuple[float, float]] = []

    @property
    def now(self) -> float:
        return self._times[-1]

    @property
    def pose(self) -> Floats:
        return self._poses[-1]

    def move(self, pose: Floats, seconds: float) -> None:
        """Append a key pose, which the hand reaches `seconds` from now."""
        self._times.append(self.now + seconds)
        self._poses.append(pose)

    def hide(self, seconds: float) -> None:
        """Keep the hand out of the picture for `seconds`."""
        self.lose_tracking(self.now, self.now + seconds)
        self.move(self.pose, seconds)

    def lose_tracking(self, start: float, end: float) -> None:
        """Hide the hand between two times, while it goes on moving."""
        self._hidden.append((start, end))

    def mark(self, char: str, start: float, end: float) -> None:
        """Label when a character is shown, for at least the two frames of one model step."""
        margin = max(0.0, 2 / FPS - (end - start)) / 2
        self._shown.append((start - margin, end + margin, char))

    def render(self, rng: np.random.Generator) -> Motion:
        """Return the poses `[frames, SIZE]`, their labels, and a mask of the hidden frames.

        A frame's label is the code point of the character that it shows, or 0 for none.
        """
        frame_times = np.arange(int(self.now * FPS) + 1) / FPS
        times, keys = np.array(self._times), np.array(self._poses)

        # Joints start and arrive at slightly different times.
        gaps = np.diff(times)
        slack = np.minimum(np.maximum(np.r_[gaps, 0], np.r_[0, gaps]), _MAX_JITTERED_SECONDS)
        part_times = np.sort(
            times + slack * rng.normal(0, _TIMING_JITTER, (p.NUM_PARTS, len(times)))
        )
        # `[frames, parts]`: the fractional key number that each part of the hand has reached.
        key_numbers = np.arange(len(times))
        progress = np.stack([np.interp(frame_times, each, key_numbers) for each in part_times], 1)
        before = np.minimum(progress.astype(int), len(times) - 2)
        weight = (progress - before).astype(np.float32)
        weight = (weight * weight * (3 - 2 * weight))[:, p.PART_OF]  # smoothstep
        index = before[:, p.PART_OF] * p.SIZE + np.arange(p.SIZE)
        poses = keys.take(index) * (1 - weight) + keys.take(index + p.SIZE) * weight

        shown = np.zeros(len(frame_times), np.int64)
        for start, end, char in self._shown:
            shown[slice(*frame_times.searchsorted((start, end)))] = ord(char)
        hidden = np.zeros(len(frame_times), bool)
        for span in self._hidden:
            hidden[slice(*frame_times.searchsorted(span))] = True
        return Motion(poses, shown, hidden)


def ease(progress: Floats) -> Floats:
    """Map time from 0 to 1 to distance from 0 to 1, on the minimum-jerk path that arms follow."""
    t = np.clip(progress, 0, 1).astype(np.float32)
    return t**3 * (10 - 15 * t + 6 * t * t)


def smooth_noise(frames: int, width: int, seconds: float, rng: np.random.Generator) -> Floats:
    """Return `[frames, width]` of unit Gaussian noise, drawn every `seconds` and interpolated."""
    position = np.arange(frames, dtype=np.float32) / (seconds * FPS) + np.float32(rng.random())
    before = position.astype(int)
    knots = rng.standard_normal((int(frames / (seconds * FPS)) + 3, width), np.float32)
    weight = (position % 1)[:, None]
    return np.asarray(knots[before] * (1 - weight) + knots[before + 1] * weight)
