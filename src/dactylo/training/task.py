"""What the trainer needs to know about a task."""

from typing import Any, Protocol

from torch import Tensor, nn
from torch.optim import Optimizer


class Task(Protocol):
    """A model with its data and its loss."""

    @property
    def model(self) -> nn.Module: ...

    @property
    def fingerprint(self) -> str:
        """Changes when the data or the model's starting point does."""

    @property
    def steps_per_epoch(self) -> int: ...

    @property
    def averaged_steps(self) -> int:
        """Validate and keep the weights' average over about so many steps. 0 for the last ones."""

    def prepare(self) -> None:
        """Whatever fitting comes before the first step. A resumed run has it behind it."""

    def optimizers(self, lr: float) -> list[Optimizer]:
        """Optimizers at their peak rates, which the trainer then scales."""

    def batch(self, epoch: int, step: int) -> Any:
        """Tensors in any container. Equal arguments give an equal batch, so resuming is exact."""

    def loss(self, model: nn.Module, batch: Any) -> Tensor: ...

    def validate(self, model: nn.Module) -> dict[str, float]:
        """Figures on held-out data, of which `score` picks the best epoch. Empty without any."""
