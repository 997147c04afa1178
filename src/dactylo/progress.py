"""Progress bars, shown in a terminal or a notebook, and cancellation of a thread's work."""

import html
import os
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from threading import Event, current_thread, main_thread
from typing import TypeVar

from rich.console import Console

from dactylo.errors import DactyloError

console = Console(
    stderr=True,
    # A notebook sets FORCE_COLOR, with which its child processes would take a pipe for a terminal.
    force_terminal=None if sys.stderr and sys.stderr.isatty() else False,
    markup=False,
    highlight=False,
    emoji=False,
    soft_wrap=True,
)
"""Log messages are printed through this console too, so that they appear above a running bar."""

T = TypeVar("T")
UpdateProgress = Callable[[float, str], None]
"""Takes the fraction of the work that is done, and a short status text."""


cancel_event: ContextVar[Event | None] = ContextVar("cancel_event", default=None)
"""Once this is set, a thread's work ends at its next progress update: nobody waits for it."""

_ITEMS_PER_UPDATE = 256
_NOTEBOOK_SECONDS = 2


def raise_if_cancelled() -> None:
    if (event := cancel_event.get()) and event.is_set():
        raise DactyloError("The work was stopped.")


# What a launcher, such as torchrun or mpirun, tells each process, in accelerate's order.
_SIZE_VARIABLES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
_RANK_VARIABLES = ("RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK")


def is_launched() -> bool:
    """Return whether a launcher started this process as one of several."""
    return _first_number(_SIZE_VARIABLES) > 1


def is_secondary_process() -> bool:
    """Return whether this is a process of a distributed run other than rank 0, which prints."""
    return is_launched() and _first_number(_RANK_VARIABLES) > 0


def _first_number(variables: tuple[str, ...]) -> int:
    values = (os.environ.get(name, "") for name in variables)
    return next((int(value) for value in values if value.isdecimal()), 0)


def progress(label: str, is_shown: bool = True) -> AbstractContextManager[UpdateProgress]:
    """Show a bar until the block ends. Only the main thread of the main process gets one."""
    if is_shown and current_thread() is main_thread() and not is_secondary_process():
        if console.is_jupyter:
            return _notebook_bar(label)
        if console.is_terminal:
            return _terminal_bar(label)
    return nullcontext(lambda _share, _detail: raise_if_cancelled())


@contextmanager
def _notebook_bar(label: str) -> Iterator[UpdateProgress]:
    """Show a bar once the work has lasted a moment. rich's own would need ipywidgets."""
    from IPython.display import DisplayHandle

    handle, due = DisplayHandle(), time.monotonic() + _NOTEBOOK_SECONDS
    draw = handle.display

    def update(share: float, detail: str) -> None:
        nonlocal draw, due
        if time.monotonic() >= due:
            text = f"{label}: {share:.0%} {detail}"
            bar = f'<progress value="{share}"></progress> {html.escape(text)}'
            draw({"text/plain": text, "text/html": bar}, raw=True)
            draw, due = handle.update, time.monotonic() + _NOTEBOOK_SECONDS

    try:
        yield update
    finally:
        if draw == handle.update:
            draw({"text/plain": ""}, raw=True)


@contextmanager
def _terminal_bar(label: str) -> Iterator[UpdateProgress]:
    from rich import progress as bars

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.fields[detail]}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(label, total=1, detail="")
        yield lambda share, detail: bar.update(task, completed=share, detail=detail)


def with_progress(items: Iterable[T], total: int, label: str) -> Generator[T, None, None]:
    """Yield the items, with a bar that counts them."""
    with progress(label) as update:
        for done, item in enumerate(items):
            if done % _ITEMS_PER_UPDATE == 0:
                update(done / total, f"{done:,} of {total:,}")
            yield item
