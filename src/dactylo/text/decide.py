"""Deciding on labels: calibration, thresholds, target precision, and unfamiliar texts.

A model stores a `DecisionRule`, which turns its logits into scores and its scores into labels. A
`Decider` adds what a user asks for. `train/head.py` fits the temperature, as that needs torch.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress, islice, repeat
from numbers import Real
from typing import Annotated, Any, NamedTuple, Self, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from dactylo.errors import DactyloError, abbreviate, arg, pluralize
from dactylo.options import Option, given_options
from dactylo.text.classification import Classification, ScoredLabel, classifications
from dactylo.text.labels import label_finder
from dactylo.text.metrics import f1_score
from dactylo.text.results import CurvePoint, ThresholdCounts

Matrix = NDArray[np.floating]
RuleT = TypeVar("RuleT", bound="DecisionRule")

DEFAULT_THRESHOLD = 0.5
Threshold = float | Mapping[Any, float] | None
"""One number, or one for each of some labels."""
OTHER_LABELS = ""
"""Stands for the labels that a `Threshold` does not name. No label is blank."""


_MAX_POINTS = 200
_STANDARD_ERRORS = 1.0
"""The margin. A threshold picked on one sample would otherwise miss its target half the time."""


class PrecisionCurve(BaseModel, frozen=True, allow_inf_nan=False):
    """At each threshold, the highest first: how many labels were given, and how many were right."""

    label: str | None
    """The label that it describes, or None for all labels together."""
    thresholds: tuple[float, ...]
    given: tuple[PositiveInt, ...]
    right: tuple[NonNegativeInt, ...]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not len(self.thresholds) == len(self.given) == len(self.right):
            raise ValueError("its lists differ in length")
        return self

    def lower_bounds(self) -> Matrix:
        """Return the lower end of the Wilson interval of the precision at each threshold."""
        given, right, z = np.array(self.given), np.array(self.right), _STANDARD_ERRORS
        margin = z * np.sqrt(right * (given - right) / given + z**2 / 4)
        bounds: Matrix = (right + z**2 / 2 - margin) / (given + z**2)
        return bounds

    def point_for(self, target: float) -> int | None:
        """Return the index of the lowest threshold that reaches `target` with the margin."""
        reaching = np.flatnonzero(self.lower_bounds() >= target)
        return int(reaching[-1]) if len(reaching) else None


class DecisionRule(BaseModel):
    """A model's labels, with the calibration and the thresholds that choose among them."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    labels: tuple[str, ...] = Field(min_length=2)
    multi_label: str | None = None
    """The separator between a row's labels in a multi-label task, and otherwise None."""
    positive: str | None = None
    """The positive class of a binary task."""
    thresholds: dict[str, float] = {}
    """The lowest score that predicts a label: the positive one, or each in a multi-label task."""
    scale: float = Field(1.0, gt=0, lt=1e6)
    """The inverse of the temperature. A calibrated logit is `scale * logit + shift`."""
    shifts: dict[str, float] = {}
    """The calibration's bias for each label that has a threshold."""
    precision_curves: tuple[PrecisionCurve, ...] = ()
    """Measured on held-out rows, for `target_precision`."""

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("a label is listed twice")
        named = {*self.thresholds, *self.shifts, self.positive or self.labels[0]}
        if unknown := named - set(self.labels):
            raise ValueError(f"{min(unknown)!r} is not one of the labels")
        return self

    @property
    def thresholded(self) -> frozenset[str]:
        """The labels that have a threshold."""
        return frozenset(self.labels if self.multi_label else filter(None, [self.positive]))

    def names(self, chosen: NDArray[np.bool_]) -> list[list[str]]:
        """Turn the matrix that `choose` returns into a list of labels for each text."""
        return [[self.labels[index] for index in np.flatnonzero(row)] for row in chosen]

    def scores(self, logits: Matrix) -> Matrix:
        """Return calibrated probabilities `[texts, labels]`: a softmax, or multi-label sigmoids."""
        shifts = np.array([self.shifts.get(label, 0.0) for label in self.labels])
        scores: Matrix = np.multiply(logits, self.scale, dtype=np.float64)
        scores += shifts
        if self.multi_label:
            np.exp(-scores.clip(min=-700), out=scores)  # a larger power would overflow
            return np.reciprocal(scores + 1)
        scores -= scores.max(axis=1, keepdims=True)
        np.exp(scores, out=scores)
        scores /= scores.sum(axis=1, keepdims=True)
        return scores

    def limits(self, threshold: Threshold = None) -> dict[str, float]:
        """Return the score from which each label is given. `threshold` replaces the stored ones.

        A binary task may have one for only one of its labels.
        """
        given = _by_label(threshold)
        rest = given.pop(OTHER_LABELS, None)
        if self.positive and rest is None and given:
            return given
        default = DEFAULT_THRESHOLD if self.positive or self.multi_label else 0
        return {
            label: self.thresholds.get(label, default) if rest is None else rest
            for label in ([self.positive] if self.positive else self.labels)
        } | given

    def choose(self, scores: Matrix, threshold: Threshold = None) -> NDArray[np.bool_]:
        """Return which labels each text gets, as booleans `[texts, labels]`.

        In a multi-class task, a text whose best score is below that label's limit gets no label.
        """
        limits = self.limits(threshold)
        passed = scores >= np.array([limits.get(label, np.inf) for label in self.labels])
        if self.multi_label:
            return passed
        if not self.positive:
            best, chosen = (np.arange(len(scores)), scores.argmax(axis=1)), np.zeros_like(passed)
            chosen[best] = passed[best]
            return chosen
        # One label is given where it passes. The other gets the rest, unless it fails a limit too.
        first = self.labels.index(self.positive if self.positive in limits else next(iter(limits)))
        passed[:, 1 - first] = ~passed[:, first] & (passed[:, 1 - first] | (len(limits) == 1))
        return passed

    def confidences(self, scores: Matrix, chosen: NDArray[np.bool_]) -> Matrix:
        """Return the score of each text's label, or of its least certain multi-label decision.

        Both arguments are `[texts, labels]`. A text that has no label gets its highest score.
        """
        if self.multi_label:
            return np.asarray(np.where(chosen, scores, 1 - scores).min(axis=1))
        counted = np.where(chosen.any(axis=1), chosen.argmax(axis=1), scores.argmax(axis=1))
        return np.asarray(scores[np.arange(len(scores)), counted])


