"""Cutting a run short: in an epoch, or before the export, which is most of a tiny run's time."""

import sys
from contextlib import contextmanager, suppress
from unittest.mock import patch

import pytest
from safetensors.torch import save_file

from dactylo.text.train.task import TextTask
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


@contextmanager
def stopped_in_second_epoch():
    """Ends a text run as a killed process would, and fails unless it gets that far."""
    batch = TextTask.batch
    with (
        patch.object(TextTask, "batch", lambda t, e, s: batch(t, e, s) if e < 2 else sys.exit()),
        pytest.raises(SystemExit),
    ):
        yield
