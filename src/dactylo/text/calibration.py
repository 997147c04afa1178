"""Calibrated scores from a network's logits, and labels from those scores.

This module applies temperature scaling and tunes the thresholds, without torch. The temperature
itself is fitted in `text/train/temperature_scaling.py`.
"""

from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from dactylo.text.metrics import f1_score

Matrix = NDArray[np.floating]
RuleT = TypeVar("RuleT", bound="DecisionRule")

DEFAULT_THRESHOLD = 0.5


class DecisionRule(BaseModel):
    """A model's labels, with the calibration and the thresholds that choose among them."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    labels: tuple[str, ...] = Field(min_length=2)
    multi_label: str | None = None
    """The separator between a row's labels in a multi-label task, and otherwise None."""
    positive: str | None = None
    """The positive class of a binary task."""
    thresholds: dict[str, float] = {}
    """The lowest score that predicts a label: the positive one, or each in a multi-label task."""
    scale: float = Field(1.0, gt=0, lt=1e6)
    """The inverse of the temperature. A calibrated logit is `scale * logit + shift`."""
    shifts: dict[str, float] = {}
    """The calibration's bias for each label that has a threshold."""

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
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
        """Turn the matrix that `choose` returns into a list of labels for each text."""
        return [[self.labels[index] for index in np.flatnonzero(row)] for row in chosen]

    def scores(self, logits: Matrix) -> Matrix:
        """Return calibrated probabilities `[texts, labels]`: a softmax, or multi-label sigmoids."""
        shifts = np.array([self.shifts.get(label, 0.0) for label in self.labels])
        calibrated = self.scale * logits.astype(np.float64) + shifts
        if self.multi_label:
            log_normalizer = np.logaddexp(0, calibrated)
        else:
            log_normalizer = np.logaddexp.reduce(calibrated, axis=1, keepdims=True)
        scores: Matrix = np.exp(calibrated - log_normalizer)
        return scores

    def choose(self, scores: Matrix, threshold: float | None = None) -> NDArray[np.bool_]:
        """Return which labels each text gets, as booleans `[texts, labels]`.

        `threshold` replaces the stored ones. A multi-class task stores none, and with `threshold`
        a text whose best score is below it gets no label.
        """
        stored = np.array([self.thresholds.get(label, DEFAULT_THRESHOLD) for label in self.labels])
        passed = scores >= (stored if threshold is None else threshold)
        if self.multi_label:
            return passed
        indices = np.arange(len(self.labels))
        if self.positive:
            positive = self.labels.index(self.positive)
            # Choose the positive label where it passes, and the other label where it does not.
            return np.asarray(passed[:, [positive]] == (indices == positive))
        best = np.asarray(scores.argmax(axis=1)[:, None] == indices)
        return best if threshold is None else best & passed

    def confidences(self, scores: Matrix, chosen: NDArray[np.bool_]) -> Matrix:
        """Return the score of each text's label, or of its least certain multi-label decision.

        Both arguments are `[texts, labels]`. A text that has no label gets its highest score.
        """
        if self.multi_label:
            return np.asarray(np.where(chosen, scores, 1 - scores).min(axis=1))
        counted = chosen | ~chosen.any(axis=1, keepdims=True)
        return np.asarray((scores * counted).max(axis=1))


def tune_thresholds(rule: RuleT, scores: Matrix, truth: NDArray[np.bool_]) -> RuleT:
    """Return a copy of `rule` with each threshold tuned for the best F1.

    The calibrated `scores` and `truth` are both `[texts, labels]`.
    """
    columns = zip(rule.labels, scores.T, truth.T, strict=True)
    thresholded = rule.thresholded
    thresholds = {
        label: _best_threshold(label_scores, label_truth)
        for label, label_scores, label_truth in columns
        if label in thresholded
    }
    return rule.model_copy(update={"thresholds": thresholds})


def _best_threshold(scores: Matrix, truth: np.ndarray) -> float:
    """Return the threshold with the best F1 for one label.

    A rare label has too few rows to place it reliably. So F1 is computed on soft targets, each the
    mean of a row's true label and its calibrated score.
    """
    if not truth.any():
        return DEFAULT_THRESHOLD
    order = np.argsort(-scores)
    ranked, targets = scores[order], (scores[order] + truth[order]) / 2
    f1 = f1_score(targets.cumsum(), targets.sum(), np.arange(1, len(targets) + 1))
    next_lower = np.append(ranked[1:], 0)
    best = np.where(ranked > next_lower, f1, 0).argmax()  # a threshold cannot split tied scores
    return float((ranked[best] + next_lower[best]) / 2)
