"""Which words moved a prediction, measured by leaving each out."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dactylo.text.inference import Scorer
from dactylo.text.results import Influence

_MOST_PARTS, _FEWEST_PARTS, _CHARACTERS = 200, 4, 1_000_000
"""Each part costs a reading of the text, so a long one is cut into fewer, of several words."""
_MOST_NAMED = 5

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"  # kana and Chinese characters
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


def explain_by_occlusion(
    model: Scorer, text: str, scores: dict[str, float], labels: Sequence[str]
) -> tuple[Influence, ...]:
    """For each of `labels`, each word's effect on its score, in the order of the text."""
    parts = _parts(text)
    without = model([_left_out(text, *part) for part in parts])
    return tuple(
        Influence(text[start:end], start, end, label, scores[label] - score)
        for label in labels
        for (start, end), score in zip(
            parts, without[:, model.manifest.labels.index(label)].tolist(), strict=True
        )
    )


def _strongest(influences: Sequence[Influence]) -> list[Influence]:
    """The largest effects first, less those that are slight beside the largest."""
    first, *rest = sorted(influences, key=lambda each: -abs(each.effect))[:_MOST_NAMED]
    return [first, *(each for each in rest if abs(each.effect) > max(abs(first.effect) / 20, 1e-3))]


def format_explanation(influences: Sequence[Influence]) -> str:
    """'refund +0.62, please -0.08', after its label's name where there are several."""
    labels = dict.fromkeys(each.label for each in influences)
    return "; ".join(
        (f"{label}: " if len(labels) > 1 else "")
        + ", ".join(
            f"{each.word[:60]} {each.effect:+.3f}"
            for each in _strongest([each for each in influences if each.label == label])
        )
        for label in labels
    )


def _parts(text: str) -> list[tuple[int, int]]:
    words = [_without_punctuation(match) for match in _WORD.finditer(text)]
    count = min(len(words), _MOST_PARTS, max(_FEWEST_PARTS, _CHARACTERS // len(text)))
    cuts = np.linspace(0, len(words), count + 1).round().astype(int).tolist()
    return [(words[first][0], words[after - 1][1]) for first, after in pairwise(cuts)]


def _without_punctuation(word: re.Match[str]) -> tuple[int, int]:
    own = [at for at, char in enumerate(word[0]) if unicodedata.category(char)[0] != "P"]
    return (word.start() + own[0], word.start() + own[-1] + 1) if own else word.span()


def _left_out(text: str, start: int, end: int) -> str:
    """With one of its spaces, as some tokenizers read two in a row as a token."""
    before = text[:start]
    return (before[:-1] if before[-1:] == " " else before) + text[end:]
