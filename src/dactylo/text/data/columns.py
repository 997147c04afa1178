"""Opening a table with the columns that hold its texts and its labels."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dactylo.errors import DactyloError, abbreviate, arg, logger
from dactylo.tables.blocks import Block, to_cells
from dactylo.tables.cells import Record, as_text, non_empty_cells
from dactylo.tables.memory import TableSource
from dactylo.tables.options import TableOptions
from dactylo.tables.table import Table, open_table
from dactylo.text.data.column_chooser import USUAL_NAMES, ColumnChooser
from dactylo.text.data.label_columns import LabelColumns


class Columns(BaseModel, frozen=True):
    """Columns by name. Those of a table without a header are `column1`, `column2` and so on."""

    text: str | tuple[str, ...] | None = None
    """A tuple only if several are joined. A release that cannot join them then refuses it."""
    label: str | tuple[str, ...] | None = None
    """A tuple only if each label has a column."""

    @property
    def texts(self) -> tuple[str, ...]:
        return _as_tuple(self.text)

    @property
    def labels(self) -> tuple[str, ...]:
        return _as_tuple(self.label)


def _as_tuple(names: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names or ()


_PAIRS = Columns(text="column1", label="column2")
"""The order of a program's pairs, where their contents leave it in doubt."""
_MAX_QUOTED_NAME = 120


@dataclass(frozen=True)
class TextTable:
    """A table with the indices of its text columns, and its label columns if it has any."""

    table: Table
    texts: tuple[int, ...]
    label: LabelColumns | None = None

    @property
    def columns(self) -> Columns:
        names = self.table.columns
        texts = tuple(names[index] for index in self.texts)
        labels = self.label.names if self.label else (None,)
        return Columns(
            text=texts if len(texts) > 1 else texts[0],
            label=labels if len(labels) > 1 else labels[0],
        )

    def expecting(self, labels: Collection[str]) -> "TextTable":
        """Read a cell that can be taken in two ways as one of `labels`, such as a model's."""
        return replace(self, label=self.label and self.label.expecting(labels))

    def text_of(self, row: Record) -> str:
        """Return a row's text. Cells of several columns are joined by line breaks, unless blank."""
        return _join(*map(row.__getitem__, self.texts))

    def texts_of(self, block: Block) -> list[str]:
        """Return the text of each row of a block, as `text_of` would."""
        return list(map(_join, *(to_cells(block[index]) for index in self.texts)))

    def labels_of(self, row: Record, separator: str | None) -> tuple[str, ...]:
        """Return a row's labels as typed."""
        return self.label.read(row, separator) if self.label else ()

    def denies_all_labels(self, row: Record) -> bool:
        """Return whether a row without labels says that none applies, and is not merely blank."""
        return bool(self.label and self.label.denies_all(row))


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
        hint = f" If it has more, name their separator with {arg('delimiter')}."
        raise DactyloError(
            f"{table.source} has one column, and needs one of texts and one of labels."
            + hint * table.is_delimited
        )
    if labelled and not table.size:
        raise DactyloError(f"{table.source} has a header and no rows.")
    if labelled and _holds_pairs(table):
        known = _PAIRS
    elif not (labelled or table.has_header) and len(table.columns) == len(known.texts) > 1:
        known = Columns(text=tuple(table.columns))  # the model's columns, in their order

    chooser = ColumnChooser(table)
    labels = chooser.given_labels(options, known.labels) if labelled else ()
    texts = chooser.texts(options, known.texts, labels)
    if labelled and not labels:
        labels = (chooser.choose("label", _only(known.labels), texts, chooser.label_like),)
    return _announce(table, texts, labels, options)


def open_partly_labelled(
    source: TableSource, options: TableOptions, known: Columns, labels: Collection[str]
) -> TextTable:
    """Open a table as `open_texts` does, but one that may have no label column.

    `labels` are those that such a column would hold, or are empty if nobody knows.
    """
    table = open_text_table(source, options, known, lines=not options.label_columns)
    if not table.size:
        raise DactyloError(f"{table.source} has no rows.")
    if _holds_pairs(table):
        return choose_columns(table, options, known, labelled=True).expecting(labels)
    chooser = ColumnChooser(table)
    indices = chooser.given_labels(options, known.labels)
    texts = chooser.texts(options, known.texts, indices)
    if not indices:
        index = chooser.optional_label(_only(known.labels), texts, labels, options.multi_label)
        indices = () if index is None else (index,)
    return _announce(table, texts, indices, options).expecting(labels)


def _only(names: tuple[str, ...]) -> str | None:
    return names[0] if len(names) == 1 else None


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
    asked = [*options.text_columns, *options.label_columns, *known.texts, *known.labels]
    names = {name for name in asked if name and not name.isdigit()}
    return open_table(source, names.union(*USUAL_NAMES.values()), options, lines)


def _announce(
    table: Table, texts: tuple[int, ...], labels: tuple[int, ...], options: TableOptions
) -> TextTable:
    """Say which columns were chosen, and how to overrule a guess about the header."""
    label = LabelColumns(table, labels, options.single_label) if labels else None
    chosen = TextTable(table, texts, label)
    if len(table.columns) == 1:
        return chosen
    header = "" if table.has_header else ", which has no header"
    note = (
        f"{table.source}{header}: the texts are in {' and '.join(map(repr, chosen.columns.texts))}"
    )
    note += f" and the labels in {abbreviate(list(map(repr, label.names)))}." if label else "."
    if not table.header_in_doubt:
        logger.info(note)
    elif table.has_header:
        logger.warning(f"{note} If that row is data and no header, use {arg('no_header', True)}.")
    else:
        name = as_text(next(table.rows())[texts[0]]).strip()
        way = arg("text_column", name) if 0 < len(name) <= _MAX_QUOTED_NAME else arg("text_column")
        logger.warning(f"{note} If the first row is a header, name its column with {way}.")
    return chosen
