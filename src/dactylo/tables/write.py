"""Writes a table again with more columns, a row at a time, in the format of its suffix."""

import csv
import io
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date, time, timedelta
from itertools import count, islice
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from dactylo.errors import DactyloError, logger
from dactylo.files import atomic_file
from dactylo.tables.cells import NUMBER, Record, as_text, name_key
from dactylo.tables.table import Table

_XLSX_ROWS, _XLSX_CHARACTERS = 1_048_575, 32_767


def check_output(table: Table, path: Path) -> None:
    """Refuse a destination that cannot take the table, before any work is spent on its rows."""
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise DactyloError(f"Cannot write {path}. End its name in one of: {' '.join(_WRITERS)}")
    if not path.parent.is_dir():
        raise DactyloError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.exists() and (path.is_dir() or (table.path.exists() and path.samefile(table.path))):
        raise DactyloError(f"--output would replace {path}. Choose another name.")
    if path.exists():
        try:
            path.rename(path)  # does nothing, but Windows refuses it if the file is open
        except PermissionError as error:
            raise DactyloError(
                f"Cannot replace {path}. If a program has it open, close it."
            ) from error
    if suffix == ".xlsx" and (
        table.size > _XLSX_ROWS
        or any(len(as_text(cell)) > _XLSX_CHARACTERS for row in table.rows() for cell in row)
    ):
        raise DactyloError(
            f"A workbook holds {_XLSX_ROWS:,} rows and {_XLSX_CHARACTERS:,} characters a cell, "
            f"and {table.path} has more. Write CSV or Parquet."
        )


def write_with_columns(
    table: Table, added: Mapping[str, pa.DataType], rows: Iterable[Record], path: Path
) -> None:
    """Write `rows`, which are the table's own with the `added` cells at their ends."""
    columns = list(table.columns)
    for name in added:
        columns.append(_unused(name, columns))
        if columns[-1] != name:
            logger.warning(
                f"{table.path} has a column '{name}', so the new one is '{columns[-1]}'."
            )
    suffix = path.suffix.lower()
    types = [*_types(table), *added.values()] if suffix == ".parquet" else []
    delimiter = "\t" if suffix == ".tsv" else table.delimiter
    extended = replace(
        table, columns=columns, rows=lambda: iter(rows), types=types, delimiter=delimiter
    )
    with atomic_file(path) as file:
        _WRITERS[suffix](extended, file)


def escape_formula(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    start = text.lstrip()
    runs = start.startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(start.rstrip())
    return f"'{text}" if runs else text


def _unused(name: str, taken: Iterable[str]) -> str:
    keys = {name_key(other) for other in taken}
    options = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(option for option in options if name_key(option) not in keys)


def _distinct(columns: Iterable[str]) -> list[str]:
    """For formats that find a cell by its column's name."""
    names: list[str] = []
    for name in columns:
        names.append(_unused(name, names) if name in names else name)
    return names


def _text(file: BinaryIO) -> io.TextIOWrapper:
    # JSON can hold half of a surrogate pair, which UTF-8 cannot.
    return io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")


def _delimited(table: Table, file: BinaryIO) -> None:
    text = _text(file)
    writer = csv.writer(text, delimiter=table.delimiter)
    writer.writerow(map(escape_formula, table.columns))
    writer.writerows([escape_formula(as_text(cell)) for cell in row] for row in table.rows())
    text.detach()


def _objects(table: Table) -> Iterator[str]:
    names = _distinct(table.columns)
    for row in table.rows():
        cells = (None if isinstance(cell, float) and math.isnan(cell) else cell for cell in row)
        yield json.dumps(dict(zip(names, cells, strict=True)), ensure_ascii=False, default=as_text)


def _json_lines(table: Table, file: BinaryIO) -> None:
    text = _text(file)
    text.writelines(f"{line}\n" for line in _objects(table))
    text.detach()


def _json(table: Table, file: BinaryIO) -> None:
    text = _text(file)
    text.write("[")
    text.writelines(f"{',' if at else ''}\n{line}" for at, line in enumerate(_objects(table)))
    text.write("\n]\n")
    text.detach()


def _types(table: Table) -> list[pa.DataType]:
    """A column keeps a type that all its cells share, and is text otherwise."""
    if table.types:
        return list(table.types)
    kinds: list[set[type]] = [set() for _ in table.columns]
    for row in table.rows():
        for kind, cell in zip(kinds, row, strict=True):
            if cell is not None:
                kind.add(str if isinstance(cell, int) and abs(cell) >= 2**53 else type(cell))
    plain: list[tuple[set[type], pa.DataType]]
    plain = [({bool}, pa.bool_()), ({int}, pa.int64()), ({int, float}, pa.float64())]
    return [next((t for same, t in plain if kind and kind <= same), pa.string()) for kind in kinds]


def _parquet(table: Table, file: BinaryIO) -> None:
    schema = pa.schema(zip(_distinct(table.columns), table.types, strict=True))
    rows = table.rows()
    with pq.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, 8192)):
            columns = [
                [None if c is None else _storable(c) for c in cells] if t == pa.string() else cells
                for cells, t in zip(zip(*group, strict=True), table.types, strict=True)
            ]
            writer.write_table(pa.table(columns, schema=schema))


def _storable(cell: Any) -> str:
    return as_text(cell).encode(errors="backslashreplace").decode()


def _workbook(table: Table, file: BinaryIO) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def stored(value: Any) -> Any:
        number = isinstance(value, int | float) and abs(value) < 1e15  # Excel rounds longer ones
        moment = isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None)
        if value is None or number or moment:
            return value
        escaped = ILLEGAL_CHARACTERS_RE.sub(lambda c: f"_x{ord(c[0]):04X}_", _storable(value))
        cell = WriteOnlyCell(sheet, escaped)
        cell.data_type = "s"  # never a formula
        return cell

    sheet.append([stored(name) for name in table.columns])
    for row in table.rows():
        sheet.append([stored(cell) for cell in row])
    workbook.save(file)


_WRITERS: dict[str, Callable[[Table, BinaryIO], None]] = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".jsonl": _json_lines,
    ".json": _json,
    ".parquet": _parquet,
    ".xlsx": _workbook,
}
