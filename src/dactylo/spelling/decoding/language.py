"""A language prior for the beam search, which settles doubt in favour of likely spellings.

People fingerspell words and names, but also single letters, numbers and codes. So the prior is a
mixture, in which a character 5-gram is only one part, and no string can cost more than a fixed
amount. `scripts/build_language_prior.py` makes the counts.
"""

import math
import string
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

LANGUAGES = {"en": Path(__file__).with_name("english.safetensors")}
"""Each language's n-gram counts."""

ORDER = 5
BOUNDARY = "."
SYMBOLS = BOUNDARY + string.ascii_lowercase
"""What the n-grams are made of. The boundary comes before and after each word."""

_MIXTURE = {"word": 0.55, "lone letter": 0.15, "number": 0.1, "letters": 0.1, "any": 0.1}
_END_PROBABILITY = 0.2
"""The chance that a random string ends after each character."""
_RANDOM_CHARACTER = 1 / 36
_UNIFORM_SHARE = 0.03
"""Of each n-gram prediction, so that one odd letter in a name has a bounded cost."""
_BACKOFF = 4.0
"""Witten-Bell smoothing: the count that each distinct continuation gives the shorter context."""


def ngram_key(ngram: str) -> int:
    """Number an n-gram so that all continuations of one context are neighbours."""
    key = 0
    for symbol in ngram:
        key = key * (len(SYMBOLS) + 1) + SYMBOLS.index(symbol) + 1
    return key


class LanguagePrior:
    """Scores a word by how much likelier it is than a random string of its length."""

    def __init__(self, keys: NDArray[np.integer], counts: NDArray[np.floating]) -> None:
        """`keys` are sorted `ngram_key`s of 1 to `ORDER` symbols, and `counts` their counts."""
        self._keys, self._counts = keys.astype(np.int64), counts.astype(np.float64)
        # A search asks for the same few prefixes at every step.
        self._next_symbol = lru_cache(2**13)(self._next_symbol_uncached)
        self._cached_bonus = lru_cache(2**15)(self._bonus)

    def __reduce__(self) -> tuple[type["LanguagePrior"], tuple[np.ndarray, np.ndarray]]:
        return LanguagePrior, (self._keys, self._counts)  # the caches cannot be pickled

    def bonus(self, word: str, finished: bool) -> float:
        """Return the log-odds bonus of a word or, unless `finished`, of words that start so."""
        return self._cached_bonus(word, finished) if word else 0.0

    def _bonus(self, word: str, finished: bool) -> float:
        length = len(word)
        log_length = (length - 1) * math.log(1 - _END_PROBABILITY)
        log_length += math.log(_END_PROBABILITY) if finished else 0
        log_any = log_length + length * math.log(_RANDOM_CHARACTER)
        parts = {"any": log_any}
        if word.isascii() and word.isdigit():
            parts["number"] = log_length - length * math.log(10)
        elif word.isascii() and word.isalpha() and word.islower():
            parts["letters"] = log_length - length * math.log(26)
            parts["word"] = self._ngram_log_probability(word + BOUNDARY * finished)
            if length == 1:
                parts["lone letter"] = -math.log(26)
        mixed = np.logaddexp.reduce([math.log(_MIXTURE[name]) + x for name, x in parts.items()])
        return float(mixed) - log_any

    def _ngram_log_probability(self, symbols: str) -> float:
        text, total = BOUNDARY + symbols, 0.0
        for end in range(1, len(text)):
            probabilities = self._next_symbol(text[max(0, end - ORDER + 1) : end])
            probability = probabilities[SYMBOLS.index(text[end])]
            total += math.log((1 - _UNIFORM_SHARE) * probability + _UNIFORM_SHARE / len(SYMBOLS))
        return total

    def _next_symbol_uncached(self, context: str) -> list[float]:
        """Return the probability of each of `SYMBOLS` after `context`."""
        shorter = self._next_symbol(context[1:]) if context else [1 / len(SYMBOLS)] * len(SYMBOLS)
        first = ngram_key(context + SYMBOLS[0])
        start, end = self._keys.searchsorted([first, first + len(SYMBOLS)])
        if start == end:
            return shorter
        counts = np.array(shorter) * _BACKOFF * (end - start)
        counts[self._keys[start:end] - first] += self._counts[start:end]
        return list((counts / counts.sum()).tolist())


@cache
def load_prior(language: str | None) -> LanguagePrior | None:
    """Load the prior for a key of `LANGUAGES`, once."""
    return LanguagePrior(**load_file(LANGUAGES[language])) if language else None
