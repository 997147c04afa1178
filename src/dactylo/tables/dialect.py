"""Working out how delimited text is split into cells."""

import csv
import re
from collections import Counter
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import replace

from dactylo.errors import DactyloError
from dactylo.tables.cells import Record, name_key, non_empty_cells
from dactylo.tables.delimited import Delimited, TextFile
from dactylo.tables.header import Names, Start, find_start
from dactylo.tables.layout import first_records
from dactylo.tables.options import NO_QUOTE, TableOptions

_ONE_COLUMN = "\x1f"
"""The delimiter of a file with one column: a control character that texts do not hold."""
_DELIMITERS = "\t|;,"
"""A tie goes to the earlier one, which is less likely to be punctuation or a decimal comma."""
_MAX_UNSPLIT_SHARE = 0.25
"""A file with no header has one column if more of its rows than this hold no delimiter."""


def is_header_line(line: str, keys: Set[str]) -> bool:
    """Return whether a line is a table's header, and not the first of some plain texts."""
    splits = [line.split(mark) for mark in ",;\t"]
    only_names = {name_key(cell.strip('"')) for cells in splits for cell in cells} <= keys
    return only_names or any(_looks_like_header(cells, keys, '"') for cells in splits)


def find_dialect(
    file: TextFile, lines: Sequence[str], names: Names, options: TableOptions
) -> tuple[Delimited, list[Record], Start]:
    """Return how to split a file that starts with `lines`, its first records, and their start."""
    quote = None if options.quote == NO_QUOTE else options.quote or '"'
    # A header with known names shows the delimiter more surely than a guess from the rows.
    header_delimiters = (
        mark
        for mark in "\t,;|"
        if mark in lines[0] and _looks_like_header(lines[0].split(mark), names.known, quote)
    )
    delimiter = (
        options.delimiter or next(header_delimiters, None) or _guess_delimiter(file, lines, quote)
    )
    source = Delimited(file, delimiter, quote)
    if delimiter == "\t" and not options.quote and not _has_quoting(source):
        source = replace(source, quote=None)
    source = replace(source, spaced=f"{delimiter} " in lines[0])
    sample = first_records(file.path, source.records())
    start = find_start(sample, names)
    if options.delimiter is None and _is_one_column(sample, start, names.known):
        source = replace(source, delimiter=_ONE_COLUMN)
        sample = first_records(file.path, source.records())
        start = find_start(sample, names)
    return source, sample, start


def has_single_quotes(lines: Sequence[str], delimiter: str) -> bool:
    """Return whether most lines have a cell between `'` marks."""
    mark = re.escape(delimiter)
    opens, closes = re.compile(f"(^|{mark}) ?'"), re.compile(f"'({mark}|$)")
    unlisted = (line for line in lines if not re.search(r"[\[({]'", line))  # as in ['a', 'b']
    return sum(bool(opens.search(x) and closes.search(x)) for x in unlisted) > len(lines) / 2


def _looks_like_header(cells: list[str], keys: Set[str], quote: str | None) -> bool:
    """Return whether a split line has a known name, and no space around its cells as prose has."""
    return any(name_key(cell.strip(quote)) in keys for cell in cells) and all(
        cell == cell.strip() for cell in cells
    )


def _has_quoting(source: Delimited) -> bool:
    """Return whether a TSV file's quotes pair up, and no quoted cell swallows other rows.

    TSV has no quoting by definition, yet spreadsheets write some.
    """
    try:
        return not any("\t" in cell and "\n" in cell for row in source.records() for cell in row)
    except DactyloError:
        return False


def _guess_delimiter(file: TextFile, lines: Sequence[str], quote: str | None) -> str:
    """Return the delimiter that splits the first lines most evenly.

    `csv.Sniffer` is misled by punctuation in texts, and its patterns can backtrack for minutes.
    """
    if file.suffix in {".tsv", ".tab"} and any("\t" in line for line in lines):
        return "\t"
    scores = {
        mark: _delimiter_score(lines, Delimited(file, mark, quote, spaced=True))
        for mark in _DELIMITERS
    }
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else ","


def _delimiter_score(lines: Sequence[str], source: Delimited) -> float:
    """Return the share of rows that a delimiter splits, plus the share that it splits alike.

    The first term keeps a table with ragged rows ahead of a mark that only some texts hold.
    """
    # A wrong delimiter leaves quotes inside cells, which ends a strict reading. TSV allows them.
    reader = source.reader(lines, strict=source.delimiter != "\t")
    widths, lines_read = [], 0
    with suppress(csv.Error):
        for record in reader:
            widths.append(len(record))
            lines_read = reader.line_num
    rows = len(widths) + len(lines) - lines_read  # a line after an error counts as not split
    counts = Counter(width for width in widths if width > 1)
    return (counts.total() + max(counts.values())) / rows if counts else 0


def _is_one_column(sample: Sequence[Record], start: Start, keys: Set[str]) -> bool:
    """Return whether the guessed delimiter is only the punctuation of one column of texts."""
    records = [record for record in sample if non_empty_cells(record)]
    unsplit = sum(len(record) == 1 for record in records)
    if len(records[0]) == 1 and name_key(records[0][0]) in keys:
        return not (start.is_header and len(non_empty_cells(sample[start.row])) > 1)
    return len(sample[start.row]) == 1 or (
        not start.is_header and unsplit > len(records) * _MAX_UNSPLIT_SHARE
    )
