"""Progress bars, on standard error, when that is a terminal."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event, current_thread, main_thread
from typing import TypeVar

from rich.console import Console

from dactylo.errors import DactyloError

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
"""Notes are printed through this console too, so that they appear above a running bar."""

T = TypeVar("T")
UpdateProgress = Callable[[float, str], None]
"""Takes the share of the work that is done, and a few words on how it is going."""


cancel_event: ContextVar[Event | None] = ContextVar("stop", default=None)
"""Ends a thread's work at its next step, once nobody waits for the result."""


def raise_if_cancelled() -> None:
    if (asked := cancel_event.get()) and asked.is_set():
        raise DactyloError("The work was stopped.")


def is_secondary_process() -> bool:
    """Whether a launcher started several processes, and this is not the one that speaks."""
    return "LOCAL_RANK" in os.environ and os.environ.get("RANK", "0") != "0"


@contextmanager
def progress(label: str) -> Iterator[UpdateProgress]:
    """A bar that disappears when the work ends. A server's threads get none."""
    if not console.is_terminal or current_thread() is not main_thread() or is_secondary_process():
        yield lambda _share, _detail: raise_if_cancelled()
        return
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


def with_progress(items: Iterable[T], total: int, label: str) -> Iterator[T]:
    """The items, with a bar that counts them."""
    with progress(label) as advance:
        for done, item in enumerate(items):
            if done % 256 == 0:
                advance(done / total, f"{done:,} of {total:,}")
            yield item
