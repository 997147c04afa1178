"""Files of landmarks: Kaggle's Parquet, NumPy arrays, `.pose`, and the live page's takes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dactylo.errors import DactyloError, first_error, require_file
from dactylo.files import atomic_file
from dactylo.kinds import Kind, kind_of
from dactylo.spelling.data.arrays import as_clip, as_hands
from dactylo.spelling.data.clip import MAX_SECONDS, MAX_TRAINING_FRAMES, Clip
from dactylo.spelling.data.hand_slots import LiveFrames
from dactylo.spelling.data.landmarks import (
    BODY_COLUMNS,
    COLUMNS,
    FPS,
    HAND_COLUMNS,
    MAX_COORDINATE,
    POINTS,
    Floats,
    no_hands,
    to_columns,
)
from dactylo.spelling.data.pose_files import read_pose
from dactylo.tables.delimited import TextFile
from dactylo.tables.open import Row
from dactylo.tables.parquet import (
    numeric_column,
    parquet_column_batches,
    parquet_columns,
    parquet_rows,
    parquet_schema,
    read_parquet,
)
from dactylo.tables.records import json_objects

ClipId = int | str | None
"""A clip's `sequence_id`, or None in a file of one clip that has no such column."""

HOLDS_HANDSHAPES = "holds handshapes, and not clips. Train on it, or make clips with `compose`."

_ASPECT_KEY = b"dactylo.aspect"


def as_id(value: object) -> ClipId:
    """Normalise an id, so that `7`, `7.0` and `"7"` match between Parquet and spreadsheets."""
    if value is None or value == "":
        return None
    text = str(value).removesuffix(".0")
    return int(text) if re.fullmatch(r"-?\d{1,100}", text) else str(value)


def read_parquet_clips(path: Path, body: bool = False) -> dict[ClipId, Clip]:
    """Read a Parquet file's raw clips, in its order. With `body`, read any lips and arms too."""
    names = _column_names(path)
    _check_hands(path, names)
    layout = COLUMNS if body and not names.keys().isdisjoint(BODY_COLUMNS) else HAND_COLUMNS
    wanted = [name for name in ("sequence_id", "frame", *layout) if name in names]
    table = read_parquet(path, [names[name] for name in wanted]).rename_columns(wanted)

    columns = np.full((len(layout), len(table)), np.nan, np.float32)
    for index, name in enumerate(layout):
        if name in names:
            columns[index] = numeric_column(path, table, name)
    order = np.arange(len(table))
    if "frame" in names:
        order = np.argsort(numeric_column(path, table, "frame"), kind="stable")
    if "sequence_id" not in names or not len(table):
        return {None: Clip.of_columns(columns.T[order])}

    ids = _as_ids(path, table["sequence_id"].combine_chunks()).dictionary_encode("encode")
    # Group the rows by clip. The sort is stable, so each clip's frames stay in order.
    clip_of_row = ids.indices.to_numpy()
    order = order[np.argsort(clip_of_row[order], kind="stable")]
    boundaries = np.bincount(clip_of_row).cumsum()[:-1]
    clips = map(Clip.of_columns, np.split(columns.T[order], boundaries))
    return dict(zip(map(as_id, ids.dictionary.to_pylist()), clips, strict=True))


def _has_longer_clip(path: Path, frames: int) -> bool:
    """Return whether a clip has more than so many frames. At most the ids are read for it."""
    column = _column_names(path).get("sequence_id")
    if (rows := parquet_rows(path)) <= frames or column is None:
        return rows > frames
    lengths: Counter[object] = Counter()
    for ids in parquet_column_batches(path, column):
        counts = {
            each["values"]: each["counts"] for each in _as_ids(path, ids).value_counts().tolist()
        }
        lengths.update(counts)
        if any(lengths[name] > frames for name in counts):
            return True
    return False


def stored_aspect(path: Path) -> float | None:
    """Return the picture's width over its height, if `write_landmarks` was given it."""
    with suppress(KeyError, ValueError):
        return float((parquet_schema(path).metadata or {})[_ASPECT_KEY])
    return None


def _missing_body_columns(path: Path) -> list[str]:
    """List the columns of the lips and arms that a file does not have."""
    names = _column_names(path)
    return [name for name in BODY_COLUMNS if name not in names]


def write_landmarks(path: Path, clips: Mapping[int, Floats], aspect: float | None = None) -> None:
    """Write clips `[time, 2, 21, 3]` by their ids, with the hand columns and any `aspect`."""
    lengths = [len(frames) for frames in clips.values()]
    values = to_columns(np.concatenate(list(clips.values()))).astype(np.float32).T
    index = {
        "sequence_id": np.repeat(list(clips), lengths),
        "frame": np.concatenate([np.arange(length, dtype=np.int32) for length in lengths]),
    }
    table = pa.table(index | dict(zip(HAND_COLUMNS, values, strict=True)))
    if aspect:
        table = table.replace_schema_metadata({_ASPECT_KEY: repr(aspect)})
    with atomic_file(path) as file:
        pq.write_table(table, file, use_dictionary=False)


def _as_ids(path: Path, column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string())
    except pa.ArrowException as error:
        raise DactyloError(f"{path}: the column sequence_id must hold numbers or text.") from error


def _column_names(path: Path) -> dict[str, str]:
    """Map each column's stripped, lower-case name to its name in the file."""
    columns = parquet_columns(path)
    if duplicates := [name for name, count in Counter(columns).items() if count > 1]:
        raise DactyloError(f"{path} has two columns named {duplicates[0]!r}. Rename one.")
    return {name.strip().lower(): name for name in columns}


