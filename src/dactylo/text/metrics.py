"""Scores labels against the truth."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from statistics import fmean
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from dactylo.bootstrap import Counts, Interval, bootstrap_intervals
from dactylo.text.results import Baseline, LabelScore, TextEvaluation

Array = NDArray[Any]
Outcome = tuple[tuple[str, ...], tuple[str, ...]]
"""A row's true labels and those that it was given, both sorted."""


@overload
def f1_score(true_positives: float, actual: float, predicted: float) -> float: ...
@overload
def f1_score(true_positives: Array, actual: Array | float, predicted: Array) -> Array: ...
def f1_score(true_positives: Any, actual: Any, predicted: Any) -> Any:
    """Compute F1 from the counts of actual and predicted positives. It is 0 if both are 0."""
    total = actual + predicted
    return 2 * true_positives / (total + (total == 0))


def outcome(truth: Collection[str], given: Collection[str]) -> Outcome:
    return tuple(sorted(set(truth))), tuple(sorted(set(given)))


def compute_metrics(
    rows: Iterable[tuple[Collection[str], Collection[str]]], positive: str | None
) -> TextEvaluation:
    """Score one or more rows, each its true labels and those that it was given."""
    return metrics_from_counts(Counter(outcome(*row) for row in rows), positive)


def metrics_from_counts(outcomes: Counter[Outcome], positive: str | None) -> TextEvaluation:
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
            safe_divide(right[label], given[label]),
            safe_divide(right[label], true[label]),
            f1_score(right[label], true[label], given[label]),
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
        return f1_score(true[label], true[label], count)

    return TextEvaluation(
        rows=count,
        accuracy=sum(rows for (truth, guess), rows in outcomes.items() if truth == guess) / count,
        macro_f1=fmean([each.f1 for each in by_label.values()] or [0]),
        micro_f1=f1_score(right.total(), true.total(), given.total()),
        f1=f1_score(right[positive], true[positive], given[positive]) if positive else None,
        baseline=Baseline(
            commonest,
            max(accuracy_of_always(), accuracy_of_always(commonest)),
            safe_divide(f1_of_always(commonest), len(true)),
            f1_of_always(positive) if positive else None,
        ),
        by_label=by_label,
    )


def metric_intervals(outcomes: Counter[Outcome], positive: str | None) -> dict[str, Interval]:
    """Bootstrap the headline metrics, which this computes on arrays for speed."""
    kinds = sorted(outcomes)  # so that the order of the rows does not move an interval
    labels = {label for truth, guess in kinds for label in truth + guess} | {positive or ""}
    ids = {label: index for index, label in enumerate(sorted(labels))}
    exact = np.array([truth == guess for truth, guess in kinds])

    def counter(labels_by_kind: Iterable[Iterable[str]]) -> Callable[[Counts], Array]:
        """Make a function from each kind's number of rows to each label's."""
        pairs = [(kind, ids[label]) for kind, own in enumerate(labels_by_kind) for label in own]
        kind, label = np.array(pairs, np.int64).reshape(-1, 2).T
        return lambda counts: np.bincount(label, counts[kind], len(ids))

    count_hits = counter(set(truth) & set(guess) for truth, guess in kinds)
    count_actual = counter(truth for truth, _ in kinds)
    count_predicted = counter(guess for _, guess in kinds)

    def metrics(counts: Counts) -> dict[str, float]:
        hits, actual, predicted = count_hits(counts), count_actual(counts), count_predicted(counts)
        f1 = f1_score(hits, actual, predicted)
        return {
            "accuracy": counts[exact].sum() / counts.sum(),
            "macro_f1": safe_divide(f1.sum(), int(np.count_nonzero(actual + predicted))),
            "micro_f1": f1_score(hits.sum(), actual.sum(), predicted.sum()),
        } | ({"f1": f1[ids[positive]]} if positive else {})

    return bootstrap_intervals([outcomes[each] for each in kinds], metrics)


def safe_divide(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
