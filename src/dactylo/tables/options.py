"""The options with which a user says how to read a table."""

import codecs
from collections.abc import Sequence
from typing import Annotated, Literal, TypedDict

from dactylo.errors import DactyloError, arg
from dactylo.options import Option

NO_QUOTE = "none"


class TableOptions(TypedDict, total=False):
    """How to read a table, where that cannot be detected. See `docs/tables.md`."""

    text_column: Annotated[
        str | Sequence[str] | None,
        Option("Its name or number. Several are joined.", None, "COLUMN", list[str] | None),
    ]
    label_column: Annotated[
        str | Sequence[str] | None,
        Option("Its name or number. Several each hold 0 or 1.", None, "COLUMN", list[str] | None),
    ]
    multi_label: Annotated[str | None, Option("The mark between a row's labels.", None, "SEP")]
    single_label: Annotated[bool, Option("A row has one label, even with a comma in it.", False)]
    no_header: Annotated[bool, Option("The first row is data.", False)]
    delimiter: Annotated[str | None, Option("One character, or 'tab'.", None, "CHAR")]
    quote: Annotated[str | None, Option("The mark around a cell, or 'none'.", None, "CHAR")]
    encoding: Annotated[str | None, Option("Such as cp1252. Default: detected.", None, "NAME")]
    sheet: Annotated[str | None, Option("A workbook's sheet, by name or number.", None, "NAME")]


def check_table_options(options: TableOptions) -> None:
    """Raise an error that names the first option with which no table can be read."""
    delimiter, quote = delimiter_of(options), options.get("quote")
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise DactyloError(f"{arg('delimiter')} is {delimiter!r}. Give one character, or 'tab'.")
    is_mark = quote and len(quote) == 1 and not quote.isspace()
    if quote not in {None, NO_QUOTE} and not (is_mark and quote not in [*(delimiter or ",;|")]):
        raise DactyloError(
            f"{arg('quote')} is {quote!r}. Give one character that is not the delimiter, "
            f"or '{NO_QUOTE}'."
        )
    if options.get("single_label") and options.get("multi_label") is not None:
        raise DactyloError(f"Give {arg('single_label', True)} or {arg('multi_label')}, not both.")
    try:
        "".encode(codecs.lookup(encoding := encoding_of(options) or "utf-8").name)
    except LookupError as error:
        raise DactyloError(f"There is no {arg('encoding')} '{encoding}'. Try cp1252.") from error


def delimiter_of(options: TableOptions) -> str | None:
    delimiter = options.get("delimiter")
    return "\t" if delimiter in {"\\t", "tab"} else delimiter


def encoding_of(options: TableOptions) -> str | None:
    return options.get("encoding") or None


def named_columns(options: TableOptions, *roles: Literal["text", "label"]) -> list[str]:
    """List the names or numbers that the user gave for the columns of these roles."""
    asked = {"text": options.get("text_column"), "label": options.get("label_column")}
    return [
        str(name)
        for columns in map(asked.get, roles)
        if columns is not None
        for name in ([columns] if isinstance(columns, str | int) else columns)
    ]
