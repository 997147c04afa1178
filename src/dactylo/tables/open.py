"""Opening a table of any format. `docs/tables.md` lists what is accepted."""

import csv
import json
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from dactylo.errors import DactyloError, abbreviate, arg, logger, pluralize, require_file
from dactylo.files import named_paths
from dactylo.kinds import Kind
from dactylo.progress import with_progress
from dactylo.tables.cells import (
    BLOCK_ROWS,
    MAX_CHARACTERS,
    Block,
    Record,
    as_text,
    longest_text,
    name_key,
    non_empty_cells,
    numbered_column,
    to_blocks,
    to_rows,
)
from dactylo.tables.delimited import TextFile
from dactylo.tables.layout import Layout, Records
from dactylo.tables.memory import TableSource, arrow_table, read_grid
from dactylo.tables.options import (
    TableOptions,
    check_table_options,
    delimiter_of,
    encoding_of,
    named_columns,
)
from dactylo.tables.parquet import (
    ClassNames,
    arrow_blocks,
    arrow_schema,
    batch_blocks,
    class_names_in,
    parquet_blocks,
    parquet_schema,
)
from dactylo.tables.records import (
    FASTTEXT_COLUMNS,
    FASTTEXT_PREFIX,
    FOLDER_COLUMNS,
    fasttext_records,
    folder_records,
    is_fasttext,
    is_json_document,
    is_json_lines,
    json_cells,
    json_objects,
    text_files,
)
from dactylo.tables.shards import find_shards, holds_shards, join_shards
from dactylo.tables.sniff import (
    FirstRow,
    Names,
    find_dialect,
    find_start,
    first_records,
    has_single_quotes,
    is_header_line,
)
from dactylo.tables.workbook import read_sheet

SAMPLE_ROWS = 1000
"""How many rows decide what a column holds."""
_SAMPLE_LINES = 200
"""How many lines decide a text file's format and delimiter."""
_CONVERTED_ROWS = 1024
"""How many of Arrow's rows become Python's at a time."""


@dataclass(frozen=True)
class Table:
    """A table that has been read through once without an error. Its rows may stay on disk."""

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
    types: Callable[[], Sequence[pa.DataType]] | None = None
    """Returns the columns' types, where the source has them."""
    stored_blocks: Callable[[int], Iterator[Block]] | None = None
    """Reads blocks directly, from a format that stores columns."""
    is_delimited: bool = False
    header_in_doubt: bool = False
    """Whether `has_header` is a guess that the user should hear of."""
    encoding: str = "utf-8"
    class_names: ClassNames = field(default_factory=dict)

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
    """Raise an error if any of these is the path of a file or folder that is not there."""
    for path in chain.from_iterable(map(named_paths, sources)):
        if not path.is_dir():
            require_file(path)


@dataclass(frozen=True)
class _Request:
    """The arguments of `open_table`, for the functions that open each kind of file."""

    names: Names
    options: TableOptions
    lines: bool
    offers_options: bool


def open_table(
    source: TableSource,
    names: Collection[str],
    options: TableOptions | None = None,
    lines: bool = False,
    offers_options: bool = True,
) -> Table:
    """Open a table. `names` are the column names by which its header may be recognised.

    Without `options`, the table should have all the `names`, and messages name no option. Without
    `offers_options`, they name only `encoding`. With `lines`, a file that is not a table by its
    suffix or first line has one text a line.
    """
    keys = {name_key(name) for name in names}
    encoding = encoding_of(options or {})
    check_table_options(options or {})
    asked = names if options is None else named_columns(options, "text", "label")
    required = {name_key(name) for name in asked if not name.isdigit()}
    offers_options &= options is not None
    request = _Request(Names(keys | required, required), options or {}, lines, offers_options)
    if isinstance(source, TextFile):
        return _checked(_open_file(source, request))
    match named_paths(source):
        case []:
            return _checked(_table_in_memory(source, keys))
        case [path] if not path.is_dir():
            return _checked(_open_file(TextFile(path, encoding), request))
        case [path] if not holds_shards(path):
            rows = partial(folder_records, text_files(path), encoding)
            return _checked(Table(path, FOLDER_COLUMNS, rows))
        case paths:
            return _open_shards(paths, request)


def _open_shards(paths: Sequence[Path], request: _Request) -> Table:
    shards, tables = find_shards(paths), list[Table]()
    logger.info(f"Reading {pluralize(len(shards), 'file')}: {abbreviate(list(shards))}.")
    for path in with_progress(shards, len(shards), "Reading"):
        file = TextFile(path, encoding_of(request.options), is_shard=True)
        tables.append(table := _checked(_open_file(file, request)))
        if table.has_header:  # the next shard is likely to have the same one
            known = {*request.names.known, *map(name_key, table.columns)} - {""}
            request = replace(request, names=Names(known, request.names.required))
    return join_shards(Path(abbreviate(paths, 1)), tables, list(shards.values()))


