"""Finding the columns of a table that hold the texts and the labels."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from dactylo.errors import DactyloError, arg, logger
from dactylo.tables.cells import NUMBER, as_text, name_key, non_empty_cells
from dactylo.tables.options import TableOptions
from dactylo.tables.table import SAMPLE_ROWS, Table, open_table

_USUAL_NAMES = {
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

    text: str | None = None
    label: str | None = None


@dataclass(frozen=True)
class TextTable:
    """A table with the index of its text column and, if one was asked for, its label column."""

    table: Table
    text: int
    label: int | None = None

    @property
    def columns(self) -> Columns:
        names = self.table.columns
        return Columns(
            text=names[self.text], label=None if self.label is None else names[self.label]
        )


def open_texts(path: Path, options: TableOptions, known: Columns, labelled: bool) -> TextTable:
    """Open a table and choose its text column, and its label column if `labelled`.

    The options come first, then the `known` columns that a model was trained on, then the
    columns' names, and last their contents.
    """
    if options.multi_label == "":
        raise DactyloError(
            f"{arg('multi_label')} is empty. Give the mark between labels, such as '|'."
        )
    asked = [options.text_column, options.label_column, known.text, known.label]
    names = {name for name in asked if name and not name.isdigit()}
    table = open_table(path, names.union(*_USUAL_NAMES.values()), options, lines=not labelled)
    if labelled and len(table.columns) == 1:
        raise DactyloError(
            f"{path} has one column, and needs one of texts and one of labels. "
            f"If it has more, name their separator with {arg('delimiter')}."
        )
    if labelled and not table.size:
        raise DactyloError(f"{path} has a header and no rows.")

    chooser = _ColumnChooser(table)
    text = chooser.requested("text", options.text_column)
    label = chooser.requested("label", options.label_column) if labelled else None
    if text is not None and text == label:
        raise DactyloError(f"{arg('text_column')} and {arg('label_column')} name the same column.")
    if text is None:
        text = chooser.choose("text", known.text, label, chooser.text_like)
    if label is None and labelled:
        label = chooser.choose("label", known.label, text, chooser.label_like)

    chosen = TextTable(table, text, label)
    if len(table.columns) > 1:
        labels = f" and the labels in {chosen.columns.label!r}" if labelled else ""
        header = "" if table.has_header else ", which has no header"
        logger.info(f"{path}{header}: the texts are in {chosen.columns.text!r}{labels}.")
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
        indices = [i for i, column in enumerate(self._table.columns) if column == name]
        indices = indices or self._find({name_key(name)})
        if not indices and name.isdecimal() and 1 <= int(name) <= len(self._keys):
            return int(name) - 1
        if len(indices) != 1:
            raise self._error(role, f"has {'several columns' if indices else 'no column'} {name!r}")
        return indices[0]

    def choose(
        self,
        role: str,
        known: str | None,
        taken: int | None,
        plausible: Callable[[Sequence[int]], list[int]],
    ) -> int:
        """Guess a column other than `taken`. `plausible` filters columns by their contents."""
        table, free = self._table, [i for i in range(len(self._keys)) if i != taken]
        remembered = [i for i in self._find({name_key(known)} if known else ()) if i in free]
        named = [i for i in self._find(_USUAL_NAMES[role]) if i in free]
        if len(self._keys) == 1 and table.has_header and not (remembered or named):
            raise DactyloError(
                f"{table.path}: cannot tell whether {table.columns[0]!r} is a header or a text. "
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
            f"{table.path} {problem}. Choose with {option} from: {', '.join(listed[:40])}."
        )
