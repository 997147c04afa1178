"""Sending a run's settings and history to an experiment tracker, through accelerate."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dactylo.errors import DactyloError, arg, first_sentence, logger
from dactylo.progress import is_secondary_process
from dactylo.training.config import TRACKERS, TrainingOptions
from dactylo.training.results import Epoch

_PROJECT = "dactylo"


class Tracker:
    """Gets only settings and figures, and never a text or a label. Without a `name`, it is idle.

    A tracker that fails must not cost a run, so it is dropped with a warning.
    """

    def __init__(self, name: str | None = None, folder: Path = Path()) -> None:
        if name is not None and name not in TRACKERS:
            raise DactyloError(
                f"There is no {arg('log_with')} '{name}'. Choose from: {', '.join(TRACKERS)}."
            )
        if name and not find_spec(name):
            raise DactyloError(f"{arg('log_with', name)} needs that package: pip install {name}")
        self._name, self._folder = None if is_secondary_process() else name, folder
        self._model: Mapping[str, object] = {}
        self._backend: Any = None
        self._sent = 0

    @contextmanager
    def running(self, model: Mapping[str, object]) -> Iterator[None]:
        """Track one run, until the block ends. `model` describes what it trains."""
        self._model = model
        try:
            yield
        finally:
            if self._backend:
                with self._giving_up_on_errors():
                    self._backend.finish()

    def log_history(self, config: TrainingOptions, history: Sequence[Epoch]) -> None:
        """Send the epochs that have not been sent. After a resume, that is all of them."""
        if self._name and not self._backend:
            with self._giving_up_on_errors():
                self._start(config)
        for epoch in history[self._sent :]:
            training = {"epoch": epoch.epoch, "lr": epoch.lr, "loss": epoch.train_loss}
            self.log("train", training | epoch.training, epoch.steps)
            self.log("validation", epoch.validation, epoch.steps)
        self._sent = len(history)

    def log(self, group: str, metrics: Mapping[str, float], step: int) -> None:
        if self._name and metrics:
            with self._giving_up_on_errors():
                self._backend.log({f"{group}/{k}": v for k, v in metrics.items()}, step=step)

    def _start(self, config: TrainingOptions) -> None:
        # Only the tracker itself may be sent anything.
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        from accelerate import PartialState, tracking

        PartialState()  # the trackers need it, and unlike an `Accelerator` it fixes no precision
        name = self._folder.resolve().name
        if self._name == "tensorboard":  # purging hides the curves of an earlier start
            backend = tracking.TensorBoardTracker("tensorboard", self._folder, purge_step=0)
        elif self._name == "mlflow":  # the caller may have a run of its own open
            backend = tracking.MLflowTracker(_PROJECT, run_name=name, nested_run=True)
        else:  # it would upload the console, where a warning may quote a row
            project = os.environ.get("WANDB_PROJECT", _PROJECT)
            backend = tracking.WandBTracker(project, name=name, settings={"console": "off"})
        backend.start()
        self._backend = backend
        settings = {**self._model, **config.model_dump(), **(config.overrides or {})}
        backend.store_init_configuration(
            {k: v for k, v in settings.items() if isinstance(v, str | int | float)}
        )

    @contextmanager
    def _giving_up_on_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each tracker and each of its stores has errors of its own
            if self._name:
                logger.warning(
                    f"{self._name} failed ({first_sentence(error)}), and gets no more of this run. "
                    f"Repeating the run with {arg('resume', True)} sends its whole history."
                )
            self._name = None
