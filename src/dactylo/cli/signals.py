"""Stopping a command on SIGTERM or SIGHUP as on Ctrl-C, so that it removes its temporary files."""

import atexit
import signal
from types import FrameType

_STOP_SIGNALS = ("SIGTERM", "SIGHUP", "SIGBREAK")
"""Windows has the last in place of the second."""


def stop_as_on_ctrl_c() -> None:
    """Pass a stop signal to whatever handles Ctrl-C, and die of that signal after the cleanup.

    A signal that is ignored, as under nohup, stays so.
    """
    received: list[int] = []

    def handle(number: int, frame: FrameType | None) -> None:
        if received:  # a closing terminal sends two, and the second must not cut the cleanup short
            return
        received.append(number)
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        (on_ctrl_c if callable(on_ctrl_c) else signal.default_int_handler)(signal.SIGINT, frame)

    # This runs after the exit hooks of libraries that are imported later. One is openpyxl's, which
    # deletes its temporary copy of the rows.
    @atexit.register
    def die_of_signal() -> None:
        for number in received:  # a supervisor tells a stop from a failure by this
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    for name in _STOP_SIGNALS:
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, handle)
