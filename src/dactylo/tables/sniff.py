"""Working out how a table is laid out: its dialect, and which row is its header."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dactylo.errors import DactyloError
from dactylo.kinds import inner_suffix
from dactylo.tables.cells import NUMBER, Record, as_text, is_blank, name_key, non_empty_cells
from dactylo.tables.delimited import Delimited, TextFile
from dactylo.tables.options import NO_QUOTE, TableOptions, delimiter_of

_SEARCHED_ROWS = 30
"""How far from the top a header with known names is looked for."""
_MAX_TITLE_ROWS = 3
_MAX_HEADER_ROWS = 3
_SENTENCE_WORDS = 5
"""A cell with this many words is more likely a text than a column's name."""
_MIN_REPEATS = 5
"""A column holds a fixed set of values if they occur this often on average."""
_MIN_HASH_LENGTH = 16

Row = list[str]


class Names(NamedTuple):
    """The `name_key`s by which a header is recognised."""

    known: Set[str]
    required: Set[str]
    """Those of them that the table is said to have."""


class FirstRow(NamedTuple):
    """The first row that belongs to the table. Those above it are a title."""

    row: int
    is_header: bool
    in_doubt: bool = False
    """Whether `is_header` is a guess that the user should hear of."""
    header_rows: int = 1

    @property
    def below_header(self) -> int:
        """The index of the first record that holds data, or may."""
        return self.row + self.header_rows if self.is_header else 0


class _Sign(Enum):
    """What a cell says about its row, when it is compared with the cells below it."""

    KNOWN_NAME = auto()
    WORD_ABOVE_NUMBERS = auto()
    NEW_VALUE = auto()
    """Its column holds a fixed set of values, and this is none of them."""
    NOTHING = auto()
    SENTENCE = auto()
    VALUE = auto()
    """It is a number, or is like the cells below it."""


_SAMPLE_RECORDS = 1000
"""How many records decide where the table starts."""


def first_records(path: Path, records: Iterator[Record]) -> list[Record]:
    sample = list(islice(records, _SAMPLE_RECORDS))
    if all(map(is_blank, sample)):
        raise DactyloError(f"{path} is empty.")
    return sample


def find_start(sample: Sequence[Record], names: Names) -> FirstRow:
    """Find where a table starts in its first rows."""
    rows = [[as_text(cell).strip() for cell in record] for record in sample]
    start = _find_first_row(rows, names)
    header, *below = rows[start.row : start.row + _MAX_HEADER_ROWS + 1]
    # Surveys put each question's wording, and then its settings, below its name.
    more = [i for i, row in enumerate(below[:-1], 1) if _goes_on(header, row, below[-1])]
    return FirstRow(start.row, True, header_rows=more[-1] + 1) if more else start


def _goes_on(header: Row, row: Row, data: Row) -> bool:
    """Return whether a row spells out some of a header's names, or holds nothing but settings."""
    if all(cell.startswith('{"') for cell in row or [""]):
        return len(row) > 1 and not any(cell.startswith('{"') for cell in [*header, *data])
    pairs = zip(header, row, strict=False)
    return sum(" " in b and a.lower() == b.lower().replace(" ", "") for a, b in pairs) > 1


def _find_first_row(rows: Sequence[Row], names: Names) -> FirstRow:
    widths = [sum(map(bool, row)) for row in rows]
    top = _first_full_row(rows, widths)
    for row, cells in enumerate(rows[:_SEARCHED_ROWS]):
        keys = set(map(name_key, cells))
        if not keys & names.known:
            continue
        signs = _signs(rows, row, names)
        known = signs.count(_Sign.KNOWN_NAME)
        # A text may happen to be a column's name, so one name counts only at the top.
        at_top = row == top or (row < top and widths[row] > 1) or _is_below_title(widths, row)
        if not (known > 1 or (known and at_top)):
            continue
        is_required = bool(names.required) and names.required <= keys
        like_data = _Sign.VALUE in signs or _Sign.SENTENCE in signs
        if row <= top:
            return FirstRow(row, True, like_data and known == 1 and not is_required)
        if like_data:
            continue
        # Rows as wide as the table are dropped only if nothing says that they belong to it.
        only_names = set(signs) <= {_Sign.KNOWN_NAME, _Sign.WORD_ABOVE_NUMBERS}
        if is_required or (only_names and at_top):
            return FirstRow(row, True)
        if _share_a_value(rows[top:row], rows[row + 1 :]):
            continue
        has_rival = _judge(rows, top, names).is_header
        if only_names or at_top or not has_rival:
            return FirstRow(row, True, not only_names and (has_rival or not at_top))
    start = _judge(rows, top, names)
    first_row = next(row for row, width in enumerate(widths) if width)
    return start if start.is_header else start._replace(row=first_row)


