"""Landmarks in the shapes that users hold them, made into the frames that models take."""

import numpy as np
from numpy.typing import ArrayLike

from dactylo.errors import DactyloError
from dactylo.spelling.clip import MAX_SECONDS, at_model_rate
from dactylo.spelling.landmarks import HAND_COLUMNS, LARGEST, POINTS, Floats, from_columns, no_hands
from dactylo.spelling.read.steady import steadied

FPS_RANGE = (1, 1000)

_HOLISTIC_POINTS = 543
_HOLISTIC_HANDS = [range(468, 489), range(522, 543)]


def check_fps(fps: float) -> None:
    low, high = FPS_RANGE
    if not low <= fps <= high:
        raise DactyloError(f"The frame rate must be from {low} to {high:,}, not {fps:g}.")


def prepare(frames: Floats, fps: float, aspect: float) -> Floats:
    """MediaPipe's coordinates `[time, 2, 21, 3]` in square pixels, steadied, at 30 fps."""
    check_fps(fps)
    if not 0 < aspect < np.inf:
        raise DactyloError(f"The aspect is the picture's width over its height, not {aspect:g}.")
    if len(frames) / fps > MAX_SECONDS:
        raise DactyloError(f"A clip may last {MAX_SECONDS // 3600} hours at most. Split it.")
    frames = frames.astype(np.float32)
    frames[..., 1] /= aspect
    frames[..., 2] = np.nan_to_num(frames[..., 2], posinf=0, neginf=0)
    # Many programs write one value, such as 0, for a hand that was not found.
    flat = (frames[:, :, 1:, :2] == frames[:, :, :1, :2]).all(axis=(2, 3))
    frames[flat | (np.abs(frames) >= LARGEST).any(axis=(2, 3))] = np.nan
    return at_model_rate(steadied(frames), fps)


def as_frames(landmarks: ArrayLike) -> Floats:
    """Any of the layouts that `Transcriber.transcribe` lists, as `[time, 2, 21, 3]`."""
    try:
        array = np.asarray(landmarks, np.float32)
    except (TypeError, ValueError) as error:
        raise DactyloError(f"Landmarks must be an array of numbers: {error}") from error
    match array.shape:
        case (0,):
            return no_hands(0)
        case (_, width) if width == len(HAND_COLUMNS):
            return from_columns(array)
        case (time, width) if width == 3 * _HOLISTIC_POINTS:
            hands = array.reshape(time, 3, _HOLISTIC_POINTS).transpose(0, 2, 1)[:, _HOLISTIC_HANDS]
        case (_, points, 2 | 3) if points == _HOLISTIC_POINTS:
            hands = array[:, _HOLISTIC_HANDS]
        case (_, points, 2 | 3) if points == POINTS:
            hands = array[:, None]
        case (_, 1 | 2, points, 2 | 3) if points == POINTS:
            hands = array
        case _:
            raise DactyloError(
                f"Cannot read landmarks of shape {list(array.shape)}. Use [frames, 21, 3], "
                "[frames, 2, 21, 3], [frames, 543, 3], [frames, 126] or [frames, 1629]."
            )
    frames = no_hands(len(hands))
    frames[:, : hands.shape[1], :, : hands.shape[3]] = hands
    return frames
