"""The training loop. It knows no model and no data."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from threading import Event, current_thread, main_thread

import torch

from dactylo.errors import DactyloError, logger
from dactylo.files import write_atomically
from dactylo.modeldir import ModelFolder
from dactylo.progress import UpdateProgress, progress
from dactylo.training.checkpoint import Checkpoint, TrainerState
from dactylo.training.config import TrainingConfig
from dactylo.training.devices import DeviceChoice, autocast, describe_device, trim_heap
from dactylo.training.ema import EMA
from dactylo.training.results import Epoch, TrainingResult, history_lines
from dactylo.training.schedule import fraction_done
from dactylo.training.step import Stepper, trial_step
from dactylo.training.task import Task

CHECKPOINT_SECONDS = 120
_TIDY_STEPS, _RATES_KEPT = 50, 200
_CLOSING_VALIDATIONS = 4
"""The time kept for the last validation and for scoring the exports, in validations."""


def train(
    task: Task,
    settings: TrainingConfig,
    device_choice: DeviceChoice,
    folder: ModelFolder,
    resume: bool,
    spent: float = 0.0,
) -> TrainingResult:
    """Train `task.model` and leave it on the CPU with the weights of its best epoch.

    `spent` seconds of the budget went into reading the data and the model.
    The checkpoint stays until the caller has written the model with `folder.finish`, which it must
    do only where the result `writes`. Ctrl-C saves the run, and is then raised.
    """
    started = time.monotonic()
    task.model.to(
        device_choice.verified(partial(trial_step, task, settings.lr, settings.seed)).device
    )
    spent += time.monotonic() - started
    with deferred_interrupt() as interrupted:
        result = _Trainer(task, settings, folder, interrupted).run(resume, spent)
    trim_heap()
    if interrupted.is_set():
        raise KeyboardInterrupt
    return result


class _Trainer:
    def __init__(
        self, task: Task, settings: TrainingConfig, folder: ModelFolder, interrupted: Event
    ) -> None:
        self._task, self._settings, self._folder = task, settings, folder
        self._processes, self._interrupted = task.processes, interrupted
        self._writes = task.processes.rank == 0
        self._stepper = Stepper(task, settings.lr, settings.seed)
        self._state = Checkpoint(
            TrainerState(settings=settings, fingerprint=task.fingerprint),
            task.model,
            self._stepper.optimizers,
            EMA(task.model, task.ema_steps),
        )
        self._clock = self._saved_at = time.monotonic()
        self._stopping = False

    def run(self, resume: bool, spent: float) -> TrainingResult:
        state, device, count = self._state, self._task.device, self._processes.count
        resumed = resume and self._restore()
        logger.info(
            f"Using {describe_device(device)}{f', in {count} processes' if count > 1 else ''}."
        )
        if not resumed:
            state.position.seconds = spent
            with autocast(device):
                self._task.prepare()
        self._stepper.distribute()
        if not resumed:
            with torch.no_grad():
                _, loss = self._stepper.loss(self._task.batch(0, 0), steps=0)
            self._end_epoch(loss)
        with progress("Training") as advance:
            while not state.position.finished:
                self._end_epoch(self._epoch(advance))

        state.model.cpu().eval().load_state_dict(state.best, strict=False)
        history = tuple(state.position.history)
        best = history[state.position.best_epoch]
        return TrainingResult(
            self._folder.path, history, best, best.validation, {}, self._writes, device.type
        )

    def _restore(self) -> bool:
        """Take up the run in the folder. False if it has none."""
        state, folder = self._state, self._folder
        found = folder.checkpoint.is_file() or folder.manifest.is_file()
        if len(set(self._processes.gather([found]))) > 1:
            raise DactyloError(f"Not every process can see {folder.path}. Use a shared disk.")
        if folder.checkpoint.is_file():
            state.restore(folder.checkpoint, self._task.matches_fingerprint)
            logger.info(f"Resuming in epoch {len(state.position.history)}.")
        elif found:
            state.restore_finished(folder, self._task.matches_fingerprint)
            logger.info("This run had finished training.")
        else:
            logger.info(f"{folder.path} has no checkpoint, so training starts afresh.")
        return found

    def _epoch(self, advance: UpdateProgress) -> float:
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
            factor = self._task.lr_multiplier(share)
            position.epoch_loss += self._step(epoch, position.epoch_steps, factor)
            position.epoch_steps += 1
            position.steps += 1
            if share >= position.next_rate:
                position.epoch_rates.append((position.steps, position.lr))
                position.next_rate = share + 1 / _RATES_KEPT
            advance(share, f"epoch {epoch}, loss {position.epoch_loss / position.epoch_steps:.3f}")
            if position.steps % _TIDY_STEPS == 0:
                trim_heap()
            if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                self._save()
        return position.epoch_loss / position.epoch_steps

    def _step(self, epoch: int, step: int, factor: float) -> float:
        position = self._state.position
        loss = self._stepper.step(self._task.batch(epoch, step), position.steps, factor)
        self._state.average.update(position.steps)
        position.lr = self._settings.lr * factor
        return loss

    def _end_epoch(self, loss: float) -> None:
        state, position = self._state, self._state.position
        started = time.monotonic()
        with torch.no_grad(), state.average.applied():
            figures = self._task.validate(self._stepper.model.eval())
            taken = time.monotonic() - started
            seen = self._task.training_metrics(self._stepper.model)
            best = position.history[position.best_epoch].validation if position.history else {}
            if not best or self._task.keep_last_epoch or figures["score"] >= best["score"]:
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
        if self._writes and not self._folder.manifest.is_file():
            write_atomically(self._folder.history, history_lines(position.history))
        scored = f", validation score {figures['score']:.3f}" if figures else ""
        when = f"Epoch {epoch.epoch}" if epoch.epoch else "At the start"
        named = "".join(f", training {name} {x:.3f}" for name, x in seen.items())
        logger.info(f"{when}: loss {loss:.3f}{named}{scored} ({position.seconds / 60:.1f} min)")

    def _share_done(self) -> float:
        position, now = self._state.position, time.monotonic()
        own = position.seconds + now - self._clock, position.closing, self._interrupted.is_set()
        position.seconds, position.closing, stopping = self._processes.max(*own)
        self._clock, self._stopping = now, bool(stopping)
        epochs = position.steps / self._task.steps_per_epoch
        seconds, aside = position.seconds - position.opening, position.opening + position.closing
        return fraction_done(self._settings, epochs, seconds, aside)

    def _save(self) -> None:
        trim_heap()
        if self._writes:
            self._state.save(self._folder.checkpoint)
        self._saved_at = time.monotonic()


@contextmanager
def deferred_interrupt() -> Iterator[Event]:
    """The event is set by Ctrl-C or a request to terminate. A second one stops at once."""
    asked = Event()

    def handle(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
