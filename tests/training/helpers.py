"""Training without the export, which takes most of a tiny run's time."""

from contextlib import contextmanager, suppress
from unittest.mock import patch

from safetensors.torch import save_file

from dactylo.training.trainer import train


class _TrainedError(Exception):
    """Ends a run before its export."""


@contextmanager
def without_export():
    """Ends the block after its first training, whose result is then in the list."""
    results = []

    def train_and_stop(task, settings, device_choice, folder, *more, **keywords):
        results.append(train(task, settings, device_choice, folder, *more, **keywords))
        if results[0].writes:
            save_file(task.model.state_dict(), folder.weights)
        raise _TrainedError

    with (
        patch("dactylo.spelling.train.run.train", train_and_stop),
        patch("dactylo.text.train.run.train", train_and_stop),
        patch("dactylo.spelling.train.run.check_exporter"),
        patch("dactylo.text.train.run.check_exporter"),
        suppress(_TrainedError),
    ):
        yield results
