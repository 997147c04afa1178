"""What the trainer needs to know about a task."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from dactylo.training.schedule import trapezoid


class Task(ABC):
    """A model with its data and its loss."""

    model: nn.Module
    fingerprint: str
    """Changes when the data or the model's starting point does."""
    steps_per_epoch: int
    averaged_steps = 0
    """Validate and keep the weights' average over about so many steps. 0 for the last ones."""
    keeps_last = False
    """Whether to keep the last epoch, whatever validation says."""
    largest_gradient = 1.0
    """A gradient with a larger norm is scaled down to this."""

    @abstractmethod
    def optimizers(self, lr: float) -> list[Optimizer]:
        """Optimizers at their peak rates, which the trainer then scales."""

    @abstractmethod
    def batch(self, epoch: int, step: int) -> Any:
        """Tensors in any container. Equal arguments give an equal batch, so resuming is exact."""

    @abstractmethod
    def loss(self, model: nn.Module, batch: Any) -> Tensor: ...

    @abstractmethod
    def validate(self, model: nn.Module) -> dict[str, float]:
        """Figures on held-out data, of which `score` picks the best epoch. Empty without any."""

    def prepare(self) -> None:  # noqa: B027
        """Whatever fitting comes before the first step. A resumed run has it behind it."""

    def rate_factor(self, share: float) -> float:
        """The share of the peak rate, once `share` of the run is done."""
        return trapezoid(share)

    def training_figures(self, model: nn.Module) -> dict[str, float]:
        """Figures on training data, to log beside the loss."""
        return {}
