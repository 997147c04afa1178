"""Parsing labels from table cells, and merging different spellings of the same label."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from dactylo.errors import DactyloError, arg, logger, pluralize
from dactylo.tables.cells import as_text

MAX_LABELS = 10_000

_POSITIVE_NAMES = ("1", "true", "yes", "y", "positive", "pos", "spam")


def label_key(label: str) -> str:
    """Normalize a label, so that case, spacing, and `1` against `1.0` make no difference."""
    key = " ".join(unicodedata.normalize("NFC", label).casefold().split())
    return re.sub(r"^([+-]?\d+)\.0+$", r"\1", key)


def split_labels(cell: Any, separator: str | None) -> tuple[str, ...]:
    """Return a cell's labels as typed. With a separator, it may hold several, or be a list."""
    if separator is None:
        return (label,) if (label := as_text(cell)).strip() else ()
    if isinstance(cell, list | tuple):
        parts = [as_text(part) for part in cell]
    elif (text := as_text(cell).strip()).startswith("[") and text.endswith("]"):
        # A list as pandas prints it into a CSV file.
        parts = [part.strip(" '\"") for part in text[1:-1].split(",")]
    else:
        parts = text.split(separator)
    return tuple(part for part in parts if part.strip())


def distinct_labels(labels: Iterable[str]) -> list[str]:
    """Return each label in its most common spelling, sorted so that 2 comes before 10."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in Counter(labels).items():
        spellings[label_key(label)][label] = count
    check_label_count(len(spellings))
    if merged := [each for each in spellings.values() if len(each) > 1]:
        logger.warning(
            f"Merged the spellings of {pluralize(len(merged), 'label')}, such as "
            f"{' and '.join(map(repr, list(merged[0])[:3]))}."
        )
    return [
        spellings[key].most_common(1)[0][0].strip()
        for key in sorted(spellings, key=_natural_sort_key)
    ]


def check_label_count(count: int) -> None:
    if count > MAX_LABELS:
        raise DactyloError(
            f"There are {count:,} labels, and a model takes {MAX_LABELS:,}. "
            f"Check {arg('label_column')}."
        )


def _natural_sort_key(key: str) -> list[Any]:
    parts = re.split(r"(\d{1,18})", key)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def guess_separator(labels: Iterable[str]) -> str | None:
    """Return the separator that seems to join several labels in one cell, or None.

    The evidence is a cell whose parts all turn up in other cells too.
    """
    keys = {label_key(label) for label in labels}
    if sum(key.startswith("[") and key.endswith("]") for key in keys) == len(keys):
        return "," if any("," in key or "'" in key or '"' in key for key in keys) else None
    for separator in "|;,":
        lists = [{part.strip() for part in key.split(separator)} for key in keys]
        uses = Counter(part for parts in lists for part in parts)
        if any(len(parts) > 1 and all(uses[part] > 1 for part in parts) for parts in lists):
            return separator
    return None


def positive_label(labels: Sequence[str], counts: Sequence[int]) -> str:
    """Choose the positive one of two labels: by a name such as "yes", or else the rarer one."""
    keys = [label_key(label) for label in labels]
    for name in _POSITIVE_NAMES:
        if name in keys:
            return labels[keys.index(name)]
    return labels[0] if counts[0] < counts[1] else labels[1]
