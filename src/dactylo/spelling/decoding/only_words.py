"""Restricts a phrase to the entries of a word list, ranked by their CTC probability.

The *free reading* is the text that the beam search finds when any text is allowed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from dactylo.spelling.alphabet import BLANK, Alphabet
from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.decoding.beam_search import INSERTION_PENALTY
from dactylo.spelling.decoding.decoder import MAX_ALTERNATIVES, Decoded, Hypothesis
from dactylo.spelling.decoding.vocabulary import Vocabulary, as_spelled
from dactylo.spelling.results import Character

_SHORTLIST = 200
"""Only so many entries, the nearest to the free reading by edit distance, are scored exactly."""
_SMOOTHING = 1e-4
"""Added to every probability, so that one misread letter cannot rule an entry out."""
_MARGIN = 3.0
"""An entry fits if its log-probability is within this of the free reading's."""
_MARGIN_PER_LETTER = 1.5
"""Added to the margin for each letter, as a longer word has more that can be misread."""

NOTHING_FITS = "nothing in the word list fits"


def restrict_to_entries(
    free: Decoded, probs: Floats, alphabet: Alphabet, words: Vocabulary
) -> Decoded:
    """Replace the `free` reading of `probs`, `[steps, classes]`, by the entry that fits best.

    If none fits, the text is empty, and the nearest entries follow it in the hypotheses.
    """
    letters = [each for each in free.characters if each.char.isalnum()]
    if not letters:
        return Decoded()
    read = "".join(each.char for each in letters)
    nearest = process.extract(
        read, words.entries.keys(), scorer=Levenshtein.distance, limit=_SHORTLIST
    )
    spellings = [spelling for spelling, _, _ in nearest if len(spelling) <= len(probs)]
    free_score, *scores = _ctc_log_scores(probs, alphabet, [read, *spellings]).tolist()

    ranked = [
        (entry, score - math.log(len(words.entries[spelling])))  # José and Jose share theirs
        for spelling, score in zip(spellings, scores, strict=True)
        for entry in words.entries[spelling]
    ]
    ranked.append(("", free_score - _MARGIN - _MARGIN_PER_LETTER * len(read)))
    ranked.sort(key=lambda pair: -pair[1])
    total = float(np.logaddexp.reduce([score for _, score in ranked]))
    # The spaces keep the entries of a long phrase's windows apart.
    hypotheses = [
        Hypothesis(f"{text} ", score - total) for text, score in ranked[: MAX_ALTERNATIVES + 1]
    ]
    return Decoded(list(_timed_like(letters, hypotheses[0].text, alphabet)), hypotheses)


def _ctc_log_scores(probs: Floats, alphabet: Alphabet, texts: Sequence[str]) -> Floats:
    """Run CTC's forward algorithm for all texts at once. Spaces and punctuation count as blanks."""
    probs = probs.copy()
    probs[:, BLANK] += probs[:, [alphabet.class_of(c) for c in alphabet if not c.isalnum()]].sum(1)
    probs += _SMOOTHING
    lengths = np.array([len(text) for text in texts])
    states = np.full((len(texts), 2 * lengths.max() + 1), BLANK)  # a blank around every letter
    for row, text in zip(states, texts, strict=True):
        row[1 : 2 * len(text) : 2] = alphabet.classes_of(text)
    may_skip_blank = states[:, 2:] != states[:, :-2]
    is_state = np.arange(states.shape[1]) <= 2 * lengths[:, None]

    alpha, log_scale = np.zeros(states.shape), np.zeros(len(texts))
    alpha[:, 0] = 1
    for step in probs:
        reaching = alpha.copy()
        reaching[:, 1:] += alpha[:, :-1]
        reaching[:, 2:] += alpha[:, :-2] * may_skip_blank
        alpha = reaching * step[states] * is_state
        scale = alpha.sum(axis=1)
        alpha, log_scale = alpha / scale[:, None], log_scale + np.log(scale)
    rows = np.arange(len(texts))
    ends = np.maximum(alpha[rows, 2 * lengths] + alpha[rows, 2 * lengths - 1], 1e-300)
    return np.asarray(np.log(ends) + log_scale + lengths * math.log(INSERTION_PENALTY))


def _timed_like(read: Sequence[Character], entry: str, alphabet: str) -> Iterator[Character]:
    """Yield an entry's characters with the times of the letters that were read in their places.

    A character that was not read takes no time, and a letter that was not has no confidence.
    """
    plain = [as_spelled(char, alphabet)[:1] or " " for char in entry]
    matches = {
        block.src_start + offset: read[block.dest_start + offset]
        for block in Levenshtein.opcodes(plain, [each.char for each in read])
        for offset in range(min(block.src_end - block.src_start, block.dest_end - block.dest_start))
    }
    now = read[0].start
    for index, (char, letter) in enumerate(zip(entry, plain, strict=True)):
        match = matches.get(index, Character("", now, now, 0.0))
        confidence = match.confidence if match.char == letter else float(not letter.isalnum())
        yield replace(match, char=char, confidence=confidence)
        now = match.end
