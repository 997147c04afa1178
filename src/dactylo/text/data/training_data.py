"""Loading all that a run learns from: labelled rows, unlabelled texts and labels' descriptions."""

import hashlib
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Self, TypeVar

from dactylo.errors import DactyloError, arg, logger, pluralize
from dactylo.tables.memory import TableSource
from dactylo.tables.options import TableOptions, encoding_of, named_columns
from dactylo.text.config import ClassifierManifest
from dactylo.text.data.columns import (
    Columns,
    TextTable,
    choose_columns,
    open_partly_labelled,
    open_text_table,
    open_texts,
)
from dactylo.text.data.descriptions import as_rows_name_them, label_as_text, read_descriptions
from dactylo.text.data.examples import (
    Example,
    check_labels,
    examples_for_model,
    infer_rule,
    iter_examples,
    label_separator,
)
from dactylo.text.data.seen import SeenTexts
from dactylo.text.data.splits import hold_out, text_key
from dactylo.text.decide import DecisionRule
from dactylo.text.labels import label_key
from dactylo.training.config import DEFAULT_VALID_SHARE, TrainingOptions

T = TypeVar("T")

MAX_VALIDATION_ROWS = 20_000
"""More validation rows would tell little more, and take time from training."""


@dataclass(frozen=True)
class Sources:
    """What a user gives a run to learn from."""

    data: TableSource | None
    valid: TableSource | None = None
    labels: TableSource | None = None
    unlabelled: TableSource | None = None
    start: ClassifierManifest | None = None
    """The model that the run goes on from."""
    keeps_labels: bool = False
    """Whether the run learns just the labels of `start`, for which it needs no labelled row."""
    seen: SeenTexts = field(default_factory=SeenTexts)
    """What `start` has seen."""


@dataclass(frozen=True)
class TrainingData:
    name: str
    train: list[Example]
    valid: list[Example]
    rule: DecisionRule
    columns: Columns
    descriptions: dict[str, str] = field(default_factory=dict)
    """The labels that the user listed, each with its description or ""."""
    unlabelled: list[str] = field(default_factory=list)
    """Distinct and shuffled, without the texts that have a label."""
    is_default_split: bool = False
    """Whether `valid` was held out unasked, so that a run may train on those rows instead."""
    is_derived: bool = False
    """As `Identity.is_derived`."""
    has_valid_table: bool = False
    seen: SeenTexts = field(default_factory=SeenTexts)
    """What the model that the run goes on from has seen. It has learned no row of `valid`."""
    given_split: tuple[list[Example], list[Example]] | None = None
    """`train` and `valid` before the learned rows left `valid`."""

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the labelled rows and their split."""
        split = self.given_split or (self.train, self.valid)
        return hashlib.sha256(ascii(split).encode()).hexdigest()

    def without_validation(self) -> Self:
        """Return the data with its held-out rows among the training rows."""
        train, valid = self.given_split or (self.train, self.valid)
        return replace(self, train=train + valid, valid=[], given_split=None)

    def seen_record(self, also_learned: Sequence[str] = ()) -> bytes:
        """Return what the folder of a model that was trained on this records of it."""
        held_out = () if self.has_valid_table else (example.text for example in self.valid)
        return self.seen.record([*(each.text for each in self.train), *also_learned], held_out)

    @property
    def texts(self) -> list[str]:
        """The training texts, or what stands in for them if no row is labelled."""
        labelled = [example.text for example in self.train]
        return labelled or self.unlabelled or self.label_texts

    @property
    def label_texts(self) -> list[str]:
        """Each label's name and description as one text, or "" if they say nothing."""
        return [label_as_text(each, self.descriptions.get(each, "")) for each in self.rule.labels]

    @property
    def names_as_examples(self) -> list[Example]:
        """A row for each label that the user listed."""
        pairs = zip(self.rule.labels, self.label_texts, strict=True)
        return [Example(text, (x,)) for x, text in pairs if text and x in self.descriptions]


def load_training_data(
    sources: Sources, table_options: TableOptions, options: TrainingOptions
) -> TrainingData:
    """Read the sources, and validate on `sources.valid` or on a held-out share of the rows."""
    start, descriptions = sources.start, {}
    if sources.labels is not None:
        descriptions = read_descriptions(sources.labels, encoding_of(table_options))
    known_labels = [*(start.labels if start else ()), *descriptions]
    columns = start.columns if start else Columns()
    expected = known_labels if sources.keeps_labels else list(descriptions)

    source, examples, unlabelled, name = None, [], list[str](), "label names"
    if sources.data is not None:
        source = (
            open_partly_labelled(sources.data, table_options, columns, expected)
            if expected
            else open_texts(sources.data, table_options, columns, labelled=True)
        ).expecting(known_labels)
    separator = label_separator(source, table_options, start)
    if source:
        examples = _limited(list(iter_examples(source, separator, unlabelled)), options, "rows")
        columns = source.columns
    if source and start and sources.keeps_labels:
        examples = _with_known_labels(source, examples, start, separator, unlabelled)
    if source and not examples and not expected:
        raise DactyloError(
            f"{source.table.source} has no row with both a text and a label. "
            f"To train on its texts without labels, list the labels with {arg('labels')}."
        )
    if sources.unlabelled is not None:
        more = _open_unlabelled(sources.unlabelled, table_options, columns)
        unlabelled += map(more.text_of, more.table.rows())
        columns = columns if columns.texts else more.columns
        name = more.table.name if sources.keeps_labels else name
    descriptions = as_rows_name_them(descriptions, examples, start.labels if start else ())
    is_trusted = bool(known_labels) or bool(named_columns(table_options, "label"))
    examples, rule = infer_rule(examples, separator, source, list(descriptions), start, is_trusted)

    is_default_split = sources.valid is None and options.valid_share == DEFAULT_VALID_SHARE
    valid_source = None
    if sources.valid is None:
        share = min(options.valid_share, MAX_VALIDATION_ROWS / max(len(examples), 1))
        given_split = hold_out(examples, share, options.seed)
        train, valid = sources.seen.fair_split(*given_split, reuses=is_default_split)
    else:
        valid_source = open_texts(sources.valid, table_options, columns, labelled=True)
        given_split = examples, list(examples_for_model(valid_source, rule, table_options))
        train, valid = examples, sources.seen.new_rows(given_split[1], sources.valid, examples)
    by_key = {label_key(label): text for label, text in descriptions.items()}
    data = TrainingData(
        source.table.name if source else name,
        train,
        valid,
        rule,
        _remembered_columns(columns, start, table_options),
        {label: by_key[key] for label in rule.labels if (key := label_key(label)) in by_key},
        _limited(
            _new_texts(unlabelled, [*train, *valid], options.seed), options, "unlabelled texts"
        ),
        is_default_split,
        not all(each.is_literal for each in (source, valid_source) if each),
        sources.valid is not None,
        sources.seen,
        given_split,
    )
    _check_labels_without_rows(data, start)
    return data


