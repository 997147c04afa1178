"""Calibrates scores and tunes thresholds on held-out rows."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dactylo.text.decision import Decision, Matrix
from dactylo.text.examples import Example
from dactylo.text.results import TextEvaluation
from dactylo.text.score import summarise

DecisionT = TypeVar("DecisionT", bound=Decision)


def targets(decision: Decision, examples: Sequence[Example]) -> Tensor:
    """`[examples, labels]`: 1 where a label applies."""
    places = {label: place for place, label in enumerate(decision.labels)}
    truth = np.zeros((len(examples), len(places)), np.float32)
    for row, example in enumerate(examples):
        truth[row, [places[label] for label in example.labels if label in places]] = 1
    return torch.from_numpy(truth)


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
    decided = decision.labels if decision.multi_label else [decision.positive]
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
    columns = zip(decision.labels, decision.scores(logits).T, truth.numpy().T, strict=True)
    thresholds = {name: best_threshold(*pair) for name, *pair in compress(columns, free)}
    return decision.model_copy(update={"thresholds": thresholds})


def best_threshold(scores: Matrix, truth: Matrix) -> float:
    """The threshold with the best F1 for one label, from its calibrated `scores`.

    A rare label's few rows would put it anywhere. So each row counts half as what it is, and
    half as what its score expects.
    """
    if not truth.any():
        return 0.5
    order = np.argsort(-scores)
    ranked, worth = scores[order], (scores[order] + truth[order]) / 2
    f1 = 2 * worth.cumsum() / (np.arange(1, len(worth) + 1) + worth.sum())
    below = np.append(ranked[1:], 0)
    last = np.where(ranked > below, f1, 0).argmax()  # no threshold parts equal scores
    return float((ranked[last] + below[last]) / 2)


def scored(decision: Decision, logits: Matrix, examples: Sequence[Example]) -> TextEvaluation:
    chosen = decision.choose(decision.scores(logits))
    given = ([decision.labels[place] for place in np.flatnonzero(row)] for row in chosen)
    truth = (example.labels for example in examples)
    return summarise(zip(truth, given, strict=True), decision.positive)


def figures(result: TextEvaluation) -> dict[str, float]:
    """What the history and the manifest keep."""
    kept = {"score": result.score, "accuracy": result.accuracy, "macro_f1": result.macro_f1}
    guessed = {
        "baseline_accuracy": result.baseline.accuracy,
        "baseline_macro_f1": result.baseline.macro_f1,
    }
    return kept | ({} if result.f1 is None else {"f1": result.f1}) | guessed
