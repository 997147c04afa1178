"""Calibrates scores on held-out rows."""

from collections.abc import Callable, Sequence
from itertools import compress

import torch
from torch import Tensor
from torch.nn import functional as F

from dactylo.text.decision import Decision, Matrix
from dactylo.text.examples import Example, truth_of
from dactylo.text.results import TextEvaluation
from dactylo.text.score import summarise
from dactylo.text.thresholds import DecisionT, with_best_thresholds


def targets(decision: Decision, examples: Sequence[Example]) -> Tensor:
    """`[examples, labels]`: 1 where a label applies."""
    return torch.from_numpy(truth_of(decision, examples)).float()


def log_loss(decision: Decision, logits: Tensor, truth: Tensor) -> Tensor:
    """The negative log-likelihood of `[texts, labels]`, summed over the texts."""
    if decision.multi_label:
        return F.binary_cross_entropy_with_logits(logits, truth, reduction="sum")
    return F.cross_entropy(logits, truth, reduction="sum")


def minimise(loss: Callable[[], Tensor], parameters: Sequence[Tensor], steps: int) -> None:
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


def tuned(decision: DecisionT, logits: Matrix, examples: Sequence[Example]) -> DecisionT:
    """The decision with its calibration and thresholds fitted to these examples."""
    truth = targets(decision, examples)
    decided = decision.thresholded
    free = torch.tensor([label in decided for label in decision.labels])
    raw = torch.tensor(logits, dtype=torch.float32)
    log_scale, shift = (
        torch.zeros(1, requires_grad=True),
        torch.zeros(len(free), requires_grad=True),
    )

    def loss() -> Tensor:
        # The prior keeps a handful of rows, all of them right, from claiming certainty.
        prior = 2 * (log_scale.square().sum() + shift.square().sum())
        return (log_loss(decision, log_scale.exp() * raw + shift * free, truth) + prior) / len(raw)

    minimise(loss, [log_scale, shift], steps=50)
    shifts = dict(compress(zip(decision.labels, shift.tolist(), strict=True), free))
    decision = decision.model_copy(update={"scale": log_scale.exp().item(), "shifts": shifts})
    return with_best_thresholds(decision, decision.scores(logits), examples)


def scored(decision: Decision, logits: Matrix, examples: Sequence[Example]) -> TextEvaluation:
    given = decision.names(decision.choose(decision.scores(logits)))
    truth = (example.labels for example in examples)
    return summarise(zip(truth, given, strict=True), decision.positive)
