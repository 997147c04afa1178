"""Tokenizing many texts at once, into Arrow lists of token ids."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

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
