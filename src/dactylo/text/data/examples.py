"""Reading labelled texts from a table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from dactylo.errors import DactyloError, arg, logger, pluralize
from dactylo.tables.memory import TableSource
from dactylo.tables.options import TableOptions
from dactylo.text.calibration import DecisionRule
from dactylo.text.config import ClassifierManifest
from dactylo.text.data.columns import TextTable, open_texts
from dactylo.text.data.ids import id_reader
from dactylo.text.labels import LIST_SEPARATOR, guess_separator, label_finder, label_key


@dataclass(frozen=True, slots=True)
class Example:
    """A labelled text. Its `repr` feeds a run's fingerprint, and so must not change."""

    text: str
    labels: tuple[str, ...]
    row: int | None = field(default=None, repr=False, compare=False)
    """Its number in its table, as messages count it."""
    id: str | None = field(default=None, repr=False, compare=False)
    """Its cell in the table's id column."""


def label_matrix(rule: DecisionRule, examples: Sequence[Example]) -> NDArray[np.bool_]:
    """Return multi-hot labels, `[examples, labels]`. Labels that `rule` lacks are ignored."""
    indices = {label: index for index, label in enumerate(rule.labels)}
    truth = np.zeros((len(examples), len(indices)), bool)
    for row, example in enumerate(examples):
        truth[row, [indices[label] for label in example.labels if label in indices]] = True
    return truth


def label_separator(
    source: TextTable | None, options: TableOptions, rule: DecisionRule | None
) -> str | None:
    """Return the mark between a row's labels, or None if a row has one. `rule` is a model's."""
    if rule and options.multi_label and not rule.multi_label:
        raise DactyloError(f"This model gives one label a text. Leave out {arg('multi_label')}.")
    if options.multi_label or rule or not source or source.label is None:
        return options.multi_label or (rule.multi_label if rule else None)
    return LIST_SEPARATOR if not options.single_label and source.label.allow_several else None


def iter_examples(
    source: TextTable, separator: str | None, unlabelled: list[str] | None = None
) -> Iterator[Example]:
    """Yield the rows that have a text and a label, as typed, and warn about the others.

    Texts without a label are appended to `unlabelled`, if that is given. With a `separator`, a
    blank label cell instead means that no label applies.
    """
    path, has_labels = source.table.source, source.label is not None
    no_text = no_label = usable = 0
    id_of = id_reader(source.table)
    for number, row in enumerate(source.table.rows(), 1):
        text, labels = source.text_of(row), source.labels_of(row, separator)
        if not text.strip():
            no_text += 1
            continue
        no_label += not (labels or (separator and source.denies_all_labels(row)))
        if labels or (separator and has_labels):
            usable += 1
            yield Example(text, labels, number, id_of(row))
        elif unlabelled is not None:
            unlabelled.append(text)
    if no_text:
        logger.warning(f"{path}: skipped {pluralize(no_text, 'row')} with a blank text.")
    rows = pluralize(no_label, "row")
    if not has_labels:
        logger.info(f"{path} has no label column, so its texts are unlabelled.")
    elif no_label and separator:
        logger.warning(f"{path}: read the blank label of {rows} as none of them.")
    elif no_label and unlabelled is None:
        logger.warning(f"{path}: skipped {rows} with a blank label.")
    elif no_label:
        logger.warning(f"{path}: read {rows} with a blank label as unlabelled.")
    if not usable and unlabelled is None:
        raise DactyloError(f"{path} has no row with both a text and a label.")


def read_examples(
    data: TableSource, model: ClassifierManifest, options: TableOptions
) -> list[Example]:
    """Read a whole table into memory, to tune a finished model on."""
    source = open_texts(data, options, model.columns, labelled=True)
    return list(examples_for_model(source, model, options))


def examples_for_model(
    source: TextTable, rule: DecisionRule, options: TableOptions
) -> Iterator[Example]:
    """Check that a table's labels suit a model, and yield its examples in the model's spelling."""
    source, separator = source.expecting(rule.labels), label_separator(source, options, rule)
    # A first pass, so that the wrong column or separator is refused before the model runs.
    labels = (label for row in source.table.rows() for label in source.labels_of(row, separator))
    check_labels(source, labels, rule, separator, "They are scored as wrong.")
    yield from match_label_spelling(iter_examples(source, separator), rule)


def check_labels(
    source: TextTable, labels: Iterable[str], rule: DecisionRule, separator: str | None, effect: str
) -> None:
    """Refuse labels that cannot be a model's, and warn of any unknown ones and their `effect`."""
    path, known_keys = source.table.source, set(map(label_key, rule.labels))
    counts = Counter(map(str.strip, labels))
    unknown = [label for label, _ in counts.most_common() if label_key(label) not in known_keys]
    may_be_joined = separator and source.label and source.label.may_hide_a_separator
    mark = guess_separator([*unknown, *rule.labels]) if unknown and may_be_joined else None
    if mark and mark != separator and any(mark in label for label in unknown):
        raise DactyloError(
            f"{path} seems to join its labels with {mark!r}. Use {arg('multi_label', mark)}, or "
            f"{arg('single_label', True)} if each row has one."
        )
    if unknown and len(unknown) == len(counts):
        raise DactyloError(
            f"{path} has labels such as {unknown[0][:60]!r}, and none of the model's, such as "
            f"{rule.labels[0]!r}. Check {arg('label_column')}."
        )
    if unknown:
        logger.warning(
            f"{path} has {pluralize(len(unknown), 'label')} that the model never saw, such as "
            f"{unknown[0]!r}, in {pluralize(sum(counts[label] for label in unknown), 'row')}. "
            + effect
        )


def match_label_spelling(examples: Iterable[Example], rule: DecisionRule) -> Iterator[Example]:
    """Respell labels as the model does. An unknown label keeps its first spelling."""
    find, unknown = label_finder(rule.labels), dict[str, str]()
    respell = cache(lambda x: find(x) or unknown.setdefault(label_key(x), x.strip()))
    for example in examples:
        labels = tuple(map(respell, example.labels))
        yield example if labels == example.labels else replace(example, labels=labels)
