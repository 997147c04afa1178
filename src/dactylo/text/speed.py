"""Measuring how fast a model is on this machine."""

import time
from collections.abc import Sequence

from dactylo.text.inference import Scorer

_MAX_TEXTS = 4096
_MAX_SECONDS = 5
_FIRST_BATCH_SIZE = 128


def texts_per_second(model: Scorer, texts: Sequence[str]) -> float:
    """Time a model on an evenly spaced sample, as the texts may be sorted by label."""
    texts = list(dict.fromkeys(texts[:: 1 + len(texts) // _MAX_TEXTS]))
    started, done = time.perf_counter(), 0
    # The batches double in size: a fast model needs large ones, and a slow one must stop in time.
    stride = 2 ** (len(texts) // _FIRST_BATCH_SIZE).bit_length()
    batches = [texts[::stride]]
    while stride > 1:
        batches.append(texts[stride // 2 :: stride])
        stride //= 2
    for batch in batches:
        done += len(model(batch))
        if time.perf_counter() - started > _MAX_SECONDS / 2:
            break
    return done / (time.perf_counter() - started)
