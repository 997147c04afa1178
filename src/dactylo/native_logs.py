"""Hides the line that LiteRT prints when it loads its first model. Python has no switch for it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from threading import Lock

_GREETING = b"INFO: Created TensorFlow Lite XNNPACK delegate for CPU.\n"
_lock = Lock()


@contextmanager
def without_startup_logs() -> Iterator[None]:
    """Hold standard error back until the block ends, and then print all but that line."""
    # Windows' console cannot be moved. Without standard error, descriptor 2 may be any file.
    if sys.platform == "win32" or not sys.__stderr__:
        yield
        return
    with _lock, TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as original:
        try:
            os.dup2(held.fileno(), 2)
            yield
        finally:
            os.dup2(original.fileno(), 2)
            held.seek(0)
            original.write(held.read().replace(_GREETING, b""))
