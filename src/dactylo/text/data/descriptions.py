"""Reading a list of labels with optional descriptions, and wording a label as a text."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from dactylo.errors import DactyloError, logger
from dactylo.tables.cells import as_text, name_key
from dactylo.tables.memory import TableSource, is_table
from dactylo.tables.options import TableOptions
from dactylo.tables.table import Table, open_table
from dactylo.text.data.columns import USUAL_NAMES
from dactylo.text.labels import label_key

_LABEL_COLUMNS = {*USUAL_NAMES["label"], "name", "label_name"}
_DESCRIPTION_COLUMNS = {"description", "descriptions", "definition"}


def read_descriptions(source: TableSource, encoding: str) -> dict[str, str]:
    """Return each listed label with its description, which may be empty."""
    if isinstance(source, Mapping) and not is_table(source):
        source = [{"label": label, "description": text} for label, text in source.items()]
    table = _open(source, TableOptions(encoding=encoding))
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


def _open(source: TableSource, options: TableOptions) -> Table:
    names = _LABEL_COLUMNS | _DESCRIPTION_COLUMNS
    table = open_table(source, names, options, lines=True)
    if table.has_header and not names.intersection(map(name_key, table.columns)):
        # Labels are short and never repeat, so the first of them looks just like a header.
        return open_table(source, names, replace(options, no_header=True), lines=True)
    return table


def _pairs(table: Table) -> Iterable[tuple[str, str]]:
    """Return each row's label and description."""
    keys = list(map(name_key, table.columns))
    rows = [[as_text(cell).strip() for cell in row] for row in table.rows()]
    label = next((i for i, key in enumerate(keys) if key in _LABEL_COLUMNS), None)
    description = next((i for i, key in enumerate(keys) if key in _DESCRIPTION_COLUMNS), None)
    is_json = isinstance(table.source, Path) and table.source.suffix.lower() == ".json"
    if is_json and label is None and len(rows) == 1 and len(keys) > 1:
        return zip(table.columns, rows[0], strict=True)  # one object, from label to description
    if len(keys) == 1:
        split = (row[0].partition("\t") for row in rows)
        return ((name.strip(), text.strip()) for name, _, text in split)
    if len(keys) == 2:  # a column that has no known name has the other role
        label = int(description == 0) if label is None else label
        description = 1 - label
    if label is None:
        raise DactyloError(
            f"{table.source} has {len(keys)} columns. Name two of them label and description, or "
            "put quotes around a description that holds the separator."
        )
    return ((row[label], "" if description is None else row[description]) for row in rows)
