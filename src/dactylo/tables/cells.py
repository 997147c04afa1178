"""A table's cells: as text, as Arrow's arrays, and in blocks of rows that are held by column."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from operator import length_hint
from typing import Any, Self, TypeAlias, TypeGuard, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from dactylo.errors import DactyloError, first_sentence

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


def are_texts(cells: object) -> TypeGuard[list[str]]:
    """Return whether these are a list of plain strings, which need no converting one by one."""
    return isinstance(cells, list) and set(map(type, cells)) <= {str}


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


def escape_formula(text: str) -> str:
    """Prefix a quote to a text that a spreadsheet would run as a formula.

    A text that looks escaped already gets one too, so that it reads back as it was.
    """
    start = text.lstrip("'").lstrip()
    number = start.rstrip().removesuffix("%")
    is_formula = start.startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(number)
    return f"'{text}" if is_formula else text


def unescape_formula(text: str) -> str:
    """Undo `escape_formula`."""
    return text[1:] if text.startswith("'") and escape_formula(text[1:]) == text else text


def arrow_cells(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Return a column's cells. Timestamps become text if `datetime` cannot hold one of them."""
    with suppress(ValueError, OverflowError):  # nanoseconds without pandas, or a year past 9999
        return list(column.to_pylist())
    try:
        return list(column.cast(_for_python(column.type), safe=False).to_pylist())
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise _unusable(column.type, error) from error


def from_cells(cells: list[Any], kind: pa.DataType) -> pa.Array:
    """Undo `arrow_cells`, for cells that may come from several arrays."""
    with suppress(pa.ArrowTypeError, pa.ArrowInvalid):
        return pa.array(cells, kind)
    if len(cells) > 1:
        return pa.concat_arrays([from_cells([cell], kind) for cell in cells])
    try:
        return pa.array(cells, _for_python(kind)).cast(kind)
    except pa.ArrowException as error:
        raise _unusable(kind, error) from error


def longest_text(column: pa.Array) -> int:
    """Return the length of a column's longest string, or 0 if it has none."""
    if column.type in {pa.string(), pa.large_string()}:
        return int(pc.max(pc.utf8_length(column)).as_py() or 0)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return 0
    return max((len(cell) for cell in arrow_cells(column) if isinstance(cell, str)), default=0)


def _for_python(kind: pa.DataType) -> pa.DataType:
    """Return a type with text for dates and timestamps, and microseconds for other times."""
    if pa.types.is_struct(kind):
        return pa.struct([each.with_type(_for_python(each.type)) for each in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _for_python(kind.item_type))
    if pa.types.is_dictionary(kind):
        return _for_python(kind.value_type)
    if hasattr(kind, "value_type"):  # a list of any kind
        return pa.large_list(_for_python(kind.value_type))
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return pa.string()
    return {pa.time64("ns"): pa.time64("us"), pa.duration("ns"): pa.duration("us")}.get(kind, kind)


def _unusable(kind: pa.DataType, error: Exception) -> DactyloError:
    return DactyloError(
        f"Cannot convert a column of {kind} ({first_sentence(error)}). Store it as text."
    )


T = TypeVar("T")

Column: TypeAlias = "pa.Array | list[Any]"
"""A list holds the cells that Arrow might change, such as the mixed types of JSON or a sheet."""
Block: TypeAlias = list[Column]

BLOCK_ROWS = 8192
_CHUNK_CHARACTERS = 1_000_000


def chunked(items: Iterable[T], max_items: int, size: Callable[[T], int]) -> Iterator[list[T]]:
    """Group items into lists that end at `max_items`, or at a total `size` that bounds memory."""
    if isinstance(items, list):  # slices need no loop over the items
        for start in range(0, len(items), max_items):
            part = items[start : start + max_items]
            is_small = sum(map(size, part)) < _CHUNK_CHARACTERS
            yield from [part] if is_small else chunked(iter(part), max_items, size)
        return
    chunk: list[T] = []
    total = 0
    for item in items:
        chunk.append(item)
        total += size(item)
        if len(chunk) >= max_items or total >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


def to_blocks(rows: Iterable[Record], max_rows: int = BLOCK_ROWS) -> Iterator[Block]:
    """Turn rows of one length into blocks."""
    for chunk in chunked(rows, max_rows, lambda row: sum(map(length_hint, row))):
        yield [_to_column(cells) for cells in zip(*chunk, strict=True)]


def _to_column(cells: tuple[Any, ...]) -> Column:
    if set(map(type, cells)) <= {str, type(None)}:
        with suppress(UnicodeError):  # JSON can hold half of a surrogate pair, which Arrow cannot
            return pa.array(cells, pa.string())
    return list(cells)


def to_cells(column: Column) -> list[Any]:
    return column if isinstance(column, list) else arrow_cells(column)


def to_rows(blocks: Iterable[Block]) -> Iterator[Record]:
    for block in blocks:
        yield from map(list, zip(*map(to_cells, block), strict=True))
