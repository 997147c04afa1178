"""Reads and writes landmark files in the Parquet layout of Kaggle's fingerspelling competition."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dactylo.errors import DactyloError
from dactylo.files import atomic_file
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.landmarks import (
    BODY_COLUMNS,
    COLUMNS,
    HAND_COLUMNS,
    POINTS,
    Floats,
    to_columns,
)
from dactylo.tables.parquet import (
    numeric_column,
    parquet_column_batches,
    parquet_columns,
    parquet_rows,
    parquet_schema,
    read_parquet,
)

ClipId = int | str | None
"""A clip's `sequence_id`, or None in a file of one clip that has no such column."""

HOLDS_HANDSHAPES = "holds handshapes, and not clips. Train on it, or make clips with `compose`."

_ASPECT_KEY = b"dactylo.aspect"


def as_id(value: object) -> ClipId:
    """Normalise an id, so that `7`, `7.0` and `"7"` match between Parquet and spreadsheets."""
    if value is None or value == "":
        return None
    text = str(value).removesuffix(".0")
    return int(text) if text.removeprefix("-").isdecimal() else str(value)


def read_landmarks(path: Path, body: bool = False) -> dict[ClipId, Clip]:
    """Read each raw clip, in the order of the file. With `body`, read any lips and arms too."""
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


def has_longer_clip(path: Path, frames: int) -> bool:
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


def missing_body_columns(path: Path) -> list[str]:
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
