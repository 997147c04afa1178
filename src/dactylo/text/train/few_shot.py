"""Fitting a head to few labelled rows, on the frozen backbone. Start at `fit_frozen`.

The head also learns from label names, from unlabelled texts and from an earlier model.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dactylo.errors import logger, pluralize
from dactylo.text.data.examples import Example
from dactylo.text.data.splits import sample_by_label, stratified_folds
from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windower, Windows
from dactylo.text.decide import DecisionRule
from dactylo.text.models.model import TextModel
from dactylo.text.train.features import embed
from dactylo.text.train.head import (
    FeatureRows,
    Head,
    HeadFit,
    HeadFitter,
    OutOfFold,
    base_rate_head,
    fit_logistic,
    log_loss,
    standardization,
    target_matrix,
)

NAME_WEIGHT = 3.0
"""A label's name counts as this many rows."""
_UNLABELLED_WEIGHT = 0.25
_PENALTY = 0.04
_SELF_TRAINING_PENALTY = 0.015
_SHIFT_PRIOR_ROWS = 5

# One for each round of self-training. Names alone are a poor start, so neighbours count for more.
_NEIGHBOUR_SHARES = (0.7,)
_ZERO_SHOT_NEIGHBOUR_SHARES = (0.85, 0.85)


_PAIRS_PER_LABEL = 50
_MAX_PAIRS = 10_000
# For a model without centroids, whose head must stand in for them.
_ASSUMED_ROWS = 10
_ASSUMED_STD = 0.7
_CENTROID_LENGTH = 0.7
"""As a share of the length of the new rows' features."""
_NEW_ROW_SHARE = 0.5
"""Mixed into each sample, so that only texts close to the new rows leave their old label."""


@dataclass(frozen=True)
class ReplayBuffer:
    """What an earlier model knows, without its rows: features drawn around its centroids.

    Its labels are the model's own, followed by the new ones.
    """

    head: Head
    """Its calibrated head. The new labels have no weights yet."""
    rows: FeatureRows
    """Synthetic features with its scores as their targets. They weigh as much as its rows did."""
    num_old: int

    def balance(self, rows: FeatureRows) -> FeatureRows:
        """Weight the rows of each new label to match a typical old label's."""
        typical = self.rows.membership.sum(dim=0)[: self.num_old].median()
        factors = typical / rows.membership.sum(dim=0).clamp(min=1e-6)
        factor = (rows.targets * factors)[:, self.num_old :].sum(dim=1)
        is_new = rows.targets[:, self.num_old :].any(dim=1)
        return rows._replace(weights=torch.where(is_new, factor, 1) * rows.weights)


