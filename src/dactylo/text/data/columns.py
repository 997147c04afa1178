"""Finding the columns of a table that hold the texts and the labels."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from dactylo.errors import DactyloError, arg, logger
from dactylo.tables.cells import NUMBER, Record, as_text, name_key, non_empty_cells
from dactylo.tables.memory import TableSource
from dactylo.tables.options import TableOptions
from dactylo.tables.table import SAMPLE_ROWS, Table, open_table
from dactylo.text.labels import label_key, split_labels

USUAL_NAMES = {
    "text": {
        *("text", "texts", "sentence", "question", "question_text", "message", "review"),
        *("comment", "comment_text", "review_text", "content", "body", "tweet", "utterance"),
    },
    "label": {
        *("label", "labels", "target", "class", "category", "sentiment", "intent", "topic"),
        *("tags", "emotion"),
    },
}
"""The column names that suggest each role."""
_MAX_SAMPLE_STRIDE = 100
"""The widest gap between sampled rows, so that only the start of a huge table is read."""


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
        if len(self.texts) == 1:
            return as_text(row[self.texts[0]])
        return "\n".join(non_empty_cells([row[index] for index in self.texts]))

    def labels_of(self, row: Record, separator: str | None) -> tuple[str, ...]:
        """Return a row's labels as typed."""
        return () if self.label is None else split_labels(row[self.label], separator)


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
        hint = f" If it has more, name their separator with {arg('delimiter')}." * is_file
        raise DactyloError(
            f"{table.source} has one column, and needs one of texts and one of labels.{hint}"
        )
    if labelled and not table.size:
        raise DactyloError(f"{table.source} has a header and no rows.")
    if labelled and _holds_pairs(table):
        known = _PAIRS
    elif not (labelled or table.has_header) and len(table.columns) == len(known.texts) > 1:
        known = Columns(text=tuple(table.columns))  # the model's columns, in their order

    chooser = _ColumnChooser(table)
    label = chooser.requested("label", options.label_column) if labelled else None
    texts = chooser.texts(options, known, label)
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
    chooser = _ColumnChooser(table)
    label = chooser.requested("label", options.label_column)
    texts = chooser.texts(options, known, label)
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


