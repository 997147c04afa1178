"""Key poses in time, their interpolation into frames, and the arm's rise and fall around them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dactylo.spelling.data.landmarks import FPS, Floats, Ints
from dactylo.spelling.synth import pose as p
from dactylo.spelling.synth.hand import Hand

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


# Two ways to hang, as roll, pitch and twist: tipped over forwards, and fallen across the body.
_TIPPED = np.array([0.3, 2.4, 0.2])
_FALLEN = np.array([2.2, 0.5, 2.0])
_STILL_SHOWN = 0.1
"""A letter counts as shown until the arm has gone this share of its way down."""
_OVERLAP_PROBABILITY = 0.45
"""A fluent arm is often still rising during the first letter, and falling during the last."""


def raise_and_lower(motion: Motion, hand: Hand, rng: np.random.Generator) -> Motion:
    """Return the motion with the hand usually coming up before it and going down after it."""
    if rng.random() < 0.85:
        motion = _reversed(_lowered(_reversed(motion), hand, rng))
    return _lowered(motion, hand, rng) if rng.random() < 0.85 else motion


def blend(first: Motion, second: Motion, seconds: float) -> Motion:
    """Join two motions with a smooth transition that shows no character."""
    share = ease(np.linspace(0, 1, int(seconds * FPS) + 2))[:, None]
    between = first.poses[-1] + share * (second.poses[0] - first.poses[-1])
    return Motion.concatenate(first, Motion.without_text(between), second)


def _reversed(motion: Motion) -> Motion:
    return Motion(motion.poses[::-1], motion.shown[::-1], motion.hidden[::-1])


def _lowered(motion: Motion, hand: Hand, rng: np.random.Generator) -> Motion:
    """Append the hand's way down, and its rest there. Played backwards, that is its way up."""
    last, depth = motion.poses[-1], rng.uniform(2.5, 6.5)
    falling = rng.uniform(0.3, 0.9) * FPS
    resting = rng.choice([0, 0.4, 1.5]) * rng.random() * FPS
    overlaps = hand.varied and rng.random() < _OVERLAP_PROBABILITY
    down = ease(np.arange(1, int(falling + resting)) / falling + 0.2 * overlaps)

    # The wrist and the fingers often keep the letter until the hand is well on its way.
    share = np.empty((len(down), p.SIZE), np.float32)
    share[:] = down[:, None] ** rng.uniform(0.7, 3)
    share[:, p.ROTATION] = down[:, None] ** rng.uniform(0.6, 2.5)
    share[:, p.POSITION] = down[:, None]
    rest = _rest_pose(last, depth, hand, rng)
    poses = last + share * (rest - last)
    if overlaps:
        count = min(int(rng.uniform(0.15, 0.45) * FPS), len(motion.poses) // 2 + 1)
        way = np.zeros(p.SIZE, np.float32)
        way[: p.POSITION.stop] = rng.uniform(0.05, 0.3) * (rest - last)[: p.POSITION.stop]
        before = np.arange(len(motion.poses))[::-1, None]
        motion = motion._replace(poses=motion.poses + way * (1 - before / count).clip(0) ** 2)
        poses += way * (1 - share)

    # Beyond the picture's edge the tracker loses the hand, or guesses from the fingertips.
    is_outside = down * depth > rng.uniform(1.8, 6)
    hidden = is_outside & (smooth_noise(len(down), 1, 0.2, rng)[:, 0] < rng.uniform(-1, 3))
    if rng.random() < 0.5:
        guess = hand.relaxed(hand.random_still(), rng.uniform(0, 0.8))
        guess[p.ROTATION] += rng.normal(0, 0.5, 3)
        guess[p.POSITION] = last[p.POSITION] + (rng.normal(0, 1), -max(depth - 1, 2.2))
        noise = smooth_noise(len(down), p.SIZE, 0.15, rng) * p.NOISE_SCALE * rng.uniform(0, 4)
        poses[is_outside] = (guess + noise)[is_outside]
    if rng.random() < 0.3:  # motion blur
        hidden |= np.abs(down - rng.uniform(0.2, 0.7)) < rng.uniform(0.1, 0.3)
    shown = np.where(down < _STILL_SHOWN, motion.shown[-1], 0)
    return Motion.concatenate(motion, Motion(poses, shown, hidden))


def _rest_pose(last: Floats, depth: float, hand: Hand, rng: np.random.Generator) -> Floats:
    rest = hand.relaxed(last, rng.uniform(0.3, 1))
    hanging = _TIPPED + rng.random() * (_FALLEN - _TIPPED) + rng.normal(0, (0.3, 0.3, 0.6))
    rest[p.ROTATION] += min(rng.uniform(0, 1.5), 1) * (hanging - rest[p.ROTATION])
    rest[p.POSITION] += rng.normal(0.4, 0.9), -depth
    return rest
