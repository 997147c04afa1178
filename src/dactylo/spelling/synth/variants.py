"""Variants of letters, which people use in mid-phrase but posed photographs rarely show."""

from collections.abc import Callable

import numpy as np

from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.synth import pose as p

_THUMB_ALONGSIDE = np.array([0.2, 0.2, 0.25, 0.25, 0.65, 0.55, 0.2, 1.1, 0.8, 0.15, 1.45, 1.0])
"""The thumb's points when it lies along the index finger."""
_THUMB_UPRIGHT = np.array([0.33, 0.2, 0.13, 0.63, 0.65, 0.2, 0.75, 1.05, 0.22, 0.8, 1.3, 0.22])
"""The same when it stands beside a fist, as in an a."""
_THUMB_AT_TIPS = np.array([0.28, 0.2, 0.15, 0.48, 0.55, 0.27, 0.45, 0.85, 0.38, 0.27, 1.03, 0.45])
"""The same when it touches the tips of curled fingers."""


def apply_variants(pose: Floats, char: str, laxness: float, rng: np.random.Generator) -> None:
    """At random, change a still in place into another form. `laxness` scales the chance of it."""
    for letters, probability, change in _VARIANTS:
        if char in letters and rng.random() < laxness * probability:
            change(pose, char, rng)


def _bends(pose: Floats) -> Floats:
    """Return a writable view, `[4 fingers, 3 bones]`, of each bone's angle from the palm."""
    return pose[p.BONES].reshape(4, 3, 3)[..., 0]


def _point_outwards(pose: Floats, char: str, rng: np.random.Generator) -> None:
    amount = rng.uniform(0.4, 1.1)
    pose[p.ROTATION] = rng.normal((-1.6 * amount, 0.35, 0.6 - 1.8 * amount), (0.15, 0.25, 0.35))


