"""The classification loss, and a solver for the small convex fits that use it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from dactylo.text.calibration import DecisionRule
from dactylo.text.data.examples import Example, label_matrix


def target_matrix(rule: DecisionRule, examples: Sequence[Example]) -> Tensor:
    """Return multi-hot float targets, `[examples, labels]`."""
    return torch.from_numpy(label_matrix(rule, examples)).float()


def log_loss(
    rule: DecisionRule, logits: Tensor, truth: Tensor, weights: Tensor | None = None
) -> Tensor:
    """Return the cross-entropy of logits `[texts, labels]`, summed with `weights` `[texts]`."""
    weights = None if weights is None else weights[:, None]
    if rule.multi_label:
        return F.binary_cross_entropy_with_logits(logits, truth, weights, reduction="sum")
    return F.cross_entropy(logits, truth if weights is None else truth * weights, reduction="sum")


def minimize_lbfgs(loss: Callable[[], Tensor], parameters: Sequence[Tensor], steps: int) -> None:
    """Minimize a smooth, convex loss with L-BFGS, updating `parameters` in place."""
    optimizer = torch.optim.LBFGS(
        parameters, max_iter=steps, history_size=10, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        optimizer.zero_grad()
        value = loss()
        torch.autograd.backward(value)
        return value.detach()

    optimizer.step(closure)  # type: ignore[no-untyped-call]
