"""Parsing labels from table cells, and merging different spellings of the same label."""

import ast
import json
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from dactylo.errors import DactyloError, arg, logger, pluralize
from dactylo.tables.cells import NUMBER, as_text, folded
from dactylo.tables.records import FASTTEXT_PREFIX

MAX_LABELS = 10_000
LIST_SEPARATOR = "|"
"""Joins the predictions of a model whose labels came as lists or as columns."""

_POSITIVE_NAMES = ("1", "true", "yes", "y", "positive", "pos", "spam")


def label_key(label: str) -> str:
    """Normalize a label, so that case, spacing, Unicode form and `1.0` for `1` do not matter."""
    return _plain(folded(label)).removeprefix(FASTTEXT_PREFIX)


def _plain(label: str) -> str:
    return re.sub(r"^([+-]?\d+)\.0+$", r"\1", " ".join(label.split()))


def label_finder(labels: Sequence[str]) -> Callable[[str], str | None]:
    """Return a function that finds a label among a model's, however it is spelled.

    A stored model may have two labels with one `label_key`, so a closer spelling comes first.
    """

    def close_key(label: str) -> str:
        return _plain(unicodedata.normalize("NFC", label).casefold())

    close = {close_key(label): label for label in labels}
    loose = {label_key(label): label for label in reversed(labels)}
    return lambda label: close.get(close_key(label)) or loose.get(label_key(label))


def split_labels(cell: Any, separator: str | None) -> tuple[str, ...]:
    """Return a cell's labels as typed. With a separator, a text may hold several."""
    if isinstance(cell, list | tuple):
        return tuple(label for part in cell for label in _split_text(as_text(part), None))
    return _split_text(as_text(cell), separator)


def _split_text(text: str, separator: str | None) -> tuple[str, ...]:
    if separator is None:
        parts = [text]
    elif (listed := parse_list(text, separator)) is not None:
        parts = listed
    else:
        parts = text.strip().split(separator)
    return tuple(part for part in parts if folded(part).strip())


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
    return [_best_spelling(spellings[key]) for key in sorted(spellings, key=_natural_sort_key)]


def _best_spelling(counts: Counter[str]) -> str:
    """Return the commonest spelling, of those without a zero-width space if there are any."""
    return max(counts, key=lambda x: (not re.search("[\u200b\ufeff]", x), counts[x])).strip()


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

    The evidence is printed lists, or a cell whose parts all turn up in other cells too.
    """
    keys = {label_key(label) for label in labels}
    lists = {key: items for key in keys if (items := parse_list(key)) is not None}
    if any(re.match(r"""\w*.\s*(np\.str_\()?['"]""", key) for key in lists):
        return LIST_SEPARATOR
    if keys and all(is_vector(parse_bits(key)) for key in keys):
        return LIST_SEPARATOR
    if len(lists) == len(keys):
        return LIST_SEPARATOR if any(len(items) > 1 for items in lists.values()) else None
    for separator in "|;,":
        splits = [{part.strip() for part in key.split(separator)} for key in keys]
        uses = Counter(part for parts in splits for part in parts)
        if any(len(parts) > 1 and all(uses[part] > 1 for part in parts) for parts in splits):
            return separator
    return None


def positive_label(labels: Sequence[str], counts: Sequence[int]) -> str:
    """Choose the positive one of two labels: by a name such as "yes", or else the rarer one."""
    keys = [label_key(label) for label in labels]
    for name in _POSITIVE_NAMES:
        if name in keys:
            return labels[keys.index(name)]
    return labels[0] if counts[0] < counts[1] else labels[1]


_LIST = re.compile(r"\[(.*)]|\{(.*)}|(?:c|set)?\((.*)\)", re.S)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(
    rf"""\s*(?:(?:np\.str_\()?({_QUOTED})\)?(?=[\s,]|$)\s*,?|([^\[\]{{}}",]*)(?:,|$))""", re.S
)
"""A quoted item, which NumPy ends with a space alone, or a bare one up to the next comma."""
_BITS = {"0": False, "0.": False, "0.0": False, "false": False}
_BITS |= {"1": True, "1.": True, "1.0": True, "true": True}
_MIN_VECTOR_LENGTH = 3
"""A longer list of zeros and ones repeats a number, which a list of ids would not."""


def parse_list(text: str, separator: str = ",") -> list[str] | None:
    """Return the items of a list as Python, NumPy, JSON, R or PostgreSQL prints it, or None.

    Items without quotes or commas between them are split at `separator`.
    """
    if not (brackets := _LIST.fullmatch(text.strip())):
        return None
    inside = brackets[brackets.lastindex or 0].strip()
    if all(map(NUMBER.fullmatch, inside.split())) and "," not in inside:
        return None if brackets[3] and inside else inside.split()
    items, position = list[str](), 0
    while position < len(inside):
        if not (item := _ITEM.match(inside, position)):
            return None
        quoted, bare = item.groups()
        if brackets[3] and not (quoted or NUMBER.fullmatch(bare.strip())):
            return None  # words in parentheses
        items += (
            [_unquoted(quoted)] if quoted else [bare] if "," in inside else bare.split(separator)
        )
        position = item.end()
    return [item.strip() for item in items]


def _unquoted(quoted: str) -> str:
    if "\\" in quoted:
        for parse in json.loads, ast.literal_eval:
            with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
                return str(parse(quoted))
    return quoted[1:-1]


def parse_bits(cell: Any) -> list[bool] | None:
    """Return a cell that is a list of zeros and ones, printed or not, and otherwise None."""
    words = re.findall(r"[^\s,;|\[\](){}]+", as_text(cell).lower())
    return [_BITS[word] for word in words] if words and _BITS.keys() >= set(words) else None


def is_vector(bits: list[bool] | None) -> bool:
    """Return whether bits are one for each label, and cannot be the ids 0 and 1."""
    return bits is not None and len(bits) >= _MIN_VECTOR_LENGTH
