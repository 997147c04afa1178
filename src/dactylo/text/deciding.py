"""Deciding which texts get a label and which are turned down, for `classify` and `evaluate`."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dactylo.errors import DactyloError, arg, pluralize
from dactylo.text.calibration import Matrix
from dactylo.text.config import ClassifierManifest
from dactylo.text.familiarity import MIN_FAMILIARITY
from dactylo.text.precision import PrecisionCurve

_FEW_ROWS = 100
"""A threshold that fewer held-out labels pass than this gets a note."""


class Scored(NamedTuple):
    """What a model says of some texts."""

    scores: Matrix
    """`[texts, labels]`: calibrated probabilities."""
    familiarity: Matrix | None = None
    """`[texts]`, or None if the model cannot tell."""


@dataclass(frozen=True)
class DecidingOptions:
    """How to choose labels. `Classifier` describes each option. The defaults are declared here."""

    threshold: float | None = None
    target_precision: float | None = None
    reject_unfamiliar: bool = False

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise DactyloError(f"{arg('threshold')} is {self.threshold}. It must be from 0 to 1.")
        if self.target_precision is not None and not 0 < self.target_precision < 1:
            raise DactyloError(
                f"{arg('target_precision')} is {self.target_precision}. "
                "It must be above 0 and below 1, such as 0.95."
            )

    @property
    def given(self) -> bool:
        return self != DecidingOptions()


class Decider:
    """Applies the options to one model's scores. A label must pass every option that is given."""

    def __init__(self, manifest: ClassifierManifest, options: DecidingOptions) -> None:
        self.manifest, self.options = manifest, options
        self.notes: list[str] = []
        """Warnings that the model cannot be relied on to do what the options ask."""
        self._floors = np.zeros(len(manifest.labels))
        if options.target_precision is None:
            return
        if not manifest.precision_curves:
            raise DactyloError(
                f"{arg('target_precision')} needs a validation curve, and this model has none. "
                f"To add one, export the model with {arg('slim', True)} and {arg('valid')}, a "
                "table of labelled rows that it was not trained on."
            )
        for curve in manifest.precision_curves:
            described = [curve.label in {None, label} for label in manifest.labels]
            self._floors[described] = self._floor(curve, options.target_precision)

    def __call__(self, scored: Scored) -> NDArray[np.bool_]:
        """Return which labels each text gets, as booleans `[texts, labels]`."""
        chosen = self.manifest.choose(scored.scores, self.options.threshold)
        chosen &= scored.scores >= self._floors
        if self.options.reject_unfamiliar:
            assert scored.familiarity is not None
            chosen &= scored.familiarity[:, None] >= MIN_FAMILIARITY
        return chosen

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
