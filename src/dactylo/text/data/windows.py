"""From texts to a network's input: tokens, overlapping windows, and padded batches.

A `padding_mask` is 1 at real tokens and 0 at padding.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from dactylo.progress import raise_if_cancelled
from dactylo.runtime import limit_tokenizer_threads
from dactylo.tables.cells import BLOCK_ROWS, chunked
from dactylo.text.decide import Matrix

_IDS = pa.list_(pa.int32())
_MIN_TEXTS_BY_WORD = 256
"""For fewer ASCII texts, indexing the vocabulary would take longer than it saves."""


def clean_text(text: str) -> str:
    """Strip outer whitespace, turn CRLF into LF, and replace unpaired surrogates."""
    return text.strip().replace("\r\n", "\n").encode(errors="replace").decode()


class BatchTokenizer:
    """Maps texts to their token ids, without special tokens.

    The tokenizers library takes longer over a text than a student's network does. But to a
    tokenizer like BERT's most words are one token, so Arrow looks those up for all texts at once.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._max_word_length = tokenizer, _max_whole_word(tokenizer)

    def __call__(self, texts: Sequence[str]) -> pa.ListArray:
        cleaned = list(map(clean_text, texts))
        is_worth_it = sum(map(str.isascii, cleaned)) >= max(_MIN_TEXTS_BY_WORD, len(texts) / 2)
        if not (self._max_word_length and is_worth_it):
            return self._encode(cleaned)
        column = pa.array(cleaned, pa.string())
        column = pc.ascii_lower(column) if self._tokenizer.normalizer.lowercase else column
        words = pc.split_pattern(pc.replace_substring_regex(column, "[[:punct:]]", r" \0 "), " ")

        # Index each word in one list of the known words and then the distinct others.
        known, known_ids = self._whole_words
        indices = pc.index_in(words.values, known)
        others = words.values.filter(indices.is_null()).dictionary_encode()
        other_indices = pc.add(others.indices, pa.scalar(len(known), pa.int32()))
        indices = pc.replace_with_mask(indices, indices.is_null(), other_indices)
        other_ids = self._encode_words(others.dictionary.to_pylist())
        ids = pa.concat_arrays([known_ids, other_ids]).take(indices)
        return pa.ListArray.from_arrays(ids.offsets.take(words.offsets), ids.values)

    def _encode(self, texts: list[str]) -> pa.ListArray:
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return pa.array([encoding.ids for encoding in encodings], _IDS)

    def _encode_words(self, words: list[str]) -> pa.ListArray:
        """Encode single words. Plain ones go straight to the model, which is four times as fast."""
        split, encode = self._tokenizer.model.tokenize, self._tokenizer.encode
        ids = [
            [token.id for token in split(word)]
            if self._is_plain(word)
            else encode(word, add_special_tokens=False).ids
            for word in words
        ]
        return pa.array(ids, _IDS)

    def _is_plain(self, word: str) -> bool:
        """Return whether normalizing and splitting would leave a word as it is."""
        return word.isascii() and word.isprintable() and 0 < len(word) <= self._max_word_length

    @cached_property
    def _whole_words(self) -> tuple[pa.Array, pa.ListArray]:
        """The plain tokens, and each one's id as a list."""
        vocabulary = {
            token: [index]
            for token, index in self._tokenizer.get_vocab(with_added_tokens=False).items()
            if self._is_plain(token)
        }
        return pa.array(vocabulary, pa.string()), pa.array(vocabulary.values(), _IDS)


def _max_whole_word(tokenizer: Tokenizer) -> float:
    """Return the length up to which a word in the vocabulary is its own token.

    It is 0 unless the tokenizer splits at spaces and punctuation, and looks at nothing beyond.
    """
    splitter, length = tokenizer.pre_tokenizer, math.inf
    steps: Any = splitter if isinstance(splitter, pre_tokenizers.Sequence) else [splitter]
    match list(steps):
        case [pre_tokenizers.BertPreTokenizer()]:
            pass
        case [pre_tokenizers.BertPreTokenizer(), pre_tokenizers.FixedLength(length=length)]:
            pass
        case _:
            return 0
    is_plain = (
        isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
        and isinstance(tokenizer.model, models.WordPiece | models.WordLevel)
        and all(token.special for token in tokenizer.get_added_tokens_decoder().values())
    )
    return length if is_plain else 0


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
        limit_tokenizer_threads()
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

    def inputs(span: slice) -> tuple[Ids, Ids]:
        windows = order[span, None]
        positions = np.arange(lengths[windows[-1, 0]])
        padding_mask = (positions < lengths[windows]).astype(np.int64)
        return packed.ids.take(
            starts[windows] + positions, mode="clip"
        ) * padding_mask, padding_mask

    # This thread pads, so that the mapper's threads hardly need the interpreter's lock.
    spans = batch_by_length(lengths[order].tolist(), max_tokens, max_padding=max_padding)
    outputs = []
    for output in mapper(lambda batch: forward(*batch), map(inputs, spans)):
        raise_if_cancelled()
        outputs.append(output)
    original = order.argsort()
    values, relevance = (np.concatenate(part)[original] for part in zip(*outputs, strict=True))
    if len(values) == len(counts):  # each text is one window
        return np.asarray(values)

    # A softmax over each text's windows, then their weighted sum.
    firsts = counts.cumsum() - counts
    weights = np.exp(relevance - np.logaddexp.reduceat(relevance, firsts).repeat(counts))
    pooled: Matrix = np.add.reduceat(values * weights[:, None], firsts)
    return pooled
