"""A language prior for the beam search, which settles doubt in favour of likely words.

People fingerspell common words, but also names that no list has, single letters, numbers and codes.
So the prior is a mixture, in which a bigram of words is only one part, and no string can cost more
than a fixed amount. `scripts/build_language_prior.py` makes the tables.

A network is sure of itself at any pace. But in a quick sentence the letters are half formed and the
words have no gaps, while a slow or short string, such as a name or a code, is spelled as meant.
"""

import math
import re
import string
from bisect import bisect_left
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from safetensors.numpy import load_file

from dactylo.spelling.alphabet import BLANK, Alphabet
from dactylo.spelling.data.landmarks import Floats

LANGUAGES = {"en": Path(__file__).with_name("english.safetensors")}
"""Each language's tables."""

ORDER = 5
BOUNDARY = "."
SYMBOLS = BOUNDARY + string.ascii_lowercase
"""What the character n-grams are made of. The boundary comes before and after each word."""
COST_UNIT = 0.1
"""A probability is stored in one byte, as a multiple of this in negative log."""

_MIXTURE = {
    "word": 0.45,
    "name": 0.15,
    "lone letter": 0.12,
    "number": 0.08,
    "letters": 0.04,
    "any": 0.16,
}
"""A *word* is one of the lexicon, and a *name* is any string that is spelled like those."""
_LONE_AFTER_WORD = 0.2
"""Scales a lone letter's share after another word, or a misread letter would be split off."""
_PAIR_SHARE = 0.7
"""How far the word before is trusted to predict a word."""
_END_PROBABILITY = 0.2
"""The chance that a random string ends after each character."""
_CHARACTERS = 36
_UNIFORM_SHARE = 0.03
"""Of each n-gram prediction, so that one odd letter in a name has a bounded cost."""
_BACKOFF = 4.0
"""Witten-Bell smoothing: the count that each distinct continuation gives the shorter context."""
_MAX_SCORED = 40
"""Later characters of a word earn nothing, which keeps the odds finite."""


def ngram_key(ngram: str) -> int:
    """Number an n-gram so that all continuations of one context are neighbours."""
    key = 0
    for symbol in ngram:
        key = key * (len(SYMBOLS) + 1) + SYMBOLS.index(symbol) + 1
    return key


class _Pairs(NamedTuple):
    """The words that often follow one word."""

    followers: list[int]
    cumulative: list[float]
    """The summed probability of the followers before each, and then of all."""


class LanguagePrior:
    """Scores a word by how much likelier it is than a random string of its length."""

    def __init__(self, language: str) -> None:
        self._language, self._tables = language, load_file(LANGUAGES[language])
        self._words = self._tables["words"].tobytes().decode().split("\n")
        self._cumulative = _cumulative(self._tables["word_costs"])
        self._keys = self._tables["ngram_keys"].astype(np.int64)
        # A search asks for the same few prefixes at every step.
        self._spelling = lru_cache(2**14)(self._spelling_uncached)
        self._next_symbol = lru_cache(2**13)(self._next_symbol_uncached)
        self._pairs = lru_cache(2**9)(self._pairs_uncached)

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return load_prior, (self._language,)  # the caches cannot be pickled

    def bonus(self, word: str, finished: bool, previous: str = "") -> float:
        """Return the log-odds bonus of a word or, unless `finished`, of words that start so."""
        if not word:
            return 0.0
        if not word.isalnum():  # punctuation parts the words of an address, but not "don't"
            *pieces, last = re.split(r"[\W_]", word.replace("'", ""))
            return sum(self.bonus(each, True) for each in pieces) + self.bonus(last, finished)
        word, odds = word[:_MAX_SCORED], _MIXTURE["any"]
        if word.isascii() and word.isdigit():
            odds += _MIXTURE["number"] * (_CHARACTERS / 10) ** len(word)
        elif word.isascii() and word.isalpha() and word.islower():
            odds += _MIXTURE["letters"] * (_CHARACTERS / 26) ** len(word)
            probability = _MIXTURE["word"] * self._frequency(word, finished, previous)
            probability += _MIXTURE["name"] * self._spelling(word + BOUNDARY * finished)
            if len(word) == 1:
                probability += _MIXTURE["lone letter"] / 26 * (_LONE_AFTER_WORD if previous else 1)
            length = (1 - _END_PROBABILITY) ** (len(word) - 1) * _END_PROBABILITY**finished
            odds += probability * _CHARACTERS ** len(word) / length
        return math.log(odds)

    def _frequency(self, word: str, finished: bool, previous: str) -> float:
        """Return the probability after `previous` of a word, or of all that start so."""
        first = bisect_left(self._words, word)
        end = bisect_left(self._words, word + (" " if finished else "~"), first)
        if first == end:
            return 0.0
        followers, cumulative = self._pairs(previous)
        paired = cumulative[bisect_left(followers, end)] - cumulative[bisect_left(followers, first)]
        alone = self._cumulative[end] - self._cumulative[first]
        return _PAIR_SHARE * paired + (1 - _PAIR_SHARE * cumulative[-1]) * alone

    def _pairs_uncached(self, previous: str) -> _Pairs:
        index = bisect_left(self._words, previous)
        is_known = self._words[index : index + 1] == [previous]
        rows = slice(*self._tables["pair_starts"][index : index + 2]) if is_known else slice(0)
        followers, costs = self._tables["pair_words"][rows], self._tables["pair_costs"][rows]
        return _Pairs(followers.tolist(), _cumulative(costs))

    def _spelling_uncached(self, symbols: str) -> float:
        """Return the character n-gram's probability that a word starts with these symbols."""
        if not symbols:
            return 1.0
        context = (BOUNDARY + symbols)[-ORDER:-1]
        probability = self._next_symbol(context)[SYMBOLS.index(symbols[-1])]
        smoothed = (1 - _UNIFORM_SHARE) * probability + _UNIFORM_SHARE / len(SYMBOLS)
        return self._spelling(symbols[:-1]) * smoothed

    def _next_symbol_uncached(self, context: str) -> list[float]:
        """Return the probability of each of `SYMBOLS` after `context`."""
        shorter = self._next_symbol(context[1:]) if context else [1 / len(SYMBOLS)] * len(SYMBOLS)
        first = ngram_key(context + SYMBOLS[0])
        start, end = self._keys.searchsorted([first, first + len(SYMBOLS)])
        if start == end:
            return shorter
        counts = np.array(shorter) * _BACKOFF * (end - start)
        counts[self._keys[start:end] - first] += self._tables["ngram_counts"][start:end]
        return list((counts / counts.sum()).tolist())


