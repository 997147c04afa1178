"""CTC prefix beam search, with optional bonuses for likely and listed words.

A letter's probability can be spread over several steps. Greedy decoding then misses the letter,
while summing over the alignments of each prefix finds it.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dactylo.spelling.alphabet import BLANK, Alphabet
from dactylo.spelling.data.clip import FRAMES_PER_STEP
from dactylo.spelling.data.landmarks import FPS, Floats
from dactylo.spelling.decoding.decoder import Hypothesis
from dactylo.spelling.decoding.language import LanguagePrior
from dactylo.spelling.decoding.vocabulary import Vocabulary
from dactylo.spelling.results import Character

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
_MIN_SHARE = 7e-4
"""The prior is not asked about a text that is this much less likely than the step's best."""
_REUSE_TOLERANCE = 0.02
"""A step whose probabilities have moved less than this since the last search is not redone."""

# The likeliest texts of a phrase differ in few of its words, and a network is as sure of a wrong
# letter as of a right one. So a word's readings come from a search of its own, with more doubt.
_WORD_TEMPERATURE = 2
_WORD_CHARACTER_FACTOR = 0.5
"""Or that doubt would add letters, rather than change them."""
_WORD_BEAM_WIDTH = 24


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


_Context = tuple[str, str, float]
"""The last finished word, the word that is under way, and the bonus that this has had so far."""


@dataclass(slots=True)
class _Prefix:
    """A hypothesis. Its weights are the probabilities of its CTC paths, times its bonuses."""

    spikes: tuple[Spike, ...]
    context: _Context
    after_blank: float = 0.0
    """The weight of the paths that end in a blank."""
    after_char: float = 0.0
    """The weight of the paths that end in the last character."""


class _Beam(NamedTuple):
    prefixes: dict[str, _Prefix]
    """By their texts, the best first."""
    log_kept: float
    """The log of the probability that pruning has left in the beam."""
    is_quiet: bool
    """Whether the last step had no character."""


def beam_search(log_probs: Floats, alphabet: Alphabet) -> SearchResult:
    """Find the likeliest texts for `log_probs`, `[steps, classes]`, by the hand alone."""
    return BeamSearch(alphabet).search(np.exp(log_probs))


