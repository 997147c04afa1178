"""Conversion of cells and column names to text."""

import json
import math
import re
from typing import Any

MAX_CHARACTERS = 1_000_000
"""The longest cell, and so the longest text."""

Record = list[Any]
"""A row's cells: strings from delimited text, and whatever other formats store."""

NUMBER = re.compile(r"[+-]?(\d+([.,]\d+)*[.,]?|[.,]\d+)([eE][+-]?\d+)?")


def as_text(cell: Any) -> str:
    """Return a cell as a user would type it. None and NaN become the empty string."""
    if isinstance(cell, str):
        return cell
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return str(cell)


def non_empty_cells(record: Record) -> list[str]:
    """Return the cells that hold more than whitespace, stripped."""
    return [text for cell in record if (text := as_text(cell).strip())]


def is_blank(record: Record) -> bool:
    return not any(map(str.strip, map(as_text, record)))


def name_key(name: Any) -> str:
    """Normalise a column name, so that `Question Text` and `question-text` are `question_text`."""
    return "_".join(re.findall(r"[^\s_\-\ufeff]+", as_text(name).casefold()))
