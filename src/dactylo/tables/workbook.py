"""Reading a sheet of an Excel workbook, as Excel shows it.

openpyxl gives a cell's format but does not apply it. Month and day names are in English.
"""

import re
import warnings
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat
from zipfile import ZipFile

from dactylo.errors import DactyloError, abbreviate, arg, logger
from dactylo.kinds import max_unpacked_bytes
from dactylo.tables.cells import MAX_CHARACTERS, Formatted, Record, is_blank
from dactylo.tables.options import TableOptions

MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
"""These two are Excel's own limits."""
_MAX_CELLS = 30_000_000
"""Counted up to the last cell of each row, as the empty ones before it are held too."""
_MAX_TEXT_BYTES = 10 * MAX_CHARACTERS
"""XML takes up to ten bytes for a character."""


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


def read_sheet(path: Path, options: TableOptions, offers_sheet: bool) -> Sheet:
    """Read a sheet into memory, as openpyxl is too slow to read it on each pass.

    Without the option `sheet` it is the active one. `offers_sheet` says that the user can give it.
    """
    from openpyxl.reader.excel import ExcelReader  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"):  # about parts that are not read
            # `load_workbook` does the same, but keeps the archive to itself.
            reader = ExcelReader(path, read_only=True, data_only=True)
            with closing(reader.archive):
                _check_size(path, reader.archive)
                reader.read()
                workbook = reader.wb
                titles = abbreviate([repr(each.title) for each in workbook.worksheets], 20)
                way = (
                    f"Choose with {arg('sheet')} from" if offers_sheet else "Save it open at one of"
                )
                advice = f"{way}: {titles}."
                sheet = _choose_sheet(path, workbook, options.get("sheet"), advice)
                sheet.reset_dimensions()  # some programs record too few rows
                outline = _outline(path, reader, sheet.title)
                records = _records(path, sheet, outline.formulas)
    except DactyloError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise DactyloError(f"Cannot read {path}: it is not a whole xlsx workbook.") from error
    spans = ((min(end, len(records)) - top) * (left + 1) for left, top, end in outline.merged)
    if sum(max(span, 0) for span in spans) > _MAX_CELLS:
        raise _too_large(path, f"has merged ranges that span over {_MAX_CELLS:,} cells")
    if len(workbook.worksheets) > 1:
        if not records:
            raise DactyloError(f"{path}: the sheet {sheet.title!r} is empty. {advice}")
        if options.get("sheet") is None:
            logger.warning(f"{path} has several sheets. Reading {sheet.title!r}. {advice}")
    return Sheet(records, outline.merged)


def _check_size(path: Path, archive: ZipFile) -> None:
    """Refuse what would fill the memory, before openpyxl holds any of it."""
    limit, size = max_unpacked_bytes(path), 0
    for name in archive.namelist():
        with archive.open(name) as part:
            for block in iter(partial(part.read, _MAX_TEXT_BYTES), b""):
                if len(block) == _MAX_TEXT_BYTES and b"<" not in block:
                    raise DactyloError(
                        f"{path}: a cell is over {MAX_CHARACTERS:,} characters. Split it."
                    )
                if (size := size + len(block)) > limit:
                    raise _too_large(path, f"unpacks to over {limit // 10**6:,} MB")


def _too_large(path: Path, problem: str) -> DactyloError:
    return DactyloError(f"{path} {problem}, and a workbook is read whole. Save it as CSV.")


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


def _records(path: Path, sheet: Any, formulas: set[str]) -> list[Record]:
    """Return the rows, without the cells at their ends and below them that have only a style."""
    records: list[Record] = []
    errors: list[str] = []
    unsolved: list[str] = []
    length = size = 0
    for cells in sheet.iter_rows():  # it makes up the rows and cells that the file skips
        if (size := size + len(cells)) > _MAX_CELLS:
            raise _too_large(path, f"spans over {_MAX_CELLS:,} cells")
        record = list(map(_shown, cells))
        failed = [f"{cell.value} in {cell.coordinate}" for cell in cells if cell.data_type == "e"]
        if formulas:  # a cell that the file lacks has no coordinate
            blanks = (getattr(cell, "coordinate", "") for cell in cells if cell.value is None)
            unsolved += filter(formulas.__contains__, blanks)
        while record and record[-1] is None:
            record.pop()
        records.append(record)
        errors += failed
        length = len(records) if failed or not is_blank(record) else length
    if errors:
        logger.warning(f"{path}: read Excel's errors as blank cells: {abbreviate(errors)}.")
    if unsolved:
        logger.warning(
            f"{path}: read formulas with no stored value as blank cells: {abbreviate(unsolved)}. "
            "To compute them, open it in Excel or LibreOffice, and save it."
        )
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


