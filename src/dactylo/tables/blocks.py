"""Blocks: runs of rows that are held by column, so that Arrow can work on a column at once."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from operator import length_hint
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa

from dactylo.tables.arrow import arrow_cells
from dactylo.tables.cells import Record

T = TypeVar("T")

Column: TypeAlias = "pa.Array | list[Any]"
"""A list holds the cells that Arrow might change, such as the mixed types of JSON or a sheet."""
Block: TypeAlias = list[Column]

BLOCK_ROWS = 8192
_CHUNK_CHARACTERS = 1_000_000


def chunked(items: Iterable[T], max_items: int, size: Callable[[T], int]) -> Iterator[list[T]]:
    """Group items into lists that end at `max_items`, or at a total `size` that bounds memory."""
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