def with_held_out_texts(data: TrainingData, share: float) -> tuple[TrainingData, list[str]]:
    """Return the data and its validation texts. If it has none, hold out some unlabelled ones."""
    if not (data.train or data.unlabelled):
        raise DactyloError(f"{data.name} has no text for the student to learn from.")
    if data.valid:
        return data, [example.text for example in data.valid]
    # On a text that it has learned, the teacher is more confident than it will ever be again.
    new = list(compress(data.unlabelled, ~data.seen.has_learned(data.unlabelled)))
    held_out = new[: min(int(share * len(data.unlabelled)), MAX_VALIDATION_ROWS)]
    taken = set(held_out)
    return replace(data, unlabelled=[x for x in data.unlabelled if x not in taken]), held_out


def _with_known_labels(
    source: TextTable,
    examples: Sequence[Example],
    rule: DecisionRule,
    separator: str | None,
    unlabelled: list[str],
) -> list[Example]:
    """Return the examples that have only `rule`'s labels. Add the others' texts to `unlabelled`."""
    labels = [label for example in examples for label in example.labels]
    check_labels(source, labels, rule, separator, "Their texts are read as unlabelled.")
    keys = set(map(label_key, rule.labels))
    known = {label for label in set(labels) if label_key(label) in keys}
    kept = []
    for example in examples:
        if labels and known.issuperset(example.labels):  # a wholly blank column says nothing
            kept.append(example)
        else:
            unlabelled.append(example.text)
    return kept


def _remembered_columns(
    columns: Columns, start: ClassifierManifest | None, options: TableOptions
) -> Columns:
    """Keep an earlier model's columns, as it will go on reading the same tables."""
    if not start or not start.columns.texts or named_columns(options, "text"):
        return columns
    return Columns(texts=start.columns.texts, labels=start.columns.labels or columns.labels)


def _limited(rows: list[T], options: TrainingOptions, noun: str) -> list[T]:
    if not options.limit or options.limit >= len(rows):
        return rows
    logger.info(f"Using {options.limit:,} of {len(rows):,} {noun}.")
    return random.Random(options.seed).sample(rows, options.limit)


def _open_unlabelled(source: TableSource, options: TableOptions, known: Columns) -> TextTable:
    """Open a table of texts. It need not have the columns that were named for the labelled one."""
    table = open_text_table(source, options, known, lines=True)
    if known.texts:
        options = options | {"text_column": None}
    try:
        return choose_columns(table, options, known, labelled=False)
    except DactyloError as error:
        if not known.texts:
            raise
        raise DactyloError(
            f"{table.source} lacks the text columns of the other rows. Give it columns named "
            f"{' and '.join(map(repr, known.texts))}, or put one text on each line."
        ) from error


def _new_texts(texts: Sequence[str], labelled: Iterable[Example], seed: int) -> list[str]:
    """Return the distinct texts that are neither blank nor labelled, shuffled."""
    if not texts:
        return []
    taken = {"", *(text_key(example.text) for example in labelled)}
    distinct = {text_key(text): text for text in texts}
    new = [text for key, text in distinct.items() if key not in taken]
    if dropped := len(texts) - len(new):
        logger.info(
            f"Left out {pluralize(dropped, 'unlabelled text')}: blank, repeated or labelled."
        )
    random.Random(seed).shuffle(new)
    return new


def _check_labels_without_rows(data: TrainingData, start: ClassifierManifest | None) -> None:
    """Refuse a label that has nothing to be learned from."""
    learned = {label for example in data.train for label in example.labels}
    learned.update(start.labels if start else ())
    if data.rule.multi_label and not learned:
        raise DactyloError(
            "Names alone cannot tell how many labels a text has. "
            f"Label some rows, or leave out {arg('multi_label')}."
        )
    for label, text in zip(data.rule.labels, data.label_texts, strict=True):
        if not text and label not in learned:
            raise DactyloError(
                f"No row has the label {label!r}, and its name says nothing. "
                f"Give {arg('labels')} a table with the columns label and description."
            )
