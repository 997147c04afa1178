"""Turning whole columns into text, and into the lines of a CSV file, with Arrow's kernels."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dactylo.tables.blocks import Block, Column, to_cells
from dactylo.tables.cells import NUMBER, as_text


def as_valid_text(cell: Any) -> str:
    """Return a cell as text that is valid UTF-8. JSON can hold half of a surrogate pair."""
    return as_text(cell).encode(errors="backslashreplace").decode()


def escape_formula(text: str) -> str:
    """Prefix a quote to a text that a spreadsheet would run as a formula."""
    start = text.lstrip()
    number = start.rstrip().removesuffix("%")
    is_formula = start.startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(number)
    return f"'{text}" if is_formula else text


def unescape_formula(text: str) -> str:
    """Undo `escape_formula`."""
    return text[1:] if text and escape_formula(text[1:]) == text else text


def delimited_lines(block: Block, delimiter: str) -> pa.Buffer:
    """Format rows of two or more cells as Python's `csv` would, in UTF-8, with formulas escaped.

    Arrow's own CSV writer would put quotes around every text.
    """
    cells = [_quoted(_without_formulas(_as_strings(column)), delimiter) for column in block]
    lines = _join(_join(*cells, separator=delimiter), "\r\n")
    whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(whole, _scalar(""))[0].as_buffer()


def _as_strings(column: Column) -> pa.Array:
    """Apply `as_text` to a column."""
    kind = None if isinstance(column, list) else column.type
    if isinstance(column, list) or kind not in {
        pa.string(),
        pa.large_string(),
        pa.int64(),
        pa.float64(),
    }:
        return pa.array(map(as_valid_text, to_cells(column)), pa.large_string())
    if kind == pa.float64():  # Arrow writes 1.0 as 1, so Python writes each distinct number
        distinct = column.dictionary_encode()
        column = _as_strings(to_cells(distinct.dictionary)).take(distinct.indices)
    return column.cast(pa.large_string()).fill_null("")


def _without_formulas(texts: pa.Array) -> pa.Array:
    suspect = pc.match_substring_regex(texts, r"^\W*[=+\-@]")
    if not suspect.true_count:
        return texts
    escaped = map(escape_formula, texts.filter(suspect).to_pylist())
    return pc.replace_with_mask(texts, suspect, pa.array(escaped, texts.type))


def _quoted(texts: pa.Array, delimiter: str) -> pa.Array:
    needs_quotes = pc.match_substring_regex(texts, f'["\r\n{re.escape(delimiter)}]')
    if not needs_quotes.true_count:
        return texts
    return pc.if_else(needs_quotes, _join('"', pc.replace_substring(texts, '"', '""'), '"'), texts)


def _join(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    arguments = (_scalar(each) if isinstance(each, str) else each for each in (*parts, separator))
    return pc.binary_join_element_wise(*arguments)


def _scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())
