"""Opening a table with the columns that hold its texts and its labels."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dactylo.errors import DactyloError, arg, logger
from dactylo.tables.blocks import Block, to_cells
from dactylo.tables.cells import Record, as_text, non_empty_cells
from dactylo.tables.memory import TableSource
from dactylo.tables.options import TableOptions
from dactylo.tables.table import Table, open_table
from dactylo.text.data.column_chooser import USUAL_NAMES, ColumnChooser
from dactylo.text.labels import split_labels


class Columns(BaseModel, frozen=True):
    """Columns by name. Those of a table without a header are `column1`, `column2` and so on."""

    text: str | tuple[str, ...] | None = None
    """A tuple only if several are joined. A release that cannot join them then refuses it."""
    label: str | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.text,) if isinstance(self.text, str) else self.text or ()


_PAIRS = Columns(text="column1", label="column2")
"""The order of a program's pairs, where their contents leave it in doubt."""


@dataclass(frozen=True)
class TextTable:
    """A table with the indices of its text columns and, if it has one, of its label column."""

    table: Table
    texts: tuple[int, ...]
    label: int | None = None

    @property
    def columns(self) -> Columns:
        names = self.table.columns
        texts = tuple(names[index] for index in self.texts)
        label = None if self.label is None else names[self.label]
        return Columns(text=texts if len(texts) > 1 else texts[0], label=label)

    def text_of(self, row: Record) -> str:
        """Return a row's text. Cells of several columns are joined by line breaks, unless blank."""
        return _join(*map(row.__getitem__, self.texts))

    def texts_of(self, block: Block) -> list[str]:
        """Return the text of each row of a block, as `text_of` would."""
        return list(map(_join, *(to_cells(block[index]) for index in self.texts)))

    def labels_of(self, row: Record, separator: str | None) -> tuple[str, ...]:
        """Return a row's labels as typed."""
        return () if self.label is None else split_labels(row[self.label], separator)


def _join(*cells: Any) -> str:
    return as_text(cells[0]) if len(cells) == 1 else "\n".join(non_empty_cells(list(cells)))


def open_texts(
    source: TableSource, options: TableOptions, known: Columns, labelled: bool
) -> TextTable:
    """Open a table and choose its text columns, and its label column if `labelled`.

    The options come first, then the `known` columns that a model was trained on, then the
    columns' names, and last their contents.
    """
    table = open_text_table(source, options, known, lines=not labelled)
    return choose_columns(table, options, known, labelled)


def choose_columns(
    table: Table, options: TableOptions, known: Columns, labelled: bool
) -> TextTable:
    """Choose the columns of a table that is open, as `open_texts` does."""
    if labelled and len(table.columns) == 1:
        is_file = isinstance(table.source, Path)
        hint = f" If it has more, name their separator with {arg('delimiter')}." if is_file else ""
        raise DactyloError(
            f"{table.source} has one column, and needs one of texts and one of labels.{hint}"
        )
    if labelled and not table.size:
        raise DactyloError(f"{table.source} has a header and no rows.")
    if labelled and _holds_pairs(table):
        known = _PAIRS
    elif not (labelled or table.has_header) and len(table.columns) == len(known.texts) > 1:
        known = Columns(text=tuple(table.columns))  # the model's columns, in their order

    chooser = ColumnChooser(table)
    label = chooser.requested("label", options.label_column) if labelled else None
    texts = chooser.texts(options, known.texts, label)
    if label is None and labelled:
        label = chooser.choose("label", known.label, texts, chooser.label_like)
    return _announce(TextTable(table, texts, label))


def open_partly_labelled(
    source: TableSource, options: TableOptions, known: Columns, labels: Collection[str]
) -> TextTable:
    """Open a table as `open_texts` does, but one that may have no label column.

    `labels` are those that such a column would hold, or are empty if nobody knows.
    """
    table = open_text_table(source, options, known, lines=options.label_column is None)
    if not table.size:
        raise DactyloError(f"{table.source} has no rows.")
    if _holds_pairs(table):
        return choose_columns(table, options, known, labelled=True)
    chooser = ColumnChooser(table)
    label = chooser.requested("label", options.label_column)
    texts = chooser.texts(options, known.texts, label)
    if label is None:
        label = chooser.optional_label(known.label, texts, labels, options.multi_label)
    return _announce(TextTable(table, texts, label))


def _holds_pairs(table: Table) -> bool:
    return not isinstance(table.source, Path) and not table.has_header and len(table.columns) == 2


def open_text_table(
    source: TableSource, options: TableOptions, known: Columns, lines: bool
) -> Table:
    """Open a table, and recognize its header by the names that its columns may have."""
    if options.multi_label == "":
        raise DactyloError(
            f"{arg('multi_label')} is empty. Give the mark between labels, such as '|'."
        )
    asked = [*options.text_columns, options.label_column, *known.texts, known.label]
    names = {name for name in asked if name and not str(name).isdigit()}
    return open_table(source, names.union(*USUAL_NAMES.values()), options, lines)


def _announce(chosen: TextTable) -> TextTable:
    table, columns = chosen.table, chosen.columns
    if len(table.columns) > 1:
        header = "" if table.has_header else ", which has no header"
        texts = " and ".join(map(repr, columns.texts))
        labels = "" if chosen.label is None else f" and the labels in {columns.label!r}"
        logger.info(f"{table.source}{header}: the texts are in {texts}{labels}.")
    return chosen
