"""Vocabularies of whole words, and their vectors from a GloVe file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from dactylo.errors import DactyloError, logger
from dactylo.tables.delimited import TextFile
from dactylo.text.data.windows import clean_text

UNKNOWN = "<unk>"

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
    counts = count_words(word_tokenizer([UNKNOWN], lowercase=True), texts)
    return [UNKNOWN, *(word for word, _ in counts.most_common(max_words))]


def count_words(tokenizer: Tokenizer, texts: Iterable[str]) -> Counter[str]:
    return Counter(word for text in texts for word in split_words(tokenizer, clean_text(text)))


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
        raise DactyloError(f"{path} has a vector for none of the texts' words.")
    logger.info(f"{path} has vectors for {len(found):,} of {len(words) - 1:,} words.")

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
