"""Scores labels against the truth."""

from collections import Counter
from collections.abc import Collection, Iterable
from statistics import fmean

import numpy as np

from dactylo.bootstrap import Counts, Interval, intervals
from dactylo.text.results import Baseline, LabelScore, TextEvaluation

Outcome = tuple[tuple[str, ...], tuple[str, ...]]
"""A row's true labels and those that it was given, both sorted."""


def outcome(truth: Collection[str], given: Collection[str]) -> Outcome:
    return tuple(sorted(set(truth))), tuple(sorted(set(given)))


def summarise(
    rows: Iterable[tuple[Collection[str], Collection[str]]], positive: str | None
) -> TextEvaluation:
    """Score one or more rows, each its true labels and those that it was given."""
    return summary(Counter(outcome(*row) for row in rows), positive)


def summary(outcomes: Counter[Outcome], positive: str | None) -> TextEvaluation:
    """The headline figures, and each label's."""
    true: Counter[str] = Counter()
    given: Counter[str] = Counter()
    right: Counter[str] = Counter()
    for (truth, guess), rows in outcomes.items():
        true.update(dict.fromkeys(truth, rows))
        given.update(dict.fromkeys(guess, rows))
        right.update(dict.fromkeys(set(truth) & set(guess), rows))
    by_label = {
        label: LabelScore(
            share(right[label], given[label]),
            share(right[label], true[label]),
            share(2 * right[label], true[label] + given[label]),
            true[label],
        )
        for label in sorted(true | given, key=lambda label: (-true[label], label))
    }
    count, commonest = outcomes.total(), next(iter(by_label), "")

    def accuracy_of_always(*labels: str) -> float:
        return sum(rows for (truth, _), rows in outcomes.items() if truth == labels) / count

    if accuracy_of_always() > accuracy_of_always(commonest):
        commonest = ""

    def f1_of_always(label: str) -> float:
        return 2 * true[label] / (true[label] + count)

    return TextEvaluation(
        rows=count,
        accuracy=sum(rows for (truth, guess), rows in outcomes.items() if truth == guess) / count,
        macro_f1=fmean([each.f1 for each in by_label.values()] or [0]),
        micro_f1=share(2 * right.total(), true.total() + given.total()),
        f1=share(2 * right[positive], true[positive] + given[positive]) if positive else None,
        baseline=Baseline(
            commonest,
            max(accuracy_of_always(), accuracy_of_always(commonest)),
            share(f1_of_always(commonest), len(true)),
            f1_of_always(positive) if positive else None,
        ),
        by_label=by_label,
    )


def score_intervals(outcomes: Counter[Outcome], positive: str | None) -> dict[str, Interval]:
    """For the headline figures of `summary`, which this computes again on arrays, for speed."""
    kinds = sorted(outcomes)  # so that the order of the rows does not move an interval
    labels = {label for truth, guess in kinds for label in truth + guess} | {positive or ""}
    places = {label: place for place, label in enumerate(sorted(labels))}
    kind, label, is_right = (
        np.array(
            [
                (at, places[label], label in truth and label in guess)
                for at, (truth, guess) in enumerate(kinds)
                for label in truth + guess
            ],
            np.int64,
        )
        .reshape(-1, 3)
        .T
    )
    exact = np.array([truth == guess for truth, guess in kinds])

    def figures(counts: Counts) -> dict[str, float]:
        # A label's F1 is the share of its mentions, as true or as given, that are in both.
        mentions = np.bincount(label, counts[kind], len(places))
        right = np.bincount(label, counts[kind] * is_right, len(places))
        f1 = right / np.maximum(mentions, 1)
        return {
            "accuracy": counts[exact].sum() / counts.sum(),
            "macro_f1": share(f1.sum(), int(np.count_nonzero(mentions))),
            "micro_f1": share(right.sum(), mentions.sum()),
        } | ({"f1": f1[places[positive]]} if positive else {})

    return intervals([outcomes[each] for each in kinds], figures)


def share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
