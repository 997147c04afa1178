"""Finding a task's labels in its rows, and whether it is binary, multi-class or multi-label."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from dactylo.errors import DactyloError, abbreviate, arg, logger, pluralize
from dactylo.text.calibration import DecisionRule
from dactylo.text.data.columns import TextTable
from dactylo.text.data.examples import Example
from dactylo.text.label_lists import parse_list
from dactylo.text.labels import (
    check_label_count,
    distinct_labels,
    guess_separator,
    label_finder,
    label_key,
    positive_label,
)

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
            f"{source.table.source} has {found} in {source.columns.label!r}"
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
        column = source.columns.label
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
