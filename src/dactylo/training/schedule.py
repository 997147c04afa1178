"""How far along a run is, and the learning rate at that point."""

import math

from dactylo.training.config import TrainingConfig

WARMUP_GROWTH = {"double": 2.0, "tenfold": 10.0}
"""The choices for `stepped_warmup_cosine_decay`: what each stair multiplies the rate by."""

_WARM_UP = 0.04
_DECAY = 0.7


def fraction_done(
    settings: TrainingConfig, epochs: float, seconds: float, set_aside: float
) -> float:
    """The share of the run that is behind it, by whichever of its budgets runs out first.

    `seconds` count from the first step, and `set_aside` are those of the budget for other work.
    """
    by_epochs = epochs / settings.epochs if settings.epochs else 0.0
    budget = 60 * (settings.minutes or math.inf)
    by_clock = seconds / max(budget - set_aside, budget / 4)
    return min(1.0, max(by_epochs, by_clock))


def warmup_stable_decay(share: float) -> float:
    """The share of the peak rate: a short warm-up, a plateau, and a straight line down."""
    return max(0.01, min(share / _WARM_UP, 1.0, (1 - share) / _DECAY))


def stepped_warmup_cosine_decay(share: float, rise: float) -> float:
    """Ten stairs in the first tenth, each `rise` times the last. Then from the peak to zero."""
    if (stair := int(share * 100 + 1e-9)) < 10:
        return float(rise ** (stair - 10))
    return (1 + math.cos(math.pi * (share - 0.1) / 0.9)) / 2
