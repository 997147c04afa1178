"""Vocabularies of whole words, and their vectors from a GloVe file.

A vocabulary goes wherever its model does. So it has only words that many distinct texts share, and
no long run of digits: any other could be a name, a password or a card's number.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from dactylo.errors import DactyloError, logger
from dactylo.tables.delimited import TextFile
from dactylo.text.data.splits import text_key
from dactylo.text.data.windows import clean_text

UNKNOWN = "<unk>"
MIN_TEXTS = 5
"""The distinct texts that must share a word."""
LONG_NUMBER_DIGITS = 4
"""As in a PIN, or in each group of a card's number."""

_UNUSED = "<unused "
_MAX_VECTOR_VALUE = 1e6
"""No real embedding has a value this large, and training on one would overflow."""
_SAMPLE_LINES = 100
_TEXT_REMEDY = (
    "Give the vectors as text, such as a .txt file of GloVe's or a .vec file of fastText's, and "
    "not as a binary file or a zip archive"
)


def word_tokenizer(words: Sequence[str], lowercase: bool) -> Tokenizer:
    """Build a tokenizer that splits at spaces, punctuation and Chinese characters.

    `words` is the vocabulary in the order of its ids, and must include `UNKNOWN`.
    """
    tokenizer = Tokenizer(
        models.WordLevel({word: index for index, word in enumerate(words)}, UNKNOWN)
    )
    tokenizer.normalizer = normalizers.BertNormalizer(strip_accents=False, lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer


def most_common_words(texts: Iterable[str], max_words: int) -> list[str]:
    """Return `UNKNOWN`, followed by up to `max_words` words from the most common down."""
    split = partial(split_words, word_tokenizer([UNKNOWN], lowercase=True))
    return [UNKNOWN, *ranked_tokens(texts, split, max_words)]


def ranked_tokens(
    texts: Iterable[str],
    split: Callable[[str], Iterable[str]],
    most: int,
    min_texts: int = MIN_TEXTS,
) -> list[str]:
    """Return the `most` commonest tokens, with a name that no text gives for each private one.

    So a token's id is its rank, whichever others are private.
    """
    counts, shared = count_tokens(texts, split, min_texts)
    ranked = enumerate(counts.most_common(most), 1)
    return [token if token in shared else f"{_UNUSED}{rank}>" for rank, (token, _) in ranked]


def count_tokens(
    texts: Iterable[str], split: Callable[[str], Iterable[str]], min_texts: int = MIN_TEXTS
) -> tuple[Counter[str], set[str]]:
    """Return how often each token occurs, and the tokens that a vocabulary may hold."""
    counts, sharing, keys = Counter[str](), Counter[str](), set[str]()
    for text in texts:
        counts.update(tokens := list(split(clean_text(text))))
        if (key := text_key(text)) not in keys:
            keys.add(key)
            sharing.update(set(tokens))
    has_number = re.compile(rf"\d{{{LONG_NUMBER_DIGITS}}}").search
    return counts, {x for x, count in sharing.items() if count >= min_texts and not has_number(x)}


def split_words(tokenizer: Tokenizer, text: str) -> list[str]:
    """Return the normalized words that a tokenizer would look up in its vocabulary."""
    normalized = tokenizer.normalizer.normalize_str(text)
    return [word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(normalized)]


def tokens_by_id(tokenizer: Tokenizer) -> list[str]:
    vocabulary = tokenizer.get_vocab()
    return sorted(vocabulary, key=vocabulary.__getitem__)


def read_vectors(path: Path, words: Sequence[str]) -> torch.Tensor:
    """Read the embeddings of `words` from a GloVe text file, as `[words, width]`.

    A word that the file lacks gets a random vector with the file's mean and standard deviation.
    """
    wanted, found = set(words), {}
    file = TextFile(path, remedy=_TEXT_REMEDY)
    width, count, total, squares = _vector_width(file), 0, 0.0, 0.0
    for number, parts in _entries(file):
        try:
            vector = np.array(parts[-width:], np.float64)  # from the right: a word may hold spaces
        except ValueError:
            vector = np.empty(0)
        if not width or len(vector) != width or not (np.abs(vector) < _MAX_VECTOR_VALUE).all():
            raise DactyloError(
                f"{path}, line {number}: expected a word and {width or 'its'} numbers, as in "
                "GloVe's text files."
            )
        count, total, squares = count + width, total + vector.sum(), squares + vector.dot(vector)
        word = " ".join(parts[:-width])
        # The vocabulary is lower case, so a capitalized entry is only a fallback.
        if word in wanted or (word.lower() in wanted and word.lower() not in found):
            found[word.lower()] = vector
    if not found:
        raise DactyloError(f"{path} has a vector for none of the words that the texts share.")
    real = sum(not word.startswith((UNKNOWN, _UNUSED)) for word in words)
    logger.info(f"{path} has vectors for {len(found):,} of {real:,} words.")

    mean = total / count
    std = max(squares / count - mean**2, 0) ** 0.5
    vectors = torch.normal(mean, std, (len(words), width))
    for index, word in enumerate(words):
        if word in found:
            vectors[index] = torch.from_numpy(found[word])
    return vectors


def _entries(file: TextFile) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and its parts, but not the header of word2vec or fastText."""
    for number, line in enumerate(file.lines(), 1):
        parts = line.split()
        if parts and not (number == 1 and len(parts) == 2 and "".join(parts).isdecimal()):
            yield number, parts


def _vector_width(file: TextFile) -> int:
    """Return how many numbers most lines end in. One line cannot tell: its word may hold spaces."""
    widths = Counter(
        len(list(takewhile(_is_number, reversed(parts[1:]))))
        for _, parts in islice(_entries(file), _SAMPLE_LINES)
    )
    return max(widths, key=widths.__getitem__, default=0)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
