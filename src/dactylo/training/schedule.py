"""How far along a run is, and the learning rate at that point."""

from dactylo.training.settings import Settings

_WARM_UP = 0.04
_DECAY = 0.7


def share_done(settings: Settings, epochs: float, seconds: float) -> float:
    """The share of the run that is behind it, by whichever of its budgets runs out first."""
    by_epochs = epochs / settings.epochs if settings.epochs else 0.0
    by_clock = seconds / 60 / settings.minutes if settings.minutes else 0.0
    return min(1.0, max(by_epochs, by_clock))


def rate_factor(share: float) -> float:
    """The share of the peak rate: a short warm-up, a plateau, and a straight line down."""
    return max(0.01, min(share / _WARM_UP, 1.0, (1 - share) / _DECAY))
