"""Formats whose rows need no sniffing: JSON, JSON Lines, fastText, and a folder for each label."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dactylo.errors import DactyloError, abbreviate, logger
from dactylo.files import is_hidden, is_within, named_paths
from dactylo.kinds import Kind, max_unpacked_bytes
from dactylo.tables.cells import MAX_CHARACTERS, Record
from dactylo.tables.delimited import TextFile
from dactylo.tables.layout import Records
from dactylo.tables.shards import holds_shards

_MAX_JSON_BYTES = 500_000_000
_MAX_JSON_DEPTH = 100
_decode = json.JSONDecoder().decode  # quicker than `json.loads` for short lines
_NESTED = frozenset([list, dict])
_DOCUMENT_START = re.compile(r'\s*(\[\s*\{|\{ *\n)\s*"')


def is_json_document(file: TextFile) -> bool:
    """Return whether a file is one JSON document, by its suffix or by how it starts."""
    return file.kind is Kind.JSON or bool(_DOCUMENT_START.match(file.read(100)))


def is_json_lines(lines: Sequence[str]) -> bool:
    """Return whether most of these lines are JSON objects."""
    return sum(map(_is_object, lines)) > len(lines) / 2


def _is_object(line: str) -> bool:
    try:
        return line.lstrip().startswith("{") and bool(json.loads(line))
    except (ValueError, RecursionError):
        return False


def json_cells(file: TextFile, columns: dict[str, Any]) -> Iterator[Iterable[Any]]:
    """Yield each row's cells, check their depth, and add their names to `columns`."""
    for number, row in enumerate(json_objects(file), 1):
        columns.update(row)
        if not _NESTED.isdisjoint(map(type, row.values())) and _is_too_deep(row):
            raise _too_deep(f"{file.path}, row {number}")
        yield row.values()


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(_MAX_JSON_DEPTH):
        members = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [each for some in members for each in some if type(each) in _NESTED]):
            return False
    return True


def _too_deep(where: str) -> DactyloError:
    return DactyloError(f"{where}: its JSON is nested over {_MAX_JSON_DEPTH} deep. Flatten it.")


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
                yield _decode(line)
    except (ValueError, RecursionError) as error:
        number = number or getattr(error, "lineno", 0)
        where = f"{file.path}, line {file.fence_lines + number}" if number else str(file.path)
        if isinstance(error, RecursionError):
            raise _too_deep(where) from error
        if isinstance(error, json.JSONDecodeError):
            raise DactyloError(f"{where}: this is not JSON ({error.msg}).") from error
        raise DactyloError(
            f"{where}: a number is over {sys.get_int_max_str_digits():,} digits. Put it in quotes."
        ) from error


def _whole_text(file: TextFile) -> str:
    limit = min(_MAX_JSON_BYTES, max_unpacked_bytes(Path(file)))
    if file.is_longer(limit):
        remedy = "Save it" if limit == _MAX_JSON_BYTES else "Unpack it first, or save it"
        raise DactyloError(
            f"{file.path} holds over {limit // 10**6} MB, and a .json file is read whole. "
            f"{remedy} as JSON Lines, named .jsonl."
        )
    return file.read()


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


FASTTEXT_COLUMNS = ("label", "text")
FASTTEXT_PREFIX = "__label__"

_LABEL = re.compile(rf"(?<!\S){FASTTEXT_PREFIX}(\S+)\s*")
_PLAIN_LABEL = re.compile(rf'(?<!\S){FASTTEXT_PREFIX}[^\s,;|"]+(?!\S)')
"""A label that is not a cell of a CSV file."""


def is_fasttext(lines: Sequence[str]) -> bool:
    """Return whether the first line has a label and most others do, and they are no TSV rows."""
    labelled = [bool(_PLAIN_LABEL.search(line)) for line in lines]
    is_tsv = all("\t" in _LABEL.sub("", line).strip() for line in lines)
    return labelled[0] and sum(labelled) > len(lines) / 2 and not is_tsv


def fasttext_records(file: TextFile) -> Records:
    """Return a reader of the rows. Their labels are lists only if some row has several."""
    has_several = any(
        line.count(FASTTEXT_PREFIX) > 1 and len(set(_LABEL.findall(line))) > 1
        for line in file.lines()
    )

    def records() -> Iterator[Record]:
        for line in filter(str.strip, file.lines()):
            parts = _LABEL.split(line)
            labels, text = parts[1::2], "".join(parts[::2]).strip()
            yield [labels if has_several else next(iter(labels), None), text]

    return records


FOLDER_COLUMNS = ("file", "text", "label")


def text_files(folder: Path) -> list[Path]:
    """List the files of each label's folder, in an order that is the same on every system."""
    entries = _entries(folder)
    files = [file for entry in entries if entry.is_dir() for file in _entries(entry)]
    if not files:
        raise DactyloError(
            f"{folder} is a folder without a folder of texts in it. Give each label a folder, with "
            "one text in each file, or name a table."
        )
    if nested := next(filter(Path.is_dir, files), None):
        raise DactyloError(
            f"{nested} is a folder, where a file with one text should be. If it is named for a "
            f"label, read {nested.parent}. If not, move its files there."
        )
    if loose := [entry.name for entry in entries if not entry.is_dir()]:
        logger.warning(f"{folder}: skipped what is in no label's folder: {abbreviate(loose)}.")
    return files


def folder_records(files: Sequence[Path], encoding: str | None) -> Iterator[Record]:
    for file in files:
        text = TextFile(file, encoding).read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise DactyloError(f"{file} is over {MAX_CHARACTERS:,} characters. Split it.")
        yield [f"{file.parent.name}/{file.name}", text.strip(), file.parent.name]


def refuse_writing_among_texts(folder: Path, tables: Iterable[object]) -> None:
    """Raise an error if what a command writes in `folder` would be read as part of a table.

    It would replace a text or a shard, or be one the next time.
    """
    for table in (path for each in tables for path in named_paths(each)):
        if is_within(folder, table) and table.is_dir():
            if holds_shards(table):
                read = f"each table in {table} is read as a shard"
            elif is_within(folder.resolve().parent, table):
                read = f"each folder in {table} is read as a label's texts"
            else:
                continue
            raise DactyloError(f"Cannot write to {folder}: {read}. Write outside it.")


def _entries(folder: Path) -> list[Path]:
    entries = sorted(folder.iterdir(), key=lambda entry: entry.name)
    return [entry for entry in entries if not is_hidden(entry)]