def _make_replay_buffer(
    model: TextModel, old: DecisionRule, num_labels: int, new_features: Tensor, seed: int
) -> ReplayBuffer:
    """Draw the replay of `model`, which still has the `old` labels."""
    num_old, generator = len(old.labels), torch.Generator().manual_seed(seed)
    shifts = torch.tensor([old.shifts.get(label, 0.0) for label in old.labels])
    head = Head(
        old.scale * model.head.weight.detach(), old.scale * model.head.bias.detach() + shifts
    )
    pairs = max(1, min(_PAIRS_PER_LABEL, _MAX_PAIRS // num_old))
    noise = torch.randn(num_old * pairs, model.encoder.width, generator=generator)
    noise = torch.cat([noise, -noise])  # so that the samples' mean is exactly the centroid
    classes = torch.arange(num_old).repeat(2 * pairs)

    if centroids := model.centroids:
        features = (centroids.means - model.origin)[classes] + centroids.std * noise
        counts = centroids.counts
    else:
        directions = head.weight - (0 if old.multi_label else head.weight.mean(dim=0))
        length = _CENTROID_LENGTH * new_features.norm(dim=1).mean()
        partners = torch.randint(len(new_features), (len(noise),), generator=generator)
        features = length * F.normalize(directions, dim=1)[classes] + _ASSUMED_STD * noise
        features += _NEW_ROW_SHARE * new_features[partners]
        counts = torch.full((num_old,), float(_ASSUMED_ROWS))

    logits, added = head(features), num_labels - num_old
    targets = F.pad(logits.sigmoid() if old.multi_label else logits.softmax(dim=1), (0, added))
    return ReplayBuffer(
        Head(
            F.pad(head.weight, (0, 0, 0, added)),
            F.pad(head.bias, (0, added), value=head.bias.mean().item()),
        ),
        FeatureRows(features, targets, counts[classes] / (2 * pairs)),
        num_old,
    )


_NEIGHBOURS = 7
_SIMILARITY_POWER = 3
"""Makes the closest neighbours count most."""
_ITERATIONS = 10
_SHARPENING = 4
_CHUNK_ROWS = 1024


class NeighbourGraph:
    """Label spreading, on the symmetric graph that joins each text to the most similar ones."""

    def __init__(self, vectors: Tensor) -> None:
        unit, count = F.normalize(vectors, dim=1), len(vectors)
        k = min(_NEIGHBOURS + 1, count)  # the nearest is the text itself
        nearest = [(chunk @ unit.T).topk(k) for chunk in torch.split(unit, _CHUNK_ROWS)]
        similarity, neighbours = (
            torch.cat(each)[:, 1:].flatten() for each in zip(*nearest, strict=True)
        )
        own = torch.arange(count).repeat_interleave(k - 1)
        rows, columns = torch.cat([own, neighbours]), torch.cat([neighbours, own])
        weights = similarity.clamp(min=1e-3).pow(_SIMILARITY_POWER).repeat(2)
        degrees = torch.zeros(count).index_add_(0, rows, weights)
        self._transitions = torch.sparse_coo_tensor(
            torch.stack([rows, columns]),
            weights / degrees[rows],
            (count, count),
            check_invariants=True,
        ).coalesce()

    def pseudo_labels(self, scores: Tensor, frequencies: Tensor, neighbour_share: float) -> Tensor:
        """Turn a head's `scores` into soft targets, both `[texts, labels]`.

        `neighbour_share` is how much of a text's scores come from its neighbours.

        Some labels would attract too many texts. So each label's total is moved halfway, on a log
        scale, to its share of the labelled rows, `frequencies`.
        """
        spread = scores
        for _ in range(_ITERATIONS):
            spread = scores.lerp(self._transitions @ spread, neighbour_share)
        balanced = spread * (frequencies / spread.sum(dim=0).clamp(min=1e-6)).sqrt()
        return (_SHARPENING * balanced.clamp(min=1e-30).log()).softmax(dim=1)


@dataclass(frozen=True, kw_only=True)
class FewShotFitter(HeadFitter):
    """Also learns from label names, unlabelled texts and an earlier model."""

    names: FeatureRows
    """One row for each label whose name or description says something."""
    unlabelled: Tensor
    """`[texts, width]`."""
    neighbours: NeighbourGraph | None
    zero_shot: Head | None
    """The head to start from if no row is labelled."""
    replay: ReplayBuffer | None
    uses_names: bool = False
    uses_unlabelled: bool = False

    def fit(self, indices: Sequence[int]) -> HeadFit:
        """Fit a head. If it uses the unlabelled texts, they are the last of the result's rows."""
        rows = self.labelled.take(list(indices))
        rows = FeatureRows.join(rows, self._name_rows(rows))
        if self.replay:
            rows = FeatureRows.join(self.replay.balance(rows), self.replay.rows)
        head, known = self.zero_shot or self._fit(rows, self.penalty), rows
        if self.uses_unlabelled and self.neighbours:
            for share in _ZERO_SHOT_NEIGHBOUR_SHARES if self.zero_shot else _NEIGHBOUR_SHARES:
                scores = head(self.unlabelled).softmax(dim=1)
                targets = self.neighbours.pseudo_labels(scores, known.membership.sum(dim=0), share)
                rows = FeatureRows.join(
                    known, FeatureRows.of(self.unlabelled, targets, _UNLABELLED_WEIGHT)
                )
                head = self._fit(rows, _SELF_TRAINING_PENALTY, start=head)
        return HeadFit(head, rows)

    def with_useful_sources(
        self, training: Sequence[int], folds: Sequence[Sequence[int]]
    ) -> tuple[Self, OutOfFold | None]:
        """Use the names and then the unlabelled texts, unless held-out rows show that they harm.

        Also returns the choice's result on those rows, if there are any.
        """
        has_names, has_unlabelled = len(self.names.features) > 0, len(self.unlabelled) > 0
        if not folds:
            return replace(self, uses_names=has_names, uses_unlabelled=has_unlabelled), None
        truth = self.labelled.targets[[row for fold in folds for row in fold]]

        def better(best: tuple[Self, OutOfFold], trial: Self) -> tuple[Self, OutOfFold]:
            result = trial.cross_validate(training, folds)
            return best if _is_worse(result.logits, best[1].logits, truth) else (trial, result)

        best = self, self.cross_validate(training, folds)
        if has_names:
            best = better(best, replace(self, uses_names=True))
        return better(best, replace(best[0], uses_unlabelled=True)) if has_unlabelled else best

    def _name_rows(self, rows: FeatureRows) -> FeatureRows:
        """Return all the names as rows, or only those of the labels that have no other row."""
        names = self.names
        if len(rows.features) and len(names.features) > 1 and not self.replay:
            # Names are not sentences. Moved among the rows, they teach the topic and not the style.
            trust = len(rows.features) / (len(rows.features) + _SHIFT_PRIOR_ROWS)
            shift = trust * (rows.features.mean(dim=0) - names.features.mean(dim=0))
            names = names._replace(features=names.features + shift)
        has_no_row = names.targets @ rows.targets.sum(dim=0) == 0
        return names if self.uses_names else names.take(has_no_row)

    def _fit(self, rows: FeatureRows, penalty: float, start: Head | None = None) -> Head:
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


_MAX_UNLABELLED_TOKENS = 400_000
_MAX_CHOOSING_ROWS = 2000
"""The validation rows that decide whether names and unlabelled texts are used."""
_ZERO_SHOT_SCALE = 20
"""The inverse of the temperature with which sentence encoders are trained."""


# The limits on the rows of each kind that a head is fitted to, and on those rows times the labels.
_MAX_FROZEN_ROWS = 20_000
_MAX_FROZEN_SCORES = 20_000_000


def max_frozen_rows(num_labels: int) -> int:
    """Return the most labelled rows, and the most unlabelled ones, that a head is fitted to."""
    return min(_MAX_FROZEN_ROWS, _MAX_FROZEN_SCORES // num_labels)


@dataclass(frozen=True)
class FrozenResult:
    """What `fit_frozen` found, besides the head and the centroids that it left in the model."""

    loss: float
    """The mean cross-entropy on all that the head was fitted to."""
    pseudo_labelled: list[Example]
    examples: list[Example]
    """The rows of `out_of_fold`: those that were cross-validated, or the validation rows."""
    out_of_fold: OutOfFold | None
    record: dict[str, Any]
    """What the manifest stores about it."""


def fit_frozen(
    model: TextModel,
    windower: Windower,
    data: TrainingData,
    old: DecisionRule | None,
    seed: int,
    seconds: float,
) -> FrozenResult:
    """Give `model` a head for the labels of `data`, and leave its encoder as it is.

    `old` has the labels that a trained model knows so far. Unlabelled texts are encoded for at
    most `seconds`.
    """
    train = _sample(data.train, len(data.rule.labels), seed)
    valid, folds = validation_folds(data, train, seed, first_valid=len(train))
    examples = [*train, *valid]
    fitter = _encode(model, windower, data, examples, old, seed, seconds)
    training = range(len(train))
    fitter, out_of_fold = fitter.with_useful_sources(training, folds)
    head, rows = fit = fitter.fit(training)
    model.set_head(*head)
    model.centroids = fitter.centroids(fit)
    _log_sources(fitter, len(data.unlabelled))
    num_used = len(fitter.unlabelled) * fitter.uses_unlabelled
    record = {"names": fitter.uses_names, "unlabelled": num_used}
    if folds and not valid:
        record["folds"] = len(folds)
        logger.info(f"Cross-validated the head on {pluralize(sum(map(len, folds)), 'row')}.")
    held_out = [examples[row] for fold in folds for row in fold]
    loss = log_loss(data.rule, head(rows.features), rows.targets, rows.weights) / rows.weights.sum()
    guesses = rows.targets[len(rows.targets) - num_used :].argmax(dim=1).tolist()
    pseudo_labelled = [
        Example(text, (data.rule.labels[index],))
        for text, index in zip(data.unlabelled, guesses, strict=False)
    ]
    return FrozenResult(float(loss), pseudo_labelled, held_out, out_of_fold, record)


def validation_folds(
    data: TrainingData, train: Sequence[Example], seed: int, first_valid: int
) -> tuple[list[Example], list[list[int]]]:
    """Return a sample of the validation rows, and the folds of row indices to score heads on.

    The sample is one fold, whose indices start at `first_valid`. Without one, the folds have the
    rows of `train` that are new to the model.
    """
    if valid := data.valid[:: 1 + len(data.valid) // _MAX_CHOOSING_ROWS]:
        return valid, [list(range(first_valid, first_valid + len(valid)))]
    is_new = data.seen.are_new(train)
    folds = ([row for row in fold if is_new[row]] for fold in stratified_folds(train, seed))
    return [], list(filter(None, folds))


def _sample(examples: list[Example], num_labels: int, seed: int) -> list[Example]:
    """Return all the rows if a head can be fitted to them quickly, or else some of each label."""
    most = max_frozen_rows(num_labels)
    if len(examples) <= most:
        return examples
    rounds = sample_by_label(examples, max(1, most // num_labels), seed)
    sample = [examples[row] for rows in rounds for row in rows]
    logger.info(f"Fitting the head to {len(sample):,} of {len(examples):,} rows.")
    return sample


def _encode(
    model: TextModel,
    windower: Windower,
    data: TrainingData,
    examples: list[Example],
    old: DecisionRule | None,
    seed: int,
    seconds: float,
) -> FewShotFitter:
    """Encode the texts, and standardize an untrained model's features."""
    rule, label_texts, window = data.rule, data.label_texts, windower.window
    named = [i for i in range(len(old.labels) if old else 0, len(rule.labels)) if label_texts[i]]
    labelled = embed(model, windower([example.text for example in examples]), window)
    names = embed(model, windower([label_texts[index] for index in named]), window)
    unlabelled = embed(
        model, _unlabelled_windows(windower, data), window, time.monotonic() + seconds
    )

    zero_shot = replay = None
    if old:
        new_features = torch.cat([labelled, names, unlabelled])
        replay = _make_replay_buffer(model, old, len(rule.labels), new_features, seed)
    else:
        centre, spread = standardization(torch.cat([labelled, names]), are_few=True)
        model.load_state_dict({"centre": centre, "spread": spread}, strict=False)
        if not data.train:  # the cosine to each name, as a head on standardized features
            zero_shot = Head(_ZERO_SHOT_SCALE * names * spread, _ZERO_SHOT_SCALE * names @ centre)
        labelled, names, unlabelled = ((x - centre) / spread for x in (labelled, names, unlabelled))
    origin = model.origin.cpu()
    return FewShotFitter(
        rule,
        FeatureRows.of(labelled, target_matrix(rule, examples)),
        _PENALTY,
        origin,
        names=FeatureRows.of(names, torch.eye(len(rule.labels))[named], NAME_WEIGHT),
        unlabelled=unlabelled,
        neighbours=NeighbourGraph(unlabelled + origin) if len(unlabelled) else None,
        zero_shot=zero_shot,
        replay=replay,
    )


def _unlabelled_windows(windower: Windower, data: TrainingData) -> list[Windows]:
    texts = windower(data.unlabelled[: max_frozen_rows(len(data.rule.labels))])
    tokens = np.cumsum([text.size for text in texts])
    return texts[: 1 + np.searchsorted(tokens, _MAX_UNLABELLED_TOKENS)]


def _log_sources(fitter: FewShotFitter, all_unlabelled: int) -> None:
    encoded = len(fitter.unlabelled)
    share = f"{encoded:,} of " if encoded < all_unlabelled else ""
    sources = [
        ("the labels' names", len(fitter.names.features), fitter.uses_names),
        (share + pluralize(all_unlabelled, "unlabelled text"), encoded, fitter.uses_unlabelled),
    ]
    if used := [name for name, _, is_used in sources if is_used]:
        logger.info(f"Learning from {' and '.join(used)}.")
    if harmful := [name for name, count, is_used in sources if count and not is_used]:
        logger.info(f"Left out {' and '.join(harmful)}: held-out rows scored worse with them.")
