"""Cutting texts into overlapping windows of tokens."""

import math
from collections.abc import Sequence
from typing import Self, overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from tokenizers import Tokenizer

from dactylo.tables.blocks import BLOCK_ROWS, chunked
from dactylo.text.data.tokens import BatchTokenizer

Windows = NDArray[np.int32]
"""One text's token ids, `[windows, tokens]`. Most texts are one window."""

_MIN_OVERLAP = 1 / 8
"""The share of a window that the next one repeats, at least."""


class WindowedTexts(Sequence[Windows]):
    """The windows of many texts, end to end in one array, so that batching needs no Python loop.

    `ids` is `[all tokens]`. Each text has `counts` windows of `lengths` tokens, both `[texts]`.
    """

    def __init__(self, ids: NDArray[np.int32], counts: np.ndarray, lengths: np.ndarray) -> None:
        self.ids, self.counts, self.lengths = ids, counts, lengths
        self.sizes = counts * lengths
        """The tokens in all of each text's windows, `[texts]`."""
        self._ends = self.sizes.cumsum()

    @classmethod
    def of(cls, texts: Sequence[Windows]) -> Self:
        if isinstance(texts, cls):
            return texts
        return cls(np.concatenate(texts, axis=None), *np.array([text.shape for text in texts]).T)

    def __len__(self) -> int:
        return len(self.counts)

    @overload
    def __getitem__(self, index: int) -> Windows: ...
    @overload
    def __getitem__(self, index: slice) -> list[Windows]: ...
    def __getitem__(self, index: int | slice) -> Windows | list[Windows]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        end = self._ends[index]
        return self.ids[end - self.sizes[index] : end].reshape(self.counts[index], -1)


class Windower:
    """Tokenizes texts, and cuts any longer than `window` tokens into overlapping windows."""

    def __init__(self, tokenizer: Tokenizer, window: int) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # a typed "</s>" is text like any other
        self.tokenizer, self.window, self._tokenize = tokenizer, window, BatchTokenizer(tokenizer)
        # Find the special tokens that the tokenizer puts around a text, such as [CLS] and [SEP].
        probe = tokenizer.encode("a")
        content = [
            index for index, sequence in enumerate(probe.sequence_ids) if sequence is not None
        ]
        self._prefix, self._suffix = probe.ids[: content[0]], probe.ids[content[-1] + 1 :]
        self._capacity = window - len(self._prefix) - len(self._suffix)

    def __reduce__(self) -> tuple[type["Windower"], tuple[Tokenizer, int]]:
        return Windower, (self.tokenizer, self.window)  # a tokenizer's pickle loses its settings

    def __call__(self, texts: Sequence[str]) -> WindowedTexts:
        chunks = chunked(texts, BLOCK_ROWS, len) if texts else [[]]
        parts = (self._cut(self._tokenize(chunk)) for chunk in chunks)
        return WindowedTexts(*map(np.concatenate, zip(*parts, strict=True)))

    def _cut(self, tokens: pa.ListArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cover each text's ids with the fewest evenly spaced windows that overlap enough.

        Returns the arguments of `WindowedTexts`.
        """
        offsets = tokens.offsets.to_numpy().astype(np.int64)
        content = np.minimum(np.diff(offsets), self._capacity)
        excess = np.diff(offsets) - content
        steps = np.ceil(excess / math.floor(self._capacity * (1 - _MIN_OVERLAP))).astype(np.int64)
        # A window is never empty: without any token, it holds id 0.
        lengths = np.maximum(content + len(self._prefix) + len(self._suffix), 1)

        # From here on, each array has one value for each window.
        text = np.arange(len(steps)).repeat(steps + 1)
        step = _ranges(np.zeros_like(steps), steps + 1)
        source = offsets[text] + excess[text] * step // np.maximum(steps[text], 1)
        start = lengths[text].cumsum() - lengths[text]
        inner, size = start + len(self._prefix), content[text]

        ids = np.zeros(lengths[text].sum(), np.int32)
        ids[start[:, None] + np.arange(len(self._prefix))] = self._prefix
        ids[_ranges(inner, size)] = tokens.values.to_numpy()[_ranges(source, size)]
        ids[(inner + size)[:, None] + np.arange(len(self._suffix))] = self._suffix
        return ids, steps + 1, lengths


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return `range(start, start + length)` for each pair, end to end."""
    joined: np.ndarray = np.arange(lengths.sum()) + (starts + lengths - lengths.cumsum()).repeat(
        lengths
    )
    return joined