def _first_full_row(rows: Sequence[Row], widths: Sequence[int]) -> int:
    usual = Counter(filter(None, widths)).most_common(1)[0][0]
    row = next(row for row, width in enumerate(widths) if width >= usual)
    # pandas and R leave the column of row numbers without a name.
    is_numbered = row and widths[row - 1] == usual - 1 > 0 and rows[row][0] in {"0", "1"}
    return row - 1 if is_numbered and not rows[row - 1][0] else row


def _is_below_title(widths: Sequence[int], row: int) -> bool:
    """Return whether an empty row sets this one off from a few, in a file not double-spaced."""
    is_double_spaced = not any(widths[row + 1 :: 2])
    above = sum(map(bool, widths[:row]))
    return row > 0 and not widths[row - 1] and above <= _MAX_TITLE_ROWS and not is_double_spaced


def _share_a_value(above: Sequence[Row], below: Sequence[Row]) -> bool:
    """Return whether a word recurs in its column. A number may do so by chance."""
    cells = (each for row in above for each in enumerate(row))
    values = {(index, cell) for index, cell in cells if cell and not NUMBER.fullmatch(cell)}
    return any(each in values for row in below for each in enumerate(row))


def _judge(rows: Sequence[Row], row: int, names: Names) -> FirstRow:
    """Tell a header without a known name from data. Where signs conflict, no row is given up."""
    if _counts_columns(rows[row]):
        return FirstRow(row, True, True)
    signs = _signs(rows, row, names)
    above_numbers = _Sign.WORD_ABOVE_NUMBERS in signs
    stands_out = above_numbers or _Sign.NEW_VALUE in signs
    if _Sign.VALUE in signs:
        return FirstRow(row, False, stands_out)
    if _Sign.SENTENCE in signs:
        return FirstRow(row, stands_out, True)
    return FirstRow(row, True, not above_numbers)


def _counts_columns(cells: Row) -> bool:
    """Return whether a row is `0,1,...`, the header that pandas gives columns without names."""
    filled = list(filter(None, cells))
    return len(filled) > 1 and filled == list(map(str, range(len(filled))))


def _signs(rows: Sequence[Row], row: int, names: Names) -> list[_Sign]:
    """Return the sign of each cell that is not blank."""
    cells, words = rows[row], " ".join(rows[row]).lower().split()
    below = [other for other in rows[row + 1 :] if " ".join(other).lower().split() != words]
    signs = []
    for index, cell in enumerate(cells):
        column = Counter(other[index] for other in below if index < len(other) and other[index])
        is_note = index and not (cells[index - 1] or column) and name_key(cell) not in names.known
        if cell and not is_note:
            signs.append(_sign(cell, column, names))
    return signs


def _sign(cell: str, column: Counter[str], names: Names) -> _Sign:
    key = name_key(cell)
    # A label may be a column's name, as `question` and `review` are.
    is_label = cell in column and _repeats(column)
    if key in names.required or (key in names.known and not is_label):
        return _Sign.KNOWN_NAME
    is_fixed_set = column and column.total() >= _MIN_REPEATS * len(column)
    if NUMBER.fullmatch(cell):
        is_odd = is_fixed_set and not any(map(NUMBER.fullmatch, column))
        return _Sign.NEW_VALUE if is_odd else _Sign.VALUE
    if cell not in column and cell.lower() in map(str.lower, column):
        return _Sign.NOTHING  # `Spam` may head a column of `spam` and `ham`, or be one of them
    if _is_like(cell, column):
        return _Sign.VALUE
    if column and all(map(NUMBER.fullmatch, column)):
        return _Sign.WORD_ABOVE_NUMBERS
    if _is_sentence(cell):
        return _Sign.SENTENCE
    return _Sign.NEW_VALUE if is_fixed_set else _Sign.NOTHING


