"""The interface between the trainer and a task: its model, batches, loss and metrics."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from dactylo.training.config import warmup_stable_decay
from dactylo.training.distributed import ProcessGroup
from dactylo.training.overrides import Regularization
from dactylo.training.run import Identity


class Loss(NamedTuple):
    """A loss as sums and counts, so that it can be averaged exactly over several processes."""

    totals: Tensor
    """`[terms]`: each term, summed over the batch and multiplied by its weight in the loss."""
    counts: Tensor
    """`[terms]`: how many rows, characters or frames each was summed over."""

    @classmethod
    def of(cls, *terms: tuple[Tensor, Tensor | int]) -> "Loss":
        """Build a loss from one `(total, count)` pair for each term."""
        totals = torch.stack([total for total, _ in terms])
        # A number is filled in on the device, as copying it there would wait.
        counts = [
            n.to(totals) if isinstance(n, Tensor) else totals.new_full((), n) for _, n in terms
        ]
        return cls(totals, torch.stack(counts))

    def mean(self) -> Tensor:
        """Average each term over its count, and return the sum of the terms."""
        return (self.totals / self.counts.clamp(min=1)).sum()


class Task(ABC):
    """A model with its data and its loss. Each process works on its own shard of the data."""

    model: nn.Module
    processes = ProcessGroup()
    identity: Identity
    steps_per_epoch: int
    loss_terms = 1
    """The number of terms in the `Loss` that `loss` returns."""
    regularization = Regularization()
    state: Any = None
    """What its next batches depend on besides their arguments, as JSON. A checkpoint keeps it."""
    keep_last_epoch = False
    """Whether to keep the last epoch, whatever validation says."""

    @abstractmethod
    def optimizers(self, lr: float) -> list[Optimizer]:
        """Create the optimizers at their peak learning rates, which the trainer then scales."""

    @abstractmethod
    def batch(self, epoch: int, step: int) -> Any:
        """Return this process's shard of a batch, as tensors in any container, or None if empty.

        The same arguments and `state` must return the same batch, so that resuming is exact.
        """

    @abstractmethod
    def loss(self, model: nn.Module, batch: Any) -> Loss: ...

    @abstractmethod
    def validate(self, model: nn.Module) -> dict[str, float]:
        """Return metrics on all the validation data, or `{}` if there is none.

        The epoch with the highest `score` is the one that is kept.
        """

    def prepare(self) -> None:  # noqa: B027
        """Do any fitting that comes before the first step. A resumed run skips this."""

    def lr_multiplier(self, progress: float) -> float:
        """Return the fraction of the peak learning rate at `progress`, which runs from 0 to 1."""
        return warmup_stable_decay(progress)

    def training_metrics(self, model: nn.Module) -> dict[str, float]:
        """Return metrics on the training data, to log beside the loss."""
        return {}

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device
