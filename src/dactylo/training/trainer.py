"""The training loop, with validation, checkpoints and Ctrl-C. It works on any `Task`."""

import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from threading import Event, current_thread, main_thread
from typing import NamedTuple

import torch

from dactylo.errors import DactyloError, arg, logger
from dactylo.exporting.onnx import check_exporter
from dactylo.files import write_atomically
from dactylo.modeldir import ModelFolder
from dactylo.progress import UpdateProgress, progress
from dactylo.training.checkpoint import Checkpoint
from dactylo.training.config import TrainingConfig, fraction_done
from dactylo.training.devices import (
    CPU,
    DeviceChoice,
    choose_device,
    describe_device,
    explaining_out_of_memory,
    trim_heap,
)
from dactylo.training.distributed import ProcessGroup, export_ranks, init_process_group
from dactylo.training.optimizers import EMA
from dactylo.training.results import Epoch, TrainingResult, history_lines
from dactylo.training.run import Run, TrainerState
from dactylo.training.step import Stepper, trial_step
from dactylo.training.task import Task
from dactylo.training.tracking import Tracker

CHECKPOINT_SECONDS = 120
"""The time between checkpoints within an epoch."""
_READ_STEPS = 16
"""The steps between two waits for the device, at which the losses are read."""
_TRIM_HEAP_STEPS = 50
_LR_SAMPLES = 200
"""About how many learning rates the history records over a whole run."""
_CLOSING_VALIDATIONS = 4
"""The time reserved for the last validation and for scoring the exports, in validation passes."""


class Hardware(NamedTuple):
    """What a run trains on."""

    device: DeviceChoice
    processes: ProcessGroup


def set_up(run: Run) -> Hardware:
    """Choose the device, join the run's other processes, and seed torch."""
    export_ranks()
    device = choose_device(run.device)
    check_exporter()  # now, and not after hours of training
    hardware = Hardware(device, init_process_group(device.device))
    torch.manual_seed(run.options.seed)
    return hardware


def train(
    task: Task,
    config: TrainingConfig,
    device_choice: DeviceChoice,
    folder: ModelFolder,
    resume: bool,
    spent: float = 0.0,
    tracker: Tracker | None = None,
) -> TrainingResult:
    """Train `task.model`, and leave it on the CPU with the weights of its best epoch.

    `spent` is the seconds of the time budget already used to load the data and the model.
    The checkpoint stays until the caller writes the model with `folder.finish`, which it must do
    only if `result.writes`. Ctrl-C saves a checkpoint, and then raises `KeyboardInterrupt`.
    """
    started, tracker = time.monotonic(), tracker or Tracker()
    with explaining_out_of_memory(
        f"Start again with a lower {arg('batch_size')} than {config.batch_size} and "
        f"{arg('overwrite', True)}, or go on where there is more memory with {arg('resume', True)}."
    ):
        device_choice = device_choice.verified(partial(trial_step, task, config.lr, config.seed))
        task.model.to(device_choice.device)
        spent += time.monotonic() - started
        with deferred_interrupt() as interrupted:
            result = _Trainer(task, config, folder, interrupted, tracker).run(resume, spent)
    trim_heap()
    if interrupted.is_set():
        raise KeyboardInterrupt
    return result


