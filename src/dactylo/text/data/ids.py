"""Finding the column that identifies a table's rows, so that a report can name them."""

import re
from collections.abc import Callable
from itertools import islice

from dactylo.tables.cells import Record, as_text, name_key, non_empty_cells
from dactylo.tables.table import SAMPLE_ROWS, Table

_ID_NAME = re.compile(r"(?i:^file|(^|[\s_.-])(id|qid|uid|uuid|guid|idx))$|[a-z]I[dD]$")
"""Matches `qid`, `Ticket id`, `textID` and a folder's `file`, but not `valid` or `PAID`."""


def id_reader(table: Table) -> Callable[[Record], str | None]:
    """Return a function that gives a row's id, or None if it has none."""
    column = _find_id_column(table)
    return lambda row: None if column is None else as_text(row[column]).strip() or None


def _find_id_column(table: Table) -> int | None:
    """Return the column named `id`, or else the first with such a name and no repeated value."""
    named = [index for index, name in enumerate(table.columns) if _ID_NAME.search(name.strip())]
    for index in sorted(named, key=lambda index: name_key(table.columns[index]) != "id"):
        cells = non_empty_cells([row[index] for row in islice(table.rows(), SAMPLE_ROWS)])
        # The values of `user_id` or `label_id` repeat.
        if cells and (name_key(table.columns[index]) == "id" or len(set(cells)) == len(cells)):
            return index
    return None