def _columnar(
    source: Path | str, schema: pa.Schema, blocks: Callable[[int], Iterator[Block]]
) -> Table:
    return Table(
        source,
        schema.names,
        lambda: to_rows(blocks(_CONVERTED_ROWS)),
        types=lambda: schema.types,
        stored_blocks=blocks,
        class_names=class_names_in(schema),
    )


def _open_file(file: TextFile, request: _Request) -> Table:
    path = file.path
    if file.kind is Kind.PARQUET:
        return _columnar(path, parquet_schema(path), partial(parquet_blocks, path))
    if file.kind is Kind.ARROW:
        return _columnar(path, arrow_schema(path), partial(arrow_blocks, path))
    if file.kind is Kind.WORKBOOK:
        return _open_workbook(path, request)
    if file.kind is Kind.OTHER_WORKBOOK:
        raise DactyloError(f"Cannot read {path.suffix.lower()} files. Save {path} as CSV or xlsx.")
    if file.kind is Kind.ARCHIVE:
        raise DactyloError(f"Cannot read {path} as it is. Unpack it, and name the table inside.")
    table = _open_text(file.unfenced(), request)
    if not (file.encoding or file.codec.startswith("utf")):
        hint = f" If that is wrong, give {arg('encoding')}." * bool(request.options)
        logger.info(f"{path} is read as {file.codec}.{hint}")
    return replace(table, encoding=file.codec)


def _open_workbook(path: Path, request: _Request) -> Table:
    sheet = read_sheet(path, request.options, request.offers_options)
    sample = first_records(path, iter(sheet.unmerged()))
    start = _overruled(find_start(sample, request.names), request.options)
    # A name that is merged over two rows of a header is no cell of the table.
    records = sheet.unmerged(skipped_rows=start.below_header)
    layout = Layout(path, lambda: iter(records), sample, start, is_sheet=True)
    return _laid_out(path, layout, start)


def _open_text(file: TextFile, request: _Request) -> Table:
    """Open a text file. Its first lines tell its format, unless its suffix or the user does."""
    path, options = file.path, request.options
    may_be_any = delimiter_of(options) is None and options.get("quote") is None
    is_json = file.kind in {Kind.JSON, Kind.JSON_LINES} or (may_be_any and is_json_document(file))
    if is_json and file.read(len(FASTTEXT_PREFIX)) != FASTTEXT_PREFIX:
        return _open_json(file)
    lines = list(islice(filter(str.strip, file.lines()), _SAMPLE_LINES))
    if not lines:
        raise DactyloError(f"{path} is empty.")
    is_flat = request.lines and not any(line[0] in " <" for line in lines)  # as a list of labels is
    if file.kind in {Kind.YAML, Kind.XML} and not is_flat:
        raise DactyloError(
            f"{path} is {file.kind.name}, and not a table. Save it as CSV or JSON Lines, with a "
            "row for each text."
        )
    if may_be_any and is_json_lines(lines):
        return _open_json(file)
    if may_be_any and is_fasttext(lines):
        return Table(path, FASTTEXT_COLUMNS, fasttext_records(file))
    may_be_lines = may_be_any and request.lines and file.kind is not Kind.DELIMITED
    if may_be_lines and not is_header_line(lines[0], request.names.known):
        return Table(path, ["text"], lambda: ([line] for line in file.lines()), has_header=False)

    source, sample, start = find_dialect(file, lines, request.names, options)
    offers_quote = request.offers_options and options.get("quote") is None
    if offers_quote and has_single_quotes(lines, source.delimiter):
        logger.warning(
            f"{path}: if the ' around its cells are quotes, use {arg('quote', chr(39))}."
        )
    start = _overruled(start, options)
    layout = Layout(path, source.records, sample, start, offers_quote=offers_quote)
    delimiter = source.delimiter if source.delimiter in ";|" else ","
    return replace(_laid_out(path, layout, start), delimiter=delimiter, is_delimited=True)


def _open_json(file: TextFile) -> Table:
    names: dict[str, Any] = {}
    size, columns = _count(file.path, json_cells(file, names)), list(names)
    return Table(
        file.path, columns, lambda: ([*map(r.get, columns)] for r in json_objects(file)), size=size
    )


