"""Tunes thresholds on held-out rows."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from dactylo.text.decision import Decision, Matrix
from dactylo.text.examples import Example, truth_of

DecisionT = TypeVar("DecisionT", bound=Decision)


def with_best_thresholds(
    decision: DecisionT, scores: Matrix, examples: Sequence[Example]
) -> DecisionT:
    """`scores` are calibrated, `[examples, labels]`."""
    columns = zip(decision.labels, scores.T, truth_of(decision, examples).T, strict=True)
    wanted = decision.thresholded
    thresholds = {name: _best(*pair) for name, *pair in columns if name in wanted}
    return decision.model_copy(update={"thresholds": thresholds})


def _best(scores: Matrix, truth: np.ndarray) -> float:
    """The threshold with the best F1 for one label.

    A rare label's few rows would put it anywhere. So each row counts half as what it is, and
    half as what its score expects.
    """
    if not truth.any():
        return 0.5
    order = np.argsort(-scores)
    ranked, worth = scores[order], (scores[order] + truth[order]) / 2
    f1 = 2 * worth.cumsum() / (np.arange(1, len(worth) + 1) + worth.sum())
    below = np.append(ranked[1:], 0)
    last = np.where(ranked > below, f1, 0).argmax()  # no threshold parts equal scores
    return float((ranked[last] + below[last]) / 2)
