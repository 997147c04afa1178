"""Reading JSON, JSON Lines and Excel workbooks."""

import json
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from dactylo.errors import DactyloError, logger
from dactylo.tables.cells import Record
from dactylo.tables.delimited import TextFile

_MAX_JSON_BYTES = 500_000_000


def json_objects(file: TextFile) -> Iterator[dict[str, Any]]:
    """Yield the rows of JSON Lines, or of one JSON document. A bare string is a row's `text`."""
    for number, row in enumerate(_json_values(file), 1):
        if not isinstance(row, dict | str):
            raise DactyloError(f"{file.path}, row {number}: it must be an object with named cells.")
        yield row if isinstance(row, dict) else {"text": row}


def _json_values(file: TextFile) -> Iterator[Any]:
    number = 0
    try:
        if file.path.suffix.lower() == ".json":
            if file.path.stat().st_size > _MAX_JSON_BYTES:
                raise DactyloError(
                    f"{file.path} is over {_MAX_JSON_BYTES // 10**6} MB, and a .json file is "
                    "read whole. Save it as JSON Lines, named .jsonl."
                )
            try:
                with file.open() as text:
                    yield from _rows_of(json.load(text))
                return
            except json.JSONDecodeError as error:
                if error.msg != "Extra data":  # that one means JSON Lines in a .json file
                    raise
        for number, line in enumerate(file.lines(), 1):  # noqa: B007
            if line.strip():
                yield json.loads(line)
    except json.JSONDecodeError as error:
        raise DactyloError(
            f"{file.path}, line {number or error.lineno}: this is not JSON ({error.msg})."
        ) from error


def _rows_of(document: Any) -> list[Any]:
    """Return a document's rows.

    It may be a list of rows, an object that wraps one, or an object of columns as pandas writes.
    """
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    parts = list(document.values())
    row_lists = [
        part for part in parts if part and isinstance(part, list) and isinstance(part[0], dict)
    ]
    if len(row_lists) == 1:
        return row_lists[0]
    if all(isinstance(part, dict | list) for part in parts):
        columns = {k: v if isinstance(v, dict) else dict(enumerate(v)) for k, v in document.items()}
        index = dict.fromkeys(key for column in columns.values() for key in column)
        return [{name: column.get(key) for name, column in columns.items()} for key in index]
    return [document]


def sheet_records(path: Path, announce: bool = False) -> Iterator[Record]:
    """Yield the rows of the active sheet. `announce` logs its name, if there are several."""
    import openpyxl  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            workbook = openpyxl.load_workbook(path, read_only=True, data_only=True)
        with closing(workbook):
            sheet = workbook.active
            if announce and len(workbook.sheetnames) > 1:
                logger.warning(f"{path} has several sheets. Reading '{sheet.title}'.")
            sheet.reset_dimensions()  # some programs record too few rows
            yield from map(list, sheet.iter_rows(values_only=True))
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise DactyloError(f"Cannot read {path}: it is not a whole xlsx workbook.") from error
