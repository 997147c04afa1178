"""Opening, making and copying tables."""

import openpyxl
import pyarrow as pa

from dactylo.tables.cells import as_text
from dactylo.tables.open import open_table
from dactylo.tables.options import TableOptions
from dactylo.tables.write import check_output, write_with_columns

KNOWN_NAMES = ["text", "label", "question"]


def table_of(path, content=None, lines=False, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_table(path, KNOWN_NAMES, TableOptions(**options), lines)


def opened(*arguments, **options):
    """A table's columns, and its rows as text."""
    table = table_of(*arguments, **options)
    rows = [[as_text(cell) for cell in row] for row in table.rows()]
    assert len(rows) == table.size
    return list(table.columns), rows


def copy(source, output):
    table = table_of(source)
    check_output(table, output)
    blocks = ([*block, pa.repeat(0.5, len(block[0]))] for block in table.blocks(2))
    write_with_columns(table, {"score": pa.float64()}, blocks, output)
    return output


def workbook_of(*rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook
