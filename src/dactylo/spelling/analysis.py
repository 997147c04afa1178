"""Where a fingerspelling model goes wrong, and how sure its score is."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from dactylo.bootstrap import Counts, Interval, intervals
from dactylo.spelling.results import Edit, Evaluation, Guess, PhraseLength, Prediction
from dactylo.spelling.score import error_rate, summarise

WORST = 50

_GUESSES, _LENGTH_GROUPS = 20, 8


def analyse(predictions: Sequence[Prediction]) -> Evaluation:
    """The scores of `summarise`, with every detail."""
    wrong = [each for each in predictions if each.distance]
    edits = Counter(
        pair for each in wrong for pair in aligned(each.phrase, each.text) if pair[0] != pair[1]
    )
    return replace(
        summarise(predictions),
        intervals=_intervals(predictions),
        baseline=_best_guess([each.phrase for each in predictions]),
        signer_clips=dict(Counter(e.signer for e in predictions if e.signer is not None)),
        by_length=_by_length(predictions),
        distances=tuple(np.bincount([each.distance for each in predictions]).tolist()),
        edits=tuple(Edit(*pair, count) for pair, count in edits.most_common()),
        worst=tuple(heapq.nlargest(WORST, wrong, key=lambda each: each.distance)),
    )


def aligned(phrase: str, text: str) -> list[tuple[str, str]]:
    """Each true character with what it was read as. An added or dropped one is paired with ''."""
    pairs: list[tuple[str, str]] = []
    for edit in Levenshtein.opcodes(phrase, text):
        true, read = phrase[edit.src_start : edit.src_end], text[edit.dest_start : edit.dest_end]
        pairs += [(true[at : at + 1], read[at : at + 1]) for at in range(max(len(true), len(read)))]
    return pairs


def _intervals(predictions: Sequence[Prediction]) -> dict[str, Interval]:
    pairs = [(each.distance, len(each.phrase)) for each in predictions]
    kinds, seen = np.unique(pairs, axis=0, return_counts=True)
    distance, length = kinds.T

    def figures(counts: Counts) -> dict[str, float]:
        cer = counts @ distance / (counts @ length)
        return {"score": 1 - cer, "cer": cer, "exact": counts[distance == 0].sum() / counts.sum()}

    return intervals(seen, figures)


def _best_guess(phrases: Sequence[str]) -> Guess:
    guesses = ["", *(phrase for phrase, _ in Counter(sorted(phrases)).most_common(_GUESSES))]
    edits = cdist(guesses, phrases, scorer=Levenshtein.distance).sum(axis=1)
    text, cer = guesses[edits.argmin()], int(edits.min()) / sum(map(len, phrases))
    return Guess(text, 1 - cer, phrases.count(text) / len(phrases))


def _by_length(predictions: Sequence[Prediction]) -> tuple[PhraseLength, ...]:
    width = -(-max(len(each.phrase) for each in predictions) // _LENGTH_GROUPS)
    groups = defaultdict(list)
    for each in predictions:
        groups[(len(each.phrase) - 1) // width].append(each)
    return tuple(
        PhraseLength(at * width + 1, (at + 1) * width, len(group), 1 - error_rate(group))
        for at, group in sorted(groups.items())
    )
