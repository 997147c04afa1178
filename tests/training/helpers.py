"""Cutting a run short: in an epoch, or before the export, which is most of a tiny run's time."""

import sys
from contextlib import contextmanager, suppress
from unittest.mock import patch

import pytest
from safetensors.torch import save_file

from dactylo.text.train.fine_tune import TextTask

NO_CTC_DRAWS = {"drop_path": 0, "splice_share": 0}


class _TrainedError(Exception):
    """Ends a run before its export."""


@contextmanager
def without_export():
    """Ends the block when its first model is fitted. That run's result is then in the list."""
    results = []

    def stop(fitted):
        results.append(fitted.result)
        plan = fitted.plan
        model = plan.start.model if hasattr(plan, "start") else plan.model
        if fitted.result.writes:
            save_file(model.state_dict(), plan.run.folder.weights)
        raise _TrainedError

    with (
        patch("dactylo.spelling.train.package.package", stop),
        patch("dactylo.text.train.package.package", stop),
        patch("dactylo.training.trainer.check_exporter"),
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
