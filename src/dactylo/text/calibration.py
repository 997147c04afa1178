"""From a network's logits to calibrated scores, and from scores to labels."""

from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from dactylo.text.metrics import f1_score

Matrix = NDArray[np.floating]


class DecisionRule(BaseModel):
    """A model's labels, and how it chooses among them."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    labels: tuple[str, ...] = Field(min_length=2)
    multi_label: str | None = None
    """The mark between a row's labels, in a task that allows several."""
    positive: str | None = None
    """The label to find, in a binary task."""
    thresholds: dict[str, float] = {}
    """The score from which a label is given: the positive one's, or each of several."""
    scale: float = Field(1.0, gt=0, lt=1e6)
    shifts: dict[str, float] = {}
    """Calibration: the scores come from `scale * logit + shift`."""

    @model_validator(mode="after")
    def _names_its_own_labels(self) -> Self:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("a label is listed twice")
        named = {*self.thresholds, *self.shifts, self.positive or self.labels[0]}
        if unknown := named - set(self.labels):
            raise ValueError(f"{min(unknown)!r} is not one of the labels")
        return self

    @property
    def thresholded(self) -> frozenset[str]:
        """The labels that have a threshold."""
        return frozenset(self.labels if self.multi_label else filter(None, [self.positive]))

    def names(self, chosen: NDArray[np.bool_]) -> list[list[str]]:
        """Each text's labels, from what `choose` gives."""
        return [[self.labels[place] for place in np.flatnonzero(row)] for row in chosen]

    def scores(self, logits: Matrix) -> Matrix:
        """Probabilities `[texts, labels]`, which sum to 1 unless several labels may apply."""
        shifts = np.array([self.shifts.get(label, 0.0) for label in self.labels])
        calibrated = self.scale * logits.astype(np.float64) + shifts
        if self.multi_label:
            total = np.logaddexp(0, calibrated)
        else:
            total = np.logaddexp.reduce(calibrated, axis=1, keepdims=True)
        scores: Matrix = np.exp(calibrated - total)
        return scores

    def choose(self, scores: Matrix, threshold: float | None = None) -> NDArray[np.bool_]:
        """Which labels each text gets, `[texts, labels]`.

        `threshold` replaces the stored ones. A multi-class task has none, and gives no label to
        a text whose best score is below it.
        """
        stored = np.array([self.thresholds.get(label, 0.5) for label in self.labels])
        passed = scores >= (stored if threshold is None else threshold)
        if self.multi_label:
            return passed
        places = np.arange(len(self.labels))
        if self.positive:
            positive = self.labels.index(self.positive)
            return np.asarray(passed[:, [positive]] == (places == positive))
        best = np.asarray(scores.argmax(axis=1)[:, None] == places)
        return best if threshold is None else best & passed


RuleT = TypeVar("RuleT", bound=DecisionRule)


def tune_thresholds(rule: RuleT, scores: Matrix, truth: NDArray[np.bool_]) -> RuleT:
    """Set each threshold for the best F1. Calibrated `scores` and `truth` are `[texts, labels]`."""
    columns = zip(rule.labels, scores.T, truth.T, strict=True)
    wanted = rule.thresholded
    thresholds = {name: _best_threshold(*pair) for name, *pair in columns if name in wanted}
    return rule.model_copy(update={"thresholds": thresholds})


def _best_threshold(scores: Matrix, truth: np.ndarray) -> float:
    """The threshold with the best F1 for one label.

    A rare label's few rows would put it anywhere. So each row counts half as what it is, and
    half as what its score expects.
    """
    if not truth.any():
        return 0.5
    order = np.argsort(-scores)
    ranked, worth = scores[order], (scores[order] + truth[order]) / 2
    f1 = f1_score(worth.cumsum(), worth.sum(), np.arange(1, len(worth) + 1))
    below = np.append(ranked[1:], 0)
    last = np.where(ranked > below, f1, 0).argmax()  # no threshold parts equal scores
    return float((ranked[last] + below[last]) / 2)
