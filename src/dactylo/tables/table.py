"""Opening a table of any format. `docs/data.md` lists what is accepted."""

import json
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from operator import length_hint
from pathlib import Path
from typing import Any

import pyarrow as pa

from dactylo.errors import DactyloError, logger, pluralize, require_file
from dactylo.tables.blocks import Block, to_blocks
from dactylo.tables.cells import (
    MAX_CHARACTERS,
    Record,
    as_text,
    is_blank,
    name_key,
    non_empty_cells,
)
from dactylo.tables.delimited import ONE_COLUMN, TextFile, dialect
from dactylo.tables.header import Start, find_start
from dactylo.tables.memory import Rows, TableSource, read_grid
from dactylo.tables.options import TableOptions
from dactylo.tables.parquet import parquet_blocks, parquet_records, parquet_schema
from dactylo.tables.structured import json_objects, sheet_records

SAMPLE_ROWS = 1000
"""How many rows decide the header and the columns."""
_MAX_UNSPLIT_SHARE = 0.25
"""A file with no header has one column if more of its rows than this hold no delimiter."""

Records = Callable[[], Iterator[Record]]


@dataclass(frozen=True)
class Table:
    """A table that has been read through once without an error. A file's rows stay on disk."""

    source: Path | str
    """Its file, or what messages call rows that have none."""
    columns: Sequence[str]
    rows: Records
    """Each call starts from the top, and each row is as long as `columns`."""
    has_header: bool = True
    size: int = 0
    """The number of rows."""
    delimiter: str = ","
    """The delimiter for a copy that is written as CSV."""
    types: Sequence[pa.DataType] = field(default=())
    """The columns' types, where the format states them."""
    stored_blocks: Callable[[int], Iterator[Block]] | None = None
    """Reads blocks directly, from a format that stores columns."""

    def blocks(self, max_rows: int) -> Iterator[Block]:
        """Yield the rows from the top, in blocks that each take little memory."""
        if self.stored_blocks:
            return self.stored_blocks(max_rows)
        return to_blocks(self.rows(), max_rows)

    @property
    def name(self) -> str:
        """What a model or a report calls it. A file's folder is left out."""
        return self.source.resolve().name if isinstance(self.source, Path) else self.source


def check_exists(*sources: TableSource | None) -> None:
    """Raise an error if any of these is the path of a file that is not there."""
    for source in sources:
        if isinstance(source, str | os.PathLike):
            require_file(Path(source))


def open_table(
    source: TableSource,
    names: Collection[str],
    options: TableOptions | None = None,
    lines: bool = False,
) -> Table:
    """Open a table. `names` are the column names by which its header may be recognised.

    With `lines`, a file that is not a table by its suffix or first line has one text a line.
    """
    keys = {name_key(name) for name in names}
    if isinstance(source, str | os.PathLike):
        table = _open_file(Path(source), keys, options, lines)
    else:
        table = _table_in_memory(source, keys)
    return replace(table, size=_check_rows(table))


def _open_file(path: Path, keys: set[str], options: TableOptions | None, lines: bool) -> Table:
    require_file(path)
    file = TextFile(path, options.encoding if options else None)
    options, suffix = options or TableOptions(), path.suffix.lower()
    if suffix in {".xls", ".ods", ".numbers", ".gz", ".zip"}:
        raise DactyloError(f"Cannot read {suffix} files. Save or unpack {path} as CSV or xlsx.")
    if suffix in {".parquet", ".pq"}:
        schema = parquet_schema(path)
        rows, blocks = partial(parquet_records, path), partial(parquet_blocks, path)
        return Table(path, schema.names, rows, types=schema.types, stored_blocks=blocks)
    if suffix in {".json", ".jsonl", ".ndjson"}:
        columns = list(dict.fromkeys(name for row in json_objects(file) for name in row))
        return Table(path, columns, lambda: ([*map(r.get, columns)] for r in json_objects(file)))
    if suffix in {".xlsx", ".xlsm"}:
        sample = _first_records(path, sheet_records(path, announce=True))
        return _table_from_records(
            path, partial(sheet_records, path), sample, find_start(sample, keys), options
        )
    lines &= suffix not in {".csv", ".tsv", ".tab"} and options.delimiter is None
    return _open_delimited(file, keys, options, lines)


def _table_in_memory(data: Rows, keys: set[str]) -> Table:
    """Read a frame or a list. A first row is a header only if all its cells are known names."""
    names, rows = read_grid(data)
    if names is None and rows and {name_key(cell) for cell in rows[0]} <= keys:
        names, rows = non_empty_cells(rows[0]), rows[1:]
    columns = _numbered_columns(len(rows[0]) if rows else 0) if names is None else names
    types = [_arrow_type([row[index] for row in rows]) for index in range(len(columns))]
    source = f"The {type(data).__name__}"
    return Table(source, columns, lambda: iter(rows), has_header=names is not None, types=types)


def _arrow_type(cells: list[Any]) -> pa.DataType:
    try:
        found = pa.array(cells).type
    except (pa.ArrowException, OverflowError, UnicodeError):  # mixed cells are written as text
        return pa.string()
    return pa.string() if found == pa.null() else found


def _numbered_columns(width: int) -> list[str]:
    return [f"column{position}" for position in range(1, width + 1)]


