"""Reading JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from dactylo.errors import DactyloError
from dactylo.tables.delimited import TextFile

_MAX_JSON_BYTES = 500_000_000
_DOCUMENT_START = re.compile(r'\s*(\[\s*\{|\{ *\n)\s*"')


def is_json_document(file: TextFile) -> bool:
    """Return whether a file is one JSON document, by its suffix or by how it starts."""
    return file.suffix == ".json" or bool(_DOCUMENT_START.match(file.read(100)))


def is_json_lines(lines: Sequence[str]) -> bool:
    """Return whether most of these lines are JSON objects."""
    return sum(map(_is_object, lines)) > len(lines) / 2


def _is_object(line: str) -> bool:
    try:
        return line.lstrip().startswith("{") and bool(json.loads(line))
    except (ValueError, RecursionError):
        return False


def json_objects(file: TextFile) -> Iterator[dict[str, Any]]:
    """Yield the rows of JSON Lines, or of one JSON document. A bare string is a row's `text`."""
    for number, row in enumerate(_json_values(file), 1):
        if not isinstance(row, dict | str):
            raise DactyloError(f"{file.path}, row {number}: it must be an object with named cells.")
        yield row if isinstance(row, dict) else {"text": row}


def _json_values(file: TextFile) -> Iterator[Any]:
    number = 0
    try:
        if is_json_document(file):
            try:
                yield from _rows_of(json.loads(_whole_text(file)))
                return
            except json.JSONDecodeError as error:
                if error.msg != "Extra data":  # that one means JSON Lines in a .json file
                    raise
        for number, line in enumerate(file.lines(), 1):  # noqa: B007
            if line.strip():
                yield json.loads(line)
    except json.JSONDecodeError as error:
        number = file.fence_lines + (number or error.lineno)
        raise DactyloError(
            f"{file.path}, line {number}: this is not JSON ({error.msg})."
        ) from error


def _whole_text(file: TextFile) -> str:
    # A compressed file's size shows only as it is read.
    if file.path.stat().st_size <= _MAX_JSON_BYTES:
        text = file.read(_MAX_JSON_BYTES + 1)
        if len(text) <= _MAX_JSON_BYTES:
            return text
    raise DactyloError(
        f"{file.path} is over {_MAX_JSON_BYTES // 10**6} MB, and a .json file is read whole. "
        "Save it as JSON Lines, named .jsonl."
    )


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
