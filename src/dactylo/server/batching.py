"""Dynamic batching for `/v1/classify`: small requests that arrive together run together."""

import asyncio
from contextvars import Context
from functools import partial
from itertools import islice
from threading import Event
from typing import Any, NamedTuple

from anyio import CapacityLimiter, to_thread

from dactylo.progress import cancel_event
from dactylo.server.schemas import Texts
from dactylo.text.classification import Classification
from dactylo.text.classifier import Classifier

_MAX_BATCHED_CHARACTERS = 10_000
"""A longer request runs by itself, so that it does not hold up the small ones."""
_UNBATCHED_THREADS = 2
_BATCH_WORKERS = 2
"""A second worker keeps the cores busy while the first one's results go out."""


class _Request(NamedTuple):
    texts: list[str | None]
    options: dict[str, Any]
    results: asyncio.Future[list[Classification]]
    cancelled: Event | None


class ClassifyBatcher:
    """Adds no delay: a batch is whatever arrived while the previous one was running."""

    def __init__(self, model: Classifier) -> None:
        self._model = model
        self._unbatched = CapacityLimiter(_UNBATCHED_THREADS)
        self._waiting: list[_Request] = []
        self._workers: set[asyncio.Task[None]] = set()

    async def __call__(self, body: Texts) -> list[Classification]:
        texts, options = body.texts, body.model_dump(exclude={"texts", "model"})
        if body.explain or sum(len(text or "") for text in texts) > _MAX_BATCHED_CHARACTERS:
            return await to_thread.run_sync(
                partial(self._model.classify, texts, **options),
                limiter=self._unbatched,
                abandon_on_cancel=True,
            )
        future = asyncio.get_running_loop().create_future()
        self._waiting.append(_Request(texts, options, future, cancel_event.get()))
        self._workers = {worker for worker in self._workers if not worker.done()}
        if len(self._workers) < _BATCH_WORKERS:
            # In this request's context, its client's leaving would cancel the others' texts too.
            self._workers.add(asyncio.create_task(self._run_batches(), context=Context()))
        results: list[Classification] = await future
        return results

    async def _run_batches(self) -> None:
        while self._waiting:
            options = self._waiting[0].options
            batch = [each for each in self._waiting if each.options == options]
            self._waiting = [each for each in self._waiting if each.options != options]
            await self._run([_without_texts_if_cancelled(each) for each in batch], options)

    async def _run(self, batch: list[_Request], options: dict[str, Any]) -> None:
        texts = [text for request in batch for text in request.texts]
        try:
            results = iter(
                await to_thread.run_sync(partial(self._model.classify, texts, **options))
            )
        except Exception as error:  # any error must reach the waiting requests
            for request in batch:
                if not request.results.done():
                    request.results.set_exception(error)
            return
        for request in batch:
            own_results = list(islice(results, len(request.texts)))
            if not request.results.done():
                request.results.set_result(own_results)


def _without_texts_if_cancelled(request: _Request) -> _Request:
    return (
        request._replace(texts=[]) if request.cancelled and request.cancelled.is_set() else request
    )
