"""Hides the line that LiteRT prints when it loads its first model. Python has no switch for it."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryFile
from threading import Lock

_GREETING = b"INFO: Created TensorFlow Lite XNNPACK delegate for CPU.\n"
_lock = Lock()


@contextmanager
def without_startup_logs() -> Iterator[None]:
    """Hold standard error back until the block ends, and then print all but that line."""
    with _lock, ExitStack() as stack:
        # Windows' console cannot be moved. Without standard error, descriptor 2 may be any file.
        if sys.platform != "win32" and sys.__stderr__:
            with suppress(OSError):  # as where no folder can be written
                stack.enter_context(_held_back())
        yield


@contextmanager
def _held_back() -> Iterator[None]:
    with TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as original:
        try:
            os.dup2(held.fileno(), 2)
            yield
        finally:
            os.dup2(original.fileno(), 2)
            held.seek(0)
            original.write(held.read().replace(_GREETING, b""))
