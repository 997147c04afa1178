"""Opening a table with the columns that hold its texts, its labels and its ids."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import Field

from dactylo.errors import DactyloError, abbreviate, arg, logger, without_logs
from dactylo.modeldir import StoredConfig
from dactylo.tables.cells import (
    NUMBER,
    Block,
    Record,
    are_texts,
    as_text,
    name_key,
    non_empty_cells,
    numbered_column,
    to_cells,
)
from dactylo.tables.delimited import TextFile
from dactylo.tables.memory import TableSource
from dactylo.tables.open import SAMPLE_ROWS, Table, open_table
from dactylo.tables.options import TableOptions, named_columns
from dactylo.tables.sniff import is_header_line
from dactylo.text.data.label_columns import LabelColumns, is_indicator
from dactylo.text.labels import (
    LABEL_NAMES,
    UnclearLabelsError,
    is_structure,
    label_key,
    split_labels,
)


class Columns(StoredConfig):
    """Columns by name. Those of a table without a header are `column1`, `column2` and so on."""

    texts: tuple[str, ...] = Field((), alias="text")
    """The cells of several are joined."""
    labels: tuple[str, ...] = Field((), alias="label")
    """With several, each label has a column of 0 and 1."""


_PAIRS = Columns(texts=("column1",), labels=("column2",))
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
        texts = tuple(self.table.columns[index] for index in self.texts)
        return Columns(texts=texts, labels=self.label.names if self.label else ())

    @property
    def is_literal(self) -> bool:
        """Whether it is read word for word, with no encoding, format or structure to interpret."""
        is_plain = self.table.is_delimited and self.table.encoding.startswith("utf")
        return is_plain and (self.label is None or self.label.are_literal)

    def expecting(self, labels: Collection[str]) -> "TextTable":
        """Read a cell that can be taken in two ways as one of `labels`, such as a model's."""
        return replace(self, label=self.label and self.label.expecting(labels))

    def text_of(self, row: Record) -> str:
        """Return a row's text. Cells of several columns are joined by line breaks, unless blank."""
        return _join(*map(row.__getitem__, self.texts))

    def texts_of(self, block: Block) -> list[str]:
        """Return the text of each row of a block, as `text_of` would."""
        columns = [to_cells(block[index]) for index in self.texts]
        is_plain = len(columns) == 1 and are_texts(columns[0])
        return columns[0] if is_plain else list(map(_join, *columns))

    def labels_of(self, row: Record, separator: str | None) -> tuple[str, ...]:
        """Return a row's labels as typed."""
        return self.label.read(row, separator) if self.label else ()

    def denies_all_labels(self, row: Record) -> bool:
        """Return whether a row without labels says that none applies, and is not merely blank."""
        return bool(self.label and self.label.denies_all(row))


def _join(*cells: Any) -> str:
    if len(cells) == 1:
        return cell if isinstance(cell := cells[0], str) else as_text(_text_in(cell))
    return "\n".join(non_empty_cells(list(map(_text_in, cells))))


def _text_in(cell: Any) -> Any:
    """Return an object's only member, or the one with a text's usual name, or else the cell."""
    if not isinstance(cell, dict):
        return cell
    named = [v for k, v in cell.items() if len(cell) == 1 or name_key(k) in USUAL_NAMES["text"]]
    return named[0] if len(named) == 1 and isinstance(named[0], str) else cell


def _gist(cell: Any) -> Any:
    """Return the text or the labels in a cell, without the structure around them."""
    if is_structure(cell := _text_in(cell)):
        with suppress(UnclearLabelsError):
            labels = split_labels(cell, None)
            return list(labels) if len(labels) > 1 else next(iter(labels), "")
    return cell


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
        known = Columns(texts=tuple(table.columns))  # the model's columns, in their order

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
    table = open_text_table(source, options, known, lines=not named_columns(options, "label"))
    if not table.size:
        raise DactyloError(f"{table.source} has no rows.")
    if _holds_pairs(table):
        return choose_columns(table, options, known, labelled=True).expecting(labels)
    chooser = ColumnChooser(table)
    indices = chooser.given_labels(options, known.labels)
    texts = chooser.texts(options, known.texts, indices)
    if not indices:
        index = chooser.optional_label(
            _only(known.labels), texts, labels, options.get("multi_label")
        )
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
    if options.get("multi_label") == "":
        raise DactyloError(
            f"{arg('multi_label')} is empty. Give the mark between labels, such as '|'."
        )
    asked = [*named_columns(options, "text", "label"), *known.texts, *known.labels]
    names = {name for name in asked if name and not name.isdigit()}
    return open_table(source, names.union(*USUAL_NAMES.values()), options, lines)


