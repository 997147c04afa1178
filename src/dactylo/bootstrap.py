"""How far a score could move if the test data were drawn again."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]
"""The middle 95% of a figure's values."""

Counts = NDArray[np.int64]

_DRAWS = 1000


def bootstrap_intervals(
    counts: Collection[int], figures: Callable[[Counts], Mapping[str, float]]
) -> dict[str, Interval]:
    """A seeded percentile bootstrap of `figures`, which takes a count for each kind of row.

    Rows that score alike are one kind, so the cost does not grow with the number of rows.
    """
    seen, rng = np.fromiter(counts, np.int64), np.random.default_rng(0)
    rows = int(seen.sum())
    draws = [figures(rng.multinomial(rows, seen / rows)) for _ in range(_DRAWS)]
    ends = {name: np.quantile([draw[name] for draw in draws], [0.025, 0.975]) for name in draws[0]}
    return {name: (float(low), float(high)) for name, (low, high) in ends.items()}
