"""Dynamic batching for `/v1/classify`: small requests that arrive together run together."""

import asyncio
from itertools import islice

from anyio import CapacityLimiter, to_thread

from dactylo.text.classifier import Classifier
from dactylo.text.results import Classification

Texts = list[str | None]
_Request = tuple[Texts, asyncio.Future[list[Classification]]]

_MAX_BATCHED_CHARACTERS = 10_000
"""A longer request runs by itself, so that it does not hold up the small ones."""
_UNBATCHED_THREADS = 2
_BATCH_WORKERS = 2
"""A second worker keeps the cores busy while the first one's results go out."""


class ClassifyBatcher:
    """Adds no delay: a batch is whatever arrived while the previous one was running."""

    def __init__(self, model: Classifier) -> None:
        self._model = model
        self._unbatched = CapacityLimiter(_UNBATCHED_THREADS)
        self._waiting: list[_Request] = []
        self._workers: set[asyncio.Task[None]] = set()

    async def __call__(self, texts: Texts, explain: bool) -> list[Classification]:
        if explain or sum(len(text or "") for text in texts) > _MAX_BATCHED_CHARACTERS:
            return await to_thread.run_sync(
                lambda: self._model.classify(texts, explain=explain),
                limiter=self._unbatched,
                abandon_on_cancel=True,
            )
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((texts, future))
        self._workers = {worker for worker in self._workers if not worker.done()}
        if len(self._workers) < _BATCH_WORKERS:
            self._workers.add(asyncio.create_task(self._run_batches()))
        results: list[Classification] = await future
        return results

    async def _run_batches(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            all_texts = [text for texts, _ in batch for text in texts]
            try:
                results = iter(await to_thread.run_sync(self._model.classify, all_texts))
            except Exception as error:  # any error must reach the waiting requests
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
                continue
            for texts, future in batch:
                request_results = list(islice(results, len(texts)))
                if not future.done():
                    future.set_result(request_results)
