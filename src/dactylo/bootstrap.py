"""Bootstrap confidence intervals for metrics."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]
"""The ends of a 95% confidence interval."""

Counts = NDArray[np.int64]

_RESAMPLES = 1000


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
        name: np.quantile([draw[name] for draw in draws], [0.025, 0.975]) for name in draws[0]
    }
    return {name: (float(low), float(high)) for name, (low, high) in quantiles.items()}