class BeamSearch:
    """A search that remembers its beam at each step, so that a live phrase is not redone whole."""

    def __init__(
        self,
        alphabet: Alphabet,
        words: Vocabulary | None = None,
        prior: LanguagePrior | None = None,
        min_width: int = 1,
        previous_word: str = "",
    ) -> None:
        self._alphabet, self._words, self._prior = alphabet, words, prior
        width = _BEAM_WIDTH_WITH_WORDS if words else _BEAM_WIDTH_WITH_PRIOR if prior else BEAM_WIDTH
        self._width, self._alternatives = max(width, min_width), max(BEAM_WIDTH, min_width)
        self._searched: Floats = np.empty((0, alphabet.num_classes))
        empty = _Prefix((), (previous_word, "", 0.0), after_blank=1.0)
        self._beams = [_Beam({"": empty}, 0.0, True)]
        self._transitions: dict[tuple[_Context, str], tuple[_Context, float]] = {}
        self._readings: dict[tuple[int, str], tuple[str, ...]] = {}

    def search(self, probs: Floats) -> SearchResult:
        """Find the likeliest texts for `[steps, classes]`, from the first step that has changed."""
        common = min(len(probs), len(self._searched))
        change = np.abs(probs[:common] - self._searched[:common]).max(axis=1)
        first = int(np.r_[change > _REUSE_TOLERANCE, True].argmax())
        self._searched = np.concatenate([self._searched[:first], probs[first:]])
        del self._beams[first + 1 :]
        for blank, spikes in zip(
            probs[first:, BLANK].tolist(), self._spikes(probs, first), strict=True
        ):
            self._beams.append(self._advance(self._beams[-1], blank, spikes))

        prefixes, log_kept, _ = self._beams[-1]
        weights = {
            text: _weight(each) * self._transition(each.context, "")[1]
            for text, each in prefixes.items()
        }
        texts, total = sorted(weights, key=lambda text: -weights[text]), sum(weights.values())
        hypotheses = [Hypothesis(text, log_kept + _log(weights[text] / total)) for text in texts]
        return SearchResult(list(prefixes[texts[0]].spikes), hypotheses)

    def readings(self, spikes: Sequence[Spike], only_known: bool) -> dict[int, tuple[str, ...]]:
        """List each word's readings, itself first, by its place in the last search's `spikes`.

        A word is searched once, and with `only_known` not at all.
        """
        found, previous = {}, ""
        bounds = [-1, *(each.step for each in spikes), len(self._searched)]
        for word in re.finditer("[^ ]+", "".join(each.char for each in spikes)):
            key = word.start(), word[0]
            if key not in self._readings and not only_known:
                steps = self._searched[bounds[word.start()] + 1 : bounds[word.end() + 1]]
                texts = [word[0], *self._search_word(steps, previous)]
                self._readings[key] = tuple(dict.fromkeys(texts))
            found[word.start()], previous = self._readings.get(key, ()), word[0]
        return found

    def _search_word(self, probs: Floats, previous: str) -> list[str]:
        probs = probs ** (1 / _WORD_TEMPERATURE)
        probs[:, BLANK] /= _WORD_CHARACTER_FACTOR
        search = BeamSearch(self._alphabet, self._words, self._prior, _WORD_BEAM_WIDTH, previous)
        hypotheses = search.search(probs / probs.sum(axis=1, keepdims=True)).hypotheses
        return [" ".join(text.split()) for text, _ in hypotheses if text.strip()]

    def _spikes(self, probs: Floats, first: int) -> list[list[Spike]]:
        """List the characters that may be emitted at each step from `first`, likeliest first."""
        chars = self._alphabet.without_blank(probs[first:])
        steps, indices = np.nonzero(
            chars >= (_MIN_PROBABILITY_WITH_WORDS if self._words else MIN_PROBABILITY)
        )
        found, spikes = chars[steps, indices], [list[Spike]() for _ in chars]
        order = np.argsort(-found, kind="stable")
        for step, index, probability in zip(
            *(each[order].tolist() for each in (steps, indices, found)), strict=True
        ):
            # Where tracking hid a letter, any may be the one that the prior needs.
            if len(spikes[step]) < TOP_K or (self._prior and probability >= MIN_PROBABILITY):
                spikes[step].append(Spike(self._alphabet[index], first + step, probability))
        return spikes

    def _advance(self, beam: _Beam, blank: float, spikes: list[Spike]) -> _Beam:
        """Extend every prefix by one step, and prune."""
        if beam.is_quiet and not spikes:  # a second blank in a row would scale every prefix alike
            return beam
        log_kept, least = beam.log_kept, 0.0
        if self._prior and not self._words and spikes:
            least = _MIN_SHARE * max(blank, spikes[0].probability)
            if spikes[0].probability >= CLEAR_PROBABILITY:
                blank, spikes = 0.0, spikes[:1]
                log_kept += math.log(spikes[0].probability)
        extended = self._extend(beam.prefixes, blank, spikes, least)
        weights = {text: _weight(each) for text, each in extended.items()}
        kept, contexts = dict[str, _Prefix](), set[_Context]()
        for text in sorted(weights, key=weights.__getitem__, reverse=True):
            if len(kept) == self._width or not weights[text]:
                break
            # Texts that end alike keep their order for good, so the worse are only alternatives.
            if len(kept) < self._alternatives or extended[text].context not in contexts:
                kept[text] = extended[text]
                contexts.add(extended[text].context)
        log_kept += math.log(sum(map(weights.__getitem__, kept)) / sum(weights.values()))
        return _Beam(kept, log_kept, not spikes)

    def _extend(
        self, prefixes: dict[str, _Prefix], blank: float, spikes: list[Spike], least: float
    ) -> dict[str, _Prefix]:
        """Add one step to the paths, but start no new text whose weight would be under `least`.

        The weights are rescaled to the best prefix's, so that long inputs cannot underflow.
        """
        scale = _weight(next(iter(prefixes.values())))
        extended = {
            text: _Prefix(old.spikes, old.context, _weight(old) / scale * blank)
            for text, old in prefixes.items()
        }
        for text, old in prefixes.items():
            total = _weight(old)
            for spike in spikes:
                char, weight, extendable = spike.char, spike.probability / scale, total
                if text.endswith(char):  # CTC merges a repeat, unless a blank came between
                    _add_paths(extended[text], spike, old.after_char * weight)
                    extendable = old.after_blank
                if extendable * weight < least and spike is not spikes[0]:
                    continue
                context, factor = self._transition(old.context, char)
                if text + char not in extended:
                    extended[text + char] = _Prefix((*old.spikes, spike), context)
                _add_paths(extended[text + char], spike, extendable * weight * factor)
        return extended

    def _transition(self, context: _Context, char: str) -> tuple[_Context, float]:
        """Return the context after a character, or after "" for the end, and the step's factor."""
        if known := self._transitions.get((context, char)):
            return known
        previous, word, paid = context
        is_finished = char in ("", " ")
        longer = word if is_finished else word + char
        bonus = self._words.bonus(longer, is_finished) if self._words else 0.0
        bonus += self._prior.bonus(longer, is_finished, previous) if self._prior else 0.0
        following = (word or previous, "", 0.0) if is_finished else (previous, longer, bonus)
        known = following, math.exp(bonus - paid) * (INSERTION_PENALTY if char else 1)
        self._transitions[context, char] = known
        return known


