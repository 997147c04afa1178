"""What every command shares: notes and errors go to standard error, results to standard output."""

import functools
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, ParamSpec

import typer

from dactylo.errors import DactyloError, notes
from dactylo.progress import console

USER_ERROR = 2

P = ParamSpec("P")
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
WordsFile = Annotated[
    Path | None, typer.Option(help="A text file of words to prefer. Others can still be read.")
]
HandModel = Annotated[
    Path | None, typer.Option(help="MediaPipe's hand_landmarker.task, so that none is fetched.")
]


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print(record.getMessage(), style="yellow" if record.levelno > logging.INFO else "")


def show_error(error: DactyloError | OSError) -> None:
    message = str(error)
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}."
    console.print(f"Error: {message}", style="red")


def reporting(command: Callable[P, None]) -> Callable[P, None]:
    """Show the library's notes while a command runs, and end a user's mistake with one message."""

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        handler = _Notes()
        notes.addHandler(handler)
        notes.setLevel(logging.INFO)
        notes.propagate = False  # the tracker's logging library would print each note again
        try:
            command(*args, **kwargs)
        except BrokenPipeError:
            raise  # the reader has seen enough, and typer ends quietly
        except (DactyloError, OSError) as error:
            show_error(error)
            raise typer.Exit(USER_ERROR) from error
        finally:
            notes.removeHandler(handler)
            notes.propagate = True

    return run


def hide_native_logs() -> None:
    """MediaPipe's C++ half logs to descriptor 2 and has no switch, so move Python off it."""
    if not os.environ.get("DACTYLO_DEBUG"):
        encoding = sys.stderr.encoding
        sys.stderr = os.fdopen(os.dup(2), "w", 1, encoding, "backslashreplace")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
