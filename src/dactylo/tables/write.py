"""Writing a copy of a table with added columns, a block at a time, in the format of its suffix."""

import codecs
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dactylo.errors import DactyloError, abbreviate, arg, logger
from dactylo.files import atomic_file
from dactylo.tables.cells import (
    Block,
    Column,
    Formatted,
    as_text,
    escape_formula,
    from_cells,
    name_key,
    to_cells,
    to_rows,
)
from dactylo.tables.open import Table
from dactylo.tables.parquet import class_metadata
from dactylo.tables.workbook import MAX_ROWS

_XLSX_ROWS = MAX_ROWS - 1
"""Excel's limit, less the header."""
_XLSX_CHARACTERS = 32_767
_XLSX_ESCAPED = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
"""What XML forbids or changes, and an underscore that Excel may take for the start of an escape."""
_PARQUET_GROUP_ROWS = 8192


@dataclass(frozen=True)
class _Output:
    columns: Sequence[str]
    types: Sequence[pa.DataType]
    delimiter: str
    blocks: Iterable[Block]
    source: Table


def check_output(table: Table, path: Path) -> None:
    """Check that the table can be written to `path`, before any work is spent on its rows."""
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise DactyloError(f"Cannot write {path}. End its name in one of: {' '.join(_WRITERS)}")
    if not path.parent.is_dir():
        raise DactyloError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.is_dir():
        raise DactyloError(f"{arg('output')} would replace {path}. Choose another name.")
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
            f"and {table.source} has more. Write CSV or Parquet."
        )


def write_with_columns(
    table: Table,
    added: Mapping[str, pa.DataType],
    blocks: Iterable[Block],
    path: Path,
    only: Sequence[str] = (),
) -> None:
    """Write `blocks`, which hold the table's columns and then the `added` ones, or `only` some."""
    columns = [*table.columns, *added] if only else names_with_added(table, added)
    kept = [_index_of(name, columns) for name in only] or range(len(columns))
    suffix = path.suffix.lower()
    types = [*_column_types(table), *added.values()] if suffix == ".parquet" else []
    output = _Output(
        [columns[index] for index in kept],
        [types[index] for index in kept if types],
        "\t" if suffix == ".tsv" else table.delimiter,
        ([block[index] for index in kept] for block in blocks),
        table,
    )
    with atomic_file(path) as file:
        _WRITERS[suffix](output, file)


def names_with_added(table: Table, added: Iterable[str]) -> list[str]:
    """Return the table's column names and then the `added` ones, renamed where they clash."""
    columns = list(table.columns)
    for name in added:
        columns.append(_unused_name(name, columns))
        if columns[-1] != name:
            logger.warning(
                f"{table.source} has a column '{name}', so the new one is '{columns[-1]}'."
            )
    return columns


def _index_of(name: str, columns: Sequence[str]) -> int:
    """Find a column. The last of its name wins, so an added one hides the table's own."""
    indices = {name_key(column): index for index, column in enumerate(columns)}
    if name_key(name) not in indices:
        raise DactyloError(
            f"The output has no column {name!r}. Choose {arg('output_columns')} from: "
            f"{abbreviate([repr(column) for column in dict.fromkeys(columns)], 100)}."
        )
    return indices[name_key(name)]


def _unused_name(name: str, taken: Iterable[str]) -> str:
    """Return `name`, or the first of `name_2`, `name_3`, ... that is not taken."""
    keys = {name_key(other) for other in taken}
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(each for each in candidates if name_key(each) not in keys)


def _distinct_names(columns: Iterable[str]) -> list[str]:
    """Rename duplicate columns, for the formats that find a cell by its column's name."""
    names: list[str] = []
    for name in columns:
        names.append(_unused_name(name, names) if name in names else name)
    return names


def _text_writer(file: BinaryIO) -> io.TextIOWrapper:
    # JSON can hold half of a surrogate pair, which UTF-8 cannot.
    return io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")


def _write_delimited(table: _Output, file: BinaryIO) -> None:
    if table.source.encoding != "utf-8":  # as Excel saves them, and it needs the mark to read UTF-8
        file.write(codecs.BOM_UTF8)
    file.write(delimited_lines([[name] for name in table.columns], table.delimiter))
    for block in table.blocks:
        file.write(delimited_lines(block, table.delimiter))


def _json_rows(table: _Output) -> Iterator[str]:
    names = _distinct_names(table.columns)
    encoder = json.JSONEncoder(ensure_ascii=False, default=as_text)
    for row in to_rows(table.blocks):
        yield encoder.encode(dict(zip(names, map(_finite, row), strict=True)))


def _finite(cell: Any) -> Any:
    """Replace NaN and the infinities, which JSON lacks, with None at any depth."""
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    if isinstance(cell, dict):
        return {key: _finite(value) for key, value in cell.items()}
    return list(map(_finite, cell)) if isinstance(cell, list | tuple) else cell


def _write_json_lines(table: _Output, file: BinaryIO) -> None:
    text = _text_writer(file)
    text.writelines(f"{line}\n" for line in _json_rows(table))
    text.detach()


def _write_json(table: _Output, file: BinaryIO) -> None:
    text = _text_writer(file)
    text.write("[")
    text.writelines(
        f"{',' if index else ''}\n{line}" for index, line in enumerate(_json_rows(table))
    )
    text.write("\n]\n")
    text.detach()


