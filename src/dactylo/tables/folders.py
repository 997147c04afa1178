"""Reading a folder that has a folder for each label, with one text in each file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dactylo.errors import DactyloError, abbreviate, logger
from dactylo.files import is_hidden, is_within
from dactylo.tables.cells import MAX_CHARACTERS, Record
from dactylo.tables.delimited import TextFile

COLUMNS = ("file", "text", "label")

_TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"}


def text_files(folder: Path) -> list[Path]:
    """List the files of each label's folder, in an order that is the same on every system."""
    entries = _entries(folder)
    files = [file for entry in entries if entry.is_dir() for file in _entries(entry)]
    if tables := [each for each in files or entries if TextFile(each).suffix in _TABLE_SUFFIXES]:
        raise DactyloError(
            f"{folder} is a folder, and not one of texts. Name a table, such as {tables[0]}."
        )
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
    """Raise an error if a command's output `folder` would be read as a label of one of `tables`.

    What it wrote there would replace a text, or be one the next time.
    """
    for table in tables:
        if isinstance(table, str | os.PathLike) and is_within(folder.resolve().parent, Path(table)):
            raise DactyloError(
                f"Cannot write to {folder}: each folder in {table} is read as a label's texts. "
                "Write outside it."
            )


def _entries(folder: Path) -> list[Path]:
    entries = sorted(folder.iterdir(), key=lambda entry: entry.name)
    return [entry for entry in entries if not is_hidden(entry)]
