"""A filter that removes the start-up logs of MediaPipe and LiteRT from standard error.

Neither has a switch for them: they come from Abseil and TFLite, which read no `GLOG_minloglevel`.
"""

import ctypes
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

_STARTUP_LINES = (
    rb"(INFO: Created TensorFlow Lite "
    rb"|WARNING: All log messages before absl::InitializeLog"
    rb"|[IW]\d{4} [\d:.]+ +\d+ \S+:\d+\] ).*\n"  # Abseil's info and warnings, not its errors
)
_FILTER_SCRIPT = f"""
import os, re, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
for line in sys.stdin.buffer:
    os.write(2, re.sub({_STARTUP_LINES!r}, b"", line))
"""
_DRAIN_SECONDS = 2
"""How long to wait for the filter. A process that was started meanwhile keeps its pipe open."""

_lock = threading.Lock()


@contextmanager
def without_startup_logs() -> Iterator[None]:
    """Filter native standard error while a library starts, unless `DACTYLO_DEBUG` is set."""
    with ExitStack() as stack:
        # In a program that started without standard error, descriptor 2 may be any file.
        if sys.__stderr__ and not os.environ.get("DACTYLO_DEBUG"):
            stack.enter_context(_lock)
            with suppress(OSError):  # it has been closed since
                stack.enter_context(_redirect_to_filter())
        yield


def _start_filter() -> tuple[subprocess.Popen[bytes], int]:
    """Start the filter, and return it with the descriptor to write to.

    It is a process and not a thread, so that it still prints the last output of a crash.
    """
    read, write = os.pipe()
    with os.fdopen(read, "rb") as source:
        return subprocess.Popen([sys.executable, "-ISc", _FILTER_SCRIPT], stdin=source), write


if sys.platform == "win32":
    import msvcrt

    _STD_ERROR_HANDLE = -12
    _persistent_filter = cache(_start_filter)

    @contextmanager
    def _redirect_to_filter() -> Iterator[None]:
        """Point the process's standard error handle at the filter.

        MediaPipe's DLL has its own C runtime, which keeps the handle that it finds on loading, so
        the filter keeps running. Descriptor 2 stays: Python's console cannot write to a pipe.
        """
        original, pipe = map(msvcrt.get_osfhandle, (2, _persistent_filter()[1]))
        ctypes.windll.kernel32.SetStdHandle(_STD_ERROR_HANDLE, ctypes.c_void_p(pipe))
        try:
            yield
        finally:
            ctypes.windll.kernel32.SetStdHandle(_STD_ERROR_HANDLE, ctypes.c_void_p(original))

else:

    @contextmanager
    def _redirect_to_filter() -> Iterator[None]:
        with os.fdopen(os.dup(2), "wb") as original:
            process, pipe = _start_filter()
            try:
                os.dup2(pipe, 2)
                yield
            finally:
                os.dup2(original.fileno(), 2)
                os.close(pipe)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_DRAIN_SECONDS)
