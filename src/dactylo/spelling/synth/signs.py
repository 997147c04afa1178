"""Makes up one-handed signs that are not fingerspelling, for a model to learn to ignore.

A sign is a handshape, an orientation and a movement. A spelled letter faces the viewer and stays
where it is, so a made-up sign turns away from the viewer, or moves, or both.
"""

from collections.abc import Callable

import numpy as np

from dactylo.spelling.data.landmarks import FPS, Floats
from dactylo.spelling.synth import pose as p
from dactylo.spelling.synth.hand import Hand
from dactylo.spelling.synth.timeline import ease

_ORIENTATIONS = np.array(
    [
        (0.0, 0.1, 0.2),  # palm to the viewer, as in spelling
        (0.2, 0.0, 1.5),  # palm to the side
        (0.5, -0.2, 2.9),  # palm to the signer, fingers up
        (1.3, 0.0, 3.0),  # palm to the signer, fingers across
        (1.3, 0.6, 1.5),  # palm down, fingers across
        (0.3, 1.2, 0.3),  # palm down, fingers forwards
        (0.5, 1.1, 1.6),  # palm to the side, fingers forwards
        (0.7, 1.0, 3.0),  # palm up
    ]
)
"""Roll, pitch and twist."""
_ORIENTATION_PROBABILITIES = (0.16, 0.2, 0.24, 0.14, 0.06, 0.07, 0.07, 0.06)

_FINGER_BENDS = np.array([(0.1, 0.15, 0.2), (1.1, 1.3, 1.4), (0.2, 1.4, 2.3), (1.3, 2.8, 3.4)])
"""Each bone's angle from the palm, in a finger that is straight, bent, hooked and closed."""
_STRAIGHT, _BENT, _HOOKED, _CLOSED = range(4)
_SIGN_HANDSHAPES = (
    *[(_STRAIGHT,) * 4] * 4,
    *[(_BENT,) * 4] * 2,
    (_HOOKED,) * 4,
    (_CLOSED,) * 4,
    *[(_STRAIGHT, _CLOSED, _CLOSED, _CLOSED)] * 2,
    (_HOOKED, _HOOKED, _CLOSED, _CLOSED),
    (_STRAIGHT, _BENT, _STRAIGHT, _STRAIGHT),
    (_STRAIGHT, _CLOSED, _CLOSED, _STRAIGHT),
)
"""Common ones, by finger. The commonest are listed several times."""

Movement = Callable[[Floats, Floats, Hand, np.random.Generator], Floats]
"""Takes a pose and the time from 0 to 1, `[frames]`, and returns offsets `[frames, SIZE]`."""


def random_sign(hand: Hand, rng: np.random.Generator) -> Floats:
    """Make up a sign, and return its poses `[frames, SIZE]`."""
    pose = _random_handshape(hand, rng)
    orientation = rng.choice(len(_ORIENTATIONS), p=_ORIENTATION_PROBABILITIES)
    pose[p.ROTATION] = rng.normal(_ORIENTATIONS[orientation], (0.3, 0.3, 0.35))
    before, during, after = rng.uniform((0, 0.4, 0), (0.3, 1.3, 0.5))
    time = (np.arange(-before, during + after, 1 / FPS) / during).clip(0, 1).astype(np.float32)

    movement = _MOVEMENTS[rng.integers(len(_MOVEMENTS))]
    # A hand that is turned away needs little movement to be no letter.
    size = 1 if orientation < 2 else rng.uniform(0.25, 1.1)
    poses: Floats = pose + size * movement(pose, time, hand, rng)
    if rng.random() < 0.3:
        poses += rng.uniform(0.3, 1) * _travel(pose, time, hand, rng)
    return poses.astype(np.float32)