def _cumulative(costs: np.ndarray) -> list[float]:
    return [0.0, *np.exp(-COST_UNIT * costs).cumsum().tolist()]


@cache
def load_prior(language: str | None) -> LanguagePrior | None:
    """Load the prior for a key of `LANGUAGES`, once."""
    return LanguagePrior(language) if language else None


_PACES = (4, 7)
"""In steps from one letter to the next. *Haste* falls from 1 to 0 between these."""
_LENGTHS = (5, 12)
"""In letters. Haste also rises from 0 to 1 between these."""
_NEIGHBOURS = 3
"""The pace is the median over so many letters to either side."""
_IN_ADDRESSES = "./@_"
"""A word with one of these may be a web or mail address, and is read without haste."""

_TEMPERATURES = (0.9, 1.5)
"""Without haste, and at full haste."""
_LETTER_FACTORS = (0.5, 1)
"""Likewise, for each character. A hand that has time wobbles, which adds more than it drops."""
_SPACE_FLOOR = 0.05
"""The least probability of a word gap between two letters, at full haste and the usual interval."""
_FAINT_SPACE = 0.3
"""Without haste, a space that is less likely than this is made less likely still."""
_HIDDEN_FLOOR = 0.004
"""The least probability of each letter at a step of a gap in tracking that could hide one."""
_MAX_HIDDEN_STEPS = 24
"""Letters that are further apart than this have a pause between them, and not more letters."""
_OTHER_SIGNING_STEPS = 20
"""A hand in view that shows no character for so long, and for twice its pace, ends a word."""


def loosened(probs: Floats, shown: Floats, seen: NDArray[np.bool_], alphabet: Alphabet) -> Floats:
    """Return `[steps, classes]` with the doubt that the pace and the tracking call for.

    `shown` is what the hand shows, `[steps, classes]`, and `seen` whether it is there, `[steps]`.
    """
    best, space, steps = probs.argmax(axis=1), alphabet.space_class, np.arange(len(probs))
    peaks = np.flatnonzero((best != BLANK) & (best != space) & (np.diff(best, prepend=BLANK) != 0))
    if len(peaks) < 2:
        return probs
    # Each step belongs to the interval between two letters' peaks, and has that interval's pace.
    intervals, interval_of = np.diff(peaks), peaks[1:-1].searchsorted(steps)
    around = sliding_window_view(np.pad(intervals, _NEIGHBOURS, "symmetric"), 2 * _NEIGHBOURS + 1)
    interval, pace = intervals[interval_of], np.sort(around)[interval_of, _NEIGHBOURS]
    haste = np.interp(pace, _PACES, (1, 0)) * np.interp(len(peaks), _LENGTHS, (0, 1))
    word = ((best == space) & (space != BLANK)).cumsum()
    is_mark = np.array([False, *(char in _IN_ADDRESSES for char in alphabet)])
    haste *= np.bincount(word, is_mark[best])[word] == 0

    probs = probs ** (1 / np.interp(haste, (0, 1), _TEMPERATURES)[:, None])
    is_character = [False, *(char != " " for char in alphabet)]
    probs[:, is_character] *= np.interp(haste, (0, 1), _LETTER_FACTORS)[:, None]
    probs /= probs.sum(axis=1, keepdims=True)
    is_lost = ~seen & (peaks[0] < steps) & (steps < peaks[-1]) & (interval <= _MAX_HIDDEN_STEPS)
    could_hide = np.bincount(interval_of, is_lost)[interval_of] >= np.maximum(pace / 3, 2)
    floors = np.outer(_HIDDEN_FLOOR * (is_lost & could_hide), [0, *map(str.isalpha, alphabet)])
    if space != BLANK:
        probs[:, space] *= np.minimum(haste + probs[:, space] / _FAINT_SPACE, 1)
        space_floors = _SPACE_FLOOR * haste * np.minimum(interval / pace, 2) ** 2
        middles = peaks[:-1] + intervals // 2
        floors[middles, space] = space_floors[peaks[1:]]
        signing = np.diff((seen & (shown.argmax(axis=1) == BLANK)).cumsum()[peaks])
        is_ended = signing >= np.maximum(_OTHER_SIGNING_STEPS, 2 * pace[peaks[1:]])
        probs[middles[is_ended]] = np.eye(alphabet.num_classes)[space]
    return np.asarray(np.maximum(probs, floors * probs[:, [BLANK]]))
