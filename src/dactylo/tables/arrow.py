"""Converting between Arrow's arrays and Python's values, which cannot hold all of Arrow's times."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dactylo.errors import DactyloError, first_sentence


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
