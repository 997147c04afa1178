"""CTC prefix beam search, with an optional bonus for listed words.

A letter's probability can be spread over several steps. Greedy decoding then misses the letter,
while summing over the alignments of each prefix finds it.
"""

import heapq
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dactylo.spelling.alphabet import BLANK, Alphabet
from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.decoding.vocabulary import Vocabulary

BEAM_WIDTH = 6
TOP_K = 8
"""At each step, only so many of the likeliest characters can extend a prefix."""
MIN_PROBABILITY = 2e-3
"""A character that is less likely than this at a step is pruned."""
INSERTION_PENALTY = math.exp(-1)
"""A factor for each character. Real hands wobble more than synthetic ones, which adds letters."""

# A word's bonus can rescue an unlikely reading, so the search prunes less with a word list.
_BEAM_WIDTH_WITH_WORDS = 24
_MIN_PROBABILITY_WITH_WORDS = 1e-4


class Spike(NamedTuple):
    """A character, with the step at which its probability peaks."""

    char: str
    step: int
    probability: float


@dataclass(slots=True)
class _Prefix:
    """A hypothesis, with the summed probability of the CTC paths that spell it."""

    spikes: tuple[Spike, ...]
    bonus: float
    """The word list's log-odds bonus for the words that are finished."""
    after_blank: float = 0.0
    """The probability of the paths that end in a blank."""
    after_char: float = 0.0
    """The probability of the paths that end in the last character."""


def beam_search(
    log_probs: Floats, alphabet: Alphabet, words: Vocabulary | None = None
) -> list[Spike]:
    """Return the likeliest characters for `log_probs`, `[steps, classes]`, favouring `words`."""
    probs = np.exp(log_probs)
    blank_probs, char_probs = probs[:, BLANK].tolist(), alphabet.without_blank(probs)
    top_k = np.argsort(-char_probs, axis=1)[:, :TOP_K].tolist()
    width = _BEAM_WIDTH_WITH_WORDS if words else BEAM_WIDTH
    min_probability = _MIN_PROBABILITY_WITH_WORDS if words else MIN_PROBABILITY

    def score(item: tuple[str, _Prefix], finished: bool = False) -> float:
        text, prefix = item
        pending = words.bonus(text.rpartition(" ")[2], finished) if words else 0.0
        return (prefix.after_blank + prefix.after_char) * math.exp(prefix.bonus + pending)

    beams = {"": _Prefix((), 0.0, after_blank=1.0)}
    for step, (row, order) in enumerate(zip(char_probs.tolist(), top_k, strict=True)):
        spikes = [Spike(alphabet[i], step, row[i]) for i in order if row[i] >= min_probability]
        beams = _advance(beams, blank_probs[step], spikes, words)
        if len(beams) > width:
            beams = dict(heapq.nlargest(width, beams.items(), key=score))
    _, best = max(beams.items(), key=lambda item: score(item, finished=True))
    return list(best.spikes)


def _advance(
    beams: dict[str, _Prefix], blank: float, spikes: list[Spike], words: Vocabulary | None
) -> dict[str, _Prefix]:
    """Extend every prefix by one step, and rescale them so that long inputs cannot underflow."""
    scale = max(prefix.after_blank + prefix.after_char for prefix in beams.values()) or 1.0
    min_bonus = min(prefix.bonus for prefix in beams.values())
    extended = {
        text: _Prefix(
            old.spikes, old.bonus - min_bonus, (old.after_blank + old.after_char) / scale * blank
        )
        for text, old in beams.items()
    }
    for text, old in beams.items():
        for spike in spikes:
            weight = spike.probability / scale
            extendable = old.after_blank + old.after_char
            if text.endswith(spike.char):  # CTC merges a repeat, unless a blank came between
                _add_paths(extended[text], spike, old.after_char * weight)
                extendable = old.after_blank
            if text + spike.char not in extended:
                bonus = old.bonus - min_bonus
                if words and spike.char == " ":
                    bonus += words.bonus(text.rpartition(" ")[2], finished=True)
                extended[text + spike.char] = _Prefix((*old.spikes, spike), bonus)
            _add_paths(extended[text + spike.char], spike, extendable * weight * INSERTION_PENALTY)
    return extended


def _add_paths(prefix: _Prefix, spike: Spike, probability: float) -> None:
    """Add paths that end in the prefix's last character. If they dominate, they set its step."""
    last = prefix.spikes[-1]
    if (
        probability > prefix.after_blank + prefix.after_char
        and spike.probability > last.probability
    ):
        prefix.spikes = (*prefix.spikes[:-1], spike)
    prefix.after_char += probability
