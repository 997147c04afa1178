"""Adds what the arm does around a phrase or a sign: it rests, rises, and falls again."""

import numpy as np

from dactylo.spelling.data.landmarks import FPS, Floats
from dactylo.spelling.synth import pose as p
from dactylo.spelling.synth.hand import Hand
from dactylo.spelling.synth.timeline import Motion, ease, smooth_noise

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
