"""Sliding windows of tokens: cutting texts, batching the windows, and pooling their outputs.

A `padding_mask` is 1 at real tokens and 0 at padding.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from dactylo.progress import raise_if_cancelled
from dactylo.text.calibration import Matrix

Windows = NDArray[np.int32]
"""One text's token ids, `[windows, tokens]`. Most texts are one window."""

Ids = NDArray[np.int64]
Forward = Callable[[Ids, Ids], Sequence[Matrix]]
"""Maps the output of `pad_windows` to values `[windows, n]` and relevance `[windows]`."""

Mapper = Callable[..., Iterator[Any]]

_MIN_OVERLAP = 1 / 8
"""The share of a window that the next one repeats, at least."""
_CHUNK_TEXTS = 2048
_CHUNK_CHARACTERS = 1_000_000


class Windower:
    """Tokenizes texts, and cuts any longer than `window` tokens into overlapping windows."""

    def __init__(self, tokenizer: Tokenizer, window: int) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # a typed "</s>" is text like any other
        self.tokenizer, self.window = tokenizer, window
        # Find the special tokens that the tokenizer puts around a text, such as [CLS] and [SEP].
        probe = tokenizer.encode("a")
        content = [
            index for index, sequence in enumerate(probe.sequence_ids) if sequence is not None
        ]
        self._prefix, self._suffix = probe.ids[: content[0]], probe.ids[content[-1] + 1 :]
        self._capacity = window - len(self._prefix) - len(self._suffix)

    def __reduce__(self) -> tuple[type["Windower"], tuple[Tokenizer, int]]:
        return Windower, (self.tokenizer, self.window)  # a tokenizer's pickle loses its settings

    def __call__(self, texts: Sequence[str]) -> list[Windows]:
        return [
            self._cut(encoding.ids)
            for chunk in chunk_texts(texts)
            for encoding in self.tokenizer.encode_batch_fast(
                [clean_text(text) for text in chunk], add_special_tokens=False
            )
        ]

    def _cut(self, ids: list[int]) -> Windows:
        """Cover the ids with the fewest evenly spaced windows that overlap enough."""
        excess = max(0, len(ids) - self._capacity)
        steps = math.ceil(excess / math.floor(self._capacity * (1 - _MIN_OVERLAP)))
        starts = [0, *(excess * step // steps for step in range(1, steps + 1))]
        windows = [
            self._prefix + ids[start : start + self._capacity] + self._suffix for start in starts
        ]
        return np.array(windows if windows[0] else [[0]], np.int32)  # a window is never empty


def clean_text(text: str) -> str:
    """Strip outer whitespace, turn CRLF into LF, and replace unpaired surrogates."""
    return text.strip().replace("\r\n", "\n").encode(errors="replace").decode()


def chunk_texts(texts: Iterable[str], max_texts: int = _CHUNK_TEXTS) -> Iterator[list[str]]:
    """Yield chunks that are large enough to sort by length, and small enough to bound memory."""
    chunk: list[str] = []
    characters = 0
    for text in texts:
        chunk.append(text)
        characters += len(text)
        if len(chunk) >= min(max_texts, _CHUNK_TEXTS) or characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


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
    windows = [window for text in texts for window in text]
    order = np.argsort([len(window) for window in windows], kind="stable")
    batches = [
        order[span]
        for span in batch_by_length(
            [len(windows[i]) for i in order], max_tokens, max_padding=max_padding
        )
    ]
    outputs = []
    for output in mapper(lambda batch: forward(*pad_windows([windows[i] for i in batch])), batches):
        raise_if_cancelled()
        outputs.append(output)
    # `order.argsort()` puts the windows back in their original order.
    values, relevance = (
        np.concatenate(part)[order.argsort()] for part in zip(*outputs, strict=True)
    )

    # A softmax over each text's windows, then their weighted sum.
    counts = [len(text) for text in texts]
    starts = [0, *accumulate(counts[:-1])]
    weights = np.exp(relevance - np.logaddexp.reduceat(relevance, starts).repeat(counts))
    pooled: Matrix = np.add.reduceat(values * weights[:, None], starts)
    return pooled
