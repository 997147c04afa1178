"""Which columns of a table hold the texts and the labels."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from dactylo.errors import DactyloError, logger
from dactylo.tables.cells import NUMBER, as_text, name_key, non_empty_cells
from dactylo.tables.options import TableOptions
from dactylo.tables.table import SAMPLE_ROWS, Table, open_table

_NAMES = {
    "text": {
        *("text", "texts", "sentence", "question", "question_text", "message", "review"),
        *("comment", "comment_text", "review_text", "content", "body", "tweet", "utterance"),
    },
    "label": {
        *("label", "labels", "target", "class", "category", "sentiment", "intent", "topic"),
        *("tags", "emotion"),
    },
}


class Columns(BaseModel, frozen=True):
    """Columns by name. Those of a table without a header are `column1`, `column2` and so on."""

    text: str | None = None
    label: str | None = None


@dataclass(frozen=True)
class TextTable:
    """A table with the places of its texts and, if they were asked for, its labels."""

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
    """Open a table, and choose its columns: by flag, a model's `known` ones, name or content."""
    if options.multi_label == "":
        raise DactyloError("--multi-label is empty. Give the mark between labels, such as '|'.")
    asked = [options.text_column, options.label_column, known.text, known.label]
    names = {name for name in asked if name and not name.isdigit()}
    table = open_table(path, names.union(*_NAMES.values()), options, lines=not labelled)
    if labelled and len(table.columns) == 1:
        raise DactyloError(
            f"{path} has one column, and needs one of texts and one of labels. "
            "If it has more, name their separator with --delimiter."
        )
    if labelled and not table.size:
        raise DactyloError(f"{path} has a header and no rows.")

    chooser = _Chooser(table)
    text = chooser.flagged("text", options.text_column)
    label = chooser.flagged("label", options.label_column) if labelled else None
    if text is not None and text == label:
        raise DactyloError("--text-column and --label-column name the same column.")
    if text is None:
        text = chooser.choose("text", known.text, label, chooser.wordy)
    if label is None and labelled:
        label = chooser.choose("label", known.label, text, chooser.repeating)

    chosen = TextTable(table, text, label)
    if len(table.columns) > 1:
        labels = f" and the labels in {chosen.columns.label!r}" if labelled else ""
        header = "" if table.has_header else ", which has no header"
        logger.info(f"{path}{header}: the texts are in {chosen.columns.text!r}{labels}.")
    return chosen


class _Chooser:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._keys = [name_key(column) for column in table.columns]
        # From all through the table, which may be sorted by label.
        rows = list(
            islice(table.rows(), 0, 100 * SAMPLE_ROWS, 1 + min(table.size // SAMPLE_ROWS, 99))
        )
        self._cells = [
            non_empty_cells([row[place] for row in rows]) for place in range(len(self._keys))
        ]

    def flagged(self, role: str, name: str | None) -> int | None:
        if name is None:
            return None
        places = [at for at, column in enumerate(self._table.columns) if column == name]
        places = places or self._named({name_key(name)})
        if not places and name.isdecimal() and 1 <= int(name) <= len(self._keys):
            return int(name) - 1
        if len(places) != 1:
            raise self._error(role, f"has {'several columns' if places else 'no column'} {name!r}")
        return places[0]

    def choose(
        self,
        role: str,
        known: str | None,
        taken: int | None,
        plausible: Callable[[Sequence[int]], list[int]],
    ) -> int:
        table, free = self._table, [at for at in range(len(self._keys)) if at != taken]
        remembered = [at for at in self._named({name_key(known)} if known else ()) if at in free]
        named = [at for at in self._named(_NAMES[role]) if at in free]
        if len(self._keys) == 1 and table.has_header and not (remembered or named):
            raise DactyloError(
                f"{table.path}: cannot tell whether {table.columns[0]!r} is a header or a text. "
                "Use --text-column 1 for a header, or --no-header."
            )
        if table.has_header and remembered:
            fitting = remembered
        elif len(named) == 1 or len(free) == 1:
            fitting = named or free
        else:
            # A place is a weak memory, so in a table without names the content speaks first.
            fitting = named or plausible(free)
            fitting = fitting if len(fitting) == 1 else remembered or fitting
        if len(fitting) != 1:
            raise self._error(role, f"has no one column that plainly holds the {role}s")
        return fitting[0]

    def wordy(self, places: Sequence[int]) -> list[int]:
        """Columns of words, less those that are much shorter than the longest."""
        lengths = {
            at: fmean(map(len, cells))
            for at in places
            if (cells := self._cells[at]) and any(" " in c or not c.isascii() for c in cells)
        }
        return [at for at, length in lengths.items() if length > max(lengths.values()) / 2]

    def repeating(self, places: Sequence[int]) -> list[int]:
        """Columns whose values come again and again, and are no measurements."""
        return [
            at
            for at in places
            if 1 < len(values := set(self._cells[at])) <= len(self._cells[at]) / 2
            and not all(NUMBER.fullmatch(value) and len(value) > 4 for value in values)
        ]

    def _named(self, keys: Collection[str]) -> list[int]:
        return [at for at, key in enumerate(self._keys) if key in keys]

    def _error(self, role: str, problem: str) -> DactyloError:
        table = self._table
        listed = [repr(name) for name in table.columns]
        if not table.has_header:
            first = next(table.rows())
            listed = [f"{at} ({as_text(cell)[:20]!r})" for at, cell in enumerate(first, 1)]
        return DactyloError(
            f"{table.path} {problem}. Choose with --{role}-column from: {', '.join(listed[:40])}."
        )
