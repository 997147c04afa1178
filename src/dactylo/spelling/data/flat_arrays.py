"""Works out the order in which landmarks were flattened to one row for each frame.

Kaggle's order is all x, then all y, then all z. Most other programs write x, y and z of each point
in turn. The shapes are the same, but only the right order gives points that form a hand.
"""

from itertools import permutations

import numpy as np

from dactylo.errors import logger
from dactylo.spelling.data.landmarks import FINGERS, KNUCKLES, POINTS, Floats, detected, palm_size

HOLISTIC_POINTS = 543
HOLISTIC_HANDS = [range(468, 489), range(522, 543)]
"""MediaPipe Holistic has 468 points of the face, the left hand, 33 of the pose, the right hand."""

_SAMPLED_FRAMES = 200
_MIN_HANDS_TO_JUDGE = 15
_UNUSUAL_DEPTH_WEIGHT = 0.1
_MARGIN = 1.5
"""Of two hands in a wrong order, one can still look whole."""
# In palm lengths, for a real hand.
_WRIST_TO_KNUCKLE = (0.6, 1.4)
_MAX_BETWEEN_KNUCKLES = 0.55
_MAX_FINGER_BONE = 0.9
_MIN_PALM_AREA = 0.1
_ZERO = 1e-3


def unflatten(rows: Floats, shape: tuple[int, ...]) -> Floats:
    """Reshape `[frames, columns]` to `[frames, *shape]`, whose last axis is the coordinates.

    Every order of the axes is tried. Kaggle's is kept unless another gives far more whole hands.
    """
    axes = range(len(shape))
    kaggle = (axes[-1], *axes[:-1])
    sample = _sample(rows)
    fits = {order: _fit(_reshape(sample, shape, order)) for order in permutations(axes)}
    best = max(fits, key=fits.__getitem__)
    if (
        not fits[best]
        and detected(_hands(_reshape(sample, shape, kaggle))).sum() >= _MIN_HANDS_TO_JUDGE
    ):
        logger.warning(
            f"In no order do these {rows.shape[1]} columns form a hand, so the text may be wrong. "
            f"They are read in Kaggle's: all x, then all y. Give the array an axis for the points."
        )
    return _reshape(rows, shape, best if fits[best] > _MARGIN * fits[kaggle] else kaggle)


def _reshape(rows: Floats, shape: tuple[int, ...], order: tuple[int, ...]) -> Floats:
    """Reshape rows whose axes were stored in `order`, from the outermost to the innermost."""
    stored = rows.reshape(len(rows), *(shape[axis] for axis in order))
    return stored.transpose(0, *(1 + np.argsort(order)))


def _sample(rows: Floats) -> Floats:
    used = np.flatnonzero((np.abs(rows) > 0).any(axis=1))
    return rows[used[:: 1 + len(used) // _SAMPLED_FRAMES]]


def _hands(points: Floats) -> Floats:
    """Return the hands of `[frames, ..., points, 2 or 3]` as `[hands, 21, 2 or 3]`."""
    hands = points[:, HOLISTIC_HANDS] if points.shape[-2] == HOLISTIC_POINTS else points
    return hands.reshape(-1, POINTS, points.shape[-1])


def _fit(points: Floats) -> float:
    """Count the hands that have a hand's proportions. One with an unusual depth counts less."""
    given = _hands(points)
    hands = np.zeros((len(given), POINTS, 3))
    hands[..., : given.shape[-1]] = given
    hands[..., 2] = np.nan_to_num(hands[..., 2])  # depth is optional
    with np.errstate(all="ignore"):
        hands /= palm_size(hands)[:, None, None]
        (x, y, z), hands = np.abs(hands[:, 0]).T, hands - hands[:, :1]
        reach = np.linalg.norm(hands[:, KNUCKLES], axis=-1)
        between = np.linalg.norm(np.diff(hands[:, KNUCKLES], axis=1), axis=-1)
        bones = np.linalg.norm(np.diff(hands[:, FINGERS], axis=2), axis=-1)
        index, little = hands[:, KNUCKLES[0]], hands[:, KNUCKLES[-1]]
        area = np.sqrt((reach[:, 0] * reach[:, -1]) ** 2 - (index * little).sum(-1) ** 2)
    low, high = _WRIST_TO_KNUCKLE
    is_hand = ((low < reach) & (reach < high)).all(1) & (area > _MIN_PALM_AREA)
    is_hand &= (between < _MAX_BETWEEN_KNUCKLES).all(1) & (bones < _MAX_FINGER_BONE).all((1, 2))
    # MediaPipe measures depth from the wrist, which tells that axis from the others.
    is_usual = (z < 1) & ((x < _ZERO) == (y < _ZERO))
    return float(np.where(is_usual, 1, _UNUSUAL_DEPTH_WEIGHT)[is_hand].sum())