def _overruled(start: FirstRow, options: TableOptions) -> FirstRow:
    return FirstRow(0, is_header=False) if options.get("no_header") else start


def _laid_out(path: Path, layout: Layout, start: FirstRow) -> Table:
    return Table(path, layout.columns, layout.rows, start.is_header, header_in_doubt=start.in_doubt)


def _table_in_memory(data: object, keys: Set[str]) -> Table:
    """Read a frame or a list. A first row is a header only if all its cells are known names."""
    source = f"The {type(data).__name__}"
    if (table := arrow_table(data)) is not None:
        return _columnar(source, table.schema, partial(batch_blocks, table.to_batches()))
    names, rows = read_grid(data)
    if names is None and rows and {name_key(cell) for cell in rows[0]} <= keys:
        names, rows = non_empty_cells(rows[0]), rows[1:]
    numbered = list(map(numbered_column, range(len(rows[0]) if rows else 0)))
    columns = numbered if names is None else names

    def types() -> list[pa.DataType]:
        return [_arrow_type([row[index] for row in rows]) for index in range(len(columns))]

    return Table(source, columns, lambda: iter(rows), has_header=names is not None, types=types)


def _arrow_type(cells: list[Any]) -> pa.DataType:
    try:
        found = pa.array(cells).type
    except (pa.ArrowException, OverflowError, UnicodeError):  # mixed cells are written as text
        return pa.string()
    return pa.string() if found == pa.null() else found


@contextmanager
def temporary_table(texts: Iterable[str]) -> Iterator[Table]:
    """Spool texts that can be iterated only once to disk, and yield them as a table."""
    # Windows cannot delete the file while a reader that stopped halfway has it open.
    with tempfile.TemporaryDirectory() as folder, ExitStack() as readers:
        path, size = Path(folder, "texts.jsonl"), 0
        with path.open("w", encoding="utf-8") as lines:
            for text in texts:
                lines.write(json.dumps(as_text(text)) + "\n")
                size += 1
        file = TextFile(path)

        def rows() -> Iterator[Record]:
            return ([json.loads(row)] for row in readers.enter_context(closing(file.ended_lines())))

        yield Table("The input", ["text"], rows, size=size)


def _checked(table: Table) -> Table:
    """Count the rows. Reading them all finds a fault in the last one before any long work."""
    if not table.columns:
        raise DactyloError(f"{table.source} is empty.")
    if table.size:  # finding its columns took a whole pass
        return table
    if table.is_delimited and csv.field_size_limit() == MAX_CHARACTERS:  # `csv` checks the cells
        return replace(table, size=sum(1 for _ in table.rows()))
    if table.stored_blocks:
        blocks = table.stored_blocks(BLOCK_ROWS)
        sizes = [(len(block[0]), max(map(longest_text, block))) for block in blocks]
        if all(longest <= MAX_CHARACTERS for _, longest in sizes):
            return replace(table, size=sum(rows for rows, _ in sizes))
    return replace(table, size=_count(table.source, table.rows()))


def _count(source: Path | str, rows: Iterable[Iterable[Any]]) -> int:
    """Return the number of rows, and refuse a cell that is too long."""
    number = 0
    for number, row in enumerate(rows, 1):
        for cell in row:
            if isinstance(cell, str) and len(cell) > MAX_CHARACTERS:
                raise DactyloError(
                    f"{source}, row {number}: a cell is over {MAX_CHARACTERS:,} characters. "
                    "Split it."
                )
    return number


@dataclass(frozen=True)
class Row:
    """A table's row, as stripped text under normalised column names."""

    path: Path
    number: int
    """Counted from 1 below the header, without empty rows."""
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, problem: str) -> DactyloError:
        """Make an error that names this row."""
        return DactyloError(f"{self.path}, row {self.number}: {problem}")


def read_table(source: TableSource, required: Sequence[str]) -> list[Row]:
    """Read the rows of a table whose header must name all the `required` columns."""
    table = open_table(source, required)
    path = Path(table.source)
    names = [name_key(column) for column in table.columns]
    if not set(required) <= set(names):
        first = table.columns if table.has_header else non_empty_cells(next(table.rows()))
        raise DactyloError(
            f"{path} needs a header row that names {' and '.join(required)}. "
            f"Its first row is: {', '.join(first)[:200]}"
        )
    if duplicate := next((name for name in names if name and names.count(name) > 1), None):
        raise DactyloError(f"{path} has two columns named '{duplicate}'. Rename one.")
    return [
        Row(path, number, {k: as_text(cell).strip() for k, cell in zip(names, row, strict=True)})
        for number, row in enumerate(filter(non_empty_cells, table.rows()), 1)
    ]
