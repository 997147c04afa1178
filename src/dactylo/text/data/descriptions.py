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
from dactylo.text.data.examples import Example
from dactylo.text.labels import label_key

_LABEL_COLUMNS = {*USUAL_NAMES["label"], "name", "label_name", "queue", "team"}
_DESCRIPTION_COLUMNS = {"description", "descriptions", "desc", "definition", "meaning"}
_KNOWN_COLUMNS = _LABEL_COLUMNS | _DESCRIPTION_COLUMNS
_LONE_HEADERS = {"label", "labels", "label_name", "category", "class", "intent"}
"""Above a single column, any other word is more likely to be a label."""


def read_descriptions(source: TableSource, encoding: str | None) -> dict[str, str]:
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


def as_rows_name_them(
    descriptions: dict[str, str], examples: Iterable[Example], old: Iterable[str]
) -> dict[str, str]:
    """Undo the splitting of each typed line that is itself a label of the rows, or an `old` one.

    `1. Poor` and `Billing - late` may be whole names, which only the rows can show.
    """
    if not descriptions:
        return descriptions
    used = {*old, *(label for example in examples for label in example.labels)}
    keys = {label_key(label): label for label in sorted(used)}
    lines = {
        (label_key(name), text): label
        for label in keys.values()
        for name, text in [_split_line(_without_bullet(label), _MARK), (_without_bullet(label), "")]
        if label_key(name) not in keys
    }
    pairs = (
        (lines.get((label_key(name), text)), name, text) for name, text in descriptions.items()
    )
    return {line or name: "" if line else text for line, name, text in pairs}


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
    kind = kind_of(table.source, b"") if isinstance(table.source, Path) else None
    if kind is Kind.JSON and len(rows) == 1 and len(keys) > 1 and not set(keys) <= _KNOWN_COLUMNS:
        return zip(table.columns, rows[0], strict=True)  # one object, from label to description
    if len(keys) == 1:
        lines = [line for (line,) in rows]
        is_typed = kind not in {None, Kind.JSON, Kind.JSON_LINES, Kind.PARQUET, Kind.ARROW}
        return _typed_pairs(lines) if is_typed else ((line, "") for line in lines)
    if kind and len(rows) == 1 and len(keys) > 2 and not table.has_header:
        return ((_name(cell), "") for cell in rows[0])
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


_BULLET = re.compile(r"([-*+\u2022\u2013\u00b7\u25e6]|\(?\d{1,4}[.)])\s+|\u2022")
_MARK = re.compile(r"\t|:\*{0,2}\s|\s(?:--?|[\u2013\u2014=]|[-=]>)\s")
"""What people type between a name and its description."""


def _typed_pairs(lines: list[str]) -> list[tuple[str, str]]:
    """Read a list as people type it: with a heading, bullets and descriptions, or on one line."""
    lines = [line for line in lines if line and not re.match(r"#+\s|-{3,}$", line)]
    if len(lines) > 1 and lines[0].endswith(":") and not lines[1].endswith(":"):
        is_heading = _BULLET.match(lines[1]) or not any(map(_MARK.search, lines[1:]))
        lines = lines[1:] if is_heading else lines
    lines = list(map(_without_bullet, lines))
    if len(lines) == 1 and (lines[0].count("\t") > 1 or not _MARK.search(lines[0])):
        return [(_name(name), "") for name in re.split(r"[,;|\t](?: and )?", lines[0].strip("[]"))]
    pairs = [_split_line(line, _MARK) for line in lines]
    if _name_each(pairs) and any(text for _, text in pairs):
        return pairs
    # A name may hold a comma, so that splits only if every line has one.
    pairs = [_split_line(line, re.compile("[,;]")) for line in lines]
    if _name_each(pairs) and all(text for _, text in pairs):
        return pairs
    return [_split_line(line, re.compile("\t")) for line in lines]


def _name_each(pairs: list[tuple[str, str]]) -> bool:
    """Return whether the names differ. If they repeat, as in `Bill: late`, they are categories."""
    return len({name for name, _ in pairs}) == len(set(pairs))


def _without_bullet(line: str) -> str:
    return line[bullet.end() :] if (bullet := _BULLET.match(line)) else line


def _split_line(line: str, mark: re.Pattern[str]) -> tuple[str, str]:
    name, *text = line.split("\t", 1) if "\t" in line else mark.split(line, 1)
    return _name(name), "".join(text).strip()


def _name(typed: str) -> str:
    """Return a name without the quotes, emphasis and punctuation that a list put around it."""
    name = re.sub(r"(?<=.)[,;:]$|^([^.]+)\.$", r"\1", typed.strip())
    quoted = re.fullmatch(r"""(["'`])(.+)\1|\*\*(.+?)(?:\*\*)?""", name)
    return (quoted[2] or quoted[3] if quoted else name).strip()
