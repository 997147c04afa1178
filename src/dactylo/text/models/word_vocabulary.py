"""Vocabularies of whole words, and their vectors from a GloVe file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from dactylo.errors import DactyloError, logger
from dactylo.tables.delimited import TextFile
from dactylo.text.data.windows import clean_text

UNKNOWN = "<unk>"

_LARGEST = 1e6
"""No embedding is so large, and training on one would overflow."""


def word_tokenizer(words: Sequence[str], lowercase: bool) -> Tokenizer:
    """Splits at spaces, punctuation and Chinese characters. `words` must have `UNKNOWN`."""
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, UNKNOWN))
    tokenizer.normalizer = normalizers.BertNormalizer(strip_accents=False, lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer


def most_common_words(texts: Iterable[str], most: int) -> list[str]:
    """`UNKNOWN`, and then the words from the commonest down."""
    rules = word_tokenizer([UNKNOWN], lowercase=True)
    counts = Counter(
        word
        for text in texts
        for word, _ in rules.pre_tokenizer.pre_tokenize_str(
            rules.normalizer.normalize_str(clean_text(text))
        )
    )
    return [UNKNOWN, *(word for word, _ in counts.most_common(most))]


def read_vectors(path: Path, words: Sequence[str]) -> torch.Tensor:
    """`[words, width]`. A word that the file lacks is drawn with the file's mean and deviation."""
    wanted, found = set(words), {}
    width, count, total, squares = 0, 0, 0.0, 0.0
    for number, line in enumerate(TextFile(path).lines(), 1):
        parts = line.split()
        if not parts or (number == 1 and len(parts) == 2 and "".join(parts).isdecimal()):
            continue  # word2vec and fastText start with their two sizes
        width = width or len(parts) - 1
        try:
            vector = np.array(parts[-width:], np.float64)  # from the right: a word may hold spaces
        except ValueError:
            vector = np.empty(0)
        if not width or len(vector) != width or not (np.abs(vector) < _LARGEST).all():
            raise DactyloError(
                f"{path}, line {number}: expected a word and {width or 'its'} numbers, as in "
                "GloVe's text files."
            )
        count, total, squares = count + width, total + vector.sum(), squares + vector.dot(vector)
        word = " ".join(parts[:-width])
        if word in wanted or (word.lower() in wanted and word.lower() not in found):
            found[word.lower()] = vector
    if not found:
        raise DactyloError(f"{path} has a vector for none of the texts' words.")
    logger.info(f"{path} has vectors for {len(found):,} of {len(words) - 1:,} words.")

    mean = total / count
    vectors = torch.normal(mean, max(squares / count - mean**2, 0) ** 0.5, (len(words), width))
    for at, word in enumerate(words):
        if word in found:
            vectors[at] = torch.from_numpy(found[word])
    return vectors
