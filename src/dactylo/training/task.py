"""What the trainer needs to know about a task."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from dactylo.training.distributed import ProcessGroup
from dactylo.training.results import short_hash
from dactylo.training.schedule import warmup_stable_decay


class Loss(NamedTuple):
    """A loss before it is averaged, so that those of several processes can be added up."""

    totals: Tensor
    """`[terms]`: each term, summed over the batch and multiplied by its weight in the loss."""
    counts: Tensor
    """`[terms]`: how many rows, characters or frames each was summed over."""

    @classmethod
    def of(cls, *terms: tuple[Tensor, Tensor | int]) -> "Loss":
        """From each term's total and count."""
        totals = torch.stack([total for total, _ in terms])
        return cls(totals, torch.stack([torch.as_tensor(n).to(totals) for _, n in terms]))

    def mean(self) -> Tensor:
        """The sum of the terms' means."""
        return (self.totals / self.counts.clamp(min=1)).sum()


class Task(ABC):
    """A model with its data and its loss. Each process works on its own share of the data."""

    model: nn.Module
    processes = ProcessGroup()
    fingerprint: str
    """Changes when the data or the model's starting point does."""
    steps_per_epoch: int
    loss_terms = 1
    ema_steps = 0
    """Validate and keep the weights' average over about so many steps. 0 for the last ones."""
    keep_last_epoch = False
    """Whether to keep the last epoch, whatever validation says."""
    max_grad_norm = 1.0
    """A gradient with a larger norm is scaled down to this."""

    @abstractmethod
    def optimizers(self, lr: float) -> list[Optimizer]:
        """Optimizers at their peak rates, which the trainer then scales."""

    @abstractmethod
    def batch(self, epoch: int, step: int) -> Any:
        """This process's share of a batch, as tensors in any container, or None if it is empty.

        Equal arguments give an equal batch, so resuming is exact.
        """

    @abstractmethod
    def loss(self, model: nn.Module, batch: Any) -> Loss: ...

    @abstractmethod
    def validate(self, model: nn.Module) -> dict[str, float]:
        """Figures on all held-out data, of which `score` picks the best epoch, or none."""

    def prepare(self) -> None:  # noqa: B027
        """Whatever fitting comes before the first step. A resumed run has it behind it."""

    def lr_multiplier(self, share: float) -> float:
        """The share of the peak rate, once `share` of the run is done."""
        return warmup_stable_decay(share)

    def training_metrics(self, model: nn.Module) -> dict[str, float]:
        """Figures on training data, to log beside the loss."""
        return {}

    def matches_fingerprint(self, stored: str) -> bool:
        """Whether a checkpoint's fingerprint, or a model's digest of one, is this run's."""
        return stored in {self.fingerprint, short_hash(self.fingerprint)}

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device