def _point_from_knuckle(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Keep the wrist nearly upright, and bend the fingers to point across the body."""
    pose[p.ROTATION] = rng.normal((0.45, 0.45, 2.1), (0.3, 0.25, 0.3))
    fingers = 1 if char == "g" else 2
    _bends(pose)[:fingers] = rng.uniform(0.2, 1.2) + np.array([0, 1, 1.5]) * rng.uniform(0, 0.6)
    if char == "g":  # the thumb lies along the finger, where in an x it would be tucked in
        thumb = pose[p.THUMB_POINTS]
        thumb += rng.uniform(0.4, 1) * (_THUMB_ALONGSIDE - thumb)


def _hide_middle_finger(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Curl the middle finger, as a tracker does when it points at the camera."""
    _bends(pose)[1] += rng.uniform(0.3, 1) * (_bends(pose)[2] - _bends(pose)[1])


def _point_at_viewer(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Bend the middle finger of a k at its knuckle, until it is seen end on."""
    _bends(pose)[1] = rng.uniform(0.7, 1.3) + np.array([0, 1, 1.2]) * rng.uniform(0.1, 0.8)


def _lay_fingers_over_thumb(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Rest the fingers on the thumb without closing them around it, or even curling them."""
    bends = _bends(pose)[: {"t": 1, "n": 2, "m": 3}[char]]
    resting = rng.uniform(0.5, 0.9) + np.array([0, 1, 1.4]) * rng.uniform(0.15, 1)
    bends += rng.uniform(0.5, 1) * (resting - bends)
    if char == "m":  # the little finger follows its neighbour
        _bends(pose)[3] += rng.random() * (bends[2] + 0.3 - _bends(pose)[3])


def _curl_tighter(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Tighten a c until only the gap above the thumb tells it from an o."""
    _bends(pose)[:] += rng.random() * np.array([0.05, 0.6, 0.8])
    pose[p.THUMB_POINTS] -= rng.random() * np.outer([0, 0.3, 0.6, 1], [0, 0.1, 0]).ravel()


def _raise_index(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Leave the index finger nearly straight, with the thumb's tip against its middle joint."""
    index = _bends(pose)[0]
    raised = rng.uniform(0.3, 0.8) + np.array([0, 1, 1.5]) * rng.uniform(0.1, 0.5)
    index += rng.uniform(0.6, 1) * (raised - index)
    pose[p.THUMB_POINTS] += rng.random() * np.outer([0, 0.3, 0.6, 1], [0.1, 0.15, 0]).ravel()


def _stand_thumb_up(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Leave the thumb beside the fingers. In a y it points further out."""
    thumb = pose[p.THUMB_POINTS]
    thumb += rng.uniform(0.5, 1.1) * (_THUMB_UPRIGHT - thumb)


def _open_up(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Curve the fingers of a c only a little."""
    _bends(pose)[:] *= rng.uniform(0.45, 0.9)
    _leave_thumb_out(pose, char, rng)


def _lag_behind(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Hold the index finger in front of the middle one, without crossing it."""
    _bends(pose)[0] += rng.uniform(0.1, 0.35)
    spreads = pose[p.SPREAD].reshape(4, 3)[:2]
    spreads += rng.random() * (spreads.mean(axis=0) - spreads)


def _face_forwards(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Face the camera as fluent signers do. Learners turn sideways to show the curve."""
    pose[p.TWIST] = rng.normal(0.3, 0.25)


def _close_ring(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Face the camera with a small o. Only its thumb, which meets the tips, tells it from an e."""
    _face_forwards(pose, char, rng)
    _bends(pose)[:] += rng.uniform(0.4, 1) * (np.array([0.4, 2.2, 2.75]) - _bends(pose))
    thumb = pose[p.THUMB_POINTS]
    thumb += rng.uniform(0.4, 1) * (_THUMB_AT_TIPS - thumb)


def _lean_forwards(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Lean crossed fingers forwards. From the side, a tracker sees them as merely touching."""
    lean = rng.uniform(0.3, 1)
    pose[p.TWIST] += 0.5 * lean
    _bends(pose)[:2] += 0.4 * lean
    spreads = pose[p.SPREAD].reshape(4, 3)[:2]
    spreads += 0.4 * rng.random() * (spreads.mean(axis=0) - spreads)


def _leave_thumb_out(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Leave the thumb half open, in letters that it does not tell apart."""
    thumb = pose[p.THUMB_POINTS]
    thumb += rng.uniform(0.2, 0.6 if char in "bviz" else 0.9) * (p.OPEN_THUMB - thumb)


def _loosen_closed_fingers(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Close the fingers that take no part in a letter only part of the way."""
    closed = _bends(pose)[:3] if char in "iy" else _bends(pose)[2:]
    closed *= 1 - rng.uniform(0.1, 0.4) * rng.uniform(0.5, 1, (len(closed), 1))


def _close_spare_fingers(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Make the ring with the first fingers alone, and close the others."""
    spare = _bends(pose)[2:]
    spare += rng.uniform(0.3, 1) * (np.array([1.3, 2.7, 3.3]) - spare)


def _flex_wrist(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Tip the hand forwards, to show the fingers that lie over the thumb."""
    pose[p.PITCH] += rng.uniform(0.2, 1.4)


def _flatten(pose: Floats, char: str, rng: np.random.Generator) -> None:
    """Bend the fingers at the knuckles, with little curl, so that the ring is an oval."""
    _bends(pose)[:] += rng.uniform(0.3, 1) * (np.array([0.9, 1.5, 1.8]) - _bends(pose))


_VARIANTS: list[tuple[str, float, Callable[[Floats, str, np.random.Generator], None]]] = [
    ("pq", 0.25, _point_outwards),
    ("gh", 0.3, _point_from_knuckle),
    ("p", 0.3, _hide_middle_finger),
    ("mnt", 0.4, _lay_fingers_over_thumb),
    ("c", 0.35, _curl_tighter),
    ("c", 0.2, _open_up),
    ("t", 0.35, _raise_index),
    ("i", 0.4, _stand_thumb_up),
    ("r", 0.2, _lag_behind),
    ("co", 0.35, _face_forwards),
    ("o", 0.25, _close_ring),
    ("k", 0.3, _point_at_viewer),
    ("r", 0.4, _lean_forwards),
    ("uvk", 0.2, _lean_forwards),
    ("bhiruvx", 0.25, _leave_thumb_out),
    ("hiklruvxy", 0.25, _loosen_closed_fingers),
    ("d", 0.35, _close_spare_fingers),
    ("mny", 0.25, _flex_wrist),
    ("o", 0.2, _flatten),
]
"""The letters that each variant applies to, and its probability."""