def _by_label(threshold: Threshold) -> dict[Any, float]:
    if isinstance(threshold, Mapping):
        return dict(threshold)
    return {} if threshold is None else {OTHER_LABELS: threshold}


def tune_thresholds(rule: RuleT, scores: Matrix, truth: NDArray[np.bool_]) -> RuleT:
    """Return a copy of `rule` with each threshold tuned for the best F1.

    The calibrated `scores` and `truth` are both `[texts, labels]`.
    """
    columns = zip(rule.labels, scores.T, truth.T, strict=True)
    thresholded = rule.thresholded
    thresholds = {
        label: _best_threshold(label_scores, label_truth)
        for label, label_scores, label_truth in columns
        if label in thresholded
    }
    return rule.model_copy(update={"thresholds": thresholds})


def _best_threshold(scores: Matrix, truth: np.ndarray) -> float:
    """Return the threshold with the best F1 for one label.

    A rare label has too few rows to place it reliably. So F1 is computed on soft targets, each the
    mean of a row's true label and its calibrated score.
    """
    if not truth.any():
        return DEFAULT_THRESHOLD
    order = np.argsort(-scores)
    ranked, targets = scores[order], (scores[order] + truth[order]) / 2
    f1 = f1_score(targets.cumsum(), targets.sum(), np.arange(1, len(targets) + 1))
    next_lower = np.append(ranked[1:], 0)
    best = np.where(ranked > next_lower, f1, 0).argmax()  # a threshold cannot split tied scores
    return float((ranked[best] + next_lower[best]) / 2)


MIN_FAMILIARITY = 0.05
"""`reject_unfamiliar` turns down texts below this, and so keeps about 95% of the usual ones."""
MIN_FAMILIARITY_ROWS = 10
"""Of new texts, one in `rows + 1` is less familiar than all held-out rows: too many, with fewer."""

_QUANTILES = 99
_CONFIDENCE_EXPONENT = 1 / 3


def typicality(rule: DecisionRule, similarity: Matrix, scores: Matrix) -> Matrix:
    """Combine the cosine to the nearest centroid, `[texts]`, with the scores, `[texts, labels]`.

    A text's familiarity is its percentile in this among held-out rows, so it means the same for
    every model. The cosine is low for a text on another subject. A text on a close subject lies
    between the labels, which only its highest score shows. In a multi-label task that is no sign.
    """
    return (
        similarity if rule.multi_label else similarity * scores.max(axis=1) ** _CONFIDENCE_EXPONENT
    )


