"""The training loop. It knows no model and no data."""

import math
import time
from threading import Event

import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device

from dactylo.errors import DactyloError, notes
from dactylo.files import write_atomically
from dactylo.modeldir import ModelFolder
from dactylo.progress import Advance, progress
from dactylo.training.average import Average
from dactylo.training.checkpoint import Position, RunState
from dactylo.training.devices import own_accelerator, return_free_memory
from dactylo.training.interrupts import deferred_interrupt
from dactylo.training.processes import Shared
from dactylo.training.schedule import share_done
from dactylo.training.settings import Epoch, Settings, TrainingResult, history_lines
from dactylo.training.task import Task

CHECKPOINT_SECONDS = 120
_TIDY_STEPS, _RATES_KEPT = 50, 200
_CLOSING_VALIDATIONS = 4
"""The time kept for the last validation and for scoring the exports, in validations."""


def train(
    task: Task, settings: Settings, folder: ModelFolder, resume: bool, spent: float = 0.0
) -> TrainingResult:
    """Train `task.model` and leave it on the CPU with the weights of its best epoch.

    `spent` seconds of the budget went into reading the data and the model.
    The checkpoint stays until the caller has written the model with `folder.finish`, which it must
    do only where the result `writes`. Ctrl-C saves the run, and is then raised.
    """
    with deferred_interrupt() as interrupted, own_accelerator() as accelerator:
        result = _Trainer(task, settings, folder, accelerator, interrupted).run(resume, spent)
    return_free_memory()
    if interrupted.is_set():
        raise KeyboardInterrupt
    return result


