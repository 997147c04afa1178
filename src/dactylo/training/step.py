"""One training step: the loss over every process's share of a batch, and the update."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn
from torch.optim import Optimizer

from dactylo.errors import DactyloError
from dactylo.training.devices import OnDevice, batch_device
from dactylo.training.task import Loss, Task
from dactylo.training.xla import mark_step


class Stepper:
    """Takes steps with a task's model, on the device that the model is on."""

    def __init__(self, task: Task, lr: float, seed: int) -> None:
        self._task, self._seed = task, seed
        self.model = OnDevice(task.model, task.device)
        self._objective: nn.Module = _Objective(task, self.model)
        self.optimizers: Sequence[Optimizer] = task.optimizers(lr)
        self._peaks = [[group["lr"] for group in each.param_groups] for each in self.optimizers]

    def distribute(self) -> None:
        """From here on, keep the weights the same in every process."""
        self._objective = self._task.processes.data_parallel(self._objective)

    def loss(self, batch: Any, steps: int) -> tuple[Tensor, float]:
        """This process's part of the loss, and the whole batch's. `steps` have been taken."""
        processes = self._task.processes
        # Seeded by step, so that a checkpoint needs no generator's state.
        torch.manual_seed((self._seed * 1_000_003 + steps + processes.rank * 2**27) % 2**32)
        own = self._objective.train()(send_to_device(batch, batch_device(self._task.device)))
        whole = Loss(*processes.sum(torch.stack(own).detach()))
        # DistributedDataParallel averages the gradients, and those of the parts must add up.
        part = Loss(own.totals, whole.counts).mean() * processes.count
        return part, _finite(whole.mean(), steps)

    def step(self, batch: Any, steps: int, factor: float) -> float:
        """Update the weights at `factor` times the peak rate, and give the batch's loss."""
        part, loss = self.loss(batch, steps)
        torch.autograd.backward(part)
        mark_step(self._task.device)  # so that the update is one program for every shape
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), self._task.max_grad_norm)
        _finite(norm, steps)
        for optimizer, peaks in zip(self.optimizers, self._peaks, strict=True):
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * factor
            optimizer.step()
            optimizer.zero_grad()
        mark_step(self._task.device)
        return loss


def trial_step(task: Task, lr: float, seed: int, device: torch.device) -> None:
    """Take a real step on `device` with a copy of the model, so that a failure spoils nothing."""
    trial = copy.copy(task)
    trial.model = copy.deepcopy(task.model).to(device)
    Stepper(trial, lr, seed).step(trial.batch(0, 0), steps=0, factor=1)
    next(trial.model.parameters()).cpu()  # a GPU reports its errors only when a result is fetched


class _Objective(nn.Module):
    """A model and its loss as one module.

    DistributedDataParallel needs one forward pass a step, and a loss may run its model many times.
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


def _finite(value: Tensor, steps: int) -> float:
    if not math.isfinite(number := value.item()):
        raise DactyloError(
            f"The loss stopped being a number at step {steps}. "
            "Any checkpoint is from before that. Start again with a lower --lr and --overwrite."
        )
    return number
