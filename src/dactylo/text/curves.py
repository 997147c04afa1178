"""What each threshold would give, counted batch by batch."""

import numpy as np
from numpy.typing import NDArray

from dactylo.text.calibration import DecisionRule, Matrix
from dactylo.text.results import CurvePoint, ThresholdCounts

THRESHOLDS = np.array([0, 1, 2, 5, *range(10, 1000, 10), 995, 998, 999]) / 1000
"""Finer at the ends, where a rare label's threshold and a confident model's scores lie."""


class ThresholdCounter:
    """Counts the labels that `DecisionRule.choose` would give at each of `THRESHOLDS`."""

    def __init__(self, rule: DecisionRule) -> None:
        self._rule = rule
        # Histograms of the scores that decide: each label's, and the highest of each row.
        self._given = np.zeros((len(rule.labels), len(THRESHOLDS)), np.int64)
        self._right = np.zeros_like(self._given)
        self._highest = np.zeros(len(THRESHOLDS), np.int64)

    def add(self, scores: Matrix, truth: NDArray[np.bool_]) -> None:
        """Count a batch. Its calibrated `scores` and `truth` are `[rows, labels]`."""
        rule = self._rule
        if rule.positive:  # its score decides both labels
            scores = np.broadcast_to(scores[:, [rule.labels.index(rule.positive)]], scores.shape)
        candidates = np.ones_like(truth) if rule.thresholded else rule.choose(scores)
        labels, bins = candidates.nonzero()[1], _bins(scores[candidates])
        is_right = truth[candidates]
        np.add.at(self._given, (labels, bins), 1)
        np.add.at(self._right, (labels[is_right], bins[is_right]), 1)
        np.add.at(self._highest, _bins(scores.max(axis=1)), 1)

    def by_label(self) -> ThresholdCounts:
        given, right = (
            dict(zip(self._rule.labels, map(tuple, self._totals(each).tolist()), strict=True))
            for each in (self._given, self._right)
        )
        return ThresholdCounts(tuple(THRESHOLDS.tolist()), given, right)

    def curve(self, actual: int) -> tuple[CurvePoint, ...]:
        """Return the positive label's curve, or that of all labels. Rows have `actual` of them."""
        labels, positive = self._rule.labels, self._rule.positive
        counted = [labels.index(positive)] if positive else slice(None)
        given, right = (_at_or_above(x[counted].sum(axis=0)) for x in (self._given, self._right))
        coverage = _at_or_above(self._highest) / self._highest.sum()
        points = zip(*(each.tolist() for each in (THRESHOLDS, given, right, coverage)), strict=True)
        return tuple(
            CurvePoint.of_counts(threshold, given, right, actual, coverage)
            for threshold, given, right, coverage in points
            if given
        )

    def _totals(self, histograms: NDArray[np.int64]) -> NDArray[np.int64]:
        """Turn each label's histogram into its count at each threshold."""
        totals = _at_or_above(histograms)
        if positive := self._rule.positive:
            other = 1 - self._rule.labels.index(positive)  # it gets the rows below the threshold
            totals[other] = histograms[other].sum() - totals[other]
        return totals


def _bins(scores: Matrix) -> NDArray[np.intp]:
    return np.searchsorted(THRESHOLDS, scores, side="right") - 1


def _at_or_above(histograms: NDArray[np.int64]) -> NDArray[np.int64]:
    return histograms[..., ::-1].cumsum(axis=-1)[..., ::-1]
