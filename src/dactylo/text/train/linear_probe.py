"""Fits the head on a frozen backbone's features, so that fine-tuning starts from a good model.

A random head would send large, meaningless gradients into the pretrained weights.
"""

import torch
from torch import Tensor

from dactylo.text.calibration import DecisionRule
from dactylo.text.models.model import TextModel
from dactylo.text.train.loss import log_loss, minimize_lbfgs

_PENALTIES = (1.0, 0.2, 0.04)
"""L2 strengths to try, for each channel of the features."""


def fit_head(model: TextModel, rule: DecisionRule, features: Tensor, truth: Tensor) -> None:
    """Logistic regression from shuffled `features`, `[texts, width]`, to `[texts, labels]`."""
    centre = features.mean(dim=0)
    variance = (features - centre).square().mean(dim=0)
    spread = (variance + variance.median() / 10 + 1e-8).sqrt()
    x = (features - centre) / spread
    weight = torch.zeros(truth.shape[1], x.shape[1], requires_grad=True)
    shares = (truth.sum(dim=0) + 0.5) / (len(x) + 1)
    prior = shares.logit() if rule.multi_label else shares.log()
    bias = torch.zeros_like(prior, requires_grad=True)

    def loss(rows: slice) -> Tensor:
        return log_loss(rule, x[rows] @ weight.T + prior + bias, truth[rows])

    def fit(rows: slice, penalty: float) -> None:
        def penalised() -> Tensor:
            size = penalty * x.shape[1] * weight.square().sum() + bias.square().sum()
            return (loss(rows) + size / 2) / len(x)

        minimize_lbfgs(penalised, [weight, bias], steps=40)

    spared, losses = len(x) // 5, {}
    for penalty in _PENALTIES:
        fit(slice(spared, None), penalty)
        losses[penalty] = loss(slice(spared)).item()
    fit(slice(None), min(reversed(losses), key=losses.__getitem__))
    fitted = {"centre": centre, "spread": spread, "head.weight": weight, "head.bias": prior + bias}
    model.load_state_dict(fitted, strict=False)
