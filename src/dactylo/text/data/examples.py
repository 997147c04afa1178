"""Reading labelled texts from a table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dactylo.errors import DactyloError, arg, logger, pluralize
from dactylo.tables.cells import as_text
from dactylo.tables.options import TableOptions
from dactylo.text.calibration import DecisionRule
from dactylo.text.config import ClassifierManifest
from dactylo.text.data.columns import TextTable, open_texts
from dactylo.text.labels import guess_separator, label_key, split_labels


class Example(NamedTuple):
    text: str
    labels: tuple[str, ...]


def label_matrix(rule: DecisionRule, examples: Sequence[Example]) -> NDArray[np.bool_]:
    """Return multi-hot labels, `[examples, labels]`. Labels that `rule` lacks are ignored."""
    indices = {label: index for index, label in enumerate(rule.labels)}
    truth = np.zeros((len(examples), len(indices)), bool)
    for row, example in enumerate(examples):
        truth[row, [indices[label] for label in example.labels if label in indices]] = True
    return truth


def iter_examples(source: TextTable, separator: str | None) -> Iterator[Example]:
    """Yield the rows that have a text and a label, as typed, and warn about the others.

    With a `separator`, a blank label cell is kept, and means that no label applies.
    """
    assert source.label is not None
    path = source.table.path
    no_text = no_label = usable = 0
    for row in source.table.rows():
        text, labels = as_text(row[source.text]), split_labels(row[source.label], separator)
        if not text.strip():
            no_text += 1
            continue
        no_label += not labels
        if labels or separator:
            usable += 1
            yield Example(text, labels)
    if no_text:
        logger.warning(f"{path}: skipped {pluralize(no_text, 'row')} with a blank text.")
    if no_label and separator:
        logger.warning(
            f"{path}: read the blank label of {pluralize(no_label, 'row')} as none of them."
        )
    elif no_label:
        logger.warning(f"{path}: skipped {pluralize(no_label, 'row')} with a blank label.")
    if not usable:
        raise DactyloError(f"{path} has no row with both a text and a label.")


def read_examples(path: Path, model: ClassifierManifest, options: TableOptions) -> list[Example]:
    """Read a whole table into memory, to tune a finished model on."""
    source = open_texts(path, options, model.columns, labelled=True)
    return list(examples_for_model(source, model, options))


def examples_for_model(
    source: TextTable, rule: DecisionRule, options: TableOptions
) -> Iterator[Example]:
    """Check that a table's labels suit a model, and yield its examples in the model's spelling."""
    path = source.table.path
    if options.multi_label and not rule.multi_label:
        raise DactyloError(f"This model gives one label a text. Leave out {arg('multi_label')}.")
    separator = options.multi_label or rule.multi_label
    known_keys = set(map(label_key, rule.labels))

    # A first pass, so that the wrong column or separator is refused before the model runs.
    counts = Counter(
        label.strip()
        for row in source.table.rows()
        for label in split_labels(row[source.label or 0], separator)
    )
    unknown = [label for label, _ in counts.most_common() if label_key(label) not in known_keys]
    if unknown and len(unknown) == len(counts):
        raise DactyloError(
            f"{path} has labels such as {unknown[0][:60]!r}, and none of the model's, such as "
            f"{rule.labels[0]!r}. Check {arg('label_column')}."
        )
    if unknown and separator and (mark := guess_separator([*unknown, *rule.labels])):
        raise DactyloError(
            f"{path} seems to join its labels with {mark!r}. Use {arg('multi_label', mark)}."
        )
    if unknown:
        logger.warning(
            f"{path} has {pluralize(len(unknown), 'label')} that the model never saw, such as "
            f"{unknown[0]!r}, in {pluralize(sum(counts[label] for label in unknown), 'row')}. "
            "They are scored as wrong."
        )
    yield from match_label_spelling(iter_examples(source, separator), rule)


def match_label_spelling(examples: Iterable[Example], rule: DecisionRule) -> Iterator[Example]:
    """Respell labels as the model does. An unknown label keeps its first spelling."""
    spellings = {label_key(label): label for label in rule.labels}
    for text, labels in examples:
        respelled = (spellings.setdefault(label_key(label), label.strip()) for label in labels)
        yield Example(text, tuple(respelled))