def familiarity_quantiles(typicalities: Matrix) -> tuple[float, ...]:
    """Summarize held-out rows' typicalities as the percentiles that a manifest stores."""
    if len(typicalities) < MIN_FAMILIARITY_ROWS:
        return ()
    levels = np.linspace(0, 1, _QUANTILES + 2)[1:-1]
    # This method is unbiased in the share of new texts that fall below each quantile.
    return tuple(np.quantile(typicalities, levels, method="weibull").tolist())


def to_familiarity(typicalities: Matrix, quantiles: Sequence[float]) -> Matrix:
    """Map typicalities `[texts]` to their percentiles, by linear interpolation."""
    return np.interp(typicalities, [-1, *quantiles, 1], np.linspace(0, 1, len(quantiles) + 2))


def precision_curves(
    rule: DecisionRule, scores: Matrix, truth: NDArray[np.bool_]
) -> tuple[PrecisionCurve, ...]:
    """Measure the curves on held-out `scores` and `truth`, both `[texts, labels]`.

    Each label of a binary task gets its own, or the common one would hide the rare one's mistakes.
    """
    chosen = rule.choose(scores)
    if not rule.positive:
        return (_curve(None, scores[chosen], truth[chosen]),)
    return tuple(
        _curve(label, scores[rows, index], truth[rows, index])
        for index, (label, rows) in enumerate(zip(rule.labels, chosen.T, strict=True))
    )


def _curve(label: str | None, scores: Matrix, is_right: NDArray[np.bool_]) -> PrecisionCurve:
    order = np.argsort(-scores)
    ranked, right = scores[order], is_right[order].cumsum()
    ends = np.flatnonzero(np.diff(ranked, append=-1) < 0)  # a threshold cannot split tied scores
    ends = ends[np.linspace(0, len(ends) - 1, min(len(ends), _MAX_POINTS)).round().astype(int)]
    return PrecisionCurve(
        label=label,
        thresholds=ranked[ends].tolist(),
        given=(ends + 1).tolist(),
        right=right[ends].tolist(),
    )


THRESHOLDS = np.array([0, 1, 2, 5, *range(10, 1000, 10), 995, 998, 999]) / 1000
"""Finer at the ends, where a rare label's threshold and a confident model's scores lie."""


class ThresholdCounter:
    """Counts the labels that `DecisionRule.choose` would give at each of `THRESHOLDS`."""

    def __init__(self, rule: DecisionRule) -> None:
        self._rule = rule
        # Histograms of the scores that decide: each label's, and the highest of each row.
        self._given = np.zeros((len(rule.labels), len(THRESHOLDS)), np.int64)
        self._right = np.zeros_like(self._given)
        self._highest = np.zeros(len(THRESHOLDS), np.int64)

    def add(self, scores: Matrix, truth: NDArray[np.bool_]) -> None:
        """Count a batch. Its calibrated `scores` and `truth` are `[rows, labels]`."""
        rule = self._rule
        if rule.positive:  # its score decides both labels
            scores = np.broadcast_to(scores[:, [rule.labels.index(rule.positive)]], scores.shape)
        candidates = np.ones_like(truth) if rule.thresholded else rule.choose(scores)
        labels, bins = candidates.nonzero()[1], _bins(scores[candidates])
        is_right = truth[candidates]
        np.add.at(self._given, (labels, bins), 1)
        np.add.at(self._right, (labels[is_right], bins[is_right]), 1)
        np.add.at(self._highest, _bins(scores.max(axis=1)), 1)

    def by_label(self) -> ThresholdCounts:
        given, right = (
            dict(zip(self._rule.labels, map(tuple, self._totals(each).tolist()), strict=True))
            for each in (self._given, self._right)
        )
        return ThresholdCounts(tuple(THRESHOLDS.tolist()), given, right)

    def curve(self, actual: int) -> tuple[CurvePoint, ...]:
        """Return the positive label's curve, or that of all labels. Rows have `actual` of them."""
        labels, positive = self._rule.labels, self._rule.positive
        counted = [labels.index(positive)] if positive else slice(None)
        given, right = (_at_or_above(x[counted].sum(axis=0)) for x in (self._given, self._right))
        coverage = _at_or_above(self._highest) / self._highest.sum()
        points = zip(*(each.tolist() for each in (THRESHOLDS, given, right, coverage)), strict=True)
        return tuple(
            CurvePoint.of_counts(threshold, given, right, actual, coverage)
            for threshold, given, right, coverage in points
            if given
        )

    def _totals(self, histograms: NDArray[np.int64]) -> NDArray[np.int64]:
        """Turn each label's histogram into its count at each threshold."""
        totals = _at_or_above(histograms)
        if positive := self._rule.positive:
            other = 1 - self._rule.labels.index(positive)  # it gets the rows below the threshold
            totals[other] = histograms[other].sum() - totals[other]
        return totals


