"""Reading a list of labels with optional descriptions, and wording a label as a text."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dactylo.errors import DactyloError, logger
from dactylo.kinds import Kind, kind_of
from dactylo.tables.cells import as_text, name_key
from dactylo.tables.memory import TableSource, is_table
from dactylo.tables.open import Table, open_table
from dactylo.tables.options import TableOptions
from dactylo.text.data.columns import USUAL_NAMES
from dactylo.text.labels import label_key

_LABEL_COLUMNS = {*USUAL_NAMES["label"], "name", "label_name", "queue", "team"}
_DESCRIPTION_COLUMNS = {"description", "descriptions", "desc", "definition", "meaning"}
_KNOWN_COLUMNS = _LABEL_COLUMNS | _DESCRIPTION_COLUMNS
_LONE_HEADERS = {"label", "labels", "label_name", "category", "class", "intent"}
"""Above a single column, any other word is more likely to be a label."""


def read_descriptions(source: TableSource, encoding: str) -> dict[str, str]:
    """Return each listed label with its description, which may be empty."""
    table = _open(_as_rows(source), TableOptions(encoding=encoding))
    spellings: dict[str, str] = {}
    descriptions: dict[str, str] = {}
    for number, (label, description) in enumerate(_pairs(table), 1):
        if description and not label:
            raise DactyloError(f"{table.source}, row {number}: a description has no label.")
        if label:  # a label that is listed again gains that description too
            label = spellings.setdefault(label_key(label), label)
            descriptions[label] = f"{descriptions.get(label, '')} {description}".strip()
    if not descriptions:
        raise DactyloError(f"{table.source} lists no labels. Put one on each line.")
    logger.info(
        f"{table.source} lists {len(descriptions):,} labels, from {next(iter(descriptions))!r} on."
    )
    return descriptions


def label_as_text(label: str, description: str = "") -> str:
    """Word a label for a backbone to read. Return "" if it says nothing, as `0` or `LABEL_1` do."""
    name = " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", label).split())
    is_code = not any(map(str.isalpha, name)) or re.fullmatch(
        r"(label|class|[a-z]) ?\d*", name, re.I
    )
    return ": ".join(filter(None, ["" if is_code else name, description]))


def _as_rows(source: Any) -> Any:
    """Turn a dict or a Series from label to description into rows. A dict of columns stays."""
    index = getattr(source, "index", None)
    is_series = getattr(source, "ndim", 0) == 1 and getattr(index, "inferred_type", "") == "string"
    if (
        isinstance(source, Mapping)
        and is_table(source)
        and _KNOWN_COLUMNS & set(map(name_key, source))
    ):
        return source
    if is_series or isinstance(source, Mapping):
        return [{"label": label, "description": text} for label, text in source.items()]
    return source


def _open(source: TableSource, options: TableOptions) -> Table:
    table = open_table(source, _KNOWN_COLUMNS, options, lines=True, offers_options=False)
    headers = _KNOWN_COLUMNS if len(table.columns) > 1 else _LONE_HEADERS
    if table.has_header and not headers.intersection(map(name_key, table.columns)):
        # Labels are short and never repeat, so the first of them looks just like a header.
        options = options | {"no_header": True}
        return open_table(source, (), options, lines=True, offers_options=False)
    return table


def _pairs(table: Table) -> Iterable[tuple[str, str]]:
    """Return each row's label and description."""
    keys = list(map(name_key, table.columns))
    rows = [[_cell_text(cell) for cell in row] for row in table.rows()]
    is_json = isinstance(table.source, Path) and kind_of(table.source, b"") is Kind.JSON
    if is_json and len(rows) == 1 and len(keys) > 1 and not set(keys) <= _KNOWN_COLUMNS:
        return zip(table.columns, rows[0], strict=True)  # one object, from label to description
    if len(keys) == 1:
        return _split_lines([line for (line,) in rows])
    label = next((i for i, key in enumerate(keys) if key in _LABEL_COLUMNS), None)
    description = next((i for i, key in enumerate(keys) if key in _DESCRIPTION_COLUMNS), None)
    if len(keys) == 2:  # a column that has no known name has the other role
        label = int(description == 0) if label is None else label
        description = None if keys[1 - label] == "id" else 1 - label
    if label is None:
        raise DactyloError(
            f"{table.source} has {len(keys)} columns. Name two of them label and description, or "
            "put quotes around a description that holds the separator."
        )
    if description is None:
        logger.warning(f"{table.source} has no column named description. Only the names are read.")
    return ((row[label], "" if description is None else row[description]) for row in rows)


def _cell_text(cell: Any) -> str:
    return ", ".join(map(as_text, cell)) if isinstance(cell, list) else as_text(cell).strip()


def _split_lines(lines: list[str]) -> Iterable[tuple[str, str]]:
    """Split lines at a tab, or at a mark that follows a different name in every one of them."""
    filled = list(filter(None, lines))
    marks = (
        mark
        for mark in (": ", ",", ";")
        if len({line.partition(mark)[0] for line in filled if mark in line}) == len(filled) > 1
    )
    mark = "\t" if any("\t" in line for line in lines) else next(marks, "\t")
    return ((name.strip(), text.strip()) for name, _, text in (x.partition(mark) for x in lines))
