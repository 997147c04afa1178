"""Finding a table's header row, if it has one."""

import re
from collections import Counter
from collections.abc import Sequence, Set
from enum import Enum, auto
from typing import NamedTuple

from dactylo.tables.cells import NUMBER, Record, as_text, name_key

_SEARCHED_ROWS = 30
"""How far from the top a header with known names is looked for."""
_MAX_TITLE_ROWS = 3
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


class Start(NamedTuple):
    """The first row that belongs to the table. Those above it are a title."""

    row: int
    is_header: bool
    in_doubt: bool = False
    """Whether `is_header` is a guess that the user should hear of."""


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


def find_start(sample: Sequence[Record], names: Names) -> Start:
    """Find where a table starts in its first rows."""
    rows = [[as_text(cell).strip() for cell in record] for record in sample]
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
            return Start(row, True, like_data and known == 1 and not is_required)
        if like_data:
            continue
        # Rows as wide as the table are dropped only if nothing says that they belong to it.
        only_names = set(signs) <= {_Sign.KNOWN_NAME, _Sign.WORD_ABOVE_NUMBERS}
        if is_required or (only_names and at_top):
            return Start(row, True)
        if _share_a_value(rows[top:row], rows[row + 1 :]):
            continue
        has_rival = _judge(rows, top, names).is_header
        if only_names or at_top or not has_rival:
            return Start(row, True, not only_names and (has_rival or not at_top))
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


def _judge(rows: Sequence[Row], row: int, names: Names) -> Start:
    """Tell a header without a known name from data. Where signs conflict, no row is given up."""
    if _counts_columns(rows[row]):
        return Start(row, True, True)
    signs = _signs(rows, row, names)
    above_numbers = _Sign.WORD_ABOVE_NUMBERS in signs
    stands_out = above_numbers or _Sign.NEW_VALUE in signs
    if _Sign.VALUE in signs:
        return Start(row, False, stands_out)
    if _Sign.SENTENCE in signs:
        return Start(row, stands_out, True)
    return Start(row, True, not above_numbers)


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
