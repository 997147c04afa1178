"""Batching windows of tokens, and pooling a network's outputs over each text's windows.

A `padding_mask` is 1 at real tokens and 0 at padding.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dactylo.progress import raise_if_cancelled
from dactylo.text.calibration import Matrix
from dactylo.text.data.windows import WindowedTexts, Windows

Ids = NDArray[np.int64]
Forward = Callable[[Ids, Ids], Sequence[Matrix]]
"""Maps padded ids and their padding mask to values `[windows, n]` and relevance `[windows]`."""

Mapper = Callable[..., Iterator[Any]]


def batch_by_length(
    sizes: Sequence[int],
    max_tokens: int,
    max_items: float = math.inf,
    max_padding: float = math.inf,
) -> Iterator[slice]:
    """Split ascending `sizes` into batches of similar length, and yield each as a slice.

    A batch has at most `max_items`, and at most `max_tokens` after padding unless it is one item.
    An item that would add more than `max_padding` tokens of padding also starts a new batch.
    """
    start = 0
    for end, size in enumerate(sizes):
        count = end - start
        padding = count * (size - sizes[end - 1])
        if count and (
            count >= max_items or (count + 1) * size > max_tokens or padding > max_padding
        ):
            yield slice(start, end)
            start = end
    if sizes:
        yield slice(start, len(sizes))


def pad_windows(windows: Sequence[Windows], length: int = 0) -> tuple[Ids, Ids]:
    """Pad single windows to `length`, or to the longest. Return the ids and the padding mask.

    Both are `[windows, tokens]`. Padding has id 0, as the mask makes its id irrelevant.
    """
    lengths = np.array([len(window) for window in windows])
    padding_mask = np.arange(length or lengths.max()) < lengths[:, None]
    ids = np.zeros(padding_mask.shape, np.int64)
    ids[padding_mask] = np.concatenate(windows)
    return ids, padding_mask.astype(np.int64)


def run_in_batches(
    texts: Sequence[Windows],
    forward: Forward,
    max_tokens: int,
    mapper: Mapper = map,
    max_padding: float = math.inf,
) -> Matrix:
    """Run `forward` on every window, and return each text's pooled values, `[texts, n]`.

    A text's windows are weighted by the softmax of their relevance. They run in batches of similar
    length, of about `max_tokens`. `mapper` is `map`, or a thread pool's.
    """
    packed = WindowedTexts.of(texts)
    counts, lengths = packed.counts, packed.lengths.repeat(packed.counts)
    starts, order = lengths.cumsum() - lengths, lengths.argsort(kind="stable")

    def run(span: slice) -> Sequence[Matrix]:
        windows = order[span, None]
        positions = np.arange(lengths[windows].max())
        padding_mask = (positions < lengths[windows]).astype(np.int64)
        ids = packed.ids.take(starts[windows] + positions, mode="clip") * padding_mask
        return forward(ids, padding_mask)

    outputs = []
    for output in mapper(
        run, batch_by_length(lengths[order].tolist(), max_tokens, max_padding=max_padding)
    ):
        raise_if_cancelled()
        outputs.append(output)
    # `order.argsort()` puts the windows back in their original order.
    values, relevance = (
        np.concatenate(part)[order.argsort()] for part in zip(*outputs, strict=True)
    )

    # A softmax over each text's windows, then their weighted sum.
    firsts = counts.cumsum() - counts
    weights = np.exp(relevance - np.logaddexp.reduceat(relevance, firsts).repeat(counts))
    pooled: Matrix = np.add.reduceat(values * weights[:, None], firsts)
    return pooled
