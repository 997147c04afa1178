"""Finding a table's header row, if it has one."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dactylo.tables.cells import NUMBER, Record, as_text, name_key, non_empty_cells

_SEARCHED_ROWS = 30
"""How far from the top a header with known names is looked for."""
_MAX_TITLE_ROWS = 3
_SENTENCE_WORDS = 5
"""A cell with this many words is taken for a text, and not for a column's name."""


class Start(NamedTuple):
    """The first row that belongs to the table. Those above it are a title."""

    row: int
    is_header: bool


def find_start(sample: Sequence[Record], names: Collection[str]) -> Start:
    """Find where a table starts in its first rows. `names` has the expected columns' `name_key`."""
    widths = [len(non_empty_cells(record)) for record in sample]
    usual_width = Counter(filter(None, widths)).most_common(1)[0][0]
    first_full = next(row for row, width in enumerate(widths) if width >= usual_width)
    for row, record in enumerate(sample[:_SEARCHED_ROWS]):
        known = len({name_key(cell) for cell in record} & set(names))
        # A text may happen to be a column's name, so one name counts only at the top.
        below_title = (
            row > 0 and not widths[row - 1] and sum(map(bool, widths[:row])) <= _MAX_TITLE_ROWS
        )
        at_top = row == first_full or (row < first_full and widths[row] > 1) or below_title
        if known > 1 or (known and at_top):
            return Start(row, True)
    if not _is_data(sample[first_full], sample[first_full + 1 :]):
        return Start(first_full, True)
    return Start(next(row for row, width in enumerate(widths) if width), False)


def _is_data(record: Record, below: Sequence[Record]) -> bool:
    """Return whether a row looks like data and not like a header.

    A column's name is not a number, is seldom a sentence, and does not occur again in its column.
    """
    cells = [as_text(cell).strip() for cell in record]
    cells_below = {
        (column, as_text(cell).strip())
        for other in below
        if other != record
        for column, cell in enumerate(other)
    }
    return any(
        NUMBER.fullmatch(cell)
        or (column, cell) in cells_below
        or len(cell.split()) >= _SENTENCE_WORDS
        or cell.endswith((".", "!", "?", "。"))
        for column, cell in enumerate(cells)
        if cell
    )
