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
from dactylo.tables.cells import NUMBER, as_text, folded, name_key, unescape_formula
from dactylo.tables.records import FASTTEXT_PREFIX

MAX_LABELS = 10_000
LIST_SEPARATOR = "|"
"""Joins the predictions of a model whose labels came as lists or as columns."""

LABEL_NAMES = {
    *("label", "labels", "target", "class", "category", "sentiment", "intent", "topic"),
    *("tags", "emotion"),
}
"""The usual names of a column of labels, or of the member of an object that holds them."""

_POSITIVE_NAMES = ("1", "true", "yes", "y", "positive", "pos", "spam")


def label_key(label: str) -> str:
    """Normalize a label, so that case, spacing, Unicode form and `1.0` for `1` do not matter.

    Nor does a full stop after a word, or the quote before `+ve` that a spreadsheet kept from a CSV.
    """
    key = _plain(folded(unescape_formula(label))).removeprefix(FASTTEXT_PREFIX)
    return _FINAL_STOP.sub("", key)


_FINAL_STOP = re.compile(r"(?<=\w)[.,;。]$")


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
    """Return a cell's labels as typed. With a separator, a text may hold several.

    Raises `UnclearLabelsError` for structure in which no labels are plain to see.
    """
    if is_structure(cell):
        try:
            found = _labels_in(cell)
        except RecursionError as error:
            raise UnclearLabelsError from error
        parts = found if isinstance(found, list) else [found]
    elif separator is None:
        parts = [as_text(cell)]
    elif (listed := parse_list(as_text(cell), separator)) is not None:
        parts = listed
    else:
        parts = as_text(cell).strip().split(separator)
    if any(map(is_structure, parts)):
        raise UnclearLabelsError
    return tuple(part for part in parts if folded(part).strip())


class UnclearLabelsError(ValueError):
    """A cell holds structure that does not plainly name labels."""


_PRINTED_STRUCTURE = re.compile(
    r"""\s*(\[\s*]\s*$|\{\s*}\s*$|(\[\s*)*[\[{]\s*(np\.str_\()?["']|\[\s*\[\s*\d+,)"""
)
"""Brackets without quotes in them may be part of a name, as in `[deleted]`."""


def is_structure(cell: Any) -> bool:
    """Return whether a cell is a list or an object, or one as JSON or Python prints it."""
    if isinstance(cell, str):
        return bool(_PRINTED_STRUCTURE.match(cell))
    return isinstance(cell, list | tuple | dict)


def denies_all(cell: Any) -> bool:
    """Return whether a cell is an object that marks every label with a 0."""
    marks = _marks(_parsed(cell)) if is_structure(cell) else None
    return bool(marks and not any(marks.values()))


def _labels_in(value: Any) -> str | list[str]:
    """Follow structure down to a label, or to a list of them."""
    value = _parsed(value) if is_structure(value) else value
    if isinstance(value, dict):
        if (marks := _marks(value)) is not None:
            return [label for label, applies in marks.items() if applies]
        return _labels_in(_member_with_labels(value))
    if not isinstance(value, list | tuple):
        return as_text(value)
    if any(isinstance(item, list | tuple) for item in value):  # such as spans of a text
        raise UnclearLabelsError
    parts = list(filter(None, map(_labels_in, value)))
    if names := [part for part in parts if isinstance(part, str)]:
        if len(names) == len(parts):
            return names
    elif len(set(map(frozenset, parts))) <= 1:  # several annotators, who agree
        return parts[0] if parts else []
    raise UnclearLabelsError


def _parsed(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # NumPy prints no commas, and Python would join its items into one.
    if not re.search(r"""["']\s*:""", cell) and (items := parse_list(cell)) is not None:
        return items
    for parse in json.loads, ast.literal_eval:
        with suppress(*_PARSING_ERRORS), warnings.catch_warnings(action="ignore"):
            return parse(cell.strip())
    raise UnclearLabelsError


_PARSING_ERRORS = ValueError, SyntaxError, TypeError, RecursionError, MemoryError


def _marks(value: Any) -> dict[str, bool] | None:
    """Read an object from each label to 0 or 1. Parquet gives a null for a label that it lacks."""
    if not isinstance(value, dict) or _named_members(value):
        return None
    marks = {as_text(k): _BITS.get(as_text(v).lower()) for k, v in value.items() if v is not None}
    return None if None in marks.values() else {k: bool(v) for k, v in marks.items()}


def _named_members(value: dict[Any, Any]) -> list[Any]:
    return [member for name, member in value.items() if name_key(name) in {"label", "labels"}]


def _member_with_labels(value: dict[Any, Any]) -> Any:
    """Return an object's member by its usual name, or else the only one that can hold labels."""
    nested = [member for member in value.values() if isinstance(member, list | tuple | dict)]
    for members in (
        _named_members(value),
        [member for name, member in value.items() if name_key(name) in LABEL_NAMES],
        list(filter(None, nested)),
        [member for name, member in value.items() if name_key(name) == "name"],
        nested[:1],
        [member for member in value.values() if len(value) == 1 and isinstance(member, str)],
    ):
        if len(members) > 1:
            break
        if members:
            return members[0]
    raise UnclearLabelsError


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

    def rank(label: str) -> tuple[bool, int, bool]:
        is_visible = not re.search("[\u200b\ufeff]", label)
        return is_visible, counts[label], not _FINAL_STOP.search(label)

    return max(counts, key=rank).strip()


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
    if any(map(is_structure, keys)) or any(re.match(r"""\w*\(\s*['"]""", key) for key in lists):
        return LIST_SEPARATOR
    if keys and all(is_vector(parse_bits(key)) for key in keys):
        return LIST_SEPARATOR
    if len(lists) == len(keys):
        return LIST_SEPARATOR if any(len(items) > 1 for items in lists.values()) else None
    for separator in "|;,#":
        splits = [{part.strip() for part in key.split(separator)} - {""} for key in keys]
        uses = Counter(part for parts in splits for part in parts)
        if any(len(parts) > 1 and all(uses[part] > 1 for part in parts) for parts in splits):
            return separator
    return None


_MAX_NUMERIC_CLASSES = 11
"""So many fit a scale from 0 to 5 in halves."""


def are_measurements(labels: Iterable[str]) -> bool:
    """Return whether labels are many numbers, some with a fraction, and so are no classes' ids."""
    keys = set(map(label_key, labels))
    numbers = [key for key in keys if re.fullmatch(r"[+-]?\d*[.,]?\d+(e[+-]?\d+)?%?", key)]
    is_scale = len(numbers) > max(_MAX_NUMERIC_CLASSES, 0.9 * len(keys))  # some may be `n/a`
    return is_scale and any(re.search("[.,%]", number) for number in numbers)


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
            with suppress(*_PARSING_ERRORS), warnings.catch_warnings(action="ignore"):
                return str(parse(quoted))
    return quoted[1:-1]


def parse_bits(cell: Any) -> list[bool] | None:
    """Return a cell that is a list of zeros and ones, printed or not, and otherwise None."""
    words = re.findall(r"[^\s,;|\[\](){}]+", as_text(cell).lower())
    return [_BITS[word] for word in words] if words and _BITS.keys() >= set(words) else None


def is_vector(bits: list[bool] | None) -> bool:
    """Return whether bits are one for each label, and cannot be the ids 0 and 1."""
    return bits is not None and len(bits) >= _MIN_VECTOR_LENGTH