class _Trainer:
    def __init__(
        self,
        task: Task,
        settings: Settings,
        folder: ModelFolder,
        accelerator: Accelerator,
        interrupted: Event,
    ) -> None:
        self._task, self._settings, self._folder = task, settings, folder
        self._accelerator, self._interrupted = accelerator, interrupted
        # As for evaluation, only so that accelerate adds no sharing of its own.
        network = accelerator.prepare_model(task.model, evaluation_mode=True)
        self._shared = Shared(network, accelerator) if accelerator.num_processes > 1 else None
        self._model = self._shared or network
        optimizers = task.optimizers(settings.lr)
        self._peaks = [[group["lr"] for group in each.param_groups] for each in optimizers]
        self._state = RunState(
            Position(settings=settings, fingerprint=task.fingerprint),
            task.model,
            [accelerator.prepare(optimizer) for optimizer in optimizers],
            Average(task.model, task.averaged_steps),
        )
        self._clock = self._saved_at = time.monotonic()
        self._stopping = False

    def run(self, resume: bool, spent: float) -> TrainingResult:
        state, folder = self._state, self._folder
        found = folder.checkpoint.is_file() or folder.manifest.is_file()
        if resume and self._shared and all(self._shared.greatest(found, not found)):
            raise DactyloError(f"Not every process can see {folder.path}. Use a shared disk.")
        if resume and folder.checkpoint.is_file():
            state.restore(folder.checkpoint)
            notes.info(f"Resuming in epoch {len(state.position.history)}.")
        elif resume and folder.manifest.is_file():
            state.restore_finished(folder)
            notes.info("This run had finished training.")
        else:
            if resume:
                notes.info(f"{folder.path} has no checkpoint, so training starts afresh.")
            state.position.seconds = spent
            self._begin()
        with progress("Training") as advance:
            while not state.position.finished:
                self._end_epoch(self._epoch(advance))

        self._accelerator.unwrap_model(state.model, keep_fp32_wrapper=False)
        state.model.cpu().eval().load_state_dict(state.best, strict=False)
        history = state.position.history
        best, writes = history[state.position.best_epoch], self._accelerator.is_main_process
        return TrainingResult(folder.path, tuple(history), best, best.validation, writes=writes)

    def _begin(self) -> None:
        with torch.no_grad():
            self._loss(0, 0)  # a model that gives no number fails before any time is spent
        with self._accelerator.autocast():
            self._task.prepare()
        if self._shared:
            self._shared.copy_from_first()
        with torch.no_grad():
            self._end_epoch(self._loss(0, 0).item())

    def _epoch(self, advance: Advance) -> float:
        """Train to the end of the epoch or of the budget, and give the mean loss."""
        position = self._state.position
        epoch = len(position.history)
        while position.epoch_steps < self._task.steps_per_epoch:
            share = self._share_done()
            if self._stopping:
                self._save()
                raise KeyboardInterrupt
            if share == 1 and position.epoch_steps:
                break
            factor = self._task.rate_factor(share)
            position.epoch_loss += self._step(epoch, position.epoch_steps, factor)
            position.epoch_steps += 1
            position.steps += 1
            if share >= position.next_rate:
                position.epoch_rates.append((position.steps, position.lr))
                position.next_rate = share + 1 / _RATES_KEPT
            advance(share, f"epoch {epoch}, loss {position.epoch_loss / position.epoch_steps:.3f}")
            if position.steps % _TIDY_STEPS == 0:
                return_free_memory()
            if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                self._save()
        return position.epoch_loss / position.epoch_steps

    def _step(self, epoch: int, step: int, factor: float) -> float:
        loss = self._loss(epoch, step)
        self._accelerator.backward(loss)
        if self._shared:
            self._shared.sum_gradients()
        largest = self._task.largest_gradient
        self._require_finite(self._accelerator.clip_grad_norm_(self._model.parameters(), largest))
        for optimizer, peaks in zip(self._state.optimizers, self._peaks, strict=True):
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * factor
            optimizer.step()
            optimizer.zero_grad()
        self._state.average.update(self._state.position.steps)
        self._state.position.lr = self._settings.lr * factor
        return loss.item()

    def _loss(self, epoch: int, step: int) -> torch.Tensor:
        # Seeded by step, so that a checkpoint needs no generator's state.
        torch.manual_seed((self._settings.seed * 1_000_003 + self._state.position.steps) % 2**32)
        batch = send_to_device(self._task.batch(epoch, step), self._accelerator.device)
        loss = self._task.loss(self._model.train(), batch)
        self._require_finite(loss)
        return loss

    def _require_finite(self, value: torch.Tensor) -> None:
        if not math.isfinite(value.item()):
            raise DactyloError(
                f"The loss stopped being a number at step {self._state.position.steps}. "
                "Any checkpoint is from before that. Start again with a lower --lr and --overwrite."
            )

    def _end_epoch(self, loss: float) -> None:
        state, position = self._state, self._state.position
        started = time.monotonic()
        with torch.no_grad(), state.average.applied():
            figures = self._task.validate(self._model.eval())
            taken = time.monotonic() - started
            seen = self._task.training_figures(self._model)
            best = position.history[position.best_epoch].validation if position.history else {}
            if not best or self._task.keeps_last or figures["score"] >= best["score"]:
                position.best_epoch = len(position.history)
                state.best = {name: t.to("cpu", copy=True) for name, t in state.weights().items()}
        position.finished = self._share_done() == 1 and position.steps > 0
        if not position.steps:
            position.opening, position.closing = position.seconds, _CLOSING_VALIDATIONS * taken
        epoch = Epoch(
            len(position.history),
            position.steps,
            position.seconds,
            position.lr,
            loss,
            validation=figures,
            training=seen,
            rates=tuple(position.epoch_rates),
        )
        position.history.append(epoch)
        position.epoch_steps, position.epoch_loss, position.epoch_rates = 0, 0.0, []
        self._save()
        # A model that is to be replaced keeps its own history until then.
        if self._accelerator.is_main_process and not self._folder.manifest.is_file():
            write_atomically(self._folder.history, history_lines(position.history))
        scored = f", validation score {figures['score']:.3f}" if figures else ""
        when = f"Epoch {epoch.epoch}" if epoch.epoch else "At the start"
        named = "".join(f", training {name} {x:.3f}" for name, x in seen.items())
        notes.info(f"{when}: loss {loss:.3f}{named}{scored} ({position.seconds / 60:.1f} min)")

    def _share_done(self) -> float:
        position, now = self._state.position, time.monotonic()
        position.seconds += now - self._clock
        self._clock, self._stopping = now, self._interrupted.is_set()
        if self._shared:
            times = position.seconds, position.closing, self._stopping
            position.seconds, position.closing, stopping = self._shared.greatest(*times)
            self._stopping = bool(stopping)
        epochs = position.steps / self._task.steps_per_epoch
        seconds, aside = position.seconds - position.opening, position.opening + position.closing
        return share_done(self._settings, epochs, seconds, aside)

    def _save(self) -> None:
        return_free_memory()
        if self._accelerator.is_main_process:
            self._state.save(self._folder.checkpoint)
        self._saved_at = time.monotonic()
