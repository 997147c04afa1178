"""Reading labelled texts from a table, and finding the task that their labels make."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from dactylo.errors import DactyloError, abbreviate, arg, logger, pluralize
from dactylo.tables.memory import TableSource
from dactylo.tables.options import TableOptions
from dactylo.text.config import ClassifierManifest
from dactylo.text.data.columns import TextTable, id_reader, open_texts
from dactylo.text.decide import DecisionRule
from dactylo.text.labels import (
    LIST_SEPARATOR,
    are_measurements,
    check_label_count,
    distinct_labels,
    guess_separator,
    label_finder,
    label_key,
    parse_list,
    positive_label,
)


@dataclass(frozen=True, slots=True)
class Example:
    """A labelled text. A run's identity holds a hash of its `repr`."""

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
    if rule and options.get("multi_label") and not rule.multi_label:
        raise DactyloError(f"This model gives one label a text. Leave out {arg('multi_label')}.")
    if options.get("multi_label") or rule or not source or source.label is None:
        return options.get("multi_label") or (rule.multi_label if rule else None)
    return (
        LIST_SEPARATOR
        if not options.get("single_label", False) and source.label.allow_several
        else None
    )


def iter_examples(
    source: TextTable, separator: str | None, unlabelled: list[str] | None = None
) -> Iterator[Example]:
    """Yield the rows that have a text and a label, as typed, and warn about the others.

    Texts without a label are appended to `unlabelled`, if that is given. With a `separator`, a
    blank label cell instead means that no label applies.
    """
    path, has_labels = source.table.source, source.label is not None
    no_text = no_label = rejected = usable = 0
    id_of = id_reader(source.table)
    for number, row in enumerate(source.table.rows(), 1):
        text, labels = source.text_of(row), source.labels_of(row, separator)
        if not text.strip():
            no_text += 1
            continue
        if not labels and source.label and source.label.is_rejected(row):
            rejected += 1
            if unlabelled is not None:
                unlabelled.append(text)
            continue
        no_label += not (labels or (separator and source.denies_all_labels(row)))
        if labels or (separator and has_labels):
            usable += 1
            yield Example(text, labels, number, id_of(row))
        elif unlabelled is not None:
            unlabelled.append(text)
    if no_text:
        logger.warning(f"{path}: skipped {pluralize(no_text, 'row')} with a blank text.")
    if rejected:
        logger.warning(
            f"{path}: left out the label of {pluralize(rejected, 'row')} whose answer is not "
            "'accept'."
        )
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


_MAX_ALL_UNIQUE_LABELS = 20
"""More labels than this, with none repeated, suggest a column of ids or texts."""


def infer_rule(
    examples: Sequence[Example],
    separator: str | None,
    source: TextTable | None,
    listed: Sequence[str],
    start: DecisionRule | None,
    is_trusted: bool,
) -> tuple[list[Example], DecisionRule]:
    """Give each label one spelling, and return the respelled examples with their task.

    The labels of `start`, an earlier model, come first. Those of the rows and the `listed` ones
    follow. `is_trusted` says that the label column is known to be the right one.
    """
    old = start.labels if start else ()
    examples, labels = respell(examples, separator, source, old, listed)
    counts = Counter(label for example in examples for label in example.labels)
    if len(labels) < 2:
        found = f"only the label {labels[0]!r}" if labels else "no labels"
        where = (
            f"{source.table.source} has {found} in {source.columns.labels[0]!r}"
            if source and examples
            else f"{arg('labels')} has {found}"
        )
        raise DactyloError(f"{where}. Training needs two or more.")
    if source:
        _check_rare_labels(
            source,
            [label for label in labels[len(old) :] if counts[label] == 1],
            len(labels),
            is_trusted,
        )
        _warn_of_unused_columns(source, labels)
    keys = set(map(label_key, [*listed, *old]))
    if listed and (unlisted := [repr(each) for each in labels if label_key(each) not in keys]):
        logger.warning(
            f"The rows have labels that {arg('labels')} lacks: {abbreviate(unlisted)}. "
            "They are learned too."
        )

    positive = None
    if len(labels) == 2 and not separator:
        positive = (
            start.positive
            if start and start.thresholds
            else positive_label(labels, [counts[each] for each in labels])
        )
    return examples, DecisionRule(labels=tuple(labels), multi_label=separator, positive=positive)


