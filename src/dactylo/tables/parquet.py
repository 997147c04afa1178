"""Parquet files, whole or a row at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dactylo.errors import DactyloError, require_file
from dactylo.tables.cells import Record


def parquet_schema(path: Path) -> pa.Schema:
    with _parquet(path) as file:
        return file.schema_arrow


def parquet_columns(path: Path) -> list[str]:
    """The names of a Parquet file's columns."""
    return list(parquet_schema(path).names)


def parquet_rows(path: Path) -> int:
    with _parquet(path) as file:
        return int(file.metadata.num_rows)


def read_parquet(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    """A Parquet file, or only the named columns of it."""
    with _parquet(path) as file:
        return file.read(columns)


def parquet_records(path: Path) -> Iterator[Record]:
    """The rows, in memory that does not grow with the file or with its row groups."""
    with _parquet(path, buffer_size=1 << 20, pre_buffer=False) as file:
        for batch in file.iter_batches(1024, use_threads=False):
            yield from map(list, zip(*(column.to_pylist() for column in batch), strict=True))


def numeric_column(path: Path, table: pa.Table, column: str) -> NDArray[np.float64]:
    """A column of the Parquet file at `path`, with NaN for its empty cells."""
    try:
        return np.asarray(table[column].cast(pa.float64(), safe=False))
    except pa.ArrowException as error:
        raise DactyloError(f"{path}: the column {column} must hold numbers.") from error


@contextmanager
def _parquet(path: Path, **options: int) -> Iterator[pq.ParquetFile]:
    require_file(path)
    try:
        with path.open("rb") as source:
            yield pq.ParquetFile(source, **options)
    except (pa.ArrowException, OSError) as error:
        raise DactyloError(
            f"{path} is not a whole Parquet file ({str(error).strip()[:120]})."
        ) from error