@dataclass
class _Outline:
    """What openpyxl's read-only mode drops of a sheet, or would act on before it can be checked."""

    path: Path
    merged: list[_Range] = field(default_factory=list)
    formulas: set[str] = field(default_factory=set)
    """The cells that have one, except those whose stored value is a text, which may be empty."""
    _cell: dict[str, str] = field(default_factory=dict)
    _row_cells: int = 0

    def start(self, name: str, attributes: dict[str, str]) -> None:
        """Take note of an XML element."""
        tag = name.rpartition(":")[2]
        if tag == "c":
            self._cell, self._row_cells = attributes, self._row_cells + 1
            if self._row_cells > _MAX_COLUMNS:
                raise _too_large(self.path, f"has a row of over {_MAX_COLUMNS:,} cells")
        elif tag == "row":
            self._row_cells = 0
            if float(attributes.get("r", 0)) > MAX_ROWS:
                raise _too_large(self.path, f"has a row past Excel's last, which is {MAX_ROWS:,}")
        elif tag == "f" and "r" in self._cell:
            self.formulas.add(self._cell["r"])
        elif tag == "v" and self._cell.get("t") == "str":
            self.formulas.discard(self._cell.get("r", ""))
        elif tag == "mergeCell":
            from openpyxl.utils import range_boundaries

            left, top, _, bottom = bounds = range_boundaries(attributes["ref"])
            if all(bounds):  # a whole row or column has none
                self.merged.append(_Range(left - 1, top - 1, bottom))


def _outline(path: Path, reader: Any, title: str) -> _Outline:
    outline, parser = _Outline(path), expat.ParserCreate()
    parser.StartElementHandler = outline.start
    parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    with reader.archive.open(parts[title]) as xml:
        parser.ParseFile(xml)
    return outline


_LOCAL_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
"""Excel shows these two built-in formats in its user's local order, which no file records."""
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]|am/pm|y+|m+|d+|h+|s+|(?<=s)\.0+|.', re.I | re.S)
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_LARGEST_EXACT = 1e15


def format_cell(value: Any, number_format: str) -> str | None:
    """Return a date, a percentage or a zero-padded number as it is shown, and else None."""
    tokens = _tokens(number_format)
    if isinstance(value, date | time | timedelta):
        return _format_time(value, tokens)
    if isinstance(value, bool) or not abs(value) < _LARGEST_EXACT:
        return None
    if "%" in tokens:
        places = tokens[tokens.index(".") :].count("0") if "." in tokens else 0
        percent = Decimal(f"{value:.15g}") * 100
        rounded = percent.scaleb(places).to_integral_value(ROUND_HALF_UP).scaleb(-places)
        return f"{rounded:.{places}f}%"
    if tokens.count("0") > 1 and not {*"#?.,/e"} & {*tokens} and value == int(value):
        return _padded(int(value), tokens)
    return None


@cache
def _tokens(number_format: str) -> list[str]:
    """Split a format's first section. Codes are lower-cased, and literals keep their marks."""
    tokens = _TOKEN.findall(_LOCAL_FORMATS.get(number_format, number_format))
    tokens = tokens[: tokens.index(";")] if ";" in tokens else tokens
    return [token if token[0] in '"\\' else token.lower() for token in tokens]


def _literal(token: str) -> str:
    if token[0] in "[_*@":  # a colour, a locale, padding, or the place of a text
        return ""
    return token[1:-1] if token[0] == '"' else token.removeprefix("\\")


def _padded(value: int, tokens: list[str]) -> str:
    """Fill the zeros of a format such as `00000-0000`. The first takes any digits to spare."""
    digits = str(abs(value)).zfill(tokens.count("0"))
    spare = len(digits) - tokens.count("0") + 1
    fill = iter([digits[:spare], *digits[spare:]])
    return "-" * (value < 0) + "".join(next(fill) if x == "0" else _literal(x) for x in tokens)


def _format_time(value: date | time | timedelta, tokens: list[str]) -> str:
    day_zero = datetime(1899, 12, 31)
    if isinstance(value, timedelta):
        sign, length = "-" * (value < timedelta()), abs(value)
        moment = day_zero + length % timedelta(days=1)
    else:
        sign, length = "", timedelta()
        moment = datetime.combine(day_zero, value) if isinstance(value, time) else _at(value)
    hour = (moment.hour - 1) % 12 + 1 if "am/pm" in tokens else moment.hour
    units = [token.lstrip("[")[0] if re.match(r"\[?[ymdhs]+]?$", token) else "" for token in tokens]
    shown = []
    for index, (token, unit) in enumerate(zip(tokens, units, strict=True)):
        size = len(token.strip("[]"))
        before, after = "".join(units[:index]), "".join(units[index + 1 :])
        if unit and token[0] == "[":  # the elapsed hours, minutes or seconds
            seconds = {"h": 3600, "m": 60}.get(unit, 1)
            shown.append(f"{length // timedelta(seconds=seconds):0{size}}")
        elif unit == "m" and size <= 2 and (before.endswith("h") or after.startswith("s")):
            shown.append(f"{moment.minute:0{size}}")
        elif unit in {"m", "d"} and size > 2:
            name = (
                _MONTHS.split()[moment.month - 1]
                if unit == "m"
                else _DAYS.split()[moment.weekday()]
            )
            shown.append(name[:3] if size == 3 else name)
        elif unit == "y":
            shown.append(f"{moment.year:04}"[0 if size > 2 else 2 :])
        elif unit:
            number = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}[unit]
            shown.append(f"{number:0{min(size, 2)}}")
        elif token == "am/pm":
            shown.append("AM" if moment.hour < 12 else "PM")
        elif token.startswith(".0"):
            shown.append(f".{moment.microsecond:06}"[:size])
        elif token.isascii() and token.isalpha() and token != "t":  # an era, or another calendar
            return str(value)
        else:
            shown.append(_literal(token.upper() if token == "t" else token))
    return sign + "".join(shown)


def _at(day: date) -> datetime:
    return day if isinstance(day, datetime) else datetime.combine(day, time())