class _Trainer:
    def __init__(
        self,
        task: Task,
        config: TrainingConfig,
        folder: ModelFolder,
        interrupted: Event,
        tracker: Tracker,
    ) -> None:
        self._task, self._config, self._folder = task, config, folder
        self._processes, self._interrupted = task.processes, interrupted
        self._is_main, self._tracker = task.processes.rank == 0, tracker
        self._stepper = Stepper(task, config.lr, config.seed)
        self._checkpoint = Checkpoint(
            TrainerState(settings=config, identity=task.identity),
            task.model,
            self._stepper.optimizer.members,
            EMA(task.model, int(task.regularization.ema_epochs * task.steps_per_epoch)),
        )
        self._clock = self._saved_at = time.monotonic()
        self._stopping = False

    def run(self, resume: bool, spent: float) -> TrainingResult:
        checkpoint, device, count = self._checkpoint, self._task.device, self._processes.count
        resumed = resume and self._restore()
        in_processes = f", in {count} processes" if count > 1 else ""
        logger.info(f"Using {describe_device(device)}{in_processes}.")
        if not resumed:
            checkpoint.state.seconds = spent
            self._task.prepare()
        self._stepper.distribute()
        if not resumed:  # record the untrained model as epoch 0
            self._end_epoch(self._stepper.first_loss())
        self._tracker.log_history(self._config, checkpoint.state.history)
        with progress("Training") as advance:
            while not checkpoint.state.finished:
                self._end_epoch(self._train_epoch(advance))

        checkpoint.model.cpu().eval().load_state_dict(checkpoint.best, strict=False)
        history = tuple(checkpoint.state.history)
        best = history[checkpoint.state.best_epoch]
        return TrainingResult(
            self._folder.path,
            history,
            best,
            best.validation,
            writes=self._is_main,
            device=device.type,
        )

    def _restore(self) -> bool:
        """Resume the run in the folder. Return False if it has none."""
        checkpoint, folder = self._checkpoint, self._folder
        found = folder.checkpoint.is_file() or folder.manifest.is_file()
        if len(set(self._processes.gather([found]))) > 1:
            raise DactyloError(f"Not every process can see {folder.path}. Use a shared disk.")
        if folder.checkpoint.is_file():
            if not checkpoint.restore(folder):
                logger.warning("The run's vocabulary or labels have changed, so it starts again.")
                if self._is_main:
                    shutil.copyfile(folder.checkpoint, f"{folder.checkpoint}.bak")
                return False
            self._task.state = checkpoint.state.task
            logger.info(f"Resuming in epoch {len(checkpoint.state.history)}.")
        elif found:
            checkpoint.restore_finished(folder)
            logger.info("This run had finished training.")
        else:
            logger.info(f"{folder.path} has no checkpoint, so training starts afresh.")
        return found

    def _train_epoch(self, advance: UpdateProgress) -> float:
        """Train to the end of the epoch or of the budget, and return the mean loss."""
        state = self._checkpoint.state
        epoch, done = len(state.history), None
        label = f"epoch {epoch}"
        # Processes on GPUs can agree on the progress only by waiting for those.
        agrees_freely = self._processes.count == 1 or self._task.device == CPU
        while state.epoch_steps < self._task.steps_per_epoch:
            is_reading = state.epoch_steps % _READ_STEPS == 0
            if is_reading and state.epoch_steps:
                label = f"epoch {epoch}, loss {self._mean_loss():.3f}"
            if agrees_freely or is_reading or done is None:
                self._agree()
            done = self._progress()
            if self._stopping:
                self._save()
                raise KeyboardInterrupt
            if done == 1 and state.epoch_steps:
                break
            self._step(epoch, self._task.lr_multiplier(done))
            if done >= state.next_rate:
                state.epoch_rates.append((state.steps, state.lr))
                state.next_rate = done + 1 / _LR_SAMPLES
            advance(done, label)
            if state.steps % _TRIM_HEAP_STEPS == 0:
                trim_heap()
            if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                self._save()
        return self._mean_loss()

    def _step(self, epoch: int, lr_multiplier: float) -> None:
        state = self._checkpoint.state
        self._stepper.step(self._task.batch(epoch, state.epoch_steps), state.steps, lr_multiplier)
        self._checkpoint.ema.update(state.steps)
        state.lr = self._config.lr * lr_multiplier
        state.epoch_steps += 1
        state.steps += 1

    def _mean_loss(self) -> float:
        """Wait for the device, and return the mean loss of the epoch so far."""
        self._read_losses()
        self._stepper.check_precision()
        return self._checkpoint.state.epoch_loss / self._checkpoint.state.epoch_steps

    def _read_losses(self) -> None:
        for loss in self._stepper.read_losses():
            self._checkpoint.state.epoch_loss += loss

    def _end_epoch(self, loss: float) -> None:
        """Validate the EMA weights, keep them if they are the best, then save and log the epoch."""
        checkpoint, state = self._checkpoint, self._checkpoint.state
        started = time.monotonic()
        with torch.no_grad(), checkpoint.ema.applied():
            metrics = self._task.validate(self._stepper.model.eval())
            validation_seconds = time.monotonic() - started
            training_metrics = self._task.training_metrics(self._stepper.model)
            best = state.history[state.best_epoch].validation if state.history else {}
            if (
                not (best and metrics)
                or self._task.keep_last_epoch
                or metrics["score"] >= best["score"]
            ):
                state.best_epoch = len(state.history)
                checkpoint.best = {
                    name: t.to("cpu", copy=True) for name, t in checkpoint.weights().items()
                }
        self._agree()
        state.finished = self._progress() == 1 and state.steps > 0
        if not state.steps:
            state.opening = state.seconds
            state.closing = _CLOSING_VALIDATIONS * validation_seconds
        epoch = Epoch(
            epoch=len(state.history),
            steps=state.steps,
            seconds=state.seconds,
            lr=state.lr,
            train_loss=loss,
            validation=metrics,
            training=training_metrics,
            rates=tuple(state.epoch_rates),
        )
        state.history.append(epoch)
        state.epoch_steps, state.epoch_loss, state.epoch_rates = 0, 0.0, []
        self._save()
        # A finished model that this run will overwrite keeps its history until then.
        if self._is_main and not self._folder.manifest.is_file():
            write_atomically(self._folder.history, history_lines(state.history))
        _log_epoch(epoch)
        self._tracker.log_history(self._config, state.history)

    def _agree(self) -> None:
        """Agree with the other processes on the time and on stopping."""
        state, now = self._checkpoint.state, time.monotonic()
        state.seconds, state.closing, stopping = self._processes.max(
            state.seconds + now - self._clock, state.closing, self._interrupted.is_set()
        )
        self._clock, self._stopping = now, bool(stopping)

    def _progress(self) -> float:
        state = self._checkpoint.state
        epochs = state.steps / self._task.steps_per_epoch
        overhead = state.opening + state.closing
        return fraction_done(self._config, epochs, state.seconds - state.opening, overhead)

    def _save(self) -> None:
        self._read_losses()  # which raises before spoiled weights are saved
        self._checkpoint.state.task = self._task.state
        trim_heap()
        if self._is_main:
            self._checkpoint.save(self._folder.checkpoint)
        self._saved_at = time.monotonic()


def _log_epoch(epoch: Epoch) -> None:
    when = f"Epoch {epoch.epoch}" if epoch.epoch else "At the start"
    metrics = [f"loss {epoch.train_loss:.3f}"]
    metrics += [f"training {name} {value:.3f}" for name, value in epoch.training.items()]
    if epoch.validation:
        metrics.append(f"validation score {epoch.validation['score']:.3f}")
    logger.info(f"{when}: {', '.join(metrics)} ({epoch.seconds / 60:.1f} min)")


@contextmanager
def deferred_interrupt() -> Iterator[Event]:
    """Yield an event that Ctrl-C or SIGTERM sets. A second signal interrupts at once."""
    interrupted = Event()

    def handle(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    # Only the main thread may set signal handlers.
    signals = (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ()
    previous = {number: signal.signal(number, handle) for number in signals}
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