def _bins(scores: Matrix) -> NDArray[np.intp]:
    return np.searchsorted(THRESHOLDS, scores, side="right") - 1


def _at_or_above(histograms: NDArray[np.int64]) -> NDArray[np.int64]:
    return histograms[..., ::-1].cumsum(axis=-1)[..., ::-1]


_FEW_ROWS = 100
"""A threshold that fewer held-out labels pass than this gets a note."""


class Scored(NamedTuple):
    """What a model says of some texts."""

    scores: Matrix
    """`[texts, labels]`: calibrated probabilities."""
    familiarity: Matrix | None = None
    """`[texts]`, or None if the model cannot tell."""


def _parse_thresholds(flags: Sequence[str]) -> Threshold:
    """Read the values of the flag, each `P` or `LABEL=P`."""
    try:
        given = {label: float(p) for label, _, p in (each.rpartition("=") for each in flags)}
    except ValueError:
        raise DactyloError(
            f"{arg('threshold')} takes a number, as in 0.8, or a label's, as in spam=0.8."
        ) from None
    return given[OTHER_LABELS] if set(given) == {OTHER_LABELS} else given


class DecidingOptions(TypedDict, total=False):
    """Which texts get a label. It must pass every option that is given. See `docs/routing.md`."""

    threshold: Annotated[
        Threshold,
        Option(
            "The score from which a label is given: one for all, or one for each of some labels.",
            metavar="[LABEL=]P",
            flag_type=list[str] | None,
            parse_flag=_parse_thresholds,
        ),
    ]
    target_precision: Annotated[
        float | None,
        Option("Give only labels that were right this often in validation, as in 0.98."),
    ]
    reject_unfamiliar: Annotated[bool, Option("Turn down texts that fit no label.", False)]


class Decider:
    """Applies the options to one model's scores. A label must pass every option that is given."""

    def __init__(
        self,
        rule: DecisionRule,
        options: DecidingOptions,
        has_familiarity: bool = False,
        is_from_scratch: bool = False,
    ) -> None:
        self.rule, self.options = rule, given_options(DecidingOptions, options)
        self.notes: list[str] = []
        """Warnings that the model cannot be relied on to do what the options ask."""
        self._floors = np.zeros(len(rule.labels))
        if given := _by_label(options.get("threshold")):
            self._check_thresholds(given)
        if (target := options.get("target_precision")) is not None:
            self._set_floors(target)
        if options.get("reject_unfamiliar") and not has_familiarity:
            raise DactyloError(
                f"{arg('reject_unfamiliar')} needs class centroids and {MIN_FAMILIARITY_ROWS} or "
                "more validation rows, and this model was made without them. Train it again, with "
                f"enough labelled rows or with {arg('valid')}."
            )
        if options.get("reject_unfamiliar") and is_from_scratch:
            self.notes.append(
                f"This model's {arg('backbone')} was not pretrained, so many unfamiliar texts will "
                "look familiar to it."
            )

    def __call__(self, scored: Scored) -> NDArray[np.bool_]:
        """Return which labels each text gets, as booleans `[texts, labels]`."""
        chosen = self.rule.choose(scored.scores, self.options.get("threshold"))
        if self._floors.any():
            chosen &= scored.scores >= self._floors
        if self.options.get("reject_unfamiliar"):
            assert scored.familiarity is not None
            chosen &= scored.familiarity[:, None] >= MIN_FAMILIARITY
        return chosen

    def decide(self, score: Callable[[Sequence[str]], Scored], texts: Sequence[str]) -> "Decisions":
        """Score the texts that are not blank, and choose their labels."""
        has_text = np.fromiter(map(bool, map(str.strip, texts)), bool, len(texts))
        scored = score(texts if has_text.all() else list(compress(texts, has_text)))
        return Decisions(
            self.rule, texts, has_text, scored.scores, self(scored), scored.familiarity
        )

    def _check_thresholds(self, given: Mapping[Any, float]) -> None:
        """Check the numbers, and respell the labels as the model does."""
        for value in given.values():
            if not (isinstance(value, Real) and 0 <= value <= 1):
                raise DactyloError(f"{arg('threshold')} is {value!r}. It must be from 0 to 1.")
        if set(given) == {OTHER_LABELS}:
            return
        find = label_finder(self.rule.labels)
        if unknown := [name for name in map(str, given) if name and not find(name)]:
            raise DactyloError(
                f"{arg('threshold')} names {unknown[0]!r}, and the model's labels are "
                f"{abbreviate(list(map(repr, self.rule.labels)), 30)}."
            )
        self.options["threshold"] = {
            name if name == OTHER_LABELS else find(str(name)): value
            for name, value in given.items()
        }

    def _set_floors(self, target: float) -> None:
        if not 0 < target < 1:
            raise DactyloError(
                f"{arg('target_precision')} is {target}. "
                "It must be above 0 and below 1, such as 0.95."
            )
        if not self.rule.precision_curves:
            raise DactyloError(
                f"{arg('target_precision')} needs a validation curve, and this model has none. "
                f"To add one, export the model with {arg('slim', True)} and {arg('valid')}, a "
                "table of labelled rows that it was not trained on."
            )
        for curve in self.rule.precision_curves:
            described = [curve.label in {None, label} for label in self.rule.labels]
            self._floors[described] = self._floor(curve, target)

    def _floor(self, curve: PrecisionCurve, target: float) -> float:
        """Return the lowest score at which the curve's labels reach `target`."""
        point, what = curve.point_for(target), repr(curve.label) if curve.label else "a label"
        if point is None:
            best = math.floor(1000 * curve.lower_bounds().max(initial=0)) / 1000
            remedy = f", or use {arg('target_precision', best)}" if best else ""
            self.notes.append(
                f"No text gets {what}: too few validation rows back a precision of {target}. "
                f"The model was right on {max(curve.right, default=0):,} of the "
                f"{max(curve.given, default=0):,} that it gave {what}. "
                f"Train on more labelled rows{remedy}."
            )
            return math.inf
        if curve.given[point] < _FEW_ROWS:
            self.notes.append(
                f"The threshold for giving {what} rests on only "
                f"{pluralize(curve.given[point], 'validation row')}, which is too few to be sure "
                f"of a precision of {target}. Check it by evaluating on more labelled rows."
            )
        return curve.thresholds[point]


