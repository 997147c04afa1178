"""Calibrates scores on held-out rows."""

from collections.abc import Sequence
from itertools import compress

import torch
from torch import Tensor

from dactylo.text.calibration import DecisionRule, Matrix, RuleT, tune_thresholds
from dactylo.text.data.examples import Example, label_matrix
from dactylo.text.metrics import compute_metrics
from dactylo.text.results import TextEvaluation
from dactylo.text.train.loss import log_loss, minimize_lbfgs, target_matrix


def fit_calibration(rule: RuleT, logits: Matrix, examples: Sequence[Example]) -> RuleT:
    """The decision with its calibration and thresholds fitted to these examples."""
    truth = target_matrix(rule, examples)
    decided = rule.thresholded
    free = torch.tensor([label in decided for label in rule.labels])
    raw = torch.tensor(logits, dtype=torch.float32)
    log_scale, shift = (
        torch.zeros(1, requires_grad=True),
        torch.zeros(len(free), requires_grad=True),
    )

    def loss() -> Tensor:
        # The prior keeps a handful of rows, all of them right, from claiming certainty.
        prior = 2 * (log_scale.square().sum() + shift.square().sum())
        return (log_loss(rule, log_scale.exp() * raw + shift * free, truth) + prior) / len(raw)

    minimize_lbfgs(loss, [log_scale, shift], steps=50)
    shifts = dict(compress(zip(rule.labels, shift.tolist(), strict=True), free))
    rule = rule.model_copy(update={"scale": log_scale.exp().item(), "shifts": shifts})
    return tune_thresholds(rule, rule.scores(logits), label_matrix(rule, examples))


def score_logits(rule: DecisionRule, logits: Matrix, examples: Sequence[Example]) -> TextEvaluation:
    given = rule.names(rule.choose(rule.scores(logits)))
    truth = (example.labels for example in examples)
    return compute_metrics(zip(truth, given, strict=True), rule.positive)