class _ColumnChooser:
    """Finds the column for a role, which is "text" or "label"."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._keys = [name_key(column) for column in table.columns]
        # Spread the sample over the table, which may be sorted by label.
        stride = min(1 + table.size // SAMPLE_ROWS, _MAX_SAMPLE_STRIDE)
        rows = list(islice(table.rows(), 0, _MAX_SAMPLE_STRIDE * SAMPLE_ROWS, stride))
        self._cells = [
            non_empty_cells([row[index] for row in rows]) for index in range(len(self._keys))
        ]

    def requested(self, role: str, name: str | None) -> int | None:
        """Return the column that the user asked for by name or number, or None if they did not."""
        if name is None:
            return None
        name = str(name)  # a frame's columns may have numbers for names
        indices = [i for i, column in enumerate(self._table.columns) if column == name]
        indices = indices or self._find({name_key(name)})
        if not indices and name.isdecimal() and 1 <= int(name) <= len(self._keys):
            return int(name) - 1
        if len(indices) != 1:
            raise self._error(role, f"has {'several columns' if indices else 'no column'} {name!r}")
        return indices[0]

    def texts(self, options: TableOptions, known: Columns, label: int | None) -> tuple[int, ...]:
        """Return the text columns: those that were asked for, the `known` ones, or a guess."""
        asked = (self.requested("text", name) for name in options.text_columns)
        if texts := tuple(dict.fromkeys(index for index in asked if index is not None)):
            if label in texts:
                raise DactyloError(
                    f"{arg('text_column')} and {arg('label_column')} name the same column."
                )
            return texts
        taken = [] if label is None else [label]
        if isinstance(known.text, str | None):
            return (self.choose("text", known.text, taken, self.text_like),)
        found = {name: self._find({name_key(name)}) for name in known.text}
        missing = [name for name, indices in found.items() if len(indices) != 1]
        if not missing:
            return tuple(indices[0] for indices in found.values())
        joined = " and ".join(map(repr, found))
        if len(missing) < len(found) and self._table.has_header:
            raise self._error("text", f"has no column {missing[0]!r}, and the model reads {joined}")
        text = self.choose("text", None, taken, self.text_like)
        if len(self._keys) > 1 and self._keys[text] != "text":
            logger.warning(
                f"The model joins {joined}, but only one column of {self._table.source} is read. "
                f"{arg('text_column')} can name more."
            )
        return (text,)

    def optional_label(
        self, known: str | None, texts: Collection[int], labels: Collection[str], mark: str | None
    ) -> int | None:
        """Guess the label column, or return None if none holds any of the expected `labels`."""
        table, free = self._table, [i for i in range(len(self._keys)) if i not in texts]
        has_blanks = len(free) == 1 and len(self._cells[free[0]]) < max(map(len, self._cells))
        plausible = matching = self.label_like(free) or (free if has_blanks else [])
        if keys := set(map(label_key, labels)):
            found = ({x for cell in self._cells[i] for x in split_labels(cell, mark)} for i in free)
            matching = [
                i for i, own in zip(free, found, strict=True) if keys & set(map(label_key, own))
            ]
        remembered = self._find({name_key(known)}) if known and table.has_header else []
        for candidates in remembered, self._find(USUAL_NAMES["label"]), matching:
            if candidates := [i for i in candidates if i in free]:
                if len(candidates) > 1:
                    raise self._error("label", "has no one column that plainly holds the labels")
                return candidates[0]
        if unread := [table.columns[i] for i in plausible if self._cells[i]]:
            logger.warning(
                f"{table.source}: {unread[0]!r} holds none of the known labels, and is not read. "
                f"If it does hold labels, use {arg('label_column', unread[0])}."
            )
        return None

    def choose(
        self,
        role: str,
        known: str | None,
        taken: Collection[int],
        plausible: Callable[[Sequence[int]], list[int]],
    ) -> int:
        """Guess a column that is not `taken`. `plausible` filters columns by their contents."""
        table, free = self._table, [i for i in range(len(self._keys)) if i not in taken]
        remembered = [i for i in self._find({name_key(known)} if known else ()) if i in free]
        named = [i for i in self._find(USUAL_NAMES[role]) if i in free]
        is_file = isinstance(table.source, Path)
        if len(self._keys) == 1 and table.has_header and is_file and not (remembered or named):
            raise DactyloError(
                f"{table.source}: cannot tell whether {table.columns[0]!r} is a header or a text. "
                f"Use {arg('text_column', '1')} for a header, or {arg('no_header', True)}."
            )
        if table.has_header and remembered:
            candidates = remembered
        elif len(named) == 1 or len(free) == 1:
            candidates = named or free
        else:
            # Without a header, a remembered position is weak evidence, so contents come first.
            candidates = named or plausible(free)
            candidates = candidates if len(candidates) == 1 else remembered or candidates
        if len(candidates) != 1:
            raise self._error(role, f"has no one column that plainly holds the {role}s")
        return candidates[0]

    def text_like(self, indices: Sequence[int]) -> list[int]:
        """Return the columns of words, except those much shorter than the longest."""
        lengths = {
            i: fmean(map(len, cells))
            for i in indices
            if (cells := self._cells[i]) and any(" " in c or not c.isascii() for c in cells)
        }
        return [i for i, length in lengths.items() if length > max(lengths.values()) / 2]

    def label_like(self, indices: Sequence[int]) -> list[int]:
        """Return the columns whose values repeat and are not numeric measurements."""
        return [
            i
            for i in indices
            if 1 < len(values := set(self._cells[i])) <= len(self._cells[i]) / 2
            and not all(NUMBER.fullmatch(value) and len(value) > 4 for value in values)
        ]

    def _find(self, keys: Collection[str]) -> list[int]:
        return [i for i, key in enumerate(self._keys) if key in keys]

    def _error(self, role: str, problem: str) -> DactyloError:
        table = self._table
        listed = [repr(name) for name in table.columns]
        if not table.has_header:
            first = next(table.rows())
            listed = [f"{i} ({as_text(cell)[:20]!r})" for i, cell in enumerate(first, 1)]
        option = arg(f"{role}_column")
        return DactyloError(
            f"{table.source} {problem}. Choose with {option} from: {', '.join(listed[:40])}."
        )
