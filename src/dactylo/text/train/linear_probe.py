"""A linear probe: fitting the head on a frozen backbone's features before fine-tuning.

A random head would send large, meaningless gradients into the pretrained weights.
"""

import torch
from torch import Tensor

from dactylo.text.calibration import DecisionRule
from dactylo.text.models.model import TextModel
from dactylo.text.train.loss import log_loss, minimize_lbfgs

_L2_PENALTIES = (1.0, 0.2, 0.04)
"""The strengths to try, strongest first. Each is multiplied by the number of features."""
_HOLDOUT_DIVISOR = 5
"""One row in this many is held out to choose the penalty."""
_LBFGS_STEPS = 40


def fit_head(model: TextModel, rule: DecisionRule, features: Tensor, truth: Tensor) -> None:
    """Set the model's head and feature standardization by L2-regularized logistic regression.

    `features` is `[texts, width]` and `truth` is `[texts, labels]`. The rows must be shuffled.
    """
    mean = features.mean(dim=0)
    variance = (features - mean).square().mean(dim=0)
    # The added variance keeps a nearly constant channel from being amplified.
    std = (variance + variance.median() / 10 + 1e-8).sqrt()
    x = (features - mean) / std
    weight = torch.zeros(truth.shape[1], x.shape[1], requires_grad=True)
    frequencies = (truth.sum(dim=0) + 0.5) / (len(x) + 1)
    prior = frequencies.logit() if rule.multi_label else frequencies.log()
    bias = torch.zeros_like(prior, requires_grad=True)

    def loss(rows: slice) -> Tensor:
        return log_loss(rule, x[rows] @ weight.T + prior + bias, truth[rows])

    def fit(rows: slice, penalty: float) -> None:
        def penalised() -> Tensor:
            l2 = penalty * x.shape[1] * weight.square().sum() + bias.square().sum()
            return (loss(rows) + l2 / 2) / len(x)

        minimize_lbfgs(penalised, [weight, bias], steps=_LBFGS_STEPS)

    held_out, losses = len(x) // _HOLDOUT_DIVISOR, {}
    for penalty in _L2_PENALTIES:
        fit(slice(held_out, None), penalty)
        losses[penalty] = loss(slice(held_out)).item()
    best_penalty = min(reversed(losses), key=losses.__getitem__)  # the weakest, in a tie
    fit(slice(None), best_penalty)
    fitted = {"centre": mean, "spread": std, "head.weight": weight, "head.bias": prior + bias}
    model.load_state_dict(fitted, strict=False)
