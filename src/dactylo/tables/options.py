"""The options with which a user says how to read a table."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from dactylo.errors import DactyloError, arg


@dataclass(frozen=True)
class TableOptions:
    """How to read a table, where that cannot be detected. The defaults are declared only here."""

    text_column: str | Sequence[str] | None = None
    """A column's name, or its number from 1. The cells of several columns are joined."""
    label_column: str | None = None
    multi_label: str | None = None
    """The separator between the labels of one row."""
    no_header: bool = False
    delimiter: str | None = None
    encoding: str = "utf-8"

    @property
    def text_columns(self) -> list[str]:
        asked = [] if self.text_column is None else self.text_column
        return list(map(str, [asked] if isinstance(asked, str | int) else asked))

    def __post_init__(self) -> None:
        if self.delimiter in {"\\t", "tab"}:
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise DactyloError(
                f"{arg('delimiter')} is {self.delimiter!r}. Give one character, or 'tab'."
            )
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError as error:
            raise DactyloError(
                f"There is no {arg('encoding')} '{self.encoding}'. Try cp1252."
            ) from error


class TableArguments(TypedDict, total=False):
    """The keyword arguments of every function that reads a table. See `docs/data.md`.

    `text_column` and `label_column` are names, or numbers from 1. `text_column` may be a list,
    whose cells are joined. `multi_label` is the separator between one row's labels. `no_header`
    says that the first row is data. `delimiter` is one character or 'tab', and is guessed by
    default. `encoding` is UTF-8 by default.
    """

    text_column: str | Sequence[str] | None
    label_column: str | None
    multi_label: str | None
    no_header: bool
    delimiter: str | None
    encoding: str
