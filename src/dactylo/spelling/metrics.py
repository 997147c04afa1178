"""The character error rate and the other metrics of predicted texts against true phrases."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from dactylo.bootstrap import Counts, Interval, bootstrap_intervals, unseen_share, widened
from dactylo.spelling.data.dataset import Origin
from dactylo.spelling.results import Edit, Evaluation, Guess, PhraseLength, Prediction

WORST_CLIPS_KEPT = 50

_BASELINE_CANDIDATES = 20
"""The number of commonest phrases that are tried as a constant prediction."""
_LENGTH_BINS = 8


def score_prediction(
    phrase: str, text: str, signer: str | None = None, origin: Origin | None = None
) -> Prediction:
    clip, path, row = origin or (None, None, None)
    return Prediction(clip, signer, phrase, text, Levenshtein.distance(phrase, text), path, row)


def compute_metrics(predictions: Sequence[Prediction]) -> Evaluation:
    """Compute the metrics over all clips and by signer. No phrase may be empty."""
    by_signer = defaultdict(list)
    for prediction in predictions:
        if prediction.signer is not None:
            by_signer[prediction.signer].append(prediction)
    cer = character_error_rate(predictions)
    return Evaluation(
        score=1 - cer,
        cer=cer,
        exact=sum(each.distance == 0 for each in predictions) / len(predictions),
        clips=len(predictions),
        characters=sum(len(each.phrase) for each in predictions),
        by_signer={
            signer: 1 - character_error_rate(by_signer[signer])
            for signer in sorted(by_signer, key=lambda name: (len(name), name))  # 2 before 10
        },
        predictions=tuple(predictions),
    )


def character_error_rate(predictions: Sequence[Prediction]) -> float:
    edits = sum(each.distance for each in predictions)
    return edits / sum(len(each.phrase) for each in predictions)


def evaluate_predictions(predictions: Sequence[Prediction]) -> Evaluation:
    """Extend `compute_metrics` with confidence intervals, a baseline and an error analysis."""
    wrong = [each for each in predictions if each.distance]
    edits = Counter(
        pair
        for each in wrong
        for pair in align_characters(each.phrase, each.text)
        if pair[0] != pair[1]
    )
    return replace(
        compute_metrics(predictions),
        intervals=_intervals(predictions),
        baseline=_constant_baseline([each.phrase for each in predictions]),
        signer_clips=dict(Counter(e.signer for e in predictions if e.signer is not None)),
        by_length=_by_length(predictions),
        distances=tuple(np.bincount([each.distance for each in predictions]).tolist()),
        edits=tuple(Edit(*pair, count) for pair, count in edits.most_common()),
        worst=tuple(heapq.nlargest(WORST_CLIPS_KEPT, wrong, key=lambda each: each.distance)),
        by_character=_by_character(predictions, edits),
    )


def align_characters(phrase: str, text: str) -> list[tuple[str, str]]:
    """Pair each true character with its prediction, and an insertion or deletion with ''."""
    pairs: list[tuple[str, str]] = []
    for edit in Levenshtein.opcodes(phrase, text):
        true, read = phrase[edit.src_start : edit.src_end], text[edit.dest_start : edit.dest_end]
        pairs += [(true[i : i + 1], read[i : i + 1]) for i in range(max(len(true), len(read)))]
    return pairs


def _by_character(
    predictions: Sequence[Prediction], edits: Counter[tuple[str, str]]
) -> dict[str, float]:
    totals, missed = Counter("".join(each.phrase for each in predictions)), Counter[str]()
    for (true, _), count in edits.items():
        missed[true] += count
    return {char: 1 - missed[char] / totals[char] for char in sorted(totals.keys() - {" "})}


def _intervals(predictions: Sequence[Prediction]) -> dict[str, Interval]:
    """Bootstrap the metrics over clips, which are grouped by their distance and length."""
    pairs = [(each.distance, len(each.phrase)) for each in predictions]
    unique_pairs, frequencies = np.unique(pairs, axis=0, return_counts=True)
    distance, length = unique_pairs.T

    def metrics(counts: Counts) -> dict[str, float]:
        cer = counts @ distance / (counts @ length)
        return {"score": 1 - cer, "cer": cer, "exact": counts[distance == 0].sum() / counts.sum()}

    scores, unseen = metrics(frequencies), unseen_share(len(predictions))
    intervals = bootstrap_intervals(frequencies, metrics)
    return {name: widened(intervals[name], scores[name], unseen) for name in scores}


def _constant_baseline(phrases: Sequence[str]) -> Guess:
    """Find the one text that scores best when it is predicted for every clip."""
    guesses = [
        "",
        *(phrase for phrase, _ in Counter(sorted(phrases)).most_common(_BASELINE_CANDIDATES)),
    ]
    edits = cdist(guesses, phrases, scorer=Levenshtein.distance).sum(axis=1)
    text, cer = guesses[edits.argmin()], int(edits.min()) / sum(map(len, phrases))
    return Guess(text, 1 - cer, phrases.count(text) / len(phrases))


def _by_length(predictions: Sequence[Prediction]) -> tuple[PhraseLength, ...]:
    width = math.ceil(max(len(each.phrase) for each in predictions) / _LENGTH_BINS)
    groups = defaultdict(list)
    for each in predictions:
        groups[(len(each.phrase) - 1) // width].append(each)
    return tuple(
        PhraseLength(
            index * width + 1, (index + 1) * width, len(group), 1 - character_error_rate(group)
        )
        for index, group in sorted(groups.items())
    )
