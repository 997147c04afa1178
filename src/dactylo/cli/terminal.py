"""The command's process: its output streams, its errors, its signals and its arguments."""

import atexit
import errno
import functools
import io
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from glob import glob
from itertools import pairwise
from types import FrameType
from typing import Any, ParamSpec, TextIO

import typer
from rich.console import Console
from rich.text import Text

from dactylo.bootstrap import Interval
from dactylo.cli.flags import PATTERN_FLAGS, as_flag
from dactylo.errors import DactyloError, argument_style, logger
from dactylo.progress import console, is_secondary_process
from dactylo.text.results import METRIC_NAMES

USER_ERROR = 2
"""The exit status after a problem that the user can fix."""

P = ParamSpec("P")


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno > logging.INFO else ""
        console.print(printable(record.getMessage()), style=style)


def printable(text: str) -> str:
    """Put a user's text on one line, without the control characters that a terminal obeys."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+", " ", text)


def explain_missing_f1(positive_rows: int | None) -> None:
    if positive_rows == 0:
        print("No validation row has a label to find, so F1 cannot be measured.")


def format_baseline(macro_f1: float, accuracy: float, positive_rows: int | None) -> str:
    return f"macro-F1 {macro_f1:.3f}, " * (positive_rows != 0) + f"accuracy {accuracy:.3f}"


def format_interval(interval: Interval) -> str:
    return "{:.3f} to {:.3f}".format(*interval)


def format_metrics(
    metrics: Mapping[str, Any], intervals: Mapping[str, Interval], positive_rows: int | None
) -> str:
    """Format as in 'F1 0.612 (95% interval 0.580 to 0.644), accuracy 0.950 (0.945 to 0.955)'.

    Where no row is positive, only the accuracy means anything.
    """
    parts: list[str] = []
    for key, name in (METRIC_NAMES | {"score": "score"}).items():
        if key in intervals and (key == "accuracy" or positive_rows != 0):
            prefix = "" if parts else "95% interval "
            parts.append(f"{name} {metrics[key]:.3f} ({prefix}{format_interval(intervals[key])})")
    return ", ".join(parts)


@contextmanager
def going_on_after_errors() -> Iterator[Callable[[Exception], None]]:
    """Yield a function that shows one input's error. If it was called, exit with a failure."""
    shown: set[str] = set()

    def on_error(error: Exception) -> None:
        if str(error) not in shown:  # a missing extra fails every video the same way
            show_error(error)
        shown.add(str(error))

    yield on_error
    if shown:
        raise typer.Exit(USER_ERROR)


def show_styled(*parts: str | tuple[str, str]) -> None:
    """Print texts and (text, style) pairs. rich does it, as old Windows consoles lack ANSI."""
    _stdout_console().print(Text.assemble(*parts), soft_wrap=True)


def _stdout_console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def show_table(names: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. The columns headed by `names` come first, then `numbers`, right-aligned."""
    from rich import box
    from rich.table import Column, Table

    right = (Column(name, justify="right") for name in numbers)
    table = Table(*(Column(name, overflow="fold") for name in names), *right, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(printable, row))
    _stdout_console().print(table)


def show_error(error: Exception) -> None:
    message = str(error)
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}."
    console.print(f"Error: {printable(message)}", style="red")


def with_error_handling(command: Callable[P, None]) -> Callable[P, None]:
    """Wrap a command to print the library's logs, and a user's mistake as one message.

    While it runs, the library's messages name flags and not Python arguments.
    """

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        handler, style = _ConsoleHandler(), argument_style.set(as_flag)
        logger.addHandler(handler)
        logger.setLevel(logging.ERROR if is_secondary_process() else logging.INFO)
        logger.propagate = False  # the tracker's logging library would print each line again
        try:
            command(*args, **kwargs)
            sys.stdout.flush()  # at exit, a closed pipe or a full disk would get a traceback
        except BrokenPipeError:
            raise  # as after `| head`, for which typer exits quietly
        except (DactyloError, OSError) as error:
            show_error(error)
            raise typer.Exit(USER_ERROR) from error
        finally:
            argument_style.reset(style)
            logger.removeHandler(handler)
            logger.propagate = True

    return run


class _RedirectedOutput(io.FileIO):
    """Raises for a closed pipe or a full disk once, and not again when Python flushes at exit."""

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
    """Write UTF-8 to files and pipes, as dactylo reads it. Windows would use its code page."""
    sys.stdout, sys.stderr = _prepare_stream(sys.stdout), _prepare_stream(sys.stderr)


def _prepare_stream(stream: TextIO) -> TextIO:
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream
    file = io.BufferedWriter(_RedirectedOutput(stream.fileno(), "w", closefd=False))
    line_buffered = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(file, "utf-8", "backslashreplace", line_buffering=line_buffered)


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


_VERBATIM = {
    "--allow-origin",
    "--delimiter",
    "--label-column",
    "--multi-label",
    "--output-columns",
    "--quote",
    "--set",
    "--sheet",
    "--text",
    "--text-column",
    "--threshold",
    "--token",
}
"""The flags whose values are not paths. typer's own expansion would rewrite those too."""


def expand_wildcards(arguments: Sequence[str]) -> list[str]:
    """Replace each pattern among the arguments with its sorted matches, if it has any."""
    return [
        word
        for flag, argument in pairwise(["", *arguments])
        for word in (
            [argument]
            if flag in _VERBATIM or (flag in PATTERN_FLAGS and "*" in argument)
            else _matches(argument)
        )
    ]


def _matches(argument: str) -> list[str]:
    path = os.path.expanduser(argument)  # noqa: PTH111 (a Path would alter other arguments)
    # On Windows, brackets are only ever part of a name.
    return sorted(glob(path.replace("[", "[[]"), recursive=True)) or [path]  # noqa: PTH207