_BLANK = Classification(None, (), None, {})


@dataclass(frozen=True)
class Decisions:
    """A blank text is not scored, so all arrays but `has_text` have a row for the others only."""

    rule: DecisionRule
    texts: Sequence[str]
    has_text: NDArray[np.bool_]
    scores: Matrix
    """`[rows, labels]`."""
    chosen: NDArray[np.bool_]
    """`[rows, labels]`."""
    familiarity: Matrix | None
    """`[rows]`."""

    def confidences(self) -> Matrix:
        return self.rule.confidences(self.scores, self.chosen)

    def given(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' label indices end to end, the likeliest first, and their counts."""
        rows, labels = np.divmod(np.flatnonzero(self.chosen), self.chosen.shape[1])
        counts = np.bincount(rows, minlength=len(self.chosen))
        return labels[np.lexsort([-self.scores[rows, labels], rows])], counts

    def likeliest(self, top: int) -> tuple[np.ndarray, Matrix]:
        """Return the indices and the scores of each row's likeliest labels, both `[rows, top]`."""
        scores = self.scores if top else self.scores[:, :0]
        order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
        return order, np.take_along_axis(scores, order, axis=1)

    def results(self, top: int) -> list[Classification]:
        """Return a result for each of `texts`, the blank ones included."""
        names, (indices, counts) = np.array(self.rule.labels, object), self.given()
        given = iter(names[indices].tolist())
        # Equal tuples are shared, as each new one brings the garbage collector nearer.
        labels = list(map(cache(tuple), map(tuple, map(islice, repeat(given), counts.tolist()))))
        ranked, scores = self.likeliest(top)
        likeliest = (
            map(map, repeat(ScoredLabel), names[ranked].tolist(), scores.tolist())
            if top
            else repeat(())
        )
        results = classifications(
            self.rule.labels,
            self.scores,
            label=[each[0] if each else None for each in labels],
            labels=labels,
            confidence=self.confidences().tolist(),
            explanation=repeat(()),
            familiarity=repeat(None) if self.familiarity is None else self.familiarity.tolist(),
            top=map(tuple, likeliest),
        )
        if self.has_text.all():
            return results
        scored = iter(results)
        return [next(scored) if has_text else _BLANK for has_text in self.has_text.tolist()]