def respell(
    examples: Sequence[Example],
    separator: str | None,
    source: TextTable | None,
    old: Sequence[str] = (),
    listed: Sequence[str] = (),
) -> tuple[list[Example], list[str]]:
    """Return the examples with one spelling of each label, and all labels, `old` ones first."""
    distinct = dict.fromkeys(example.labels for example in examples)
    typed = {label for labels in distinct for label in labels}
    if source:
        if not separator:
            _check_not_measured(source, typed)
        _check_not_joined(source, distinct, separator, old, listed)
    found = distinct_labels([*(label for each in examples for label in each.labels), *listed])
    old_keys = set(map(label_key, old))
    names = [*old, *(label for label in found if label_key(label) not in old_keys)]
    check_label_count(len(names))
    find = label_finder(names)
    spelling = {label: find(label) or label for label in typed}
    fixed = {labels: tuple(sorted({spelling[label] for label in labels})) for labels in distinct}
    respelled = [
        each if fixed[each.labels] == each.labels else replace(each, labels=fixed[each.labels])
        for each in examples
    ]
    return respelled, names


def _check_not_measured(source: TextTable, labels: Collection[str]) -> None:
    """Refuse to make a class of each value of a rating or a price, unless the user asked for it."""
    column = source.label
    if column and not column.single_label and are_measurements(labels):
        if all(label_key(label) in column.expected for label in labels):
            return
        lists = f" If they are lists, use {arg('multi_label', ',')}."
        raise DactyloError(
            f"{source.table.source}: {column.names[0]!r} holds {len(labels):,} different numbers, "
            f"such as {abbreviate(sorted(labels)[:3])}. A classifier would learn each as a class, "
            "and not their order. Round or group them into a few classes, or use "
            f"{arg('single_label', True)} if each is one."
            + lists
            * any("," in label for label in labels)
        )


def _check_not_joined(
    source: TextTable,
    rows: Collection[tuple[str, ...]],
    separator: str | None,
    old: Sequence[str],
    listed: Sequence[str],
) -> None:
    """Refuse new labels that look like several joined, unless the user said what they are."""
    column = source.label
    if not (column and column.may_hide_a_separator) or (separator and column.are_printed_lists):
        return
    typed = {label for labels in rows for label in labels}
    mark = guess_separator([*typed, *old, *listed])
    new = sorted(label for label in typed if label_key(label) not in column.expected)
    joined = [x for x in new if mark and (mark in x or parse_list(x) is not None)]
    if not joined or mark == separator:
        return
    doubt = f"{source.table.source}: labels such as {joined[0][:80]!r} look like lists."
    if separator and any(len(labels) > 1 for labels in rows):
        logger.warning(f"{doubt} They are split only at {separator!r}.")
        return
    has_model = old or (column.expected and not listed)
    several = "train a new model with" if has_model and not separator else "use"
    instead = " instead" if separator and not has_model else ""
    raise DactyloError(
        f"{doubt} If they are, {several} {arg('multi_label', mark)}. If each is one label, use "
        f"{arg('single_label', True)}{instead}."
    )


def _warn_of_unused_columns(source: TextTable, labels: Sequence[str]) -> None:
    columns, keys = source.columns.labels, set(map(label_key, labels))
    if len(columns) > 1 and (unused := [repr(x) for x in columns if label_key(x) not in keys]):
        logger.warning(f"No row has a 1 in {abbreviate(unused)}, so the model cannot learn that.")


def _check_rare_labels(
    source: TextTable, singletons: Sequence[str], num_labels: int, is_trusted: bool
) -> None:
    if len(singletons) == num_labels > _MAX_ALL_UNIQUE_LABELS and not is_trusted:
        column = source.columns.labels[0]
        raise DactyloError(
            f"{source.table.source}: no two rows share a label in {column!r}. Name the right "
            f"column with {arg('label_column')}, or confirm this one with "
            f"{arg('label_column', column)}."
        )
    if singletons:
        more = len(singletons) - 1
        others = f", or any of {pluralize(more, 'other label')}" if more else ""
        logger.warning(
            f"Only one row has {singletons[0]!r}{others}. "
            "That is too few to learn well, or to validate."
        )
