"""One training step: the forward and backward passes, gradient clipping, and the update."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn
from torch.optim import Optimizer

from dactylo.errors import DactyloError, arg
from dactylo.training.devices import OnDevice, batch_device, mark_step
from dactylo.training.task import Loss, Task


class Stepper:
    """Runs training steps on a task's model, on the device that the model is on."""

    def __init__(self, task: Task, lr: float, seed: int) -> None:
        self._task, self._seed = task, seed
        self.model = OnDevice(task.model, task.device)
        self._objective: nn.Module = _Objective(task, self.model)
        self.optimizers: Sequence[Optimizer] = task.optimizers(lr)
        self._peak_lrs = [[group["lr"] for group in opt.param_groups] for opt in self.optimizers]

    def distribute(self) -> None:
        """Wrap the model for data parallelism, so that every process has the same weights."""
        self._objective = self._task.processes.data_parallel(self._objective)

    def loss(self, batch: Any, steps: int) -> tuple[Tensor, float]:
        """Return the loss that this process backpropagates, and the whole batch's mean loss.

        `steps` is the number of steps taken so far.
        """
        processes = self._task.processes
        # Reseed from the step and the rank, so that a checkpoint needs no RNG state.
        torch.manual_seed((self._seed * 1_000_003 + steps + processes.rank * 2**27) % 2**32)
        local = self._objective.train()(send_to_device(batch, batch_device(self._task.device)))
        combined = Loss(*processes.sum(torch.stack(local).detach()))
        # The shards' gradients must be summed, so undo DistributedDataParallel's averaging.
        local_loss = Loss(local.totals, combined.counts).mean() * processes.count
        return local_loss, _require_finite(combined.mean(), steps)

    def step(self, batch: Any, steps: int, lr_multiplier: float) -> float:
        """Update the weights at `lr_multiplier` times the peak rate, and return the loss."""
        local_loss, loss = self.loss(batch, steps)
        torch.autograd.backward(local_loss)
        mark_step(self._task.device)  # so that a TPU compiles the update once for all shapes
        max_norm = self._task.regularization.max_grad_norm
        grad_norm = nn.utils.clip_grad_norm_(self.model.parameters(), max_norm)
        _require_finite(grad_norm, steps)
        for optimizer, peak_lrs in zip(self.optimizers, self._peak_lrs, strict=True):
            for group, peak_lr in zip(optimizer.param_groups, peak_lrs, strict=True):
                group["lr"] = peak_lr * lr_multiplier
            optimizer.step()
            optimizer.zero_grad()
        mark_step(self._task.device)
        return loss


def trial_step(task: Task, lr: float, seed: int, device: torch.device) -> None:
    """Try a real step on `device`. It uses a copy of the model, so a failure harms nothing."""
    trial = copy.copy(task)
    trial.model = copy.deepcopy(task.model).to(device)
    Stepper(trial, lr, seed).step(trial.batch(0, 0), steps=0, lr_multiplier=1)
    next(trial.model.parameters()).cpu()  # a GPU reports its errors only when a result is fetched


class _Objective(nn.Module):
    """A model and its loss as one module.

    DistributedDataParallel needs one forward pass a step, but a loss may run the model many times.
    """

    def __init__(self, task: Task, model: nn.Module) -> None:
        super().__init__()
        self._task, self.model = task, model

    def forward(self, batch: Any) -> Loss:
        if batch is not None:
            return self._task.loss(self.model, batch)
        # A process with no rows must still take part in the backward pass.
        zero = torch.stack([p.sum() for p in self.parameters() if p.requires_grad]).sum() * 0
        return Loss.of(*[(zero, 0)] * self._task.loss_terms)


def _require_finite(value: Tensor, steps: int) -> float:
    if not math.isfinite(number := value.item()):
        raise DactyloError(
            f"The loss stopped being a number at step {steps}. "
            "Any checkpoint is from before that. "
            f"Start again with a lower {arg('lr')} and {arg('overwrite', True)}."
        )
    return number
