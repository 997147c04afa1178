"""The classification loss, and a solver for the small convex fits that use it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from dactylo.text.calibration import DecisionRule
from dactylo.text.data.examples import Example, label_matrix


def target_matrix(rule: DecisionRule, examples: Sequence[Example]) -> Tensor:
    """`[examples, labels]`: 1 where a label applies."""
    return torch.from_numpy(label_matrix(rule, examples)).float()


def log_loss(rule: DecisionRule, logits: Tensor, truth: Tensor) -> Tensor:
    """The negative log-likelihood of `[texts, labels]`, summed over the texts."""
    if rule.multi_label:
        return F.binary_cross_entropy_with_logits(logits, truth, reduction="sum")
    return F.cross_entropy(logits, truth, reduction="sum")


def minimize_lbfgs(loss: Callable[[], Tensor], parameters: Sequence[Tensor], steps: int) -> None:
    """Move `parameters` to the minimum of a smooth, convex loss."""
    search = torch.optim.LBFGS(
        parameters, max_iter=steps, history_size=10, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        search.zero_grad()
        value = loss()
        torch.autograd.backward(value)
        return value.detach()

    search.step(closure)  # type: ignore[no-untyped-call]
