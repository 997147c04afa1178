"""Familiarity: how much a text resembles those that a model was trained on, from 0 to 1.

The graph outputs a text's cosine similarity to the nearest class centroid. Familiarity is the
percentile of that similarity among held-out rows, so it means the same for every model.
"""

from collections.abc import Sequence

import numpy as np

from dactylo.text.calibration import Matrix

MIN_FAMILIARITY = 0.05
"""`reject_unfamiliar` turns down texts below this, and so keeps about 95% of the usual ones."""
MIN_ROWS = 10
"""Of new texts, one in `rows + 1` is less familiar than all held-out rows: too many, with fewer."""

_QUANTILES = 99


def similarity_quantiles(similarity: Matrix) -> tuple[float, ...]:
    """Summarize held-out rows' similarities as the percentiles that a manifest stores."""
    if len(similarity) < MIN_ROWS:
        return ()
    levels = np.linspace(0, 1, _QUANTILES + 2)[1:-1]
    # This method is unbiased in the share of new texts that fall below each quantile.
    return tuple(np.quantile(similarity, levels, method="weibull").tolist())


def to_familiarity(similarity: Matrix, quantiles: Sequence[float]) -> Matrix:
    """Map similarities `[texts]` to their percentiles, by linear interpolation."""
    return np.interp(similarity, [-1, *quantiles, 1], np.linspace(0, 1, len(quantiles) + 2))
