"""The curve of precision against threshold that a model stores, and a threshold for a target."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, NonNegativeInt, PositiveInt, model_validator

from dactylo.text.calibration import DecisionRule, Matrix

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
