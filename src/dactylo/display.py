"""How results show themselves: as one short line in a terminal, and as HTML in a notebook."""

from collections.abc import Mapping, Sized
from dataclasses import fields, is_dataclass
from functools import singledispatch
from typing import Any, SupportsIndex, TypeVar, overload

import numpy as np

T = TypeVar("T")

_MAX_VALUE_CHARACTERS = 120
_MAX_ITEMS = 5


@singledispatch
def as_html(result: object) -> str | None:
    """Return a result's HTML, or None to show its repr. `api/notebook.py` registers the drawing."""
    return None


def short_repr(result: Any) -> str:
    """Return a dataclass's repr with rounded numbers, and only the size of a large field."""
    values = (f"{f.name}={_brief(getattr(result, f.name))}" for f in fields(result) if f.repr)
    return f"{type(result).__name__}({', '.join(values)})"


def _brief(value: object) -> str:
    match value:
        case float():
            return repr(float(f"{value:.4g}"))
        case str() if len(value) > _MAX_VALUE_CHARACTERS:
            return repr(value[:_MAX_VALUE_CHARACTERS] + "…")
        case np.ndarray():
            return f"<array {list(value.shape)}>"
        case dict() if len(value) <= _MAX_ITEMS:
            text = "{" + ", ".join(f"{key!r}: {_brief(each)}" for key, each in value.items()) + "}"
        case tuple() if len(value) <= _MAX_ITEMS:
            text = f"({', '.join(map(_brief, value))}{',' * (len(value) == 1)})"
        case dict() | tuple():
            text = ""
        case _:
            return short_repr(value) if is_dataclass(value) else repr(value)
    return text if 0 < len(text) <= _MAX_VALUE_CHARACTERS else _size_of(value)


def _size_of(items: Sized) -> str:
    return f"<{len(items):,} item{'s' * (len(items) != 1)}>"


def options_note(options: Mapping[str, object]) -> list[str]:
    """Return a sentence that names the options with which figures were made, if there were any."""

    def words(value: object) -> str:
        if isinstance(value, Mapping):
            return ", ".join(f"{each} for {key or 'other labels'}" for key, each in value.items())
        return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    named = (
        name.replace("_", " ") + ("" if value is True else f": {words(value)}")
        for name, value in options.items()
    )
    return [f"These figures were made with options ({'; '.join(named)})."] if options else []


class Drawn:
    """What a notebook draws, through IPython's display protocol."""

    def _repr_html_(self) -> str | None:
        return as_html(self)


class Displayable(Drawn):
    """The base of a large dataclass. Its repr is short, and its tuples of records are `Records`."""

    def __init_subclass__(cls) -> None:
        cls.__repr__ = short_repr  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, tuple) and value and is_dataclass(value[0]):
                object.__setattr__(self, name, Records(value))


class Records(Drawn, tuple[T, ...]):
    """A tuple of records that a notebook shows as a table. So is a slice of it."""

    @overload
    def __getitem__(self, key: SupportsIndex) -> T: ...
    @overload
    def __getitem__(self, key: slice) -> "Records[T]": ...
    def __getitem__(self, key: SupportsIndex | slice) -> "T | Records[T]":
        return (
            Records(super().__getitem__(key))
            if isinstance(key, slice)
            else super().__getitem__(key)
        )

    def __repr__(self) -> str:
        more = [f"… and {len(self) - _MAX_ITEMS:,} more"] if self[_MAX_ITEMS:] else []
        return "(" + ",\n ".join([*map(short_repr, self[:_MAX_ITEMS]), *more]) + ")"


class DrawnList(Drawn, list[T]):
    """A list of results that a notebook draws one after another."""
