"""Familiarity: how much a text resembles those that a model was trained on, from 0 to 1.

It is the percentile of a text's `typicality` among held-out rows, so it means the same for every
model.
"""

from collections.abc import Sequence

import numpy as np

from dactylo.text.calibration import DecisionRule, Matrix

MIN_FAMILIARITY = 0.05
"""`reject_unfamiliar` turns down texts below this, and so keeps about 95% of the usual ones."""
MIN_ROWS = 10
"""Of new texts, one in `rows + 1` is less familiar than all held-out rows: too many, with fewer."""

_QUANTILES = 99
_CONFIDENCE_EXPONENT = 1 / 3


def typicality(rule: DecisionRule, similarity: Matrix, scores: Matrix) -> Matrix:
    """Combine the cosine to the nearest centroid, `[texts]`, with the scores, `[texts, labels]`.

    The cosine is low for a text on another subject. A text on a close subject lies between the
    labels instead, which only its highest score shows. In a multi-label task that is no sign.
    """
    return (
        similarity if rule.multi_label else similarity * scores.max(axis=1) ** _CONFIDENCE_EXPONENT
    )


def familiarity_quantiles(typicalities: Matrix) -> tuple[float, ...]:
    """Summarize held-out rows' typicalities as the percentiles that a manifest stores."""
    if len(typicalities) < MIN_ROWS:
        return ()
    levels = np.linspace(0, 1, _QUANTILES + 2)[1:-1]
    # This method is unbiased in the share of new texts that fall below each quantile.
    return tuple(np.quantile(typicalities, levels, method="weibull").tolist())


def to_familiarity(typicalities: Matrix, quantiles: Sequence[float]) -> Matrix:
    """Map typicalities `[texts]` to their percentiles, by linear interpolation."""
    return np.interp(typicalities, [-1, *quantiles, 1], np.linspace(0, 1, len(quantiles) + 2))
