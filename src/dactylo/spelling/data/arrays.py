"""The landmark arrays that users pass: their layouts, and their preprocessing into clips.

Kaggle's order is all x, then all y, then all z. Most other programs write x, y and z of each point
in turn. The shapes are the same, but only the right order gives points that form a hand.
"""

import math
from collections.abc import Sized
from dataclasses import replace
from itertools import permutations
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from dactylo.errors import DactyloError, logger
from dactylo.spelling.data.clip import MAX_SECONDS, Clip
from dactylo.spelling.data.hand_slots import assign_slots
from dactylo.spelling.data.landmarks import (
    ARMS,
    FINGERS,
    KNUCKLES,
    LIPS,
    MAX_COORDINATE,
    POINTS,
    Floats,
    detected,
    no_hands,
    palm_size,
)

HOLISTIC_POINTS = 543
HOLISTIC_HANDS = [range(468, 489), range(522, 543)]
"""MediaPipe Holistic has 468 points of the face, the left hand, 33 of the pose, the right hand."""


FPS_RANGE = (1, 1000)

_MAX_ASPECT = 1e6

_HOLISTIC_BODY = [*LIPS, *(489 + point for point in ARMS)]
_FLAT_SHAPES = {
    math.prod(points) * axes: (*points, axes)
    for points in [(POINTS,), (2, POINTS), (HOLISTIC_POINTS,)]
    for axes in (2, 3)
}
"""The layouts that may be flattened, by the number of columns that they then have."""


def check_fps(fps: float) -> None:
    low, high = FPS_RANGE
    if not low <= fps <= high:
        raise DactyloError(f"The frame rate must be from {low} to {high:,}, not {fps:g}.")


def preprocess(clip: Clip, fps: float, aspect: float, stable_slots: bool = True) -> Clip:
    """Clean a raw clip, make its pixels square, and resample it to 30 fps.

    With `stable_slots`, each physical hand is also kept in one slot.
    """
    check_fps(fps)
    if len(clip.frames) / fps > MAX_SECONDS:
        raise DactyloError(f"A clip may last {MAX_SECONDS // 3600} hours at most. Split it.")
    frames = _to_square_pixels(clip.frames, aspect)
    body = None if clip.body is None else (clip.body / [1, aspect]).astype(np.float32)
    if stable_slots:
        frames = assign_slots(frames)
    return replace(clip, frames=frames, body=body).at_model_rate(fps)


def as_hands(frame: ArrayLike | None, aspect: float) -> Floats:
    """Return the hands in one frame of any layout, as `[0 to 2, 21, 3]` in square pixels."""
    empty = frame is None or (isinstance(frame, Sized) and not len(frame))
    frames = no_hands(1) if empty else as_clip(cast(ArrayLike, [frame])).frames
    hands = _to_square_pixels(frames, aspect)[0]
    return np.asarray(hands[detected(hands)])


def _to_square_pixels(frames: Floats, aspect: float) -> Floats:
    if not 1 / _MAX_ASPECT < aspect < _MAX_ASPECT:
        raise DactyloError(f"The aspect is the picture's width over its height, not {aspect:g}.")
    frames = clean_landmarks(frames)
    frames[..., 1] /= aspect
    return frames


def clean_landmarks(frames: Floats) -> Floats:
    """Copy `[time, 2, 21, 3]`, with NaN for every invalid hand and 0 for a missing depth."""
    frames = frames.astype(np.float32)
    frames[..., 2] = np.nan_to_num(frames[..., 2], posinf=0, neginf=0)
    # Many programs write one value, such as 0, for a hand that was not found.
    is_constant = (frames[:, :, 1:, :2] == frames[:, :, :1, :2]).all(axis=(2, 3))
    frames[is_constant | ~(np.abs(frames) < MAX_COORDINATE).all(axis=(2, 3))] = np.nan
    return frames


def as_clip(landmarks: ArrayLike) -> Clip:
    """Convert an array in any layout that `Transcriber.transcribe` lists to a clip."""
    try:
        array = np.asarray(landmarks, np.float32)
    except (TypeError, ValueError) as error:
        raise DactyloError(f"Landmarks must be an array of numbers: {error}") from error
    body = None
    match array.shape:
        case (0,):
            return Clip(no_hands(0))
        case (_, width) if width in _FLAT_SHAPES:
            return as_clip(unflatten(array, _FLAT_SHAPES[width]))
        case (_, points, 2 | 3) if points == HOLISTIC_POINTS:
            hands, body = array[:, HOLISTIC_HANDS], array[:, _HOLISTIC_BODY, :2]
        case (time, points, 2 | 3 as axes) if points == 2 * POINTS:
            hands = array.reshape(time, 2, POINTS, axes)
        case (_, points, 2 | 3) if points == POINTS:
            hands = array[:, None]
        case (_, 1 | 2, points, 2 | 3) if points == POINTS:
            hands = array
        case _:
            raise DactyloError(
                f"Cannot read landmarks of shape {list(array.shape)}. Use [frames, 21, 3], "
                "[frames, 2, 21, 3], [frames, 543, 3], or one of these with one row for each frame."
            )
    frames = no_hands(len(hands))
    frames[:, : hands.shape[1], :, : hands.shape[3]] = hands
    return Clip(frames, body=body)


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
