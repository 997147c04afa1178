"""What every command shares: notes and errors go to standard error, results to standard output."""

import functools
import logging
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ParamSpec

import typer
from rich.console import Console
from rich.text import Text

from dactylo.bootstrap import Interval
from dactylo.cli.flags import as_flag
from dactylo.errors import DactyloError, argument_style, logger
from dactylo.progress import console, is_secondary_process
from dactylo.text.results import METRIC_NAMES

USER_ERROR = 2

P = ParamSpec("P")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno > logging.INFO else ""
        console.print(printable(record.getMessage()), style=style)


def printable(text: str) -> str:
    """A user's text on one line, with nothing in it that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+", " ", text)


def format_interval(interval: Interval) -> str:
    return "{:.3f} to {:.3f}".format(*interval)


def format_metrics(figures: Mapping[str, Any], intervals: Mapping[str, Interval]) -> str:
    """'F1 0.612 (95% interval 0.580 to 0.644), accuracy 0.950 (0.945 to 0.955)'."""
    names = [
        (key, name) for key, name in (METRIC_NAMES | {"score": "score"}).items() if key in intervals
    ]
    return ", ".join(
        f"{name} {figures[key]:.3f} "
        f"({'' if at else '95% interval '}{format_interval(intervals[key])})"
        for at, (key, name) in enumerate(names)
    )


def show_styled(*parts: str | tuple[str, str]) -> None:
    """Print texts, some with a style. Windows' older console shows escape codes as they are."""
    _results().print(Text.assemble(*parts), soft_wrap=True)


def _results() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def show_table(names: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.table import Column, Table

    right = (Column(name, justify="right") for name in numbers)
    table = Table(*(Column(name, overflow="fold") for name in names), *right, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(printable, row))
    _results().print(table)


def show_error(error: DactyloError | OSError) -> None:
    message = str(error)
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}."
    console.print(f"Error: {printable(message)}", style="red")


def with_error_handling(command: Callable[P, None]) -> Callable[P, None]:
    """Show the library's notes while a command runs, and end a user's mistake with one message."""

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        handler, style = _Notes(), argument_style.set(as_flag)
        logger.addHandler(handler)
        logger.setLevel(logging.ERROR if is_secondary_process() else logging.INFO)
        logger.propagate = False  # the tracker's logging library would print each note again
        try:
            command(*args, **kwargs)
            sys.stdout.flush()  # at exit, a closed pipe or a full disk would get a traceback
        except BrokenPipeError:
            raise  # the reader has seen enough, and typer ends quietly
        except (DactyloError, OSError) as error:
            show_error(error)
            raise typer.Exit(USER_ERROR) from error
        finally:
            argument_style.reset(style)
            logger.removeHandler(handler)
            logger.propagate = True

    return run
