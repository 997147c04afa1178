"""Reading a sheet of an Excel workbook, as Excel shows it."""

import warnings
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

from dactylo.errors import DactyloError, abbreviate, arg, logger
from dactylo.tables.cells import Formatted, Record, is_blank
from dactylo.tables.number_formats import format_cell
from dactylo.tables.options import TableOptions

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm"}


class _Range(NamedTuple):
    """The first column of a merged range, counted from 0. `end` is the row below it."""

    column: int
    top: int
    end: int


@dataclass(frozen=True)
class Sheet:
    """A sheet's rows, in which a merged range has its value only at the top left."""

    records: list[Record]
    merged: list[_Range]

    def unmerged(self, skipped_rows: int = 0) -> list[Record]:
        """Return the rows, with each merged cell repeated in those that have a cell of their own.

        A range that starts in the first `skipped_rows` is not repeated.
        """
        records = list(self.records)
        for column, top, end in self.merged:
            if not (skipped_rows <= top < len(records) and column < len(records[top])):
                continue
            for row, record in enumerate(records[top + 1 : end], top + 1):
                if not is_blank(record):
                    records[row] = record + [None] * (column + 1 - len(record))
                    records[row][column] = records[top][column]
        return records


def is_workbook(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() in WORKBOOK_SUFFIXES


def read_sheet(path: Path, options: TableOptions, offers_sheet: bool) -> Sheet:
    """Read a sheet into memory, as openpyxl is too slow to read it on each pass.

    Without `options.sheet` it is the active one. `offers_sheet` says that the user can give that.
    """
    from openpyxl.reader.excel import ExcelReader  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"):  # about parts that are not read
            # `load_workbook` does the same, but keeps the archive to itself.
            reader = ExcelReader(path, read_only=True, data_only=True)
            with closing(reader.archive):
                reader.read()
                workbook = reader.wb
                titles = abbreviate([repr(each.title) for each in workbook.worksheets], 20)
                way = (
                    f"Choose with {arg('sheet')} from" if offers_sheet else "Save it open at one of"
                )
                advice = f"{way}: {titles}."
                sheet = _choose_sheet(path, workbook, options.sheet, advice)
                sheet.reset_dimensions()  # some programs record too few rows
                if options.stored_values:
                    return Sheet(list(map(list, sheet.iter_rows(values_only=True))), [])
                records, merged = _records(path, sheet), _merged_ranges(reader, sheet.title)
    except DactyloError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise DactyloError(f"Cannot read {path}: it is not a whole xlsx workbook.") from error
    if len(workbook.worksheets) > 1:
        if not records:
            raise DactyloError(f"{path}: the sheet {sheet.title!r} is empty. {advice}")
        if options.sheet is None:
            logger.warning(f"{path} has several sheets. Reading {sheet.title!r}. {advice}")
    return Sheet(records, merged)


def _choose_sheet(path: Path, workbook: Any, name: str | None, advice: str) -> Any:
    sheets = workbook.worksheets
    if name is None:
        found = [sheet for sheet in sheets if sheet is workbook.active]
        problem = "was saved with a chart open"
    else:
        name, problem = str(name).strip(), f"has no sheet {name!r}"
        found = [sheet for sheet in sheets if sheet.title.strip().casefold() == name.casefold()]
        found = found or [sheet for number, sheet in enumerate(sheets, 1) if str(number) == name]
    if found:
        return found[0]
    if len(sheets) > 1:
        raise DactyloError(f"{path} {problem}. {advice}")
    # One name serves all of a command's tables, so a lone sheet is read whatever it is called.
    logger.warning(f"{path} {problem}. Reading its only sheet of cells, {sheets[0].title!r}.")
    return sheets[0]


def _records(path: Path, sheet: Any) -> list[Record]:
    """Return the rows, without the cells at their ends and below them that have only a style."""
    records: list[Record] = []
    errors: list[str] = []
    length = 0
    for cells in sheet.iter_rows():
        record = list(map(_shown, cells))
        failed = [f"{cell.value} in {cell.coordinate}" for cell in cells if cell.data_type == "e"]
        while record and record[-1] is None:
            record.pop()
        records.append(record)
        errors += failed
        length = len(records) if failed or not is_blank(record) else length
    if errors:
        logger.warning(f"{path}: read Excel's errors as blank cells: {abbreviate(errors)}.")
    return records[:length]


def _shown(cell: Any) -> Any:
    value = cell.value
    if value is None or cell.data_type == "e":
        return None
    if isinstance(value, str):
        return Formatted.of(_unescaped(value), value) if "_x" in value else value
    text = format_cell(value, cell.number_format)
    return value if text is None else Formatted.of(text, value, cell.number_format)


def _unescaped(text: str) -> str:
    """Undo escapes such as `_x000D_`. Two of them may be the halves of one character."""
    from openpyxl.utils.escape import unescape

    return str(unescape(text)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _merged_ranges(reader: Any, title: str) -> list[_Range]:
    """Read the merged ranges from a sheet's XML, as openpyxl's read-only mode drops them."""
    from openpyxl.utils import range_boundaries

    ranges: list[str] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag.endswith("mergeCell"):
            ranges.append(attributes["ref"])

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    with reader.archive.open(parts[title]) as xml:
        parser.ParseFile(xml)
    bounded = filter(all, map(range_boundaries, ranges))  # a whole row or column has no bounds
    return [_Range(left - 1, top - 1, bottom) for left, top, _, bottom in bounded]