def _announce(
    table: Table, texts: tuple[int, ...], labels: tuple[int, ...], options: TableOptions
) -> TextTable:
    """Say which columns were chosen, and how to overrule a guess about the header."""
    label = LabelColumns(table, labels, options.get("single_label", False)) if labels else None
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


USUAL_NAMES = {
    "text": {
        *("text", "texts", "sentence", "question", "question_text", "message", "review"),
        *("comment", "comment_text", "review_text", "content", "body", "tweet", "utterance"),
    },
    "label": LABEL_NAMES,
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
        return [non_empty_cells([_gist(row[i]) for row in rows]) for i in range(len(self._keys))]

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
        return self._requested(
            "label", named_columns(options, "label") or (known if is_known else ())
        )

    def texts(
        self, options: TableOptions, known: Sequence[str], taken: Collection[int]
    ) -> tuple[int, ...]:
        """Return the text columns: those that were asked for, the `known` ones, or a guess."""
        if texts := self._requested("text", named_columns(options, "text")):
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
            found = (_labels_among(self._cells[i], mark) for i in free)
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
            if (cells := self._cells[i]) and any(map(_has_words, cells))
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


def _has_words(cell: str) -> bool:
    """Return whether a cell may be a text, as a date and time, an id or a list is not."""
    is_spaced = " " in cell and re.search("[A-Za-z]", cell)
    return bool(is_spaced or not cell.isascii()) and not is_structure(cell)


def _labels_among(cells: Iterable[str], separator: str | None) -> set[str]:
    labels = set[str]()
    for cell in cells:
        with suppress(UnclearLabelsError):
            labels.update(split_labels(cell, separator))
    return labels


_ID_NAME = re.compile(r"(?i:^file|(^|[\s_.-])(id|qid|uid|uuid|guid|idx))$|[a-z]I[dD]$")
"""Matches `qid`, `Ticket id`, `textID` and a folder's `file`, but not `valid` or `PAID`."""


def id_reader(table: Table) -> Callable[[Record], str | None]:
    """Return a function that gives a row's id, or None if it has none."""
    column = _find_id_column(table)
    return lambda row: None if column is None else as_text(row[column]).strip() or None


def _find_id_column(table: Table) -> int | None:
    """Return the column named `id`, or else the first with such a name and no repeated value."""
    named = [index for index, name in enumerate(table.columns) if _ID_NAME.search(name.strip())]
    for index in sorted(named, key=lambda index: name_key(table.columns[index]) != "id"):
        cells = non_empty_cells([row[index] for row in islice(table.rows(), SAMPLE_ROWS)])
        # The values of `user_id` or `label_id` repeat.
        if cells and (name_key(table.columns[index]) == "id" or len(set(cells)) == len(cells)):
            return index
    return None


def has_columns(path: Path, names: Collection[str]) -> bool:
    """Return whether a file is a table whose header has all these names."""
    return set(map(name_key, names)) <= set(map(name_key, _header(path, names)))


_MAX_TITLE_LINES = 10


def starts_table(batches: Iterator[list[str]], expected: Collection[str]) -> bool:
    """Return whether a stream of lines is a table, whose header may have the `expected` names.

    A second batch is read only after what looks like a header, as it may be long in coming.
    """
    arrived = next(batches, [""])
    first, names = arrived[0], {"text", *map(name_key, expected)}
    rest = chain(arrived[1:], chain.from_iterable(batches))
    if re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:', first):
        return True
    if first.strip() == "[":
        return next(rest, "").lstrip().startswith("{")
    for line, below in pairwise(arrived[: _MAX_TITLE_LINES + 2]):  # a title may come first
        if _marks_in(line) & _marks_in(below) and is_header_line(line, names):
            return True
    usual = names.union(*USUAL_NAMES.values())
    file = TextFile(Path("line.csv"), content=first.encode(errors="replace"))
    keys = set(map(name_key, header := _header(file, usual)))
    if len(header) < 2:  # `question` or `message` may well be a text
        return bool(keys & names) and next(rest, None) is not None
    is_prose = re.search(r"[,;|] |\d,\d", first)
    if keys & usual and not is_prose:
        return True
    return bool((keys & names or not is_prose) and _marks_in(first) & _marks_in(next(rest, "")))


def _marks_in(line: str) -> set[str]:
    return set(",;|\t").intersection(line)


def _header(file: Path | TextFile, names: Collection[str]) -> Sequence[str]:
    """Return the names in a file's header, or none if it has none or is no table."""
    try:
        with without_logs():
            table = open_table(file, names)
    except (DactyloError, OSError):
        return ()
    return table.columns if table.has_header else ()
