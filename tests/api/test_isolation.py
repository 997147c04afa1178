"""Only the standard library's functions are called, as a child cannot import this module."""

import logging
import os
from functools import partial

import pytest

from dactylo import DactyloError
from dactylo.api.isolation import call_isolated
from dactylo.cli.flags import as_flag
from dactylo.errors import argument_style, logger

pytestmark = pytest.mark.slow


def running(program):
    return partial(exec, f"from dactylo.errors import *\n{program}", {})


def test_the_result_comes_from_another_process():
    assert call_isolated(os.getpid) != os.getpid()


def test_logs_and_errors_arrive_in_the_callers_words_and_printing_does_no_harm(caplog):
    program = "print('noise'); logger.warning('Careful.'); raise DactyloError(arg('lr'))"
    style = argument_style.set(as_flag)
    with pytest.raises(DactyloError, match=r"^--lr$"):
        call_isolated(running(program))
    argument_style.reset(style)
    assert caplog.record_tuples == [("dactylo", logging.WARNING, "Careful.")]


def test_an_interrupt_reaches_the_call_which_may_still_save_its_work(tmp_path, monkeypatch):
    program = f"""
import time
try:
    logger.warning("Started.")
    for _ in range(3000):
        time.sleep(0.01)
except KeyboardInterrupt:
    open({str(tmp_path / "saved")!r}, "w").close()
    raise
"""

    def press_ctrl_c(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(logger, "log", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        call_isolated(running(program))
    assert (tmp_path / "saved").exists()
