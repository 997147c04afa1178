"""Reading the table that is to be reviewed, with the number of each row."""

import random
from dataclasses import dataclass

from dactylo.errors import DactyloError, logger, pluralize
from dactylo.text.calibration import DecisionRule
from dactylo.text.data.columns import TextTable
from dactylo.text.data.examples import Example
from dactylo.text.data.label_set import respell
from dactylo.text.data.splits import text_key

MAX_LABELLED_ROWS = 500_000
_MAX_LABELLED_SCORES = 100_000_000
"""A limit on the labelled rows times the labels, as every score is held in memory."""
_MAX_UNLABELLED_ROWS = 20_000


@dataclass(frozen=True)
class ReviewRows:
    """Rows by their numbers, which count from 1."""

    labelled: dict[int, Example]
    unlabelled: dict[int, str]
    """Distinct and shuffled, without the texts that have a label in another row."""
    rule: DecisionRule | None
    """The labelled rows' task, if they have two labels or more."""


def read_rows(source: TextTable, separator: str | None, seed: int) -> ReviewRows:
    labelled, unlabelled, blank = {}, {}, 0
    for number, row in enumerate(source.table.rows(), 1):
        text, labels = source.text_of(row), source.labels_of(row, separator)
        if not text.strip():
            blank += 1
        elif labels or (separator and source.denies_all_labels(row)):
            labelled[number] = Example(text, labels)
        else:
            unlabelled[number] = text
    name = source.table.source
    if blank:
        logger.warning(f"{name}: skipped {pluralize(blank, 'row')} with a blank text.")
    examples, names = respell(list(labelled.values()), separator, source)
    if len(examples) > (most := min(MAX_LABELLED_ROWS, _MAX_LABELLED_SCORES // max(len(names), 1))):
        raise DactyloError(
            f"{name} has {len(examples):,} labelled rows, and review takes {most:,} with that many "
            "labels. Split it."
        )
    rule = DecisionRule(labels=tuple(names), multi_label=separator) if len(names) > 1 else None
    new = _new_texts(unlabelled, examples, seed)
    return ReviewRows(dict(zip(labelled, examples, strict=True)), new, rule)


def _new_texts(texts: dict[int, str], labelled: list[Example], seed: int) -> dict[int, str]:
    taken = {text_key(example.text) for example in labelled}
    first_rows = {text_key(text): number for number, text in reversed(texts.items())}
    numbers = sorted(number for key, number in first_rows.items() if key not in taken)
    if len(numbers) > _MAX_UNLABELLED_ROWS:
        logger.info(
            f"Choosing among {_MAX_UNLABELLED_ROWS:,} of {len(numbers):,} unlabelled texts."
        )
    sample = random.Random(seed).sample(numbers, min(len(numbers), _MAX_UNLABELLED_ROWS))
    return {number: texts[number] for number in sample}