def _weight(prefix: _Prefix) -> float:
    return prefix.after_blank + prefix.after_char


def _log(share: float) -> float:
    return math.log(share) if share else -math.inf


def _add_paths(prefix: _Prefix, spike: Spike, weight: float) -> None:
    """Add paths that end in the prefix's last character. If they dominate, they set its step."""
    if weight > _weight(prefix) and spike.probability > prefix.spikes[-1].probability:
        prefix.spikes = (*prefix.spikes[:-1], spike)
    prefix.after_char += weight


_SHOWN_THRESHOLD = 0.2
"""A step belongs to a character's hold if `shown` gives it a higher probability than this."""


def add_times(
    spikes: Sequence[Spike], probs: Floats, shown: Floats, alphabet: Alphabet, frames: range
) -> Iterator[Character]:
    """Yield each spike as a character that spans its hold.

    `probs` and `shown`, both `[steps, classes]`, cover `frames`.
    """

    def seconds(step: int) -> float:
        return round(min(frames.start + step * FRAMES_PER_STEP, frames.stop) / FPS, 3)

    last_step = (len(frames) - 1) // FRAMES_PER_STEP  # a clip's final step may lie past its end
    previous_end = 0
    for index, spike in enumerate(spikes):
        next_spike = spikes[index + 1].step if index + 1 < len(spikes) else last_step + 1
        step = max(min(spike.step, last_step), previous_end)
        char_class = alphabet.class_of(spike.char)
        shown_steps = previous_end + np.flatnonzero(
            shown[previous_end:next_spike, char_class] > _SHOWN_THRESHOLD
        )
        start, end = step, step + 1
        if len(shown_steps):
            runs = np.split(shown_steps, np.flatnonzero(np.diff(shown_steps) > 1) + 1)
            run = min(runs, key=lambda run: np.abs(run - step).min())
            start, end = int(run[0]), int(run[-1]) + 1
        # The chance that the character is emitted at some step of its hold.
        missed = 1 - probs[min(start, step) : max(end, step + 1), char_class]
        confidence = max(1 - float(missed.prod()), spike.probability)
        yield Character(spike.char, seconds(start), seconds(end), round(min(confidence, 1.0), 4))
        previous_end = end
