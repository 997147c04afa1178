"""Scoring texts against their phrases."""

from collections import defaultdict
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from dactylo.spelling.results import Evaluation, Prediction


def compare(
    phrase: str, text: str, signer: str | None = None, clip: int | str | None = None
) -> Prediction:
    return Prediction(clip, signer, phrase, text, Levenshtein.distance(phrase, text))


def summarise(predictions: Sequence[Prediction]) -> Evaluation:
    """Scores over all clips and by signer. Every phrase must have a character."""
    by_signer = defaultdict(list)
    for prediction in predictions:
        if prediction.signer is not None:
            by_signer[prediction.signer].append(prediction)
    cer = error_rate(predictions)
    return Evaluation(
        score=1 - cer,
        cer=cer,
        exact=sum(each.distance == 0 for each in predictions) / len(predictions),
        clips=len(predictions),
        characters=sum(len(each.phrase) for each in predictions),
        by_signer={
            signer: 1 - error_rate(by_signer[signer])
            for signer in sorted(by_signer, key=lambda name: (len(name), name))  # 2 before 10
        },
        predictions=tuple(predictions),
    )


def error_rate(predictions: Sequence[Prediction]) -> float:
    edits = sum(each.distance for each in predictions)
    return edits / sum(len(each.phrase) for each in predictions)
