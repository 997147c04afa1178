"""Converts the landmark arrays that users pass into clips, and preprocesses them."""

import math
from collections.abc import Sized
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from dactylo.errors import DactyloError
from dactylo.spelling.data.clip import MAX_SECONDS, Clip
from dactylo.spelling.data.flat_arrays import HOLISTIC_HANDS, HOLISTIC_POINTS, unflatten
from dactylo.spelling.data.hand_slots import assign_slots
from dactylo.spelling.data.landmarks import (
    ARMS,
    LIPS,
    MAX_COORDINATE,
    POINTS,
    Floats,
    detected,
    no_hands,
)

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
