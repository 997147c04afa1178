"""CTC prefix beam search, with optional bonuses for likely and listed words.

A letter's probability can be spread over several steps. Greedy decoding then misses the letter,
while summing over the alignments of each prefix finds it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from dactylo.spelling.alphabet import BLANK, Alphabet
from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.decoding.hypotheses import Hypothesis
from dactylo.spelling.decoding.language import LanguagePrior
from dactylo.spelling.decoding.vocabulary import Vocabulary

BEAM_WIDTH = 6
TOP_K = 8
"""At each step, only so many of the likeliest characters can extend a prefix."""
MIN_PROBABILITY = 2e-3
"""A character that is less likely than this at a step is pruned."""
INSERTION_PENALTY = math.exp(-1)
"""A factor for each character. Real hands wobble more than synthetic ones, which adds letters."""
CLEAR_PROBABILITY = 0.98
"""A character that is this likely is kept, whatever the prior says, unless words are listed."""

# A bonus can rescue an unlikely reading, so the search prunes less when there is one.
_BEAM_WIDTH_WITH_PRIOR = 12
_BEAM_WIDTH_WITH_WORDS = 24
_MIN_PROBABILITY_WITH_WORDS = 1e-4


class Spike(NamedTuple):
    """A character, with the step at which its probability peaks."""

    char: str
    step: int
    probability: float


class SearchResult(NamedTuple):
    spikes: list[Spike]
    """The characters of the best text."""
    hypotheses: list[Hypothesis]
    """The texts that were left in the beam, the best first."""


@dataclass(slots=True)
class _Prefix:
    """A hypothesis, with the summed probability of the CTC paths that spell it."""

    spikes: tuple[Spike, ...]
    bonus: float
    """The log-odds bonus for the words that are finished."""
    after_blank: float = 0.0
    """The probability of the paths that end in a blank."""
    after_char: float = 0.0
    """The probability of the paths that end in the last character."""


def beam_search(
    log_probs: Floats,
    alphabet: Alphabet,
    words: Vocabulary | None = None,
    prior: LanguagePrior | None = None,
    min_width: int = 1,
) -> SearchResult:
    """Find the likeliest texts for `log_probs`, `[steps, classes]`, with any bonuses."""
    probs = np.exp(log_probs)
    blank_probs, char_probs = probs[:, BLANK].tolist(), alphabet.without_blank(probs)
    top_k = np.argsort(-char_probs, axis=1)[:, :TOP_K].tolist()
    width = _BEAM_WIDTH_WITH_WORDS if words else _BEAM_WIDTH_WITH_PRIOR if prior else BEAM_WIDTH
    width = max(width, min_width)
    min_probability = _MIN_PROBABILITY_WITH_WORDS if words else MIN_PROBABILITY

    def last_word_bonus(text: str, finished: bool) -> float:
        word = text.rpartition(" ")[2]
        bonus = words.bonus(word, finished) if words else 0.0
        return bonus + prior.bonus(word, finished) if prior else bonus

    def scores(beams: dict[str, _Prefix], finished: bool) -> list[tuple[str, float]]:
        """Rank the prefixes. Scores are relative, as the bonuses of a long text would overflow."""
        bonuses = [each.bonus + last_word_bonus(text, finished) for text, each in beams.items()]
        most = max(bonuses)
        scored = [
            (text, (each.after_blank + each.after_char) * math.exp(bonus - most))
            for (text, each), bonus in zip(beams.items(), bonuses, strict=True)
        ]
        return sorted(scored, key=itemgetter(1), reverse=True)

    beams, spikes = {"": _Prefix((), 0.0, after_blank=1.0)}, list[Spike]()
    log_kept = 0.0  # the log of the probability that pruning has left in the beam
    for step, (row, order) in enumerate(zip(char_probs.tolist(), top_k, strict=True)):
        was_quiet = not spikes
        spikes = [Spike(alphabet[i], step, row[i]) for i in order if row[i] >= min_probability]
        if was_quiet and not spikes:  # a second blank in a row would scale every prefix alike
            continue
        if prior and not words and spikes and spikes[0].probability >= CLEAR_PROBABILITY:
            beams = _advance(beams, 0.0, spikes[:1], last_word_bonus)
            beams = {text: each for text, each in beams.items() if each.after_char}
            log_kept += math.log(spikes[0].probability)
        else:
            beams = _advance(beams, blank_probs[step], spikes, last_word_bonus)
        if len(beams) > width:
            ranked = scores(beams, finished=False)
            beams = {text: beams[text] for text, _ in ranked[:width]}
            log_kept += _log_share(sum(score for _, score in ranked[:width]), ranked)

    ranked = scores(beams, finished=True)
    hypotheses = [Hypothesis(text, log_kept + _log_share(score, ranked)) for text, score in ranked]
    return SearchResult(list(beams[hypotheses[0].text].spikes), hypotheses)


def _log_share(score: float, ranked: list[tuple[str, float]]) -> float:
    return math.log(score) - math.log(sum(each for _, each in ranked)) if score else -math.inf


def _advance(
    beams: dict[str, _Prefix],
    blank: float,
    spikes: list[Spike],
    last_word_bonus: Callable[[str, bool], float],
) -> dict[str, _Prefix]:
    """Extend every prefix by one step, and rescale them so that long inputs cannot underflow."""
    scale = max(prefix.after_blank + prefix.after_char for prefix in beams.values()) or 1.0
    extended = {
        text: _Prefix(old.spikes, old.bonus, (old.after_blank + old.after_char) / scale * blank)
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
                bonus = old.bonus + (last_word_bonus(text, True) if spike.char == " " else 0)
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
