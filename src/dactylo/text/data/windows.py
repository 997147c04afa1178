"""Texts to windows of tokens, windows to batches, and the windows' outputs back to texts."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from dactylo.text.calibration import Matrix

Windows = NDArray[np.int32]
"""One text's token ids, `[windows, tokens]`. Most texts are one window."""

Ids = NDArray[np.int64]
Forward = Callable[[Ids, Ids], Sequence[Matrix]]
"""Ids and a mask, both `[windows, tokens]`, to values `[windows, n]` and relevance `[windows]`."""

Mapper = Callable[..., Iterator[Any]]

_OVERLAP = 1 / 8
_CHUNK_TEXTS, _CHUNK_CHARACTERS = 2048, 1_000_000


class Windower:
    """Cuts a text that is longer than `window` tokens into overlapping windows of that length."""

    def __init__(self, tokenizer: Tokenizer, window: int) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # a typed "</s>" is text like any other
        self.tokenizer, self.window = tokenizer, window
        probe = tokenizer.encode("a")
        own = [at for at, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        self._opening, self._closing = probe.ids[: own[0]], probe.ids[own[-1] + 1 :]
        self._room = window - len(self._opening) - len(self._closing)

    def __call__(self, texts: Sequence[str]) -> list[Windows]:
        return [
            self._cut(encoding.ids)
            for chunk in chunk_texts(texts)
            for encoding in self.tokenizer.encode_batch_fast(
                [clean_text(text) for text in chunk], add_special_tokens=False
            )
        ]

    def _cut(self, ids: list[int]) -> Windows:
        excess = max(0, len(ids) - self._room)
        steps = math.ceil(excess / math.floor(self._room * (1 - _OVERLAP)))
        starts = [0, *(excess * step // steps for step in range(1, steps + 1))]
        windows = [self._opening + ids[at : at + self._room] + self._closing for at in starts]
        return np.array(windows if windows[0] else [[0]], np.int32)


def clean_text(text: str) -> str:
    """Without what only saving a file adds, or half of a surrogate pair."""
    return text.strip().replace("\r\n", "\n").encode(errors="replace").decode()


def chunk_texts(texts: Iterable[str], most: int = _CHUNK_TEXTS) -> Iterator[list[str]]:
    """Runs that are long enough to sort by length, and short enough to keep memory flat."""
    chunk: list[str] = []
    size = 0
    for text in texts:
        chunk.append(text)
        size += len(text)
        if len(chunk) >= min(most, _CHUNK_TEXTS) or size >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def batch_by_length(
    sizes: Sequence[int], tokens: int, most: float = math.inf, spare: float = math.inf
) -> Iterator[slice]:
    """Cut rising `sizes` into batches of at most `most` items that pad to at most `tokens`.

    An item that would add more than `spare` tokens of padding starts a new batch too.
    """
    start = 0
    for end, size in enumerate(sizes):
        count = end - start
        padding = count * (size - sizes[end - 1])
        if count and (count >= most or (count + 1) * size > tokens or padding > spare):
            yield slice(start, end)
            start = end
    if sizes:
        yield slice(start, len(sizes))


def pad_windows(windows: Sequence[Windows], tokens: int = 0) -> tuple[Ids, Ids]:
    """Single windows as ids and a mask, both `[windows, tokens]`. Any id does for padding."""
    lengths = np.array([len(window) for window in windows])
    mask = np.arange(tokens or lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = np.concatenate(windows)
    return ids, mask.astype(np.int64)


def run_in_batches(
    texts: Sequence[Windows],
    forward: Forward,
    tokens: int,
    each: Mapper = map,
    spare: float = math.inf,
) -> Matrix:
    """Each text's values, `[texts, n]`: its windows', weighed by the softmax of their relevance.

    Windows of like length run together, in batches of about `tokens`, through `each`.
    """
    windows = [window for text in texts for window in text]
    order = np.argsort([len(window) for window in windows], kind="stable")
    batches = [
        order[run]
        for run in batch_by_length([len(windows[at]) for at in order], tokens, spare=spare)
    ]
    outputs = each(lambda batch: forward(*pad_windows([windows[at] for at in batch])), batches)
    values, relevance = (
        np.concatenate(part)[order.argsort()] for part in zip(*outputs, strict=True)
    )

    counts = [len(text) for text in texts]
    starts = [0, *accumulate(counts[:-1])]
    weights = np.exp(relevance - np.logaddexp.reduceat(relevance, starts).repeat(counts))
    joined: Matrix = np.add.reduceat(values * weights[:, None], starts)
    return joined
