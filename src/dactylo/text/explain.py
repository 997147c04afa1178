"""Explanations by occlusion: leave out each word, and measure how the scores change."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dactylo.text.classification import Influence
from dactylo.text.inference import Scorer

_MAX_SPANS = 200
_MIN_SPANS = 4
_CHARACTER_BUDGET = 1_000_000
"""Each span costs one pass over the text, so a long text gets fewer spans, of several words."""

_MAX_WORDS_SHOWN = 5
_MAX_EFFECT_RATIO = 20
"""A word is not shown if the strongest effect is this many times larger than its own."""
_MIN_EFFECT = 1e-3

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"  # kana and Chinese characters
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


def explain_by_occlusion(
    model: Scorer, text: str, scores: dict[str, float], labels: Sequence[str]
) -> tuple[Influence, ...]:
    """Return each word's effect on the score of each of `labels`, in the order of the text."""
    spans = _spans(text)
    occluded_scores = model([_occlude(text, *span) for span in spans])
    return tuple(
        Influence(text[start:end], start, end, label, scores[label] - score)
        for label in labels
        for (start, end), score in zip(
            spans, occluded_scores[:, model.manifest.labels.index(label)].tolist(), strict=True
        )
    )


def _strongest(influences: Sequence[Influence]) -> list[Influence]:
    """Return the largest effects first, without those that are negligible beside the largest."""
    first, *rest = sorted(influences, key=lambda each: -abs(each.effect))[:_MAX_WORDS_SHOWN]
    cutoff = max(abs(first.effect) / _MAX_EFFECT_RATIO, _MIN_EFFECT)
    return [first, *(each for each in rest if abs(each.effect) > cutoff)]


def format_explanation(influences: Sequence[Influence]) -> str:
    """Format the strongest effects as 'refund +0.620, please -0.080', by label if several."""
    labels = dict.fromkeys(each.label for each in influences)
    parts = []
    for label in labels:
        strongest = _strongest([each for each in influences if each.label == label])
        words = ", ".join(f"{each.word[:60]} {each.effect:+.3f}" for each in strongest)
        parts.append(f"{label}: {words}" if len(labels) > 1 else words)
    return "; ".join(parts)


def _spans(text: str) -> list[tuple[int, int]]:
    """Return the `(start, end)` of each word, or of each group of words in a long text."""
    words = [_strip_punctuation(match) for match in _WORD.finditer(text)]
    count = min(len(words), _MAX_SPANS, max(_MIN_SPANS, _CHARACTER_BUDGET // len(text)))
    cuts = np.linspace(0, len(words), count + 1).round().astype(int).tolist()
    return [(words[first][0], words[after - 1][1]) for first, after in pairwise(cuts)]


def _strip_punctuation(word: re.Match[str]) -> tuple[int, int]:
    """Return a word's span without the punctuation at its ends, unless it has nothing else."""
    kept = [index for index, char in enumerate(word[0]) if unicodedata.category(char)[0] != "P"]
    return (word.start() + kept[0], word.start() + kept[-1] + 1) if kept else word.span()


def _occlude(text: str, start: int, end: int) -> str:
    """Remove a span and the space before it, as some tokenizers make a token of two spaces."""
    before = text[:start]
    return (before[:-1] if before[-1:] == " " else before) + text[end:]
