"""Standard output and error that behave alike on every system."""

import errno
import io
import os
import sys
from typing import Any, TextIO


class _Redirected(io.FileIO):
    """Tells of a closed pipe or a full disk once, and not again when Python flushes it at exit."""

    _broken = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._broken else super().write(data)
        except OSError as error:
            self._broken = True
            if error.errno == errno.EINVAL:  # how Windows says that a pipe's reader has left
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
            raise


def prepare_streams() -> None:
    """Files and pipes get UTF-8, which is what dactylo reads. Windows would use its code page."""
    sys.stdout, sys.stderr = _prepared(sys.stdout), _prepared(sys.stderr)


def _prepared(stream: TextIO) -> TextIO:
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream
    file = io.BufferedWriter(_Redirected(stream.fileno(), "w", closefd=False))
    by_line = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(file, "utf-8", "backslashreplace", line_buffering=by_line)
