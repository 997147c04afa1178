"""Reading tables that a program holds: frames, Arrow tables, Hugging Face's data sets, and lists.

None of their libraries is imported here. A program that passes their objects already has.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from dactylo.errors import DactyloError, first_sentence
from dactylo.tables.cells import BLOCK_ROWS, Record, are_texts, arrow_cells, as_text


class ArrowStream(Protocol):
    """A frame, table or column of pandas, Polars, pyarrow or another library that speaks Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Rows = ArrowStream | Mapping[str, Any] | Iterable[Any]
"""A frame, a dict of columns, a tuple of columns, or a list of dicts, tuples or texts."""
TableSource = str | os.PathLike[str] | Rows
"""The path of a file or a folder, a pattern or a list of several, or rows in memory."""


class Grid(NamedTuple):
    """A table's cells as plain Python values. `names` is None if its columns have none."""

    names: list[str] | None
    rows: list[Record]


def is_table(data: object) -> bool:
    """Return whether `data` has columns, and is not just an iterable of texts."""
    if isinstance(data, Mapping):
        return any(map(_is_column, data.values()))
    if isinstance(data, list | tuple | np.ndarray):
        return len(data) > 0 and _is_row(data[0])
    return _is_frame(data)


def with_rows_listed(data: Any) -> Any:
    """Read an iterator of rows or paths into a list. One of texts stays lazy."""
    if not isinstance(data, Iterator) or _is_frame(data):
        return data
    first = list(islice(data, 1))
    is_listed = any(_is_row(item) or isinstance(item, os.PathLike) for item in first)
    return [*first, *data] if is_listed else chain(first, data)


def cells_of(column: Any) -> Iterable[Any]:
    """Return a column's cells as plain values, with None for each library's missing value."""
    if are_texts(column):
        return column
    if _is_a(column, "pandas", "Series", "Index"):
        return map(_plain, column.to_numpy(object, na_value=None))
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return arrow_cells(column)
    if hasattr(column, "__arrow_c_stream__"):
        return arrow_cells(pa.chunked_array(column))
    return map(_plain, column)


def arrow_table(data: Any) -> pa.Table | None:
    """Return a table whose library stores it in Arrow, or None for any other."""
    if _is_a(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        raise DactyloError(
            f"A {type(data).__name__} holds several tables. Choose a split, as in "
            f"data[{next(iter(data), 'train')!r}]. It has: {', '.join(map(str, data))}."
        )
    if _is_a(data, "datasets", "Dataset", "IterableDataset"):
        # Its own table lacks any shuffle or selection, and may have stale class names.
        parts = list(data.with_format("arrow").iter(BLOCK_ROWS))
        schema = data.features.arrow_schema if data.features else pa.schema([])
        table = pa.concat_tables(parts or [schema.empty_table()], promote_options="permissive")
        return table.replace_schema_metadata(schema.metadata)
    if _is_a(data, "pyarrow.dataset", "Dataset"):
        return data.to_table()
    # Arrow would refuse a column of pandas' that has mixed types, such as the labels 1 and "other".
    return pa.table(data) if _is_frame(data) and not _is_a(data, "pandas", "DataFrame") else None


def as_arrow(batch: Any) -> pa.Table | pa.RecordBatch:
    """Return a batch of a pipeline's rows in Arrow. It may be a frame or a dict of columns too."""
    if isinstance(batch, pa.Table | pa.RecordBatch):
        return batch
    try:
        return pa.table(dict(batch) if isinstance(batch, Mapping) else batch)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise DactyloError(
            f"Cannot read this {type(batch).__name__} as an Arrow table ({first_sentence(error)}). "
            "To label texts, or rows of mixed types, call classify."
        ) from error


def read_grid(data: Any) -> Grid:
    """Copy the cells of any of the `Rows`."""
    if _is_a(data, "pandas", "DataFrame"):
        return _from_columns(data.columns, [column for _, column in data.items()])
    if (table := arrow_table(data)) is not None:
        return _from_columns(table.column_names, table.columns)
    if isinstance(data, Mapping):
        return _from_columns(data, list(data.values()))
    if isinstance(data, tuple) and data and all(_is_unnamed_column(each) for each in data):
        return _from_columns(None, data)
    if not _is_column(data):
        raise DactyloError(
            f"Cannot read a {type(data).__name__} as a table. Give a path, a list, an Arrow table, "
            "or a DataFrame. A LazyFrame becomes one with collect()."
        )
    items = list(cells_of(data))
    if items and all(isinstance(item, Mapping) for item in items):
        names = list(dict.fromkeys(name for item in items for name in item))
        return _from_columns(names, [[item.get(name) for item in items] for name in names])
    if not any(map(_is_row, items)):
        return Grid(["text"], [[item] for item in items])
    for number, item in enumerate(items, 1):
        if not isinstance(item, list | tuple) or len(item) != len(items[0]):
            raise DactyloError(
                f"Row {number} does not fit the others. "
                "Make them all dicts, all texts, or all tuples of one length."
            )
    return _from_columns(getattr(items[0], "_fields", None), list(zip(*items, strict=True)))


def _from_columns(names: Iterable[Any] | None, columns: Sequence[Any]) -> Grid:
    if not all(map(_is_column, columns)):
        raise DactyloError("A dict must hold a list for each column. Put a single row in a list.")
    cells = [list(cells_of(column)) for column in columns]
    if len(lengths := sorted(set(map(len, cells)))) > 1:
        raise DactyloError(f"The columns differ in length: {lengths[0]:,} and {lengths[-1]:,}.")
    rows = list(map(list, zip(*cells, strict=True)))
    return Grid(None if names is None else list(map(as_text, names)), rows)


def _plain(cell: Any) -> Any:
    if type(cell) is str:
        return cell
    if isinstance(cell, np.ndarray | np.generic):
        return cell.tolist()
    if isinstance(cell, set | frozenset):  # one row's labels
        return sorted(cell, key=as_text)
    pandas = sys.modules.get("pandas")
    return None if pandas and (cell is pandas.NA or cell is pandas.NaT) else cell


def _is_a(data: object, library: str, *classes: str) -> bool:
    return any(isinstance(data, getattr(sys.modules.get(library), name, ())) for name in classes)


def _is_frame(data: object) -> bool:
    return (
        (hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"))
        or _is_a(data, "pandas", "DataFrame")
        or _is_a(data, "datasets", "Dataset", "IterableDataset")
        or _is_a(data, "pyarrow.dataset", "Dataset")
    )


def _is_row(data: object) -> bool:
    """Return whether this is more than a text. A batch counts, so that it is never labelled."""
    return isinstance(data, Mapping | pa.RecordBatch | pa.Table) or _is_column(data)


def _is_column(data: object) -> bool:
    return isinstance(data, Iterable) and not isinstance(data, str | bytes | Mapping)


def _is_unnamed_column(data: object) -> bool:
    """Tell `(texts, labels)` from a tuple of rows, which are tuples themselves."""
    return _is_column(data) and not isinstance(data, tuple)
