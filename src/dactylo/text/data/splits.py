"""Stratified splits and samples of labelled rows.

Duplicate texts stay on the same side of a split, since a leaked copy would inflate the score.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from dactylo.text.data.examples import Example

FOLDS = 5


def hold_out(
    examples: Sequence[Example], share: float, seed: int
) -> tuple[list[Example], list[Example]]:
    """Return a stratified split as `(train, valid)`. Every label keeps a row to train on."""
    remaining = Counter(label for example in examples for label in example.labels)
    train: list[Example] = []
    valid: list[Example] = []
    quota = 0.0  # rows still to hold out: it carries over, so that rare labels add up to a share
    for stratum in _strata(examples, seed):
        quota += share * sum(map(len, stratum))
        for rows in stratum:
            group = [examples[row] for row in rows]
            if quota >= len(group) / 2 and _take(group, remaining):
                valid += group
                quota -= len(group)
            else:
                train += group
        quota = min(quota, 1.0)
    return (train, valid) if train else (valid, train)


def _take(group: Sequence[Example], remaining: Counter[str]) -> bool:
    """Subtract a group's labels from the `remaining` rows, unless that would leave a label none."""
    taken = Counter(label for example in group for label in example.labels)
    if can_spare := all(remaining[label] > count for label, count in taken.items()):
        remaining.subtract(taken)
    return can_spare


def stratified_folds(examples: Sequence[Example], seed: int, lone: bool = False) -> list[list[int]]:
    """Deal the rows' indices into up to `FOLDS` folds, for cross-validation.

    The only text of a label is left out, as a model fitted without it cannot know that label.
    `lone` deals those too.
    """
    strata = (stratum for stratum in _strata(examples, seed) if lone or len(stratum) > 1)
    groups = [group for stratum in strata for group in stratum]
    count = min(FOLDS, len(groups)) if len(groups) > 1 else 0
    return [[row for group in groups[fold::count] for row in group] for fold in range(count)]


def sample_by_label(examples: Sequence[Example], per_label: int, seed: int) -> list[list[int]]:
    """Draw up to `per_label` rows of each label. Each list of indices adds one more of each."""
    rounds: list[list[int]] = [[] for _ in range(per_label)]
    taken: Counter[str] = Counter()
    for row in random.Random(seed).sample(range(len(examples)), len(examples)):
        labels = examples[row].labels or ("",)
        if (fewest := min(taken[label] for label in labels)) < per_label:
            rounds[fewest].append(row)
            taken.update(labels)
    return [rows for rows in rounds if rows]


def text_key(text: str) -> str:
    """Normalize a text, so that case and spacing do not hide a duplicate."""
    return " ".join(text.casefold().split())


def _strata(examples: Sequence[Example], seed: int) -> list[list[list[int]]]:
    """Group the indices of duplicate texts, and return shuffled groups for each rarest label."""
    groups = defaultdict(list)
    for row, example in enumerate(examples):
        groups[text_key(example.text)].append(row)
    counts = Counter(label for example in examples for label in example.labels)
    strata = defaultdict(list)
    rarest = cache(lambda labels: min(labels, key=counts.__getitem__, default=""))
    for group in groups.values():
        labels = examples[group[0]].labels
        if len(group) > 1:
            labels = tuple(label for row in group for label in examples[row].labels)
        strata[rarest(labels)].append(group)
    rng = random.Random(seed)
    for stratum in strata.values():
        rng.shuffle(stratum)
    return list(strata.values())
