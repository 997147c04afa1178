"""Scoring chunks in the background, while the caller reads the next one and writes the last."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from threading import Event
from typing import TypeVar

from dactylo.progress import cancel_event

T = TypeVar("T")
R = TypeVar("R")

_WORKERS = 2
"""One chunk is tokenized while another is in the network, which has threads of its own."""


def map_ahead(function: Callable[[T], R], items: Iterable[T]) -> Generator[tuple[T, R], None, None]:
    """Yield each item with `function(item)`, in order, and work only a few items ahead.

    Closing the generator stops the work at its next `raise_if_cancelled`.
    """
    stop, pool = Event(), ThreadPoolExecutor(_WORKERS)
    pending: deque[tuple[T, Future[R]]] = deque()

    def work(item: T) -> R:
        cancel_event.set(stop)
        return function(item)

    def oldest() -> tuple[T, R]:
        item, future = pending.popleft()
        return item, future.result()

    try:
        for item in items:
            pending.append((item, pool.submit(copy_context().run, work, item)))
            if len(pending) > _WORKERS:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
