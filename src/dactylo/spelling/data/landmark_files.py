"""Reads a file of landmarks in either format: Kaggle's Parquet, or the live page's takes."""

from pathlib import Path

from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.landmarks import BODY_COLUMNS
from dactylo.spelling.data.parquet import ClipId, is_parquet, missing_body_columns, read_landmarks
from dactylo.spelling.data.take_file import is_take_file, read_take_clips


def has_landmarks(path: Path) -> bool:
    """Return whether a file holds landmarks. Any other is taken for a video."""
    return is_parquet(path) or is_take_file(path)


def read_landmark_file(path: Path, body: bool = False) -> dict[ClipId, Clip]:
    """Read each raw clip, in the order of the file. With `body`, read any lips and arms too."""
    return read_take_clips(path) if is_take_file(path) else read_landmarks(path, body)


def lacking_columns(path: Path) -> list[str]:
    """List the columns of the lips and arms that a file does not have."""
    return list(BODY_COLUMNS) if is_take_file(path) else missing_body_columns(path)
