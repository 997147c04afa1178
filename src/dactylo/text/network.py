"""A text model's ONNX graph, run on texts."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from dactylo.runtime import open_session
from dactylo.text.decision import Matrix
from dactylo.text.windows import Ids, Windows, read_texts

INPUTS = ("input_ids", "attention_mask")
OUTPUTS = ("logits", "relevance")

_BATCH_TOKENS = 256
"""Larger batches are no faster, as they fall out of the processor's cache."""
_SPARE_TOKENS = 12
"""So much padding costs what one more batch does."""


class Network:
    """Windows in, logits out. Each core takes whole batches, which beats sharing out each one."""

    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph, threads=1)

    def __call__(self, texts: Sequence[Windows]) -> Matrix:
        """`[texts, labels]`."""
        if sum(text.size for text in texts) <= _BATCH_TOKENS:  # threads would only cost time
            return read_texts(texts, self._forward, _BATCH_TOKENS, spare=_SPARE_TOKENS)
        pool = ThreadPoolExecutor(_cores())
        try:
            return read_texts(texts, self._forward, _BATCH_TOKENS, pool.map, _SPARE_TOKENS)
        finally:
            pool.shutdown(cancel_futures=True)

    def _forward(self, ids: Ids, mask: Ids) -> Sequence[Matrix]:
        outputs: list[Matrix] = self._session.run(
            OUTPUTS, dict(zip(INPUTS, (ids, mask), strict=True))
        )
        return outputs


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
