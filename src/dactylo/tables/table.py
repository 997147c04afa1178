"""Opens a table of any format. `docs/tables.md` lists what is accepted."""

import json
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa

from dactylo.errors import DactyloError, logger, pluralize, require_file
from dactylo.tables.cells import MAX_CHARACTERS, Record, as_text, name_key, non_empty_cells
from dactylo.tables.delimited import ONE_COLUMN, TextFile, dialect
from dactylo.tables.header import Start, find_start
from dactylo.tables.options import TableOptions
from dactylo.tables.parquet import parquet_records, parquet_schema
from dactylo.tables.structured import json_objects, sheet_records

SAMPLE_ROWS = 1000
"""How many rows decide the header and the columns."""

Records = Callable[[], Iterator[Record]]


@dataclass(frozen=True)
class Table:
    """A table that has been read through once and found whole. Its rows stay on disk."""

    path: Path
    columns: Sequence[str]
    rows: Records
    """Each call starts again, and each row is as long as `columns`."""
    has_header: bool = True
    size: int = 0
    delimiter: str = ","
    types: Sequence[pa.DataType] = field(default=())
    """The columns' types, where the format states them."""


def open_table(
    path: Path, names: Collection[str], options: TableOptions | None = None, lines: bool = False
) -> Table:
    """Open a table whose header, if it has one, is likely to have some of `names`.

    With `lines`, a file that is no table by its suffix or its first line has one text a line.
    """
    require_file(path)
    file, suffix = TextFile(path, options.encoding if options else None), path.suffix.lower()
    options, keys = options or TableOptions(), {name_key(name) for name in names}
    if suffix in {".xls", ".ods", ".numbers", ".gz", ".zip"}:
        raise DactyloError(f"Cannot read {suffix} files. Save or unpack {path} as CSV or xlsx.")
    if suffix in {".parquet", ".pq"}:
        schema = parquet_schema(path)
        table = Table(path, schema.names, partial(parquet_records, path), types=schema.types)
    elif suffix in {".json", ".jsonl", ".ndjson"}:
        columns = list(dict.fromkeys(name for row in json_objects(file) for name in row))
        table = Table(path, columns, lambda: ([*map(r.get, columns)] for r in json_objects(file)))
    elif suffix in {".xlsx", ".xlsm"}:
        sample = _sample(path, sheet_records(path, announce=True))
        table = _grid(path, partial(sheet_records, path), sample, find_start(sample, keys), options)
    else:
        lines &= suffix not in {".csv", ".tsv", ".tab"} and options.delimiter is None
        table = _delimited(file, keys, options, lines)
    return replace(table, size=_checked_size(table))


@contextmanager
def temporary_table(texts: Iterable[str]) -> Iterator[Table]:
    """Texts that can be read only once, as a table that is kept on disk."""
    # Windows cannot delete the file while a reader that stopped halfway has it open.
    with tempfile.TemporaryDirectory() as folder, ExitStack() as readers:
        file = TextFile(Path(folder, "texts.jsonl"))
        with file.path.open("w", encoding="utf-8") as lines:
            size = sum(bool(lines.write(json.dumps(as_text(text)) + "\n")) for text in texts)

        def rows() -> Iterator[Record]:
            return ([json.loads(row)] for row in readers.enter_context(closing(file.ended_lines())))

        yield Table(Path("-"), ["text"], rows, size=size)


def _delimited(file: TextFile, keys: set[str], options: TableOptions, lines: bool) -> Table:
    path = file.path
    first = _sample(path, ([line] for line in file.lines()))[0]
    if lines and not (
        {name_key(cell.strip('"')) for mark in ",;\t" for cell in first[0].split(mark)} <= keys
        or any(_names_columns(first[0].split(mark), keys) for mark in ",;\t")
    ):
        return Table(path, ["text"], lambda: ([line] for line in file.lines()), has_header=False)

    # A header that is known by its names tells the delimiter better than any count of marks.
    told = (m for m in "\t,;|" if m in first[0] and _names_columns(first[0].split(m), keys))
    source = dialect(file, options.delimiter or next(told, None))
    source = replace(source, spaced=f"{source.delimiter} " in first[0])
    sample = _sample(path, source.records())
    start = find_start(sample, keys)
    if options.delimiter is None and _is_one_column(sample, start, keys):
        source = replace(source, delimiter=ONE_COLUMN)
        sample = _sample(path, source.records())
        start = find_start(sample, keys)
    table = _grid(path, source.records, sample, start, options)
    return replace(table, delimiter=source.delimiter if source.delimiter in ";|" else ",")


def _names_columns(cells: list[str], keys: set[str]) -> bool:
    """Prose has a space after its commas, and a header has none."""
    return any(name_key(cell.strip('"')) in keys for cell in cells) and all(
        cell == cell.strip() for cell in cells
    )


def _is_one_column(sample: Sequence[Record], start: Start, keys: set[str]) -> bool:
    """Whether the marks that the sniffer took for delimiters are the texts' own punctuation."""
    records = [record for record in sample if non_empty_cells(record)]
    whole = sum(len(record) == 1 for record in records)
    if len(records[0]) == 1 and name_key(records[0][0]) in keys:
        return not (start.is_header and len(non_empty_cells(sample[start.row])) > 1)
    return len(sample[start.row]) == 1 or (not start.is_header and whole > len(records) / 4)


def _sample(path: Path, records: Iterator[Record]) -> list[Record]:
    sample = list(islice(records, SAMPLE_ROWS))
    if not any(map(non_empty_cells, sample)):
        raise DactyloError(f"{path} is empty.")
    return sample


def _grid(
    path: Path, records: Records, sample: Sequence[Record], start: Start, options: TableOptions
) -> Table:
    """A table from rows of cells, which may have a title, empty rows and ragged ends."""
    header = sample[start.row] if start.is_header and not options.no_header else []
    below = start.row + 1 if header else 0
    if title := sum(bool(non_empty_cells(record)) for record in sample[: max(below - 1, 0)]):
        logger.info(f"{path}: skipped {pluralize(title, 'row')} above the header.")
    width = _width(header) or max(map(_width, records()))
    named = [as_text(cell).strip() for cell in header[:width]]
    columns = named or [f"column{place}" for place in range(1, width + 1)]
    announced = False

    def rows() -> Iterator[Record]:
        nonlocal announced
        number = empty = repeated = 0
        for record in islice(records(), below, None):
            # In a single column, an empty row is a blank text, and one that repeats is a text.
            if width > 1 and not non_empty_cells(record):
                empty += 1
            elif width > 1 and record == header:
                repeated += 1
            else:
                number += 1
                if non_empty_cells(record[width:]):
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
    """Spreadsheets pad rows with empty cells."""
    return max(
        (place for place, cell in enumerate(record, 1) if non_empty_cells([cell])), default=0
    )


def _checked_size(table: Table) -> int:
    """Read every row, so that a fault in the last one is found before any long work."""
    if not table.columns:
        raise DactyloError(f"{table.path} is empty.")
    number = 0
    for number, row in enumerate(table.rows(), 1):
        if any(isinstance(cell, str) and len(cell) > MAX_CHARACTERS for cell in row):
            raise DactyloError(
                f"{table.path}, row {number}: a cell is over {MAX_CHARACTERS:,} characters. "
                "Split it."
            )
    return number