def _column_types(table: Table) -> list[pa.DataType]:
    """Return each column's Parquet type: one that all its cells share, or else string."""
    if table.types:
        return list(table.types())
    columns: list[set[type]] = [set() for _ in table.columns]
    for row in table.rows():
        for seen, cell in zip(columns, row, strict=True):
            if cell is not None:
                # A float would round an integer this large.
                seen.add(str if isinstance(cell, int) and abs(cell) >= 2**53 else type(cell))
    return [_common_type(seen) for seen in columns]


def _common_type(seen: set[type]) -> pa.DataType:
    if seen == {bool}:
        return pa.bool_()
    if seen == {int}:
        return pa.int64()
    return pa.float64() if seen and seen <= {int, float} else pa.string()


def _write_parquet(table: _Output, file: BinaryIO) -> None:
    fields = zip(_distinct_names(table.columns), table.types, strict=True)
    schema = pa.schema(fields, class_metadata(table.source.class_names))
    with pq.ParquetWriter(file, schema) as writer:
        group: list[pa.RecordBatch] = []
        for block in table.blocks:
            group.append(pa.record_batch(list(map(_as_type, block, table.types)), schema=schema))
            if sum(map(len, group)) >= _PARQUET_GROUP_ROWS:
                writer.write_table(pa.Table.from_batches(group))
                group = []
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _as_type(column: Column, kind: pa.DataType) -> pa.Array:
    if isinstance(column, pa.Array) and column.type == kind:
        return column
    cells = to_cells(column)
    if kind == pa.string():
        cells = [None if cell is None else _as_valid_text(cell) for cell in cells]
    return from_cells(cells, kind)


def _write_workbook(table: _Output, file: BinaryIO) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def to_cell(value: Any) -> Any:
        if isinstance(value, Formatted) and not isinstance(value.value, str):
            cell = WriteOnlyCell(sheet, value.value)
            cell.number_format = value.number_format
            return cell
        is_number = isinstance(value, int | float) and abs(value) < 1e15  # Excel rounds longer ones
        is_naive_time = isinstance(value, date | time | timedelta) and not getattr(
            value, "tzinfo", None
        )
        if value is None or is_number or is_naive_time:
            return value
        cell = WriteOnlyCell(sheet)
        # openpyxl would cut a long `value`, as it counts each escape as seven characters.
        cell._value = _XLSX_ESCAPED.sub(lambda c: f"_x{ord(c[0]):04X}_", _as_valid_text(value))
        cell.data_type = "s"  # never a formula
        return cell

    sheet.append([to_cell(name) for name in table.columns])
    for row in to_rows(table.blocks):
        sheet.append([to_cell(cell) for cell in row])
    workbook.save(file)


_WRITERS: dict[str, Callable[[_Output, BinaryIO], None]] = {
    ".csv": _write_delimited,
    ".tsv": _write_delimited,
    ".jsonl": _write_json_lines,
    ".json": _write_json,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
}


def _as_valid_text(cell: Any) -> str:
    """Return a cell as text that is valid UTF-8. JSON can hold half of a surrogate pair."""
    return as_text(cell).encode(errors="backslashreplace").decode()


def delimited_lines(block: Block, delimiter: str) -> pa.Buffer:
    """Format rows as Python's `csv` would, in UTF-8, with formulas escaped.

    Arrow's own CSV writer would put quotes around every text.
    """
    cells = [_quoted(_without_formulas(_as_strings(column)), delimiter) for column in block]
    if len(cells) == 1:  # readers skip an empty line
        cells = [pc.if_else(pc.equal(cells[0], ""), _scalar('""'), cells[0])]
    lines = _join(_join(*cells, separator=delimiter), "\r\n")
    whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(whole, _scalar(""))[0].as_buffer()


def _as_strings(column: Column) -> pa.Array:
    """Apply `as_text` to a column."""
    kind = None if isinstance(column, list) else column.type
    if isinstance(column, list) or kind not in {
        pa.string(),
        pa.large_string(),
        pa.int64(),
        pa.float64(),
    }:
        return pa.array(map(_as_valid_text, to_cells(column)), pa.large_string())
    if kind == pa.float64():  # Arrow writes 1.0 as 1, so Python writes each distinct number
        distinct = column.dictionary_encode()
        column = _as_strings(to_cells(distinct.dictionary)).take(distinct.indices)
    return column.cast(pa.large_string()).fill_null("")


def _without_formulas(texts: pa.Array) -> pa.Array:
    suspect = pc.match_substring_regex(texts, r"^\W*[=+\-@]")
    if not suspect.true_count:
        return texts
    escaped = map(escape_formula, texts.filter(suspect).to_pylist())
    return pc.replace_with_mask(texts, suspect, pa.array(escaped, texts.type))


def _quoted(texts: pa.Array, delimiter: str) -> pa.Array:
    needs_quotes = pc.match_substring_regex(texts, f'["\r\n{re.escape(delimiter)}]')
    if not needs_quotes.true_count:
        return texts
    return pc.if_else(needs_quotes, _join('"', pc.replace_substring(texts, '"', '""'), '"'), texts)


def _join(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    arguments = (_scalar(each) if isinstance(each, str) else each for each in (*parts, separator))
    return pc.binary_join_element_wise(*arguments)


def _scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())
