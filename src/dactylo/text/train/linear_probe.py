"""A linear probe: fitting the head on a frozen backbone's features before fine-tuning.

A random head would send large, meaningless gradients into the pretrained weights.
"""

from torch import Tensor

from dactylo.text.calibration import DecisionRule
from dactylo.text.models.model import TextModel
from dactylo.text.train.logistic import Rows, base_rate_head, fit_logistic, standardization
from dactylo.text.train.loss import log_loss

_L2_PENALTIES = (1.0, 0.2, 0.04)
"""The strengths to try, strongest first."""
_HOLDOUT_DIVISOR = 5
"""One row in this many is held out to choose the penalty."""


def fit_head(model: TextModel, rule: DecisionRule, features: Tensor, truth: Tensor) -> None:
    """Set the model's head and feature standardization by L2-regularized logistic regression.

    `features` is `[texts, width]` and `truth` is `[texts, labels]`. The rows must be shuffled.
    """
    mean, std = standardization(features, smoothing=0.1)
    rows = Rows.of((features - mean) / std, truth)
    cut = len(features) // _HOLDOUT_DIVISOR
    held_out, rest = rows.take(slice(cut)), rows.take(slice(cut, None))
    head = prior = base_rate_head(rule, rows)
    losses = {}
    for penalty in _L2_PENALTIES:
        head = fit_logistic(rule, rest, penalty, prior, start=head)
        losses[penalty] = log_loss(rule, head(held_out.features), held_out.targets).item()
    best_penalty = min(reversed(losses), key=losses.__getitem__)  # the weakest, in a tie
    head = fit_logistic(rule, rows, best_penalty, prior, start=head)
    fitted = {"centre": mean, "spread": std, "head.weight": head.weight, "head.bias": head.bias}
    model.load_state_dict(fitted, strict=False)
