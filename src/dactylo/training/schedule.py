"""Learning-rate schedules: warmup and decay as functions of a run's progress, from 0 to 1.

They take progress instead of a step, so that a run with a time budget also finishes its decay.
"""

import math

from dactylo.training.config import TrainingConfig

WARMUP_GROWTH = {"double": 2.0, "tenfold": 10.0}
"""The choices for `stepped_warmup_cosine_decay`: the factor from one warmup stage to the next."""

_WARMUP_FRACTION = 0.04
_DECAY_FRACTION = 0.7
_MIN_LR_MULTIPLIER = 0.01
_MIN_TRAINING_SHARE = 0.25
"""The share of a time budget that training steps get, however long the other work takes."""


def fraction_done(config: TrainingConfig, epochs: float, seconds: float, overhead: float) -> float:
    """Return a run's progress from 0 to 1, by its epochs or its time, whichever is further on.

    `seconds` counts from the first step. `overhead` is the seconds of the budget that go to work
    before the first step and after the last.
    """
    by_epochs = epochs / config.epochs if config.epochs else 0.0
    budget = 60 * (config.minutes or math.inf)
    by_clock = seconds / max(budget - overhead, budget * _MIN_TRAINING_SHARE)
    return min(1.0, max(by_epochs, by_clock))


def warmup_stable_decay(progress: float) -> float:
    """Return the multiplier of the peak rate: a linear warmup, a plateau, and a linear decay."""
    warmup, decay = progress / _WARMUP_FRACTION, (1 - progress) / _DECAY_FRACTION
    return max(_MIN_LR_MULTIPLIER, min(warmup, 1.0, decay))


def stepped_warmup_cosine_decay(progress: float, growth: float) -> float:
    """Return the multiplier of the peak rate: a stepped warmup, then a cosine decay to zero.

    The warmup has ten stages of 1% of the run, each at `growth` times the rate of the one before.
    """
    percent = int(progress * 100 + 1e-9)  # rounding error must not delay a stage
    if percent < 10:
        return float(growth ** (percent - 10))
    return (1 + math.cos(math.pi * (progress - 0.1) / 0.9)) / 2
