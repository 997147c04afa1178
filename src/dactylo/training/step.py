"""One training step: the forward and backward passes, gradient clipping, and the update.

A step only queues work for a GPU. Reading a result would wait for it, so the losses are read later.
"""

import copy
import math
from typing import Any

import torch
from accelerate.utils import get_grad_scaler
from torch import Tensor, nn

from dactylo.errors import DactyloError, arg, logger
from dactylo.training.devices import OnDevice, batch_device, mark_step, to_device
from dactylo.training.optimizers import JointOptimizer
from dactylo.training.task import Loss, Task

_NO_SCALING = torch.GradScaler(enabled=False)
_MIN_LOSS_SCALE = 2**-4
"""Each overflow halves the scale. One this low means that the forward pass itself overflows."""


class Stepper:
    """Runs training steps on a task's model, on the device that the model is on."""

    def __init__(self, task: Task, lr: float, seed: int) -> None:
        self._task, self._seed = task, seed
        self.model = OnDevice(task.model, task.device)
        self._objective: nn.Module = _Objective(task, self.model)
        self.optimizer = JointOptimizer(task.optimizers(lr))
        self._peak_lrs = [group["lr"] for group in self.optimizer.param_groups]
        # Small gradients would vanish in float16, so the loss is scaled up.
        self._scaler = get_grad_scaler() if self.model.dtype == torch.float16 else _NO_SCALING
        self._unread: dict[int, Tensor] = {}  # each step's loss and gradient norm
        self._last_loss = 0.0

    def distribute(self) -> None:
        """Wrap the model for data parallelism, so that every process has the same weights."""
        self._objective = self._task.processes.data_parallel(self._objective)

    def first_loss(self) -> float:
        """Return the loss of a batch before any step."""
        with torch.no_grad():
            self._last_loss = self._loss(self._task.batch(0, 0), steps=0)[1].item()
        _require_finite(self._last_loss, steps=0)
        return self._last_loss

    def step(self, batch: Any, steps: int, lr_multiplier: float) -> None:
        """Update the weights at `lr_multiplier` times the peak rate, unless float16 overflows.

        `steps` is the number of steps taken so far.
        """
        optimizer, scaler, device = self.optimizer, self._scaler, self._task.device
        local_loss, loss = self._loss(batch, steps)
        torch.autograd.backward(scaler.scale(local_loss))
        mark_step(device)  # so that a TPU compiles the update once for all shapes
        scaler.unscale_(optimizer)
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        grad_norm = nn.utils.clip_grad_norm_(parameters, self._task.regularization.max_grad_norm)
        self._unread[steps] = torch.stack([loss, grad_norm.to(loss.device)])
        for group, peak_lr in zip(optimizer.param_groups, self._peak_lrs, strict=True):
            group["lr"] = peak_lr * lr_multiplier
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        mark_step(device)

    def read_losses(self) -> list[float]:
        """Return the losses since the last call. Raise an error if a step spoiled the weights."""
        unread, self._unread, losses = self._unread, {}, []
        values = torch.stack(list(unread.values())).tolist() if unread else []
        for steps, (loss, grad_norm) in zip(unread, values, strict=True):
            if not self._scaler.is_enabled():
                _require_finite(loss + grad_norm, steps)
            if math.isfinite(loss):  # otherwise the step was skipped
                self._last_loss = loss
            losses.append(self._last_loss)
        return losses

    def check_precision(self) -> None:
        """Leave float16 if it always overflows. Every process must call this at the same step."""
        if self._scaler.get_scale() < _MIN_LOSS_SCALE:
            logger.warning("This network overflows float16, so training goes on in float32.")
            self.model.dtype, self._scaler = torch.float32, _NO_SCALING

    def _loss(self, batch: Any, steps: int) -> tuple[Tensor, Tensor]:
        """Return the loss that this process backpropagates, and the whole batch's mean loss."""
        processes = self._task.processes
        # Reseed from the step and the rank, so that a checkpoint needs no RNG state.
        torch.manual_seed((self._seed * 1_000_003 + steps + processes.rank * 2**27) % 2**32)
        local = self._objective.train()(to_device(batch, batch_device(self._task.device)))
        combined = Loss(*processes.sum(torch.stack(local).detach()))
        # The shards' gradients must be summed, so undo DistributedDataParallel's averaging.
        return Loss(local.totals, combined.counts).mean() * processes.count, combined.mean()


def trial_step(task: Task, lr: float, seed: int, device: torch.device) -> None:
    """Try a real step on `device`. It uses a copy of the model, so a failure harms nothing."""
    trial = copy.copy(task)
    trial.model = copy.deepcopy(task.model).to(device)
    stepper = Stepper(trial, lr, seed)
    stepper.step(trial.batch(0, 0), steps=0, lr_multiplier=1)
    stepper.read_losses()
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


def _require_finite(value: float, steps: int) -> None:
    if not math.isfinite(value):
        raise DactyloError(
            f"The loss stopped being a number at step {steps}. "
            "Any checkpoint is from before that. "
            f"Start again with a lower {arg('lr')} and {arg('overwrite', True)}."
        )
