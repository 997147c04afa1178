"""Labels as users type them, and the set that a model chooses from."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from dactylo.errors import DactyloError, logger, pluralize
from dactylo.tables.cells import as_text

MAX_LABELS = 10_000

_POSITIVE = ("1", "true", "yes", "y", "positive", "pos", "spam")


def label_key(label: str) -> str:
    """The same for labels that differ in case or spacing, and for `1` and `1.0`."""
    key = " ".join(unicodedata.normalize("NFC", label).casefold().split())
    return re.sub(r"^([+-]?\d+)\.0+$", r"\1", key)


def split_labels(cell: Any, separator: str | None) -> tuple[str, ...]:
    """A cell's labels as typed. With a separator there may be several, or a JSON list of them."""
    if separator is None:
        parts = [as_text(cell)]
    elif isinstance(cell, list):
        parts = [as_text(part) for part in cell]
    elif (text := as_text(cell).strip()).startswith("[") and text.endswith("]"):
        # A list as pandas prints it into a CSV file.
        parts = [part.strip(" '\"") for part in text[1:-1].split(",")]
    else:
        parts = text.split(separator)
    return tuple(part for part in parts if part.strip())


def distinct_labels(typed: Iterable[str]) -> list[str]:
    """Each label in its commonest spelling, in natural order."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in Counter(typed).items():
        spellings[label_key(label)][label] = count
    if len(spellings) > MAX_LABELS:
        raise DactyloError(
            f"There are {len(spellings):,} labels, and a model takes {MAX_LABELS:,}. "
            "Check --label-column."
        )
    if merged := [each for each in spellings.values() if len(each) > 1]:
        logger.warning(
            f"Merged the spellings of {pluralize(len(merged), 'label')}, such as "
            f"{' and '.join(map(repr, list(merged[0])[:3]))}."
        )
    return [spellings[key].most_common(1)[0][0].strip() for key in sorted(spellings, key=_natural)]


def _natural(key: str) -> list[Any]:
    parts = re.split(r"(\d{1,18})", key)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def guess_separator(labels: Iterable[str]) -> str | None:
    """The mark with which labels seem to be joined: their parts turn up in other labels too."""
    keys = {label_key(label) for label in labels}
    if sum(key.startswith("[") and key.endswith("]") for key in keys) == len(keys):
        return "," if any("," in key or "'" in key or '"' in key for key in keys) else None
    for mark in "|;,":
        lists = [{part.strip() for part in key.split(mark)} for key in keys]
        uses = Counter(part for parts in lists for part in parts)
        if any(len(parts) > 1 and all(uses[part] > 1 for part in parts) for parts in lists):
            return mark
    return None


def positive_label(labels: Sequence[str], counts: Sequence[int]) -> str:
    """Of two labels, the one to find: by its name if that tells, and else the rarer."""
    keys = [label_key(label) for label in labels]
    for name in _POSITIVE:
        if name in keys:
            return labels[keys.index(name)]
    return labels[0] if counts[0] < counts[1] else labels[1]
