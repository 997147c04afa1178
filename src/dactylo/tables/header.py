"""Which row is the header, and whether there is one."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dactylo.tables.cells import NUMBER, Record, as_text, name_key, non_empty_cells

_WITHIN = 30
_SENTENCE_WORDS = 5


class Start(NamedTuple):
    """The first row that belongs to the table. Those above it are a title."""

    row: int
    is_header: bool


def find_start(sample: Sequence[Record], names: Collection[str]) -> Start:
    """Look at a table's first rows, with the keys of the column `names` that may be expected."""
    widths = [len(non_empty_cells(record)) for record in sample]
    usual = Counter(filter(None, widths)).most_common(1)[0][0]
    first = next(row for row, width in enumerate(widths) if width >= usual)
    for row, record in enumerate(sample[:_WITHIN]):
        known = len({name_key(cell) for cell in record} & set(names))
        # A text may happen to be a column's name, so one name counts only at the top.
        apart = row > 0 and not widths[row - 1] and sum(map(bool, widths[:row])) <= 3
        at_top = row == first or (row < first and widths[row] > 1) or apart
        if known > 1 or (known and at_top):
            return Start(row, True)
    if not _is_data(sample[first], sample[first + 1 :]):
        return Start(first, True)
    return Start(next(row for row, width in enumerate(widths) if width), False)


def _is_data(record: Record, below: Sequence[Record]) -> bool:
    """A name is no number and seldom a sentence, and its column does not hold it again."""
    cells = [as_text(cell).strip() for cell in record]
    others = {
        (column, as_text(cell).strip())
        for other in below
        if other != record
        for column, cell in enumerate(other)
    }
    return any(
        NUMBER.fullmatch(cell)
        or (column, cell) in others
        or len(cell.split()) >= _SENTENCE_WORDS
        or cell.endswith((".", "!", "?", "。"))
        for column, cell in enumerate(cells)
        if cell
    )
