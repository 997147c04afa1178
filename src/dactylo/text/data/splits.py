"""The rows that a run trains and validates on."""

import hashlib
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dactylo.errors import DactyloError, logger, pluralize
from dactylo.tables.options import TableOptions
from dactylo.text.calibration import DecisionRule
from dactylo.text.data.columns import Columns, TextTable, open_texts
from dactylo.text.data.examples import Example, examples_for_model, iter_examples
from dactylo.text.labels import distinct_labels, guess_separator, label_key, positive_label
from dactylo.training.config import TrainingOptions

MAX_VALIDATION_ROWS = 20_000
"""More validation rows would tell little more, and take time from training."""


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
    path: Path, valid_path: Path | None, options: TableOptions, request: TrainingOptions
) -> TrainingData:
    source = open_texts(path, options, Columns(), labelled=True)
    separator = options.multi_label or _native_lists(source)
    examples = list(iter_examples(source, separator))
    if request.limit and request.limit < len(examples):
        logger.info(f"Using {request.limit:,} of {len(examples):,} rows.")
        examples = random.Random(request.seed).sample(examples, request.limit)
    examples, rule = _labelled(examples, separator, source)

    if valid_path:
        other = open_texts(valid_path, options, source.columns, labelled=True)
        train, valid = examples, list(examples_for_model(other, rule, options))
        seen = {_text_key(example.text) for example in train}
        if shared := sum(_text_key(example.text) in seen for example in valid):
            logger.warning(f"{valid_path} has {pluralize(shared, 'text')} that training sees too.")
    else:
        share = min(request.valid_share, MAX_VALIDATION_ROWS / len(examples))
        train, valid = hold_out(examples, share, request.seed)
    finding = f", to find {rule.positive!r}" if rule.positive else ""
    logger.info(
        f"Training on {pluralize(len(train), 'row')} with {len(rule.labels):,} labels{finding}. "
        + (f"Validating on {len(valid):,}." if valid else "Nothing is held out to calibrate on.")
    )
    return TrainingData(path, train, valid, rule, source.columns)


def _native_lists(source: TextTable) -> str | None:
    """A list in JSON or Parquet can only mean several labels."""
    return "|" if isinstance(next(source.table.rows())[source.label or 0], list) else None


def _labelled(
    examples: list[Example], separator: str | None, source: TextTable
) -> tuple[list[Example], DecisionRule]:
    """The examples with one spelling for each label, and the task that they set."""
    path, column = source.table.path, source.columns.label
    typed = {label for example in examples for label in example.labels}
    if typed and (mark := guess_separator(typed)) and mark != separator:
        joined = max(sorted(typed), key=lambda label: min(label.count(mark), 1))
        raise DactyloError(
            f'{path}: labels such as {joined!r} look like lists. Use --multi-label "{mark}", or '
            "take the mark out of the labels if each is one."
        )
    labels = distinct_labels(label for example in examples for label in example.labels)
    if len(labels) < 2:
        found = f"only the label {labels[0]!r}" if labels else "no labels"
        raise DactyloError(f"{path} has {found} in {column!r}. Training needs two or more.")

    own = {label_key(label): label for label in labels}
    spelling = {label: own[label_key(label)] for label in typed}
    examples = [Example(text, tuple(sorted({spelling[x] for x in xs}))) for text, xs in examples]
    counts = Counter(label for example in examples for label in example.labels)
    single = [label for label in labels if counts[label] == 1]
    if len(single) == len(labels) > 20:
        raise DactyloError(
            f"{path}: no two rows share a label in {column!r}. Check --label-column."
        )
    if single:
        logger.warning(
            f"Only one row has {single[0]!r}"
            + (f", or any of {pluralize(len(single) - 1, 'other label')}" if single[1:] else "")
            + ". That is too few to learn well, or to validate."
        )
    binary = len(labels) == 2 and not separator
    positive = positive_label(labels, [counts[label] for label in labels]) if binary else None
    return examples, DecisionRule(labels=tuple(labels), multi_label=separator, positive=positive)


def hold_out(
    examples: Sequence[Example], share: float, seed: int
) -> tuple[list[Example], list[Example]]:
    """Split so that each label gives its share, and keeps a row to train on.

    Equal texts stay on one side, as a copy would flatter the score. A group of them goes with
    its rarest label.
    """
    groups = defaultdict(list)
    for example in examples:
        groups[_text_key(example.text)].append(example)
    left = Counter(label for example in examples for label in example.labels)
    strata = defaultdict(list)
    for group in groups.values():
        labels = (label for example in group for label in example.labels)
        strata[min(labels, key=left.__getitem__, default="")].append(group)

    rng, train, valid = random.Random(seed), [], []
    owed = 0.0  # carried over, so that many small labels still give their share together
    for stratum in strata.values():
        rng.shuffle(stratum)
        owed += share * sum(map(len, stratum))
        for group in stratum:
            needs = Counter(label for example in group for label in example.labels)
            if owed >= len(group) / 2 and all(left[x] > count for x, count in needs.items()):
                valid += group
                left.subtract(needs)
                owed -= len(group)
            else:
                train += group
        owed = min(owed, 1.0)
    return (train, valid) if train else (valid, train)


def _text_key(text: str) -> str:
    return " ".join(text.casefold().split())
