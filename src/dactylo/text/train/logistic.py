"""L2-regularized logistic regression on frozen features."""

from typing import NamedTuple

import torch
from torch import Tensor

from dactylo.text.calibration import DecisionRule
from dactylo.text.train.loss import log_loss, minimize_lbfgs

_LBFGS_STEPS = 40


class Head(NamedTuple):
    """A linear classifier: `weight` is `[labels, width]`, and `bias` is `[labels]`."""

    weight: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        """Map `[rows, width]` to logits `[rows, labels]`."""
        return features @ self.weight.T + self.bias


class Rows(NamedTuple):
    """Features `[rows, width]`, soft or hard targets `[rows, labels]`, and weights `[rows]`."""

    features: Tensor
    targets: Tensor
    weights: Tensor

    @classmethod
    def of(cls, features: Tensor, targets: Tensor, weight: float = 1.0) -> "Rows":
        return cls(features, targets, torch.full((len(features),), weight))

    @classmethod
    def join(cls, *parts: "Rows") -> "Rows":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, index: Tensor | slice | list[int]) -> "Rows":
        return Rows(*(each[index] for each in self))

    @property
    def membership(self) -> Tensor:
        """The weight that each row gives each label, `[rows, labels]`."""
        return self.targets * self.weights[:, None]


def base_rate_head(rule: DecisionRule, rows: Rows) -> Head:
    """Return the head that gives every text each label's frequency."""
    frequencies = (rows.membership.sum(dim=0) + 0.5) / (rows.weights.sum() + 1)
    bias = frequencies.logit() if rule.multi_label else frequencies.log()
    return Head(torch.zeros(len(bias), rows.features.shape[1]), bias)


def fit_logistic(
    rule: DecisionRule, rows: Rows, penalty: float, prior: Head, start: Head | None = None
) -> Head:
    """Fit a head that `penalty` pulls towards `prior`. The search begins at `start`, or there.

    The features should be standardized. The penalty is multiplied by their number.
    """
    start = start or prior
    weight, bias = (start.weight - prior.weight), (start.bias - prior.bias)
    prior_logits, width = prior(rows.features), rows.features.shape[1]

    def loss() -> Tensor:
        logits = prior_logits + Head(weight, bias)(rows.features)
        l2 = penalty * width * weight.square().sum() + bias.square().sum()
        return (log_loss(rule, logits, rows.targets, rows.weights) + l2 / 2) / rows.weights.sum()

    minimize_lbfgs(loss, [weight.requires_grad_(), bias.requires_grad_()], steps=_LBFGS_STEPS)
    return Head(prior.weight + weight.detach(), prior.bias + bias.detach())


def standardization(features: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """Return each channel's mean and scale, both `[width]`.

    `smoothing` times the median variance is added to each channel's, which keeps one that is nearly
    constant from being amplified.
    """
    mean = features.mean(dim=0)
    variance = (features - mean).square().mean(dim=0)
    return mean, (variance + smoothing * variance.median() + 1e-8).sqrt()


def few_row_standardization(features: Tensor) -> tuple[Tensor, Tensor]:
    """Like `standardization`, but it trusts few rows only to show the channels that are huge."""
    smoothing = 8
    mean, std = standardization(features, smoothing)
    return mean, std / (1 + smoothing) ** 0.5
