"""Reads the tables that users bring: delimited text as people save it, and Parquet."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dactylo.errors import DactyloError, require_file

_HEADER_WITHIN = 30


@dataclass(frozen=True)
class Row:
    """A table's row. Cells are text as typed, less surrounding space, under lower-case names."""

    path: Path
    number: int
    """Counted from 1 below the header, without empty rows."""
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, problem: str) -> DactyloError:
        return DactyloError(f"{self.path}, row {self.number}: {problem}")


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    """The rows below the header, which is the first row that names all `required` columns."""
    lines = [line for line in _read_delimited(path) if any(line)]
    for place, line in enumerate(lines[:_HEADER_WITHIN]):
        names = ["_".join(cell.lower().replace("-", " ").split()) for cell in line]
        if set(required) <= set(names):
            return _rows(path, names, [other for other in lines[place + 1 :] if other != line])
    first = ", ".join(filter(None, lines[0])) if lines else ""
    if lines and len(lines[0]) == 1 and all(name in first.lower() for name in required):
        raise _unsplittable(path)
    found = f"Its first row is: {first[:200]}" if lines else "It is empty."
    raise DactyloError(f"{path} needs a header row that names {' and '.join(required)}. {found}")


def _unsplittable(path: Path) -> DactyloError:
    return DactyloError(f"Cannot split {path} into columns. Look for a quote that is not closed.")


def _rows(path: Path, names: list[str], body: list[list[str]]) -> list[Row]:
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise DactyloError(f"{path} has two columns named '{twice}'. Rename one.")
    width = max(place for place, name in enumerate(names, 1) if name)
    rows = []
    for number, cells in enumerate(body, 1):
        rows.append(Row(path, number, dict(zip(names, cells, strict=True))))
        if any(cells[width:]):
            raise rows[-1].error(
                "it has more cells than the header. Name the column, or put quotes around a "
                "cell that holds the separator."
            )
    return rows


def _read_delimited(path: Path) -> list[list[str]]:
    import duckdb  # slow to import, and most commands read no table

    query = """select * from read_csv(?, all_varchar=true, header=false, comment='', quote='"',
               null_padding=true, parallel=false, sample_size=-1)"""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        # DuckDB refuses mixed line ends, and takes some file names for patterns.
        copy = Path(folder, "table.csv")
        copy.write_text(read_text(path), "utf-8")
        try:
            rows = database.execute(query, [str(copy)]).fetchall()
        except duckdb.Error as error:
            raise _unsplittable(path) from error
    return [[(cell or "").strip() for cell in row] for row in rows]


def read_text(path: Path) -> str:
    """A UTF-8 file's text."""
    require_file(path)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DactyloError(f"Cannot read {path}: it is not UTF-8. Save it as UTF-8.") from error


def parquet_columns(path: Path) -> list[str]:
    """The names of a Parquet file's columns."""
    with _parquet(path) as file:
        return list(file.schema_arrow.names)


def read_parquet(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    """A Parquet file, or only the named columns of it."""
    with _parquet(path) as file:
        return file.read(columns)


def numbers(path: Path, table: pa.Table, column: str) -> NDArray[np.float64]:
    """A column of the Parquet file at `path`, with NaN for its empty cells."""
    try:
        return np.asarray(table[column].cast(pa.float64(), safe=False))
    except pa.ArrowException as error:
        raise DactyloError(f"{path}: the column {column} must hold numbers.") from error


@contextmanager
def _parquet(path: Path) -> Iterator[pq.ParquetFile]:
    require_file(path)
    try:
        with path.open("rb") as source:
            yield pq.ParquetFile(source)
    except (pa.ArrowException, OSError) as error:
        raise DactyloError(
            f"Cannot read {path}: it is not a whole Parquet file ({str(error).strip()[:120]})."
        ) from error
