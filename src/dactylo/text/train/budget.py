"""The length of a run for which the user set none."""

import math

from dactylo.errors import arg, logger
from dactylo.training.config import TrainingConfig, TrainingOptions

FINE_TUNING_EPOCHS = 3
SCRATCH_EPOCHS = 6

_MIN_STEPS = 300
_MAX_EPOCHS = 30
_LONG_RUN_STEPS = 5000
_LONG_RUN_MINUTES = 30
"""The default time limit of a run that would take more than `_LONG_RUN_STEPS`."""


def default_epochs(steps_per_epoch: int, usual: int, min_steps: int = _MIN_STEPS) -> int:
    """Return the `usual` epochs, or more for a small table, until it has `min_steps`."""
    return min(max(usual, math.ceil(min_steps / steps_per_epoch)), _MAX_EPOCHS)


def with_default_budget(
    options: TrainingOptions, epochs: int, steps_per_epoch: int, lr: float
) -> TrainingConfig:
    """Fill in the default epochs and learning rate, and a time limit for a large table."""
    minutes = _LONG_RUN_MINUTES if epochs * steps_per_epoch > _LONG_RUN_STEPS else None
    if not (options.epochs or options.minutes):
        limit = f", or {minutes} minutes if that is sooner" if minutes else ""
        logger.info(
            f"Training for {epochs} epochs{limit}. "
            f"{arg('epochs')} and {arg('minutes')} change that."
        )
    return options.with_defaults(epochs=epochs, minutes=minutes, lr=lr)
