"""Reads a file of landmarks: Kaggle's Parquet, a NumPy array, or the live page's takes."""

from pathlib import Path

import numpy as np

from dactylo.errors import DactyloError, require_file
from dactylo.spelling.data.arrays import as_clip
from dactylo.spelling.data.clip import MAX_SECONDS, Clip
from dactylo.spelling.data.file_kinds import is_array_file, is_parquet
from dactylo.spelling.data.landmarks import BODY_COLUMNS, Floats
from dactylo.spelling.data.parquet import (
    ClipId,
    has_longer_clip,
    missing_body_columns,
    read_landmarks,
)
from dactylo.spelling.data.take_file import is_take_file, read_take_clips


def has_landmarks(path: Path) -> bool:
    """Return whether a file holds landmarks. Any other is a photo, or is taken for a video."""
    return is_parquet(path) or is_array_file(path) or is_take_file(path)


def check_clip_lengths(path: Path, fps: float) -> None:
    """Refuse a file with a clip that lasts too long at `fps`, without loading its landmarks."""
    limit = int(MAX_SECONDS * fps)
    if (is_parquet(path) and has_longer_clip(path, limit)) or (
        is_array_file(path) and len(_map_array(path)) > limit
    ):
        raise DactyloError(
            f"{path} has a clip of over {limit:,} frames, which is longer than "
            f"{MAX_SECONDS // 3600} hours at {fps:g} frames a second. Split it."
        )


def read_landmark_file(path: Path, body: bool = False) -> dict[ClipId, Clip]:
    """Read each raw clip, in the order of the file. With `body`, read any lips and arms too."""
    if is_take_file(path):
        return read_take_clips(path)
    if is_parquet(path):
        return read_landmarks(path, body)
    array = _map_array(path)
    try:
        return {None: as_clip(np.array(array, np.float32))}
    except DactyloError as error:
        raise DactyloError(f"{path}: {error}") from error


def lacking_columns(path: Path, clip: Clip) -> list[str]:
    """List the columns of the lips and arms that a file does not have, given one of its clips."""
    if is_parquet(path):
        return missing_body_columns(path)
    return list(BODY_COLUMNS) if clip.body is None else []


def _map_array(path: Path) -> Floats:
    require_file(path)
    try:
        array: Floats = np.lib.format.open_memmap(path, "r")  # which never loads a pickle
        is_usable = array.dtype.kind in "fiu" and array.ndim > 0
    except (ValueError, EOFError, SyntaxError):
        is_usable = False
    if not is_usable:
        raise DactyloError(
            f"{path} is not a whole array of numbers. Save one with numpy.save, and give the "
            "frames without a hand NaN in place of None."
        )
    return array
