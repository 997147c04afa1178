"""`/v1/classify`: small requests that come together are read together."""

import asyncio
from itertools import islice

from anyio import CapacityLimiter, to_thread

from dactylo.text.classifier import Classifier
from dactylo.text.results import Classification

Texts = list[str | None]
_Waiting = tuple[Texts, asyncio.Future[list[Classification]]]

_QUICK_CHARACTERS = 10_000


class ClassifyBatcher:
    """Nothing waits for company: a batch is whatever came while the last one was being read."""

    def __init__(self, model: Classifier) -> None:
        self._model, self._slow = model, CapacityLimiter(2)
        self._waiting: list[_Waiting] = []
        self._readers: set[asyncio.Task[None]] = set()

    async def __call__(self, texts: Texts, explain: bool) -> list[Classification]:
        if explain or sum(len(text or "") for text in texts) > _QUICK_CHARACTERS:
            return await to_thread.run_sync(
                lambda: self._model.classify(texts, explain=explain),
                limiter=self._slow,
                abandon_on_cancel=True,
            )
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((texts, answer))
        # A second reader keeps the cores busy while the first one's answers go out.
        self._readers = {reader for reader in self._readers if not reader.done()}
        if len(self._readers) < 2:
            self._readers.add(asyncio.create_task(self._read()))
        results: list[Classification] = await answer
        return results

    async def _read(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            every = [text for texts, _ in batch for text in texts]
            try:
                results = iter(await to_thread.run_sync(self._model.classify, every))
            except Exception as error:  # whatever it is, those who wait must hear of it
                for _, answer in batch:
                    if not answer.done():
                        answer.set_exception(error)
                continue
            for texts, answer in batch:
                own = list(islice(results, len(texts)))
                if not answer.done():
                    answer.set_result(own)