def _random_handshape(hand: Hand, rng: np.random.Generator) -> Floats:
    pose = hand.random_still()
    if rng.random() < 0.6:
        thumb = pose[p.THUMB_POINTS].copy()
        pose = hand.relaxed(pose, 1)
        fingers = _FINGER_BENDS[list(_SIGN_HANDSHAPES[rng.integers(len(_SIGN_HANDSHAPES))])]
        pose[p.BEND] = fingers.ravel() + rng.normal(0, 0.12, 12)
        pose[p.SPREAD] *= rng.uniform(0, 1.8)
        pose[p.THUMB_POINTS] += rng.random() ** 2 * (thumb - pose[p.THUMB_POINTS])
    return pose


def _direction(rng: np.random.Generator) -> Floats:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def _cycles(time: Floats, rng: np.random.Generator) -> Floats:
    """Go from 0 to 1 and back, two to four times, `[frames, 1]`."""
    return np.asarray(0.5 - 0.5 * np.cos(2 * np.pi * rng.uniform(1.8, 3.6) * time))[:, None]


def _travel(pose: Floats, time: Floats, hand: Hand, rng: np.random.Generator) -> Floats:
    """Move along a line or an arc, and turn on the way."""
    offsets, share = np.zeros((len(time), p.SIZE)), ease(time)[:, None]
    path = _direction(rng) * rng.uniform(1.3, 4)
    bulge = np.array([-path[1], path[0]]) * rng.normal(0, 0.25)
    offsets[:, p.POSITION] = share * path + np.sin(np.pi * share) * bulge
    offsets[:, p.ROTATION] = share * rng.normal(0, (0.4, 0.5, 0.6))
    return offsets


def _tap(pose: Floats, time: Floats, hand: Hand, rng: np.random.Generator) -> Floats:
    """Move back and forth."""
    offsets, share = np.zeros((len(time), p.SIZE)), _cycles(time, rng)
    offsets[:, p.POSITION] = share * _direction(rng) * rng.uniform(0.4, 1.4)
    offsets[:, p.ROTATION] = share * rng.normal(0, 0.2, 3)
    return offsets


def _circle(pose: Floats, time: Floats, hand: Hand, rng: np.random.Generator) -> Floats:
    offsets = np.zeros((len(time), p.SIZE))
    angle = rng.choice([-2, 2]) * np.pi * rng.uniform(1.2, 3) * time + rng.uniform(0, 2 * np.pi)
    offsets[:, p.POSITION] = np.stack([np.cos(angle), np.sin(angle)], 1) * rng.uniform(0.25, 0.9, 2)
    return offsets


def _shake(pose: Floats, time: Floats, hand: Hand, rng: np.random.Generator) -> Floats:
    """Wag, nod or twist at the wrist."""
    offsets = np.zeros((len(time), p.SIZE))
    offsets[:, rng.integers(3), None] = (_cycles(time, rng) - 0.3) * rng.uniform(0.5, 1.2)
    offsets[:, p.POSITION] = offsets[:, p.ROTATION] @ rng.normal(0, 0.4, (3, 2))
    return offsets


def _squeeze(pose: Floats, time: Floats, hand: Hand, rng: np.random.Generator) -> Floats:
    """Open and close the fingers several times."""
    offsets = np.zeros((len(time), p.SIZE))
    change = (_random_handshape(hand, rng) - pose)[p.SHAPE]
    offsets[:, p.SHAPE] = _cycles(time, rng) * change * rng.uniform(0.4, 1)
    return offsets


def _throw(pose: Floats, time: Floats, hand: Hand, rng: np.random.Generator) -> Floats:
    """Change the handshape once, while travelling."""
    offsets = _travel(pose, time, hand, rng)
    change = (_random_handshape(hand, rng) - pose)[p.SHAPE]
    offsets[:, p.SHAPE] = ease(2 * time - rng.random())[:, None] * change
    return offsets


_MOVEMENTS: tuple[Movement, ...] = (_travel, _travel, _tap, _tap, _circle, _shake, _squeeze, _throw)
