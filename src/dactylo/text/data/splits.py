"""Loading a run's training and validation rows, with a stratified split."""

import hashlib
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dactylo.errors import DactyloError, arg, logger, pluralize
from dactylo.tables.options import TableOptions
from dactylo.text.calibration import DecisionRule
from dactylo.text.data.columns import Columns, TextTable, open_texts
from dactylo.text.data.examples import Example, examples_for_model, iter_examples
from dactylo.text.labels import distinct_labels, guess_separator, label_key, positive_label
from dactylo.training.config import TrainingOptions

MAX_VALIDATION_ROWS = 20_000
"""More validation rows would tell little more, and take time from training."""
_MAX_ALL_UNIQUE_LABELS = 20
"""More labels than this, with none repeated, suggest a column of ids or texts."""


@dataclass(frozen=True)
class TrainingData:
    path: Path
    train: list[Example]
    valid: list[Example]
    rule: DecisionRule
    columns: Columns

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(ascii((self.train, self.valid)).encode()).hexdigest()


def load_training_data(
    path: Path, valid_path: Path | None, table_options: TableOptions, options: TrainingOptions
) -> TrainingData:
    """Read a table, and validate on `valid_path` or on a held-out share of its rows."""
    source = open_texts(path, table_options, Columns(), labelled=True)
    separator = table_options.multi_label or _separator_for_lists(source)
    examples = list(iter_examples(source, separator))
    if options.limit and options.limit < len(examples):
        logger.info(f"Using {options.limit:,} of {len(examples):,} rows.")
        examples = random.Random(options.seed).sample(examples, options.limit)
    examples, rule = _infer_task(examples, separator, source)

    if valid_path:
        valid_source = open_texts(valid_path, table_options, source.columns, labelled=True)
        train, valid = examples, list(examples_for_model(valid_source, rule, table_options))
        seen = {_text_key(example.text) for example in train}
        if shared := sum(_text_key(example.text) in seen for example in valid):
            logger.warning(f"{valid_path} has {pluralize(shared, 'text')} that training sees too.")
    else:
        share = min(options.valid_share, MAX_VALIDATION_ROWS / len(examples))
        train, valid = hold_out(examples, share, options.seed)
    finding = f", to find {rule.positive!r}" if rule.positive else ""
    logger.info(
        f"Training on {pluralize(len(train), 'row')} with {len(rule.labels):,} labels{finding}. "
        + (f"Validating on {len(valid):,}." if valid else "Nothing is held out to calibrate on.")
    )
    return TrainingData(path, train, valid, rule, source.columns)


def _separator_for_lists(source: TextTable) -> str | None:
    """Return a separator if the labels are JSON or Parquet lists, which implies multi-label."""
    return "|" if isinstance(next(source.table.rows())[source.label or 0], list) else None


def _infer_task(
    examples: list[Example], separator: str | None, source: TextTable
) -> tuple[list[Example], DecisionRule]:
    """Give each label one spelling, and infer a binary, multi-class or multi-label task."""
    path, column = source.table.path, source.columns.label
    typed = {label for example in examples for label in example.labels}
    if typed and (mark := guess_separator(typed)) and mark != separator:
        joined = max(sorted(typed), key=lambda label: mark in label)  # the first that has it
        raise DactyloError(
            f"{path}: labels such as {joined!r} look like lists. Use {arg('multi_label', mark)}, "
            "or take the mark out of the labels if each is one."
        )
    labels = distinct_labels(label for example in examples for label in example.labels)
    if len(labels) < 2:
        found = f"only the label {labels[0]!r}" if labels else "no labels"
        raise DactyloError(f"{path} has {found} in {column!r}. Training needs two or more.")

    by_key = {label_key(label): label for label in labels}
    spelling = {label: by_key[label_key(label)] for label in typed}
    examples = [
        Example(example.text, tuple(sorted({spelling[label] for label in example.labels})))
        for example in examples
    ]
    counts = Counter(label for example in examples for label in example.labels)
    singletons = [label for label in labels if counts[label] == 1]
    if len(singletons) == len(labels) > _MAX_ALL_UNIQUE_LABELS:
        raise DactyloError(
            f"{path}: no two rows share a label in {column!r}. Check {arg('label_column')}."
        )
    if singletons:
        logger.warning(
            f"Only one row has {singletons[0]!r}"
            + (
                f", or any of {pluralize(len(singletons) - 1, 'other label')}"
                if singletons[1:]
                else ""
            )
            + ". That is too few to learn well, or to validate."
        )
    binary = len(labels) == 2 and not separator
    positive = positive_label(labels, [counts[label] for label in labels]) if binary else None
    return examples, DecisionRule(labels=tuple(labels), multi_label=separator, positive=positive)


def hold_out(
    examples: Sequence[Example], share: float, seed: int
) -> tuple[list[Example], list[Example]]:
    """Return a stratified split as `(train, valid)`. Every label keeps a row to train on.

    Duplicate texts stay on the same side, since a leaked copy would inflate the score. Each group
    of duplicates is stratified by its rarest label.
    """
    groups = defaultdict(list)
    for example in examples:
        groups[_text_key(example.text)].append(example)
    remaining = Counter(label for example in examples for label in example.labels)
    strata = defaultdict(list)
    for group in groups.values():
        labels = (label for example in group for label in example.labels)
        strata[min(labels, key=remaining.__getitem__, default="")].append(group)

    rng, train, valid = random.Random(seed), [], []
    quota = 0.0  # rows still to hold out: it carries over, so that rare labels add up to a share
    for stratum in strata.values():
        rng.shuffle(stratum)
        quota += share * sum(map(len, stratum))
        for group in stratum:
            in_group = Counter(label for example in group for label in example.labels)
            can_spare = all(remaining[label] > count for label, count in in_group.items())
            if quota >= len(group) / 2 and can_spare:
                valid += group
                remaining.subtract(in_group)
                quota -= len(group)
            else:
                train += group
        quota = min(quota, 1.0)
    return (train, valid) if train else (valid, train)


def _text_key(text: str) -> str:
    return " ".join(text.casefold().split())
