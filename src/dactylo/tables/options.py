"""The options with which a user says how to read a table."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from dactylo.errors import DactyloError, arg

NO_QUOTE = "none"


@dataclass(frozen=True)
class TableOptions:
    """How to read a table, where that cannot be detected. The defaults are declared only here."""

    text_column: str | Sequence[str] | None = None
    """A column's name, or its number from 1. The cells of several columns are joined."""
    label_column: str | Sequence[str] | None = None
    """Likewise. Several columns each hold 0 or 1, and their names are the labels."""
    multi_label: str | None = None
    """The separator between the labels of one row."""
    no_header: bool = False
    delimiter: str | None = None
    encoding: str = "utf-8"
    single_label: bool = False
    quote: str | None = None
    sheet: str | None = None
    stored_values: bool = False
    """Read what a workbook stores, as 0.1.0 did, and not what Excel shows. No flag sets it."""

    @property
    def text_columns(self) -> list[str]:
        return _listed(self.text_column)

    @property
    def label_columns(self) -> list[str]:
        return _listed(self.label_column)

    def __post_init__(self) -> None:
        if self.delimiter in {"\\t", "tab"}:
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise DactyloError(
                f"{arg('delimiter')} is {self.delimiter!r}. Give one character, or 'tab'."
            )
        is_mark = self.quote and len(self.quote) == 1 and not self.quote.isspace()
        is_free = self.quote not in [*(self.delimiter or ",;|")]
        if self.quote not in {None, NO_QUOTE} and not (is_mark and is_free):
            raise DactyloError(
                f"{arg('quote')} is {self.quote!r}. Give one character that is not the delimiter, "
                f"or '{NO_QUOTE}'."
            )
        if self.single_label and self.multi_label is not None:
            raise DactyloError(
                f"Give {arg('single_label', True)} or {arg('multi_label')}, not both."
            )
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError as error:
            raise DactyloError(
                f"There is no {arg('encoding')} '{self.encoding}'. Try cp1252."
            ) from error


def _listed(columns: str | Sequence[str] | None) -> list[str]:
    asked = [] if columns is None else columns
    return list(map(str, [asked] if isinstance(asked, str | int) else asked))


class TableArguments(TypedDict, total=False):
    """The keyword arguments of every function that reads a table. See `docs/tables.md`.

    `text_column` and `label_column` are names, or numbers from 1. `text_column` may be a list,
    whose cells are joined. `label_column` may be a list of 0/1 columns, one for each label.
    `multi_label` is the separator between one row's labels, and `single_label` says that a row has
    one label, whatever marks it holds. `no_header` says that the first row is data. `delimiter` is
    one character or 'tab', and is guessed by default. `quote` is one character or 'none', and is
    `"` by default. `encoding` is UTF-8 by default. `sheet` is a sheet's name or number.
    """

    text_column: str | Sequence[str] | None
    label_column: str | Sequence[str] | None
    multi_label: str | None
    single_label: bool
    no_header: bool
    delimiter: str | None
    quote: str | None
    encoding: str
    sheet: str | None
