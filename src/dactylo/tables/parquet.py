"""Reading Parquet and Arrow files, whole or a block at a time."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dactylo.errors import DactyloError, require_file
from dactylo.tables.cells import MAX_CHARACTERS, Block

_BUFFER_BYTES = 1 << 20
_BLOCK_BYTES = 4 << 20
_MAX_ROW_BYTES = 20 * MAX_CHARACTERS

ClassNames = Mapping[str, Sequence[str]]
"""For each column whose numbers stand for classes, the names of those classes from 0."""


def parquet_schema(path: Path) -> pa.Schema:
    with _open_parquet(path) as file:
        return file.schema_arrow


def class_names_in(schema: pa.Schema) -> ClassNames:
    """Return the names that Hugging Face's `ClassLabel` keeps in an Arrow schema."""
    found = {}
    with suppress(AttributeError, LookupError, TypeError, ValueError, RecursionError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for column, feature in features.items():
            item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(item, dict) and item.get("_type") == "ClassLabel":
                found[column] = list(map(str, item["names"]))
    return found


def class_metadata(names: ClassNames) -> dict[str, str] | None:
    """Undo `class_names_in`."""
    features = {column: {"names": each, "_type": "ClassLabel"} for column, each in names.items()}
    return {"huggingface": json.dumps({"info": {"features": features}})} if names else None


def parquet_columns(path: Path) -> list[str]:
    """Return the names of a Parquet file's columns."""
    return list(parquet_schema(path).names)


def parquet_rows(path: Path) -> int:
    """Return the number of rows, from the metadata alone."""
    with _open_parquet(path) as file:
        return int(file.metadata.num_rows)


def parquet_column_batches(path: Path, column: str) -> Iterator[pa.Array]:
    """Yield one column, a batch at a time."""
    with _open_parquet(path) as file:
        yield from (batch.column(0) for batch in file.iter_batches(columns=[column]))


def read_parquet(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    """Read a Parquet file, or only the named columns of it."""
    with _open_parquet(path) as file:
        return file.read(columns)


def parquet_blocks(path: Path, max_rows: int) -> Iterator[Block]:
    """Yield the rows, in memory that does not grow with the file or with its row groups."""
    with _open_parquet(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        row_bytes = max(
            (each.total_byte_size // max(each.num_rows, 1) for each in groups), default=0
        )
        if row_bytes > _MAX_ROW_BYTES:
            raise DactyloError(
                f"{path}: a row is over {_MAX_ROW_BYTES // 10**6} MB. "
                f"A text may have {MAX_CHARACTERS:,} characters."
            )
        rows = min(max_rows, 1 + _BLOCK_BYTES // max(row_bytes, 1))
        for batch in file.iter_batches(rows, use_threads=False):
            yield batch.columns


def arrow_schema(path: Path) -> pa.Schema:
    with _open_arrow(path) as (schema, _):
        return schema


def arrow_blocks(path: Path, max_rows: int) -> Iterator[Block]:
    with _open_arrow(path) as (_, batches):
        for batch in batches:
            batch.validate(full=True)  # Arrow trusts a file's offsets, and a wrong one would crash
            yield from batch_blocks([batch], max_rows)


def batch_blocks(batches: Iterable[pa.RecordBatch], max_rows: int) -> Iterator[Block]:
    """Cut batches into blocks that each take little memory once they are Python's objects."""
    for batch in batches:
        rows = min(max_rows, 1 + _BLOCK_BYTES * len(batch) // max(batch.nbytes, 1))
        yield from (batch.slice(start, rows).columns for start in range(0, len(batch), rows))


def numeric_column(path: Path, table: pa.Table, column: str) -> NDArray[np.float64]:
    """Return a column as floats, with NaN for empty cells. `path` is only for the error."""
    try:
        return np.asarray(table[column].cast(pa.float64(), safe=False))
    except pa.ArrowException as error:
        raise DactyloError(f"{path}: the column {column} must hold numbers.") from error


@contextmanager
def _open_parquet(path: Path, **options: int) -> Iterator[pq.ParquetFile]:
    require_file(path)
    try:
        with path.open("rb") as source:
            yield pq.ParquetFile(source, **options)
    except (pa.ArrowException, OSError) as error:
        raise DactyloError(
            f"{path} is not a whole Parquet file ({str(error).strip()[:120]})."
        ) from error


@contextmanager
def _open_arrow(path: Path) -> Iterator[tuple[pa.Schema, Iterable[pa.RecordBatch]]]:
    """Open Arrow's file format, which Feather is, or its stream format, which `datasets` saves."""
    try:
        with path.open("rb") as source:
            if source.peek().startswith(b"ARROW1"):
                file = pa.ipc.open_file(source)
                yield file.schema, map(file.get_batch, range(file.num_record_batches))
            else:
                stream = pa.ipc.open_stream(source)
                yield stream.schema, stream
    except (pa.ArrowException, OSError, MemoryError, UnicodeError) as error:
        raise DactyloError(
            f"{path} is not a whole Arrow file ({str(error).strip()[:120]})."
        ) from error
