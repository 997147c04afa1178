"""Calling a function in a process of its own, so that running out of memory ends only that call.

`multiprocessing` would import the user's script again, and so run any that lacks a main guard.
"""

import _thread
import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import Thread
from typing import IO, Any, TypeVar, cast

from rich.control import Control
from rich.segment import ControlType

from dactylo.errors import DactyloError, argument_style, logger
from dactylo.progress import console

T = TypeVar("T")

_CHILD = [sys.executable, "-P", "-c", f"import {__name__} as module; module.serve_call()"]


def call_isolated(call: Callable[[], T]) -> T:
    """Return `call()`, which must be picklable. Any failure is raised as a `DactyloError`.

    Its log messages go to this process's logger. Ctrl-C interrupts it, and waits until it stops.
    """
    with subprocess.Popen(
        _CHILD,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        # The terminal must not interrupt it too, as a second interrupt would skip the checkpoint.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    ) as child:
        assert child.stdin is not None
        assert child.stdout is not None
        try:
            with suppress(BrokenPipeError):  # it has died already, which its exit status tells
                _send((call, argument_style.get()), child.stdin)
            outcome = _relay_logs(child.stdout)
        except KeyboardInterrupt:
            child.stdin.close()
            _relay_logs(child.stdout)
            raise
    if "error" in outcome:
        raise DactyloError(outcome["error"])
    if "result" not in outcome:
        raise DactyloError(
            f"Its process ended with status {child.returncode}. "
            "The usual cause is that the system ran out of memory."
        )
    return cast(T, outcome["result"])


def serve_call() -> None:
    """Make the call that the parent sends. It is interrupted if the parent closes the pipe."""
    # The pipes move to other descriptors, where no library reads or prints.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    call, style = pickle.load(requests)
    argument_style.set(style)
    logger.addHandler(_ForwardingHandler(replies))
    logger.setLevel(logging.INFO)
    logger.propagate = False
    signal.signal(signal.SIGINT, signal.default_int_handler)
    Thread(target=_interrupt_at_end, args=[requests.fileno()], daemon=True).start()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        try:
            outcome = {"result": call()}
        except Exception as error:  # the call may run a library's code, which may raise anything
            outcome = {"error": str(error) if isinstance(error, DactyloError) else repr(error)}
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        _send(outcome, replies)


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _relay_logs(replies: IO[bytes]) -> dict[str, Any]:
    """Log the child's messages until it sends its outcome. That is empty if it dies first."""
    with suppress(EOFError, pickle.UnpicklingError):
        while "log" in (message := pickle.load(replies)):
            logger.log(*message["log"])
        return dict(message)
    return {}


def _interrupt_at_end(descriptor: int) -> None:
    os.read(descriptor, 1)
    _thread.interrupt_main()


class _ForwardingHandler(logging.Handler):
    def __init__(self, replies: IO[bytes]) -> None:
        super().__init__()
        self._replies = replies

    def emit(self, record: logging.LogRecord) -> None:
        # Erase any progress bar, as the parent prints on its line.
        console.control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))
        with suppress(OSError):  # the parent was killed, and a checkpoint should still be saved
            _send({"log": (record.levelno, record.getMessage())}, self._replies)
