"""MediaPipe's points, and the column layout that files and models share.

A *hand* is `[21, 3]`: x to the right, y down, z away from the camera. A *frame* is two hands,
`[2, 21, 3]`, and an undetected hand is NaN. A *body* is the lips and arms, `[52, 2]`.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
ArrayT = TypeVar("ArrayT", bound=Any)

FPS = 30
"""The frame rate that every model takes."""

MAX_COORDINATE = 1e6
"""A coordinate this large cannot be real, even in pixels, and counts as missing."""

POINTS = 21
THUMB = [1, 2, 3, 4]
KNUCKLES = [5, 9, 13, 17]
FINGERS = [[5, 6, 7, 8], [9, 10, 11, 12], [13, 14, 15, 16], [17, 18, 19, 20]]
TIPS = [4, 8, 12, 16, 20]
KNUCKLE_SLICE, TIP_SLICE = slice(5, None, 4), slice(4, None, 4)
"""The same points. To index with a list, torch copies it to the GPU and waits."""
PARENTS = [0, 1, 2, 3, 0, 5, 6, 7, 0, 9, 10, 11, 0, 13, 14, 15, 0, 17, 18, 19]
"""For points 1 to 20, the point at the other end of the bone."""

HAND_COLUMNS = tuple(
    f"{axis}_{side}_hand_{point}"
    for axis in "xyz"
    for side in ("left", "right")
    for point in range(POINTS)
)
"""The hand columns of Kaggle's files, in Kaggle's order."""

LIPS = [
    *(0, 13, 14, 17),
    *(37, 39, 40, 61, 78, 80, 81, 82, 84, 87, 88, 91, 95, 146, 178, 181, 185, 191),
    *(267, 269, 270, 291, 308, 310, 311, 312, 314, 317, 318, 321, 324, 375, 402, 405, 409, 415),
]
"""Face landmarks: the lips' midline, one side, and the matching points on the other side."""
ARMS = [11, 13, 15, 17, 19, 21, 12, 14, 16, 18, 20, 22]
"""Pose points: the left shoulder, elbow, wrist and three on the hand, then the right ones."""
BODY_POINTS = len(LIPS) + len(ARMS)
BODY_COLUMNS = tuple(
    f"{axis}_{part}_{point}"
    for axis in "xy"
    for part, points in (("face", LIPS), ("pose", ARMS))
    for point in points
)
COLUMNS = HAND_COLUMNS + BODY_COLUMNS
"""Every column that any model reads."""

_LEAN_WEIGHT = 0.08
"""The weight of the fingers' lean in `handedness`, beside 1 for their curl."""


def no_hands(frames: int) -> Floats:
    """Return `[frames, 2, 21, 3]` in which no hand was detected."""
    return np.full((frames, 2, POINTS, 3), np.nan, np.float32)


def to_columns(frames: Floats) -> Floats:
    """Flatten `[time, 2, 21, 3]` to `[time, 126]`, in the order of `HAND_COLUMNS`."""
    return frames.transpose(0, 3, 1, 2).reshape(len(frames), len(HAND_COLUMNS))


def from_columns(columns: Floats) -> Floats:
    """Reshape `[time, 126]` to `[time, 2, 21, 3]`, which inverts `to_columns`."""
    return columns.reshape(len(columns), 3, 2, POINTS).transpose(0, 2, 3, 1)


def mirrored(frames: Floats) -> Floats:
    """Flip `[time, 2, 21, 3]` horizontally, and swap the left and right slots."""
    flipped = frames[:, ::-1].copy()
    flipped[..., 0] = 1 - flipped[..., 0]
    return flipped


def detected(hands: Floats) -> NDArray[np.bool_]:
    """Return a mask, `[...]`, of the detected hands in `[..., 21, 3]`. Depth is optional."""
    return np.asarray(np.isfinite(hands[..., :2]).all(axis=(-2, -1)))


def upper_hand(frames: Floats) -> Floats:
    """Return the hand of `[time, 2, 21, axes]` that is more often the higher, and so spells."""
    seen = detected(frames)
    upper = np.where(seen, frames[..., 1].mean(axis=-1), np.inf).argmin(axis=1)[seen.any(axis=1)]
    return frames[:, np.bincount(upper, minlength=1).argmax()]


def palm_size(hands: ArrayT) -> ArrayT:
    """Return the mean wrist-to-knuckle distance of `[..., 21, 3]`, in NumPy or torch."""
    bones = hands[..., KNUCKLE_SLICE, :] - hands[..., :1, :]
    size: ArrayT = ((bones * bones).sum(-1) ** 0.5).mean(-1)
    return size


def handedness(hands: ArrayT) -> ArrayT:
    """Return a score that is positive for a right hand as a viewer sees it, negative for a left.

    Takes `[..., 21, 3]`, centred on the wrist and scaled by the palm, in NumPy or torch.
    """
    index, little, tips = hands[..., 5, :], hands[..., 17, :], hands[..., TIP_SLICE, :].mean(-2)
    # Fingers bend towards the palm's side only. Its normal is the knuckles' cross product.
    curl = sum(
        (index[..., j] * little[..., k] - index[..., k] * little[..., j]) * tips[..., i]
        for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1))
    )
    # For a flat hand, or one without depth: thumb and fingers lean towards the body's midline.
    lean = index[..., 0] - little[..., 0] + tips[..., 0]
    side: ArrayT = curl + _LEAN_WEIGHT * lean
    return side