def _is_like(cell: str, column: Counter[str]) -> bool:
    """Return whether a cell recurs in its column: as it is, but for its digits, or as labels."""
    if cell in column:
        return True
    if re.search(r"\d", cell):  # an id or a date
        is_hash = len(cell) >= _MIN_HASH_LENGTH and set(map(len, column)) == {len(cell)}
        return is_hash or _shape(cell) in map(_shape, column)
    if not _repeats(column) and any(map(_is_sentence, column)):  # texts may hold any word
        return False
    labels = _labels(cell)
    return bool(labels) and labels <= {label for other in column for label in _labels(other)}


def _repeats(column: Counter[str]) -> bool:
    return len(column) <= column.total() / 2


def _is_sentence(cell: str) -> bool:
    return len(cell.split()) >= _SENTENCE_WORDS or cell.endswith((".", "!", "?", "。"))


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _labels(cell: str) -> set[str]:
    return {part.strip(" '\"[]{}") for part in re.split("[|;,]", cell.lower())} - {""}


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
) -> tuple[Delimited, list[Record], FirstRow]:
    """Return how to split a file that starts with `lines`, its first records, and their start."""
    quote = None if options.get("quote") == NO_QUOTE else options.get("quote") or '"'
    # A header with known names shows the delimiter more surely than a guess from the rows.
    header_delimiters = (
        mark
        for mark in "\t,;|"
        if mark in lines[0] and _looks_like_header(lines[0].split(mark), names.known, quote)
    )
    delimiter = (
        delimiter_of(options)
        or next(header_delimiters, None)
        or _guess_delimiter(file, lines, quote)
    )
    source = Delimited(file, delimiter, quote)
    if delimiter == "\t" and not options.get("quote") and not _has_quoting(source, lines):
        source = replace(source, quote=None)
    source = replace(source, spaced=f"{delimiter} " in lines[0])
    sample = first_records(file.path, source.records())
    start = find_start(sample, names)
    if delimiter_of(options) is None and _is_one_column(sample, start, names.known):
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


def _has_quoting(source: Delimited, lines: Sequence[str]) -> bool:
    """Return whether a TSV file's quotes pair up, and no quoted cell swallows other rows.

    TSV has no quoting by definition, yet spreadsheets write some.
    """
    tabs = next((line.count("\t") for line in lines if "\t" in line), 0)

    def holds_rows(row: Record) -> bool:
        own = list(filter(str.strip, "\t".join(row).split("\n")))
        return sum(line.count("\t") >= tabs for line in own) > len(own) / 2

    try:
        return not any(
            "\t" in cell and "\n" in cell and holds_rows(row)
            for row in source.records()
            for cell in row
        )
    except DactyloError:
        return False


def _guess_delimiter(file: TextFile, lines: Sequence[str], quote: str | None) -> str:
    """Return the delimiter that splits the first lines most evenly.

    `csv.Sniffer` is misled by punctuation in texts, and its patterns can backtrack for minutes.
    """
    if inner_suffix(file.path) in {".tsv", ".tab"} and any("\t" in line for line in lines):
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


def _is_one_column(sample: Sequence[Record], start: FirstRow, keys: Set[str]) -> bool:
    """Return whether the guessed delimiter is only the punctuation of one column of texts."""
    records = [record for record in sample if non_empty_cells(record)]
    unsplit = sum(len(record) == 1 for record in records)
    if len(records[0]) == 1 and name_key(records[0][0]) in keys:
        return not (start.is_header and len(non_empty_cells(sample[start.row])) > 1)
    return len(sample[start.row]) == 1 or (
        not start.is_header and unsplit > len(records) * _MAX_UNSPLIT_SHARE
    )
