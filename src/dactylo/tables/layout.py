"""Making a table of rows of cells, which may have a title, empty rows and ragged ends."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from dactylo.errors import DactyloError, arg, logger, pluralize
from dactylo.tables.cells import Record, as_text, is_blank, numbered_column
from dactylo.tables.sniff import FirstRow

Records = Callable[[], Iterator[Record]]

_RULE = re.compile(r":?-{3,}:?")
"""A cell of the line that Markdown and database clients draw below a header."""


class Layout:
    """The header and the rows among a file's records.

    In a sheet a cell may stand anywhere. In delimited text, a row with more delimiters than the
    header was split in the wrong place. `offers_quote` says that the user can name the quote.
    """

    def __init__(
        self,
        path: Path,
        records: Records,
        sample: Sequence[Record],
        start: FirstRow,
        is_sheet: bool = False,
        offers_quote: bool = False,
    ) -> None:
        self._path, self._records, self._offers_quote = path, records, offers_quote
        self._announced = False
        header = sample[start.row] if start.is_header else []
        self._names = [as_text(cell).strip() for cell in header[: _width(header)]]
        self._first_row = start.below_header
        if header and (titles := sum(not is_blank(record) for record in sample[: start.row])):
            logger.info(f"{path}: skipped {pluralize(titles, 'row')} above the header.")
        if start.header_rows > 1:
            logger.info(
                f"{path}: the header has {start.header_rows} rows, of which the first is read."
            )
        if len(self._names) > 1 and self._first_row < len(sample):
            self._first_row += _is_rule(sample[self._first_row])
        width = named = len(self._names)
        if not header:
            width = max(map(_width, records()))
        elif is_sheet or len(header) > named:
            width = self._width_with_extra_columns(None if is_sheet else len(header))
        self.columns = [*self._names, *map(numbered_column, range(named, width))]

    def rows(self) -> Iterator[Record]:
        """Yield the rows, each as long as `columns`. The first whole pass says what it skipped."""
        width, names = len(self.columns), _folded(self._names)
        unusual_starts = {"", *names}
        number, skipped = 0, Counter[str]()
        for record in islice(self._records(), self._first_row, None):
            first = record[0] if record else None
            is_usual = isinstance(first, str) and first.strip().lower() not in unusual_starts
            # In a single column, an empty row and a copy of the header are texts like any other.
            if (
                not is_usual
                and width > 1
                and (reason := self._reason_to_skip(record, names, number))
            ):
                skipped[reason] += 1
                continue
            number += 1
            if len(record) == width:
                yield record
            elif is_blank(record[width:]):
                yield record[:width] + [None] * (width - len(record))
            else:
                raise self._too_wide(record, number)
        if not self._announced:
            for reason, count in skipped.items():
                logger.info(f"{self._path}: skipped {pluralize(count, reason)}.")
        self._announced = True

    def _reason_to_skip(self, record: Record, names: list[str], rows_above: int) -> str | None:
        if is_blank(record):
            return "empty row"
        if not names or as_text(record[0]).strip().lower() not in names:
            return None
        cells = _folded(record[: _width(record)])
        if cells != names and sorted(cells) == sorted(names):
            raise DactyloError(
                f"{self._path}, row {rows_above + 1}: the header comes again, with its columns in "
                "another order. Give the rows below it the first order."
            )
        return "repeated header" if cells == names else None

    def _width_with_extra_columns(self, limit: int | None) -> int:
        """Return the width that the rows fill, up to `limit`, and tell of cells past the names."""
        named = len(self._names)
        extra = (record[named:limit] for record in islice(self._records(), self._first_row, None))
        rows = width = 0
        example = ""
        for cells in extra:
            if cells.count("") < len(cells) and (filled := _width(cells)):
                rows, width = rows + 1, max(width, filled)
                example = example or as_text(cells[filled - 1]).strip()[:40]
        if rows:
            logger.warning(
                f"{self._path} has cells beyond its named columns in {pluralize(rows, 'row')}, "
                f"such as {example!r}. They are read as extra columns, and not as part of a text."
            )
        return named + width

    def _too_wide(self, record: Record, number: int) -> DactyloError:
        is_quoted = self._offers_quote and any(cell.lstrip().startswith("'") for cell in record)
        hint = f" If the quotes are single ones, use {arg('quote', chr(39))}." if is_quoted else ""
        return DactyloError(
            f"{self._path}, row {number}: it has more cells than the header. Name the column, or "
            f"put quotes around a cell that holds the separator.{hint}"
        )


def _folded(record: Record) -> list[str]:
    return [as_text(cell).strip().lower() for cell in record]


def _is_rule(record: Record) -> bool:
    cells = list(filter(None, _folded(record)))
    return len(cells) > 1 and all(map(_RULE.fullmatch, cells))


def _width(record: Record) -> int:
    """Return a row's width without the empty cells that spreadsheets pad it with."""
    width = len(record)
    while width and not as_text(record[width - 1]).strip():
        width -= 1
    return width