@contextmanager
def temporary_table(texts: Iterable[str]) -> Iterator[Table]:
    """Spool texts that can be iterated only once to disk, and yield them as a table."""
    # Windows cannot delete the file while a reader that stopped halfway has it open.
    with tempfile.TemporaryDirectory() as folder, ExitStack() as readers:
        file = TextFile(Path(folder, "texts.jsonl"))
        size = 0
        with file.path.open("w", encoding="utf-8") as lines:
            for text in texts:
                lines.write(json.dumps(as_text(text)) + "\n")
                size += 1

        def rows() -> Iterator[Record]:
            return ([json.loads(row)] for row in readers.enter_context(closing(file.ended_lines())))

        yield Table("The input", ["text"], rows, size=size)


def _open_delimited(file: TextFile, keys: set[str], options: TableOptions, lines: bool) -> Table:
    path = file.path
    [first_line] = _first_records(path, ([line] for line in file.lines()))[0]
    splits = [first_line.split(mark) for mark in ",;\t"]
    only_names = {name_key(cell.strip('"')) for cells in splits for cell in cells} <= keys
    if lines and not (only_names or any(_looks_like_header(cells, keys) for cells in splits)):
        return Table(path, ["text"], lambda: ([line] for line in file.lines()), has_header=False)

    # A header with known names shows the delimiter more surely than a guess from the rows.
    header_delimiters = (
        mark
        for mark in "\t,;|"
        if mark in first_line and _looks_like_header(first_line.split(mark), keys)
    )
    source = dialect(file, options.delimiter or next(header_delimiters, None))
    source = replace(source, spaced=f"{source.delimiter} " in first_line)
    sample = _first_records(path, source.records())
    start = find_start(sample, keys)
    if options.delimiter is None and _is_one_column(sample, start, keys):
        source = replace(source, delimiter=ONE_COLUMN)
        sample = _first_records(path, source.records())
        start = find_start(sample, keys)
    table = _table_from_records(path, source.records, sample, start, options)
    return replace(table, delimiter=source.delimiter if source.delimiter in ";|" else ",")


def _looks_like_header(cells: list[str], keys: set[str]) -> bool:
    """Return whether a split line has a known name, and no space around its cells as prose has."""
    return any(name_key(cell.strip('"')) in keys for cell in cells) and all(
        cell == cell.strip() for cell in cells
    )


def _is_one_column(sample: Sequence[Record], start: Start, keys: set[str]) -> bool:
    """Return whether the guessed delimiter is only the punctuation of one column of texts."""
    records = [record for record in sample if non_empty_cells(record)]
    unsplit = sum(len(record) == 1 for record in records)
    if len(records[0]) == 1 and name_key(records[0][0]) in keys:
        return not (start.is_header and len(non_empty_cells(sample[start.row])) > 1)
    return len(sample[start.row]) == 1 or (
        not start.is_header and unsplit > len(records) * _MAX_UNSPLIT_SHARE
    )


def _first_records(path: Path, records: Iterator[Record]) -> list[Record]:
    sample = list(islice(records, SAMPLE_ROWS))
    if not any(map(non_empty_cells, sample)):
        raise DactyloError(f"{path} is empty.")
    return sample


def _table_from_records(
    path: Path, records: Records, sample: Sequence[Record], start: Start, options: TableOptions
) -> Table:
    """Make a table from rows of cells, which may have a title, empty rows and ragged ends."""
    header = sample[start.row] if start.is_header and not options.no_header else []
    first_row = start.row + 1 if header else 0
    if title_rows := sum(
        bool(non_empty_cells(record)) for record in sample[: max(first_row - 1, 0)]
    ):
        logger.info(f"{path}: skipped {pluralize(title_rows, 'row')} above the header.")
    width = _width(header) or max(map(_width, records()))
    named = [as_text(cell).strip() for cell in header[:width]]
    columns = named or _numbered_columns(width)
    announced = False

    def rows() -> Iterator[Record]:
        nonlocal announced
        number = empty = repeated = 0
        for record in islice(records(), first_row, None):
            # In a single column, an empty row and a copy of the header are texts like any other.
            if width > 1 and is_blank(record):
                empty += 1
            elif width > 1 and record == header:
                repeated += 1
            elif len(record) == width:
                number += 1
                yield record
            else:
                number += 1
                if not is_blank(record[width:]):
                    raise DactyloError(
                        f"{path}, row {number}: it has more cells than the header. Name the "
                        "column, or put quotes around a cell that holds the separator."
                    )
                yield record[:width] + [None] * (width - len(record))
        for count, what in (empty, "empty row"), (repeated, "repeated header"):
            if count and not announced:
                logger.info(f"{path}: skipped {pluralize(count, what)}.")
        announced = True

    return Table(path, columns, rows, has_header=bool(header))


def _width(record: Record) -> int:
    """Return a row's width without the empty cells that spreadsheets pad it with."""
    return max(
        (position for position, cell in enumerate(record, 1) if non_empty_cells([cell])), default=0
    )


def _check_rows(table: Table) -> int:
    """Count the rows. Reading them all finds a fault in the last one before any long work."""
    if not table.columns:
        raise DactyloError(f"{table.source} is empty.")
    number = 0
    for number, row in enumerate(table.rows(), 1):
        may_be_long = max(map(length_hint, row)) > MAX_CHARACTERS  # a quicker test, for most rows
        if may_be_long and any(
            isinstance(cell, str) and len(cell) > MAX_CHARACTERS for cell in row
        ):
            raise DactyloError(
                f"{table.source}, row {number}: a cell is over {MAX_CHARACTERS:,} characters. "
                "Split it."
            )
    return number
