"""Parsing a list of labels that a program printed into one cell."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from dactylo.tables.cells import NUMBER, as_text

_LIST = re.compile(r"\[(.*)]|\{(.*)}|(?:c|set)?\((.*)\)", re.S)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(
    rf"""\s*(?:(?:np\.str_\()?({_QUOTED})\)?(?=[\s,]|$)\s*,?|([^\[\]{{}}",]*)(?:,|$))""", re.S
)
"""A quoted item, which NumPy ends with a space alone, or a bare one up to the next comma."""
_BITS = {"0": False, "0.": False, "0.0": False, "false": False}
_BITS |= {"1": True, "1.": True, "1.0": True, "true": True}
_MIN_VECTOR_LENGTH = 3
"""A longer list of zeros and ones repeats a number, which a list of ids would not."""


def parse_list(text: str, separator: str = ",") -> list[str] | None:
    """Return the items of a list as Python, NumPy, JSON, R or PostgreSQL prints it, or None.

    Items without quotes or commas between them are split at `separator`.
    """
    if not (brackets := _LIST.fullmatch(text.strip())):
        return None
    inside = brackets[brackets.lastindex or 0].strip()
    if all(map(NUMBER.fullmatch, inside.split())) and "," not in inside:
        return None if brackets[3] and inside else inside.split()
    items, position = list[str](), 0
    while position < len(inside):
        if not (item := _ITEM.match(inside, position)):
            return None
        quoted, bare = item.groups()
        if brackets[3] and not (quoted or NUMBER.fullmatch(bare.strip())):
            return None  # words in parentheses
        items += (
            [_unquoted(quoted)] if quoted else [bare] if "," in inside else bare.split(separator)
        )
        position = item.end()
    return [item.strip() for item in items]


def _unquoted(quoted: str) -> str:
    if "\\" in quoted:
        for parse in json.loads, ast.literal_eval:
            with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
                return str(parse(quoted))
    return quoted[1:-1]


def parse_bits(cell: Any) -> list[bool] | None:
    """Return a cell that is a list of zeros and ones, printed or not, and otherwise None."""
    words = re.findall(r"[^\s,;|\[\](){}]+", as_text(cell).lower())
    return [_BITS[word] for word in words] if words and _BITS.keys() >= set(words) else None


def is_vector(bits: list[bool] | None) -> bool:
    """Return whether bits are one for each label, and cannot be the ids 0 and 1."""
    return bits is not None and len(bits) >= _MIN_VECTOR_LENGTH
