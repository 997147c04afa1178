"""Fitting a head to few labelled rows, with the help of label names and unlabelled texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from dactylo.text.calibration import DecisionRule
from dactylo.text.models.centroids import Centroids
from dactylo.text.train.logistic import Head, Rows, base_rate_head, fit_logistic
from dactylo.text.train.loss import log_loss
from dactylo.text.train.propagation import NeighbourGraph
from dactylo.text.train.replay import Replay

NAME_WEIGHT = 3.0
"""A label's name counts as this many rows."""
_UNLABELLED_WEIGHT = 0.25
_PENALTY = 0.04
_SELF_TRAINING_PENALTY = 0.015
_SHIFT_PRIOR_ROWS = 5

# One for each round of self-training. Names alone are a poor start, so neighbours count for more.
_NEIGHBOUR_SHARES = (0.7,)
_ZERO_SHOT_NEIGHBOUR_SHARES = (0.85, 0.85)


class Help(NamedTuple):
    """What a head learns from besides the labelled rows."""

    names: bool = False
    unlabelled: bool = False


class Fit(NamedTuple):
    head: Head
    centroids: Centroids
    pseudo_labels: Tensor | None
    """`[unlabelled texts, labels]`, if they were used."""
    loss: float
    """The mean cross-entropy on all that it was fitted to."""


class OutOfFold(NamedTuple):
    """What heads that never saw some rows say of them, in the order of the folds."""

    logits: Tensor
    """`[rows, labels]`."""
    similarity: Tensor
    """`[rows]`: the cosine to the nearest centroid."""


@dataclass(frozen=True)
class HeadLearner:
    """Fits heads on subsets of the labelled rows. All features are standardized."""

    rule: DecisionRule
    labelled: Rows
    names: Rows
    """One row for each label whose name or description says something."""
    unlabelled: Tensor
    """`[texts, width]`."""
    origin: Tensor
    """`[width]`: as `TextModel.origin`."""
    zero_shot: Head | None = None
    """The head to start from if no row is labelled."""
    replay: Replay | None = None

    def fit(self, indices: Sequence[int], using: Help) -> Fit:
        """Fit a head and centroids to some of the labelled rows."""
        rows = self.labelled.take(list(indices))
        rows = Rows.join(rows, self._name_rows(rows, using.names))
        if self.replay:
            rows = Rows.join(self.replay.balance(rows), self.replay.rows)
        head = self.zero_shot or self._fit(rows, _PENALTY)
        targets, known = None, rows
        shares = _ZERO_SHOT_NEIGHBOUR_SHARES if self.zero_shot else _NEIGHBOUR_SHARES
        for share in shares if using.unlabelled else ():
            scores = head(self.unlabelled).softmax(dim=1)
            targets = self._graph.pseudo_labels(scores, known.membership.sum(dim=0), share)
            rows = Rows.join(known, Rows.of(self.unlabelled, targets, _UNLABELLED_WEIGHT))
            head = self._fit(rows, _SELF_TRAINING_PENALTY, start=head)
        loss = log_loss(self.rule, head(rows.features), rows.targets, rows.weights)
        centroids = Centroids.fit(rows.features + self.origin, rows.membership)
        return Fit(head, centroids, targets, float(loss / rows.weights.sum()))

    def choose_help(
        self, training: Sequence[int], folds: Sequence[Sequence[int]]
    ) -> tuple[Help, OutOfFold | None]:
        """Use the names and then the unlabelled texts, unless held-out rows show that they harm.

        Each fold is held out of `training` in turn. Also returns the result of the choice on them.
        """
        available = Help(len(self.names.features) > 0, len(self.unlabelled) > 0)
        if not folds:
            return available, None
        truth = self.labelled.targets[[row for fold in folds for row in fold]]
        using = Help()
        best = self._cross_validate(training, folds, using)
        for name in (name for name in Help._fields if getattr(available, name)):
            trial = using._replace(**{name: True})
            result = self._cross_validate(training, folds, trial)
            if not _is_worse(result.logits, best.logits, truth):
                using, best = trial, result
        return using, best

    @cached_property
    def _graph(self) -> NeighbourGraph:
        return NeighbourGraph(self.unlabelled + self.origin)

    def _cross_validate(
        self, training: Sequence[int], folds: Sequence[Sequence[int]], using: Help
    ) -> OutOfFold:
        results = []
        for fold in folds:
            head, centroids, *_ = self.fit(sorted({*training} - {*fold}), using)
            features = self.labelled.features[list(fold)]
            results.append((head(features), centroids(features + self.origin)))
        return OutOfFold(*map(torch.cat, zip(*results, strict=True)))

    def _name_rows(self, rows: Rows, everywhere: bool) -> Rows:
        """Return all the names as rows, or only those of the labels that have no other row."""
        names = self.names
        if len(rows.features) and len(names.features) > 1 and not self.replay:
            # Names are not sentences. Moved among the rows, they teach the topic and not the style.
            trust = len(rows.features) / (len(rows.features) + _SHIFT_PRIOR_ROWS)
            shift = trust * (rows.features.mean(dim=0) - names.features.mean(dim=0))
            names = names._replace(features=names.features + shift)
        return names if everywhere else names.take(names.targets @ rows.targets.sum(dim=0) == 0)

    def _fit(self, rows: Rows, penalty: float, start: Head | None = None) -> Head:
        if self.replay:
            prior = self.replay.head
        else:
            prior = base_rate_head(self.rule, rows)
            if not self.rule.multi_label:  # a few rows' frequencies would starve the rare labels
                prior = prior._replace(bias=torch.zeros_like(prior.bias))
        head = fit_logistic(self.rule, rows, penalty, prior, start)
        if self.replay and self.rule.multi_label:
            # Nobody says that the new rows lack an old label that the table never mentions.
            unmentioned = ~self.labelled.targets.any(dim=0)
            unmentioned[self.replay.num_old :] = False
            head.weight[unmentioned], head.bias[unmentioned] = (x[unmentioned] for x in prior)
        return head


def _is_worse(logits: Tensor, other: Tensor, truth: Tensor) -> bool:
    """Return whether `logits` rank the true labels worse than `other`, by over a standard error.

    All are `[rows, labels]`. Every label counts alike. The reciprocal rank needs no calibration,
    and is less noisy than accuracy.
    """

    def reciprocal_ranks(values: Tensor) -> Tensor:
        ranks = 1 + values.argsort(dim=1, descending=True).argsort(dim=1)
        return (truth / truth.sum(dim=0).clamp(min=1) / ranks).sum(dim=1)

    gains = reciprocal_ranks(logits) - reciprocal_ranks(other)
    return bool(gains.mean() < -gains.std(correction=0) / len(gains) ** 0.5)
