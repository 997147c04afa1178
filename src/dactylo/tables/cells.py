"""Conversion of cells and column names to text."""

import json
import math
import re
import unicodedata
from typing import Any, Self

MAX_CHARACTERS = 1_000_000
"""The longest cell, and so the longest text."""

Record = list[Any]
"""A row's cells: strings from delimited text, and whatever other formats store."""

NUMBER = re.compile(r"[+-]?(\d+([.,]\d+)*[.,]?|[.,]\d+)([eE][+-]?\d+)?")

_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
)
"""Soft hyphens, zero-width spaces and joiners, direction marks and variation selectors."""


class Formatted(str):
    """A workbook's cell as Excel shows it, with the value and the format that are stored."""

    __slots__ = ("number_format", "value")
    value: Any
    number_format: str

    @classmethod
    def of(cls, text: str, value: Any, number_format: str = "General") -> Self:
        cell = cls(text)
        cell.value, cell.number_format = value, number_format
        return cell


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


def folded(text: str) -> str:
    """Return a text without what a reader cannot see, in one Unicode form and one case."""
    if text.isascii():
        return text.lower()
    visible = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFKC", visible.casefold())


def name_key(name: Any) -> str:
    """Normalise a column name, so that `Question Text` and `question-text` are `question_text`."""
    return "_".join(re.findall(r"[^\s_\-]+", folded(as_text(name))))


def numbered_column(index: int) -> str:
    """Name a column that has no name."""
    return f"column{index + 1}"
