"""Ways in which people really form letters that posed photographs rarely show."""

from collections.abc import Callable

import numpy as np

from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.synth import pose as p

_THUMB_ALONGSIDE = np.array([0.2, 0.2, 0.25, 0.25, 0.65, 0.55, 0.2, 1.1, 0.8, 0.15, 1.45, 1.0])


def apply_variants(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Now and then, change a still in place into another accepted form of its letter."""
    for letters, share, change in _VARIANTS:
        if char in letters and rng.random() < share:
            change(pose, char, rng)


def _bends(pose: Floats) -> Floats:
    """A view `[4 fingers, 3 bones]` of each bone's angle from the palm."""
    return pose[p.BONES].reshape(4, 3, 3)[..., 0]


def _pointed_outwards(pose: Floats, char: str, rng: np.random.Generator) -> None:
    far = rng.uniform(0.4, 1.1)
    pose[p.TURN] = rng.normal((-1.6 * far, 0.35, 0.6 - 1.8 * far), (0.15, 0.25, 0.35))


def _pointed_from_the_knuckle(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """The wrist stays nearly upright, and the fingers bend to point across the body."""
    pose[p.TURN] = rng.normal((0.45, 0.45, 2.1), (0.3, 0.25, 0.3))
    fingers = 1 if char == "g" else 2
    _bends(pose)[:fingers] = rng.uniform(0.2, 1.2) + np.array([0, 1, 1.5]) * rng.uniform(0, 0.6)
    if char == "g":  # the thumb lies along the finger, where in an x it would be tucked in
        thumb = pose[p.THUMB_POINTS]
        thumb += rng.uniform(0.4, 1) * (_THUMB_ALONGSIDE - thumb)


def _middle_finger_hidden(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """A finger that points at the camera is tracked as curled."""
    _bends(pose)[1] += rng.uniform(0.3, 1) * (_bends(pose)[2] - _bends(pose)[1])


def _fingers_laid_over(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """The fingers rest on the thumb without closing around it."""
    over = _bends(pose)[: 3 if char == "m" else 2]
    over += rng.uniform(0.3, 1) * (np.array([0.7, 1.7, 2.1]) - over)


def _curled(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """A tight c is told from an o only by the gap above the thumb."""
    _bends(pose)[:] += rng.random() * np.array([0.05, 0.6, 0.8])
    pose[p.THUMB_POINTS] -= rng.random() * np.outer([0, 0.3, 0.6, 1], [0, 0.1, 0]).ravel()


def _index_raised(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """The index finger rests on the thumb's tip without wrapping around it."""
    index = _bends(pose)[0]
    index += rng.uniform(0.3, 1) * (np.array([0.6, 1.0, 1.7]) - index)


def _facing_forwards(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Learners turn these sideways to show the curve. Fluent signers do not."""
    pose[p.TWIST] = rng.normal(0.3, 0.25)


def _leaning(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Crossed fingers lean forwards, and seen from the side they are tracked as merely touching."""
    lean = rng.uniform(0.3, 1)
    pose[p.TWIST] += 0.5 * lean
    _bends(pose)[:2] += 0.4 * lean
    spreads = pose[p.SPREAD].reshape(4, 3)[:2]
    spreads += 0.4 * rng.random() * (spreads.mean(axis=0) - spreads)


_VARIANTS: list[tuple[str, float, Callable[[Floats, str, np.random.Generator], None]]] = [
    ("pq", 0.25, _pointed_outwards),
    ("gh", 0.3, _pointed_from_the_knuckle),
    ("p", 0.3, _middle_finger_hidden),
    ("mn", 0.3, _fingers_laid_over),
    ("c", 0.35, _curled),
    ("t", 0.3, _index_raised),
    ("co", 0.35, _facing_forwards),
    ("r", 0.4, _leaning),
]