def _check_hands(path: Path, names: Mapping[str, str]) -> None:
    """Check that each hand has all its x and y columns or none, and that one has them."""
    if {"label", "x_0"} <= names.keys():
        raise DactyloError(f"{path} {HOLDS_HANDSHAPES}")
    missing = [
        [name for name in HAND_COLUMNS if side in name and name[0] != "z" and name not in names]
        for side in ("right", "left")
    ]
    if all(len(absent) == 2 * POINTS for absent in missing):
        raise DactyloError(
            f"{path} has no hand columns. It needs x_right_hand_0 to y_right_hand_20, "
            "the same for left_hand, or both."
        )
    for absent in missing:
        if 0 < len(absent) < 2 * POINTS:
            raise DactyloError(f"{path} has no column {absent[0]}. A hand needs all its x and y.")


Coordinate = Annotated[float, Field(gt=-MAX_COORDINATE, lt=MAX_COORDINATE)]
Point = Annotated[list[Coordinate], Field(min_length=2, max_length=3)]
Hand = Annotated[list[Point], Field(min_length=POINTS, max_length=POINTS)]
Hands = Annotated[list[Hand], Field(max_length=2, description="0 to 2 hands of 21 [x, y, z].")]
Aspect = Annotated[float, Field(description="The picture's width over its height.")]

# Building a schema would slow every import of dactylo.
_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class Frame(BaseModel):
    model_config = _STRICT

    time: float = Field(description="In seconds.")
    hands: Hands


class Take(BaseModel):
    model_config = _STRICT

    phrase: str
    frames: list[Frame] = Field(fail_fast=True)
    aspect: Aspect = 1.0
    key: str = Field(
        "",
        pattern=r"^([0-9a-z][0-9a-z-]{0,63})?$",
        description="A take is saved once for each key.",
    )

    def timed_hands(self) -> Iterator[tuple[Floats, float]]:
        """Yield each frame's hands, `[0 to 2, 21, 3]` in square pixels, and its time."""
        return ((as_hands(frame.hands, self.aspect), frame.time) for frame in self.frames)


def resample_take(frames: Iterable[tuple[Floats, float]]) -> Floats:
    """Turn each frame's hands and time into `[frames, 2, 21, 3]` at 30 fps."""
    live, parts, length = LiveFrames(), [no_hands(0)], 0
    for hands, seconds in frames:
        skipped, due = live.push(hands, seconds)
        length += skipped + len(due)
        if length > MAX_TRAINING_FRAMES:
            limit = MAX_TRAINING_FRAMES // FPS
            raise DactyloError(
                f"A take may last {limit} seconds at most, and its times are seconds."
            )
        parts += [no_hands(skipped), due]
    return np.concatenate(parts)


def read_take_rows(path: Path) -> list[Row]:
    """Describe each take as a data set's `train.csv` would. Its `sequence_id` is its row."""
    return [row for row, _ in _read_takes(path)]


def _read_take_clips(path: Path) -> dict[ClipId, Clip]:
    """Read each take's landmarks, by its `sequence_id`."""
    clips: dict[ClipId, Clip] = {}
    for row, take in _read_takes(path):
        try:
            clips[row.number] = Clip(resample_take(take.timed_hands()))
        except DactyloError as error:
            raise row.error(str(error)) from error
    return clips


def _read_takes(path: Path) -> Iterator[tuple[Row, Take]]:
    number = 0
    for number, fields in enumerate(json_objects(TextFile(path)), 1):
        row = Row(path, number, {"path": path.name, "sequence_id": str(number)})
        try:
            take = Take.model_validate(fields)
        except ValidationError as error:
            raise row.error(
                "this is not a take that the live page downloads, with a phrase and its frames "
                f"({first_error(error.errors()).removesuffix('.')})."
            ) from error
        yield Row(path, number, row.cells | {"phrase": take.phrase}), take
    if not number:
        raise DactyloError(f"{path} has no takes. Record some, and download it again.")


def has_landmarks(path: Path) -> bool:
    """Return whether a file holds landmarks. Any other is a photo, or is taken for a video."""
    return kind_of(path) in {Kind.PARQUET, Kind.ARRAY, Kind.POSE, Kind.JSON_LINES}


def rate_and_aspect(path: Path, fps: float, aspect: float) -> tuple[float, float]:
    """Return those of a file's raw clips. A `.pose` file states its own, and is read in ours."""
    return (FPS, 1.0) if kind_of(path, b"") is Kind.POSE else (fps, aspect)


def check_clip_lengths(path: Path, fps: float) -> None:
    """Refuse a file with a clip that lasts too long at `fps`, without loading its landmarks."""
    limit = int(MAX_SECONDS * fps)
    if (kind_of(path) is Kind.PARQUET and _has_longer_clip(path, limit)) or (
        kind_of(path) is Kind.ARRAY and len(_map_array(path)) > limit
    ):
        raise DactyloError(
            f"{path} has a clip of over {limit:,} frames, which is longer than "
            f"{MAX_SECONDS // 3600} hours at {fps:g} frames a second. Split it."
        )


def read_landmark_file(path: Path, body: bool = False) -> dict[ClipId, Clip]:
    """Read each raw clip, in the order of the file. With `body`, read any lips and arms too."""
    if kind_of(path) is Kind.JSON_LINES:
        return _read_take_clips(path)
    if kind_of(path) is Kind.PARQUET:
        return read_parquet_clips(path, body)
    if kind_of(path) is Kind.POSE:
        return {None: read_pose(path, body)}
    array = _map_array(path)
    try:
        return {None: as_clip(np.array(array, np.float32))}
    except DactyloError as error:
        raise DactyloError(f"{path}: {error}") from error


def lacking_columns(path: Path, clip: Clip) -> list[str]:
    """List the columns of the lips and arms that a file does not have, given one of its clips."""
    if kind_of(path) is Kind.PARQUET:
        return _missing_body_columns(path)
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
