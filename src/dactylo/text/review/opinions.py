"""What a head on frozen vectors thinks of a table: of each labelled row, without having seen it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dactylo.progress import progress
from dactylo.text.calibration import DecisionRule, Matrix
from dactylo.text.data.examples import Example
from dactylo.text.data.splits import stratified_folds
from dactylo.text.train.logistic import (
    Head,
    Rows,
    base_rate_head,
    few_row_standardization,
    fit_logistic,
)
from dactylo.text.train.loss import target_matrix
from dactylo.text.train.temperature_scaling import fit_calibration

_PENALTY = 0.3
"""Stronger than for a model, so that the head does not bend towards the wrong labels."""
_MAX_FITTED_SCORES = 5_000_000
"""A limit on the rows times the labels that each head is fitted to."""
_MAX_FITTED_ROWS = 50_000
_MIN_ROWS_PER_LABEL = 5
"""If labels average this many rows, one that has a single row is likely to be a typing error."""


@dataclass(frozen=True)
class Opinions:
    rule: DecisionRule
    """Calibrated on the out-of-fold logits."""
    judged: list[int]
    """The labelled rows that could be cross-validated."""
    scores: Matrix
    """`[judged rows, labels]`, out of fold."""
    unlabelled_scores: Matrix
    """`[unlabelled rows, labels]`."""


def form_opinions(
    rule: DecisionRule, examples: Sequence[Example], labelled: Tensor, unlabelled: Tensor, seed: int
) -> Opinions:
    """Cross-validate a head on the examples' vectors, and apply one to the unlabelled vectors."""
    centre, spread = few_row_standardization(labelled)
    rows = Rows.of((labelled - centre) / spread, target_matrix(rule, examples))
    most = min(_MAX_FITTED_ROWS, _MAX_FITTED_SCORES // len(rule.labels))
    order = random.Random(seed).sample(range(len(examples)), len(examples))

    def fit(without: set[int]) -> Head:
        training = rows.take([row for row in order if row not in without][:most])
        return fit_logistic(rule, training, _PENALTY, base_rate_head(rule, training))

    lone = len(examples) >= _MIN_ROWS_PER_LABEL * len(rule.labels)
    folds, out_of_fold = stratified_folds(examples, seed, lone), [torch.zeros(0, len(rule.labels))]
    with progress("Cross-validating") as advance:
        for done, fold in enumerate(folds, 1):
            out_of_fold.append(fit(without=set(fold))(rows.features[fold]))
            advance(done / len(folds), "")
    judged, logits = [row for fold in folds for row in fold], torch.cat(out_of_fold).numpy()
    if judged:
        rule = fit_calibration(rule, logits, [examples[row] for row in judged])
    unlabelled_logits = logits[:0]
    if len(unlabelled):
        unlabelled_logits = fit(without=set())((unlabelled - centre) / spread).numpy()
    return Opinions(rule, judged, rule.scores(logits), rule.scores(unlabelled_logits))
