"""Fitting the calibration on held-out rows. `text/calibration.py` applies it.

This is temperature scaling, plus a bias for each label that has a threshold (Platt scaling).
"""

from collections.abc import Sequence
from itertools import compress

import torch
from torch import Tensor

from dactylo.text.calibration import DecisionRule, Matrix, RuleT, tune_thresholds
from dactylo.text.data.examples import Example, label_matrix
from dactylo.text.metrics import compute_metrics
from dactylo.text.results import TextEvaluation
from dactylo.text.train.loss import log_loss, minimize_lbfgs, target_matrix

_PRIOR_STRENGTH = 2
"""An L2 pull towards no calibration, so that a few rows, all correct, do not imply certainty."""
_LBFGS_STEPS = 50


def fit_calibration(
    rule: RuleT, logits: Matrix, examples: Sequence[Example], soft: Matrix | None = None
) -> RuleT:
    """Return a copy of `rule` with its temperature, shifts and thresholds fitted to `examples`.

    With `soft`, a teacher's scores `[examples, labels]`, the first two are fitted to those.
    """
    truth = target_matrix(rule, examples) if soft is None else torch.from_numpy(soft)
    thresholded = rule.thresholded
    has_shift = torch.tensor([label in thresholded for label in rule.labels])
    raw_logits = torch.tensor(logits, dtype=torch.float32)
    log_scale = torch.zeros(1, requires_grad=True)  # scale is 1 / temperature
    shift = torch.zeros(len(has_shift), requires_grad=True)

    def loss() -> Tensor:
        calibrated = log_scale.exp() * raw_logits + shift * has_shift
        prior = _PRIOR_STRENGTH * (log_scale.square().sum() + shift.square().sum())
        return (log_loss(rule, calibrated, truth) + prior) / len(raw_logits)

    minimize_lbfgs(loss, [log_scale, shift], steps=_LBFGS_STEPS)
    shifts = dict(compress(zip(rule.labels, shift.tolist(), strict=True), has_shift))
    rule = rule.model_copy(update={"scale": log_scale.exp().item(), "shifts": shifts})
    return tune_thresholds(rule, rule.scores(logits), label_matrix(rule, examples))


def score_logits(rule: DecisionRule, logits: Matrix, examples: Sequence[Example]) -> TextEvaluation:
    """Compute the metrics of logits `[examples, labels]`, without intervals or curves."""
    predicted = rule.names(rule.choose(rule.scores(logits)))
    truth = (example.labels for example in examples)
    return compute_metrics(zip(truth, predicted, strict=True), rule.positive)
