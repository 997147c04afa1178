"""Guessing which column of a table has a role, from its name or its cells."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from itertools import islice
from statistics import fmean

from dactylo.errors import DactyloError, arg, logger
from dactylo.tables.cells import NUMBER, as_text, name_key, non_empty_cells, numbered_column
from dactylo.tables.options import TableOptions
from dactylo.tables.table import SAMPLE_ROWS, Table
from dactylo.text.data.label_columns import is_indicator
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


class ColumnChooser:
    """Finds the column for a role, which is "text" or "label"."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._keys = [name_key(column) for column in table.columns]

    @cached_property
    def _cells(self) -> list[list[str]]:
        """A sample of each column's cells, spread over the table, which may be sorted by label."""
        table = self._table
        stride = min(1 + table.size // SAMPLE_ROWS, _MAX_SAMPLE_STRIDE)
        rows = list(islice(table.rows(), 0, _MAX_SAMPLE_STRIDE * SAMPLE_ROWS, stride))
        return [non_empty_cells([row[index] for row in rows]) for index in range(len(self._keys))]

    def _requested(self, role: str, names: Sequence[str]) -> tuple[int, ...]:
        """Return the columns that the user asked for."""
        return tuple(dict.fromkeys(self._by_name_or_number(role, name) for name in names))

    def _by_name_or_number(self, role: str, name: str) -> int:
        indices = [i for i, column in enumerate(self._table.columns) if column == name]
        indices = indices or self._find({name_key(name)})
        if not indices and name.isdecimal() and 1 <= int(name) <= len(self._keys):
            return int(name) - 1
        if len(indices) != 1:
            raise self._error(role, f"has {'several columns' if indices else 'no column'} {name!r}")
        return indices[0]

    def given_labels(self, options: TableOptions, known: Sequence[str]) -> tuple[int, ...]:
        """Return the label columns that were asked for, or a model's `known` ones of 0 and 1."""
        is_known = len(known) > 1 and self._find(set(map(name_key, known)))
        return self._requested("label", options.label_columns or (known if is_known else ()))

    def texts(
        self, options: TableOptions, known: Sequence[str], taken: Collection[int]
    ) -> tuple[int, ...]:
        """Return the text columns: those that were asked for, the `known` ones, or a guess."""
        if texts := self._requested("text", options.text_columns):
            if set(taken) & set(texts):
                raise DactyloError(
                    f"{arg('text_column')} and {arg('label_column')} name the same column."
                )
            return texts
        if len(known) < 2:
            return (self.choose("text", next(iter(known), None), taken, self.text_like),)
        found = {name: self._find({name_key(name)}) for name in known}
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
        table = self._table
        free = self._without_strays(i for i in range(len(self._keys)) if i not in texts)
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
        if len(self._keys) == 1 and table.has_header and table.header_in_doubt:
            raise DactyloError(
                f"{table.source}: cannot tell whether {table.columns[0]!r} is a header or a text. "
                f"Use {arg('text_column', '1')} for a header, or {arg('no_header', True)}."
            )
        free = free if remembered or named else self._without_strays(free)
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

    def _without_strays(self, indices: Iterable[int]) -> list[int]:
        """Leave out the mostly empty columns that a header does not name, such as of a note."""
        table = self._table
        return [
            i
            for i in indices
            if not table.has_header
            or table.columns[i] not in {"", numbered_column(i)}
            or len(self._cells[i]) > max(map(len, self._cells)) / 2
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
        indicators = (cells and all(map(is_indicator, cells)) for cells in self._cells)
        may_repeat = role == "label" and sum(map(bool, indicators)) > 1
        return DactyloError(
            f"{table.source} {problem}. Choose with {option} from: {', '.join(listed[:40])}."
            + " If each label has a column of 0 and 1, name them all." * may_repeat
        )
