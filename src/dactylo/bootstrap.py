"""Bootstrap confidence intervals for metrics."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]
"""The ends of a 95% confidence interval."""

Counts = NDArray[np.int64]

_RESAMPLES = 1000
_TAIL = 0.025


def bootstrap_intervals(
    counts: Collection[int], metrics: Callable[[Counts], Mapping[str, float]]
) -> dict[str, Interval]:
    """Return a seeded percentile bootstrap interval for each metric.

    Rows that score alike form a group. `counts` has each group's size, and `metrics` takes
    resampled sizes, so the cost does not grow with the number of rows.
    """
    sizes, rng = np.fromiter(counts, np.int64), np.random.default_rng(0)
    rows = int(sizes.sum())
    draws = [metrics(rng.multinomial(rows, sizes / rows)) for _ in range(_RESAMPLES)]
    quantiles = {
        name: np.quantile([draw[name] for draw in draws], [_TAIL, 1 - _TAIL]) for name in draws[0]
    }
    return {name: (float(low), float(high)) for name, (low, high) in quantiles.items()}


def unseen_share(rows: int) -> float:
    """Return how common a kind of row can be, and still be missing from so many.

    This is Clopper and Pearson's bound for no successes, about `3.7 / rows`.
    """
    return float(1 - _TAIL ** (1 / rows)) if rows else 1.0


def widened(interval: Interval, score: float, unseen: float) -> Interval:
    """Widen a score's interval to allow for a share of `unseen` rows, which score 0 or else 1.

    A bootstrap draws only rows that it has seen. Where those are few or alike, it is far too sure.
    """
    seen = float(score) * (1 - unseen)
    return min(interval[0], seen), max(interval[1], seen + unseen)
