"""Classification metrics (accuracy, precision, recall and F1), with bootstrap intervals."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from statistics import fmean
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from dactylo.bootstrap import Counts, Interval, bootstrap_intervals, unseen_share, widened
from dactylo.text.results import Baseline, LabelScore, TextEvaluation

Array = NDArray[Any]
Outcome = tuple[tuple[str, ...], tuple[str, ...]]
"""A row's true labels and its predicted labels, both sorted."""


@overload
def f1_score(true_positives: float, actual: float, predicted: float) -> float: ...
@overload
def f1_score(true_positives: Array, actual: Array | float, predicted: Array) -> Array: ...
def f1_score(true_positives: Any, actual: Any, predicted: Any) -> Any:
    """Compute F1 from the counts of actual and predicted positives. It is 0 if both are 0."""
    total = actual + predicted
    return 2 * true_positives / (total + (total == 0))


def outcome(truth: Collection[str], predicted: Collection[str]) -> Outcome:
    return tuple(sorted(set(truth))), tuple(sorted(set(predicted)))


def compute_metrics(
    rows: Iterable[tuple[Collection[str], Collection[str]]], positive: str | None
) -> TextEvaluation:
    """Compute the metrics of one or more rows, each a pair of true and predicted labels."""
    return metrics_from_counts(Counter(outcome(*row) for row in rows), positive)


def metrics_from_counts(outcomes: Counter[Outcome], positive: str | None) -> TextEvaluation:
    """Compute the headline, per-label and baseline metrics from each outcome's row count."""
    actual: Counter[str] = Counter()
    predicted: Counter[str] = Counter()
    hits: Counter[str] = Counter()
    for (truth, guess), rows in outcomes.items():
        actual.update(dict.fromkeys(truth, rows))
        predicted.update(dict.fromkeys(guess, rows))
        hits.update(dict.fromkeys(set(truth) & set(guess), rows))
    count = outcomes.total()
    by_label = {
        label: LabelScore(
            _safe_divide(hits[label], predicted[label]),
            _safe_divide(hits[label], actual[label]),
            f1_score(hits[label], actual[label], predicted[label]),
            actual[label],
            predicted[label] / count,
            predicted[label],
        )
        for label in sorted(actual | predicted, key=lambda label: (-actual[label], label))
    }
    majority = next(iter(by_label), "")

    def accuracy_of_always(*labels: str) -> float:
        return sum(rows for (truth, _), rows in outcomes.items() if truth == labels) / count

    # In a multi-label task, always predicting no label may be the better baseline.
    if accuracy_of_always() > accuracy_of_always(majority):
        majority = ""

    def f1_of_always(label: str) -> float:
        return f1_score(actual[label], actual[label], count)

    return TextEvaluation(
        rows=count,
        accuracy=sum(rows for (truth, guess), rows in outcomes.items() if truth == guess) / count,
        macro_f1=fmean([each.f1 for each in by_label.values()] or [0]),
        micro_f1=f1_score(hits.total(), actual.total(), predicted.total()),
        f1=f1_score(hits[positive], actual[positive], predicted[positive]) if positive else None,
        baseline=Baseline(
            majority,
            max(accuracy_of_always(), accuracy_of_always(majority)),
            _safe_divide(f1_of_always(majority), len(actual)),
            f1_of_always(positive) if positive else None,
        ),
        by_label=by_label,
    )


def coverage_and_precision(outcomes: Counter[Outcome]) -> tuple[float, float]:
    """Return the share of rows that got a label, and the share of those labels that are right."""
    covered = given = right = 0
    for (truth, guess), rows in outcomes.items():
        covered += rows * bool(guess)
        given += rows * len(guess)
        right += rows * len(set(truth) & set(guess))
    return covered / outcomes.total(), _safe_divide(right, given)


def metric_intervals(outcomes: Counter[Outcome], positive: str | None) -> dict[str, Interval]:
    """Bootstrap confidence intervals for the headline metrics, computed on arrays for speed."""
    distinct = sorted(outcomes)  # so that the order of the rows does not move an interval
    labels = {label for truth, guess in distinct for label in truth + guess} | {positive or ""}
    ids = {label: index for index, label in enumerate(sorted(labels))}
    exact = np.array([truth == guess for truth, guess in distinct])

    def counter(labels_by_outcome: Iterable[Iterable[str]]) -> Callable[[Counts], Array]:
        """Make a function from the row count of each outcome to that of each label."""
        pairs = [(i, ids[name]) for i, names in enumerate(labels_by_outcome) for name in names]
        outcome_ids, label_ids = np.array(pairs, np.int64).reshape(-1, 2).T
        return lambda counts: np.bincount(label_ids, counts[outcome_ids], len(ids))

    count_hits = counter(set(truth) & set(guess) for truth, guess in distinct)
    count_actual = counter(truth for truth, _ in distinct)
    count_predicted = counter(guess for _, guess in distinct)

    def metrics(counts: Counts) -> dict[str, float]:
        hits, actual, predicted = count_hits(counts), count_actual(counts), count_predicted(counts)
        f1 = f1_score(hits, actual, predicted)
        return {
            "accuracy": counts[exact].sum() / counts.sum(),
            "macro_f1": _safe_divide(f1.sum(), int(np.count_nonzero(actual + predicted))),
            "micro_f1": f1_score(hits.sum(), actual.sum(), predicted.sum()),
        } | ({"f1": f1[ids[positive]]} if positive else {})

    sizes = np.array([outcomes[each] for each in distinct])
    scores, intervals = metrics(sizes), bootstrap_intervals(sizes, metrics)
    unseen = dict.fromkeys(scores, unseen_share(outcomes.total()))
    # A label's F1 rests only on the rows that have it or were given it.
    involved = (count_actual(sizes) + count_predicted(sizes) - count_hits(sizes)).astype(int)
    if positive:
        unseen["f1"] = unseen_share(involved[ids[positive]])
    if present := involved[involved > 0].tolist():
        unseen["macro_f1"] = max(unseen["macro_f1"], unseen_share(min(present)) / len(present))
    return {name: widened(intervals[name], scores[name], unseen[name]) for name in scores}


def _safe_divide(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
