"""From a CTC model's probabilities to text: a beam search over prefixes.

A letter's probability can be spread over several steps, so that the likeliest single path misses
it. Summing over paths does not.
"""

import heapq
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dactylo.spelling.alphabet import BLANK, Alphabet
from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.decoding.vocabulary import Vocabulary

BEAM_WIDTH, _BEAMS_WITH_WORDS = 6, 24
MIN_PROBABILITY, _FLOOR_WITH_WORDS = 2e-3, 1e-4
TOP_K = 8
INSERTION_PENALTY = math.exp(-1)
"""What each character costs. Real hands wobble more than composed ones, which adds letters."""


class Spike(NamedTuple):
    """A character, and the step at which the model was surest of it."""

    char: str
    step: int
    probability: float


@dataclass(slots=True)
class _Prefix:
    """One text so far, with the summed probability of the paths that spell it."""

    spikes: tuple[Spike, ...]
    earned: float
    """The vocabulary's bonus for the words that are finished."""
    after_blank: float = 0.0
    after_char: float = 0.0


def beam_search(
    log_probs: Floats, alphabet: Alphabet, words: Vocabulary | None = None
) -> list[Spike]:
    """The likeliest text for `[steps, classes]`, with `words` favoured."""
    probs = np.exp(log_probs)
    blank_probs, char_probs = probs[:, BLANK].tolist(), alphabet.without_blank(probs)
    likeliest = np.argsort(-char_probs, axis=1)[:, :TOP_K].tolist()
    width, floor = (
        (_BEAMS_WITH_WORDS, _FLOOR_WITH_WORDS) if words else (BEAM_WIDTH, MIN_PROBABILITY)
    )

    def rank(item: tuple[str, _Prefix], finished: bool = False) -> float:
        text, prefix = item
        pending = words.bonus(text.rpartition(" ")[2], finished) if words else 0.0
        return (prefix.after_blank + prefix.after_char) * math.exp(prefix.earned + pending)

    beams = {"": _Prefix((), 0.0, after_blank=1.0)}
    for step, (row, order) in enumerate(zip(char_probs.tolist(), likeliest, strict=True)):
        spikes = [Spike(alphabet[i], step, row[i]) for i in order if row[i] >= floor]
        beams = _advance(beams, blank_probs[step], spikes, words)
        if len(beams) > width:
            beams = dict(heapq.nlargest(width, beams.items(), key=rank))
    return list(max(beams.items(), key=lambda item: rank(item, finished=True))[1].spikes)


def _advance(
    beams: dict[str, _Prefix], blank: float, spikes: list[Spike], words: Vocabulary | None
) -> dict[str, _Prefix]:
    """Every prefix after one more step. All are rescaled, so that long inputs cannot underflow."""
    scale = max(prefix.after_blank + prefix.after_char for prefix in beams.values()) or 1.0
    base = min(prefix.earned for prefix in beams.values())
    grown = {
        text: _Prefix(
            old.spikes, old.earned - base, (old.after_blank + old.after_char) / scale * blank
        )
        for text, old in beams.items()
    }
    for text, old in beams.items():
        for spike in spikes:
            weight = spike.probability / scale
            reaching = old.after_blank + old.after_char
            if text.endswith(spike.char):  # the same character goes on, unless a blank came between
                _add(grown[text], spike, old.after_char * weight)
                reaching = old.after_blank
            if text + spike.char not in grown:
                earned = old.earned - base
                if words and spike.char == " ":
                    earned += words.bonus(text.rpartition(" ")[2], finished=True)
                grown[text + spike.char] = _Prefix((*old.spikes, spike), earned)
            _add(grown[text + spike.char], spike, reaching * weight * INSERTION_PENALTY)
    return grown


def _add(prefix: _Prefix, spike: Spike, probability: float) -> None:
    """Count more paths that end in the prefix's last character. The weightiest place it in time."""
    last = prefix.spikes[-1]
    if (
        probability > prefix.after_blank + prefix.after_char
        and spike.probability > last.probability
    ):
        prefix.spikes = (*prefix.spikes[:-1], spike)
    prefix.after_char += probability
