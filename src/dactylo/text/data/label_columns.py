"""Reading a row's labels: from one column, or from a column of 0 and 1 for each label."""

from collections.abc import Callable, Collection, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import compress, count, islice
from typing import Any, Self

from dactylo.errors import DactyloError, abbreviate, arg, logger
from dactylo.tables.cells import Formatted, Record, as_text, is_blank, name_key
from dactylo.tables.open import SAMPLE_ROWS, Table
from dactylo.text.labels import (
    MAX_LABELS,
    UnclearLabelsError,
    denies_all,
    is_structure,
    is_vector,
    label_key,
    parse_bits,
    parse_list,
    split_labels,
)

_INDICATORS = dict.fromkeys(["1", "1.0", "true", "yes", "y", "x"], True)
_INDICATORS |= dict.fromkeys(["0", "0.0", "false", "no", "n", ""], False)
_VERDICTS = {"accept", "reject", "ignore"}
"""What a column named `answer` holds, if a person was asked whether each label is right."""
_REPEATING_TYPES = {str, int}
"""Equal cells of these types give equal labels, so each is parsed once."""


def is_indicator(cell: str) -> bool:
    """Return whether a cell can say that a label applies, or that it does not."""
    return cell.strip().lower() in _INDICATORS


@dataclass(frozen=True)
class LabelColumns:
    """The columns that hold a table's labels."""

    table: Table
    indices: tuple[int, ...]
    single_label: bool = False
    """Whether the user said that a row has one label."""
    expected: Set[str] = frozenset()
    """The `label_key`s of a model's labels, or of those that the user listed."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.table.columns[index] for index in self.indices)

    def expecting(self, labels: Collection[str]) -> Self:
        keys = self.expected | set(map(label_key, labels))
        return self if keys == self.expected else replace(self, expected=keys)

    @cached_property
    def allow_several(self) -> bool:
        """Whether their form gives rows several labels or none, with no separator to be named."""
        if len(self.indices) > 1 or self._by_position:
            return True
        cells = self._cells() if any(self._structured) else ()
        return any(len(set(self._parse(cell, None))) > 1 or self._is_none(cell) for cell in cells)

    @property
    def may_hide_a_separator(self) -> bool:
        """Whether a mark in a label may be a separator that the user forgot to name."""
        if self.single_label or self._class_names or self.allow_several:
            return False
        return not all(self._structured)

    @property
    def are_literal(self) -> bool:
        """Whether the labels are just what their cells say."""
        return not (any(self._structured) or self._class_names or self._verdict_column is not None)

    @property
    def are_printed_lists(self) -> bool:
        return parse_list(as_text(self._first)) is not None

    def read(self, row: Record, separator: str | None) -> tuple[str, ...]:
        """Return a row's labels as typed. Without a separator, the task allows it only one."""
        if self.is_rejected(row):
            return ()
        cell = row[self.indices[0]]
        if len(self.indices) > 1:
            labels = tuple(self.table.columns[i] for i in self.indices if self._applies(row, i))
        elif type(cell) in _REPEATING_TYPES:
            labels = self._cached_parse(cell, separator)
        else:
            labels = self._parse(cell, separator)
        if len(labels) > 1 and (self.single_label or not separator):
            raise self._several(labels)
        return labels

    def denies_all(self, row: Record) -> bool:
        """Return whether a row without labels says so with zeros, and is not merely blank."""
        if self.is_rejected(row):
            return False
        if len(self.indices) > 1:
            return not is_blank([row[index] for index in self.indices])
        return self._is_none(row[self.indices[0]])

    def is_rejected(self, row: Record) -> bool:
        """Return whether a row says that its own label is wrong, or was not checked."""
        column = self._verdict_column
        return column is not None and as_text(row[column]).lower() in {"reject", "ignore"}

    def _is_none(self, cell: Any) -> bool:
        if self._by_position:
            return bool(parse_bits(cell))
        return not self._parse(cell, None) and denies_all(cell)

    def _parse(self, cell: Any, separator: str | None) -> tuple[str, ...]:
        if self._by_position:
            return tuple(map(str, compress(count(), parse_bits(cell) or ())))
        if label := self._expected_in(cell):
            return (label,)
        try:
            labels = split_labels(cell, None if self.single_label else separator)
        except UnclearLabelsError as error:
            raise DactyloError(
                f"{self.table.source}: cannot tell which labels {as_text(cell)[:80]!r} in "
                f"{self.names[0]!r} stands for. Put a label or a list of labels in each cell, or "
                f"name another column with {arg('label_column')}."
            ) from error
        return tuple(filter(None, map(self._class_name, labels))) if self._class_names else labels

    @cached_property
    def _class_names(self) -> dict[str, str]:
        """The name of each number, if the table has them."""
        names: Sequence[str] = self.table.class_names.get(self.names[0], ())
        return {str(number): name for number, name in enumerate(names)}

    def _class_name(self, number: str) -> str:
        name = "" if number == "-1" else self._class_names.get(number, number)
        # A model may have learned the numbers, from a table that had no names.
        return number if self._expects_numbers and name else name

    @cached_property
    def _expects_numbers(self) -> bool:
        is_named = self.expected & set(map(label_key, self._class_names.values()))
        return bool(self.expected & self._class_names.keys()) and not is_named

    @cached_property
    def _verdict_column(self) -> int | None:
        for index, name in enumerate(self.table.columns):
            if name_key(name) == "answer" and index not in self.indices:
                rows = islice(self.table.rows(), SAMPLE_ROWS)
                if {as_text(row[index]).lower() for row in rows} <= {"", *_VERDICTS}:
                    return index
        return None

    @cached_property
    def _structured(self) -> list[bool]:
        """Whether each of the first cells holds structure."""
        return list(map(is_structure, islice(self._cells(), SAMPLE_ROWS)))

    @cached_property
    def _cached_parse(self) -> Callable[[Any, str | None], tuple[str, ...]]:
        return lru_cache(MAX_LABELS)(self._parse)

    def _cells(self) -> Iterator[Any]:
        cells = (row[self.indices[0]] for row in self.table.rows() if not self.is_rejected(row))
        return (cell for cell in cells if as_text(cell).strip())

    @cached_property
    def _first(self) -> Any:
        return next(self._cells(), None)

    @cached_property
    def _by_position(self) -> bool:
        """Whether each cell is a vector with a 1 at the position of each label that applies."""
        if self._class_names:
            return False
        cells = (cell for cell in self._cells() if parse_list(as_text(cell)) != [])
        example = next(cells, None)
        first = parse_bits(example)
        if not first or len(first) == 1 or label_key(as_text(example)) in self.expected:
            return False
        # Pairs may be the ids 0 and 1 only if all are alike, as their order would mean nothing.
        is_plain = is_vector(first)
        for bits in map(parse_bits, cells):
            if len(bits or ()) != len(first):
                return False
            is_plain |= bits != first
        if is_plain:
            logger.warning(
                f"{self.table.source}: {self.names[0]!r} holds lists of {len(first)} zeros and "
                f"ones. They are the labels 0 to {len(first) - 1}, by position."
            )
        return is_plain

    def _expected_in(self, cell: Any) -> str | None:
        """Return the expected label that a cell with two readings is, if it is one.

        A model may know `00501` by the number that Excel stores, and `{x}` as a name, not a list.
        """
        if isinstance(cell, Formatted):
            readings = [str(cell), as_text(cell.value)]
        elif isinstance(cell, str) and cell.startswith(("[", "{", "(")):
            readings = [cell]
        else:
            return None
        return next((each for each in readings if label_key(each) in self.expected), None)

    def _applies(self, row: Record, index: int) -> bool:
        cell = as_text(row[index])
        if (applies := _INDICATORS.get(cell.strip().lower())) is None:
            raise DactyloError(
                f"{self.table.source}: {self.table.columns[index]!r} holds {cell[:40]!r}. Where "
                f"{arg('label_column')} names several columns, each must hold 0 or 1."
            )
        return applies

    def _several(self, labels: tuple[str, ...]) -> DactyloError:
        if self.single_label:
            remedy = f"Leave out {arg('single_label', True)}."
        else:
            remedy = f"Keep one, or train a new model with {arg('multi_label', '|')}."
        listed = abbreviate(list(map(repr, labels)))
        return DactyloError(
            f"{self.table.source}: a row has the labels {listed}, and the task allows one. {remedy}"
        )
