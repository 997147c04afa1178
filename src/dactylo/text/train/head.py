"""Fitting a linear head to a backbone's frozen features, and calibrating a model's logits.

`HeadFitter` fits every head: a linear probe's, a few-label model's, and the one that `review` asks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dactylo.progress import progress
from dactylo.text.data.examples import Example, label_matrix
from dactylo.text.decide import DecisionRule, Matrix, RuleT, tune_thresholds
from dactylo.text.metrics import compute_metrics
from dactylo.text.models.model import Centroids, TextModel
from dactylo.text.results import TextEvaluation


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


def _minimize_lbfgs(loss: Callable[[], Tensor], parameters: Sequence[Tensor], steps: int) -> None:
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


class Head(NamedTuple):
    """A linear classifier: `weight` is `[labels, width]`, and `bias` is `[labels]`."""

    weight: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        """Map `[rows, width]` to logits `[rows, labels]`."""
        return features @ self.weight.T + self.bias


class FeatureRows(NamedTuple):
    """Features `[rows, width]`, soft or hard targets `[rows, labels]`, and weights `[rows]`."""

    features: Tensor
    targets: Tensor
    weights: Tensor

    @classmethod
    def of(cls, features: Tensor, targets: Tensor, weight: float = 1.0) -> "FeatureRows":
        return cls(features, targets, torch.full((len(features),), weight))

    @classmethod
    def join(cls, *parts: "FeatureRows") -> "FeatureRows":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, index: Tensor | slice | list[int]) -> "FeatureRows":
        return FeatureRows(*(each[index] for each in self))

    @property
    def membership(self) -> Tensor:
        """The weight that each row gives each label, `[rows, labels]`."""
        return self.targets * self.weights[:, None]


def base_rate_head(rule: DecisionRule, rows: FeatureRows) -> Head:
    """Return the head that gives every text each label's frequency."""
    frequencies = (rows.membership.sum(dim=0) + 0.5) / (rows.weights.sum() + 1)
    bias = frequencies.logit() if rule.multi_label else frequencies.log()
    return Head(torch.zeros(len(bias), rows.features.shape[1]), bias)


_LBFGS_STEPS = 40


def fit_logistic(
    rule: DecisionRule, rows: FeatureRows, penalty: float, prior: Head, start: Head | None = None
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

    _minimize_lbfgs(loss, [weight.requires_grad_(), bias.requires_grad_()], steps=_LBFGS_STEPS)
    return Head(prior.weight + weight.detach(), prior.bias + bias.detach())


def standardization(features: Tensor, are_few: bool) -> tuple[Tensor, Tensor]:
    """Return each channel's mean and scale, both `[width]`.

    A multiple of the median variance is added to each channel's, which keeps one that is nearly
    constant from being amplified. Few rows are trusted only to show the channels that are huge.
    """
    smoothing, mean = 8 if are_few else 0.1, features.mean(dim=0)
    variance = (features - mean).square().mean(dim=0)
    std = (variance + smoothing * variance.median() + 1e-8).sqrt()
    return mean, std / (1 + smoothing) ** 0.5 if are_few else std


class HeadFit(NamedTuple):
    head: Head
    rows: FeatureRows
    """All that it was fitted to."""


class OutOfFold(NamedTuple):
    """What heads that never saw some rows say of them, in the order of the folds."""

    logits: Tensor
    """`[rows, labels]`."""
    similarity: Tensor
    """`[rows]`: the cosine to the nearest centroid."""


@dataclass(frozen=True)
class HeadFitter:
    """Fits heads to some of the labelled rows, whose features are standardized."""

    rule: DecisionRule
    labelled: FeatureRows
    penalty: float
    origin: Tensor | float = 0.0
    """As `TextModel.origin`."""
    max_rows: int | None = None

    def fit(self, indices: Sequence[int]) -> HeadFit:
        """Fit a head to the rows at `indices`, or to the first `max_rows` of them."""
        rows = self.labelled.take(list(indices[: self.max_rows]))
        return HeadFit(
            fit_logistic(self.rule, rows, self.penalty, base_rate_head(self.rule, rows)), rows
        )

    def centroids(self, fit: HeadFit) -> Centroids:
        return Centroids.fit(fit.rows.features + self.origin, fit.rows.membership)

    def cross_validate(self, training: Sequence[int], folds: Sequence[Sequence[int]]) -> OutOfFold:
        """Hold each fold out of `training` in turn, and score its rows."""
        results = [(torch.zeros(0, len(self.rule.labels)), torch.zeros(0))]
        with progress("Cross-validating") as advance:
            for done, fold in enumerate(folds, 1):
                held_out, features = set(fold), self.labelled.features[list(fold)]
                fit = self.fit([index for index in training if index not in held_out])
                results.append((fit.head(features), self.centroids(fit)(features + self.origin)))
                advance(done / len(folds), "")
        return OutOfFold(*map(torch.cat, zip(*results, strict=True)))


_PROBE_PENALTIES = (0.04, 0.2, 1.0)
_PROBE_HELD_OUT_SHARE = 0.2


def fit_linear_probe(model: TextModel, rule: DecisionRule, features: Tensor, truth: Tensor) -> None:
    """Set a model's head before fine-tuning, with the penalty that held-out rows favour.

    A random head would send large, meaningless gradients into the pretrained weights. `features`
    is `[texts, width]` and `truth` is `[texts, labels]`. The rows must be shuffled.
    """
    centre, spread = standardization(features, are_few=False)
    rows, indices = FeatureRows.of((features - centre) / spread, truth), range(len(truth))
    fold = indices[: int(_PROBE_HELD_OUT_SHARE * len(indices))]

    def held_out_loss(fitter: HeadFitter) -> float:
        return log_loss(
            rule, fitter.cross_validate(indices, [fold]).logits, truth[: len(fold)]
        ).item()

    best = min((HeadFitter(rule, rows, each) for each in _PROBE_PENALTIES), key=held_out_loss)
    weight, bias = best.fit(indices).head
    fitted = {"centre": centre, "spread": spread, "head.weight": weight, "head.bias": bias}
    model.load_state_dict(fitted, strict=False)


_PRIOR_STRENGTH = 2
"""An L2 pull towards no calibration, so that a few rows, all correct, do not imply certainty."""
_CALIBRATION_STEPS = 50


def fit_calibration(
    rule: RuleT, logits: Matrix, examples: Sequence[Example], soft: Matrix | None = None
) -> RuleT:
    """Return a copy of `rule` with its temperature, shifts and thresholds fitted to `examples`.

    This is temperature scaling, plus a bias for each label that has a threshold (Platt scaling).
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

    _minimize_lbfgs(loss, [log_scale, shift], steps=_CALIBRATION_STEPS)
    shifts = dict(compress(zip(rule.labels, shift.tolist(), strict=True), has_shift))
    rule = rule.model_copy(update={"scale": log_scale.exp().item(), "shifts": shifts})
    return tune_thresholds(rule, rule.scores(logits), label_matrix(rule, examples))


def score_logits(rule: DecisionRule, logits: Matrix, examples: Sequence[Example]) -> TextEvaluation:
    """Compute the metrics of logits `[examples, labels]`, without intervals or curves."""
    predicted = rule.names(rule.choose(rule.scores(logits)))
    truth = (example.labels for example in examples)
    return compute_metrics(zip(truth, predicted, strict=True), rule.positive)
