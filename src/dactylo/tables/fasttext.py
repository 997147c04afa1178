"""Reading fastText's format, in which each word that starts with `__label__` is a label."""

import re
from collections.abc import Iterator, Sequence

from dactylo.tables.cells import Record
from dactylo.tables.delimited import TextFile
from dactylo.tables.layout import Records

COLUMNS = ("label", "text")
PREFIX = "__label__"

_LABEL = re.compile(rf"(?<!\S){PREFIX}(\S+)\s*")
_PLAIN_LABEL = re.compile(rf'(?<!\S){PREFIX}[^\s,;|"]+(?!\S)')
"""A label that is not a cell of a CSV file."""


def is_fasttext(lines: Sequence[str]) -> bool:
    """Return whether the first line has a label and most others do, and they are no TSV rows."""
    labelled = [bool(_PLAIN_LABEL.search(line)) for line in lines]
    is_tsv = all("\t" in _LABEL.sub("", line).strip() for line in lines)
    return labelled[0] and sum(labelled) > len(lines) / 2 and not is_tsv


def fasttext_records(file: TextFile) -> Records:
    """Return a reader of the rows. Their labels are lists only if some row has several."""
    has_several = any(
        line.count(PREFIX) > 1 and len(set(_LABEL.findall(line))) > 1 for line in file.lines()
    )

    def records() -> Iterator[Record]:
        for line in filter(str.strip, file.lines()):
            parts = _LABEL.split(line)
            labels, text = parts[1::2], "".join(parts[::2]).strip()
            yield [labels if has_several else next(iter(labels), None), text]

    return records
