"""A text model's prediction for one text."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from dactylo.display import short_repr


@dataclass(frozen=True)
class Influence:
    """One word's effect on a label: how much lower its score is without `text[start:end]`."""

    word: str
    start: int
    end: int
    label: str
    effect: float


@dataclass(frozen=True)
class ScoredLabel:
    """A label with its calibrated score."""

    label: str
    score: float


class _PackedScores:
    """Holds a result's `scores` as bytes until they are read, which nothing outside can tell.

    A dict of many labels takes longer to build than a student takes to score the text.
    """

    __slots__ = ("__weakref__", "_names", "_packed")

    if not TYPE_CHECKING:  # a type checker would allow any attribute

        def __getattr__(self, name: str) -> dict[str, float]:
            if name != "scores":
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            scores = dict(zip(self._names, memoryview(self._packed).cast("d"), strict=True))
            object.__setattr__(self, name, scores)
            return scores

        @property
        def __dict__(self) -> dict[str, object]:  # for `vars`
            return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True, slots=True)
class Classification(_PackedScores):
    """A model's prediction for one text. A blank text has no label, confidence or scores."""

    label: str | None
    """In a multi-label task, the likeliest of `labels`."""
    labels: tuple[str, ...]
    """Every label that applies, the likeliest first."""
    confidence: float | None
    """The score of `label`. In a multi-label task, that of the least confident yes or no."""
    scores: dict[str, float]
    explanation: tuple[Influence, ...] = ()
    """With `explain`: each word's effect on each of `labels`, or on the top label if none."""
    familiarity: float | None = None
    """The share of validation rows that fitted the labels less well than this text does.

    It is None if the model cannot tell.
    """
    top: tuple[ScoredLabel, ...] = ()
    """With `top`: the labels with the highest scores, the highest first."""

    __repr__ = short_repr


def classifications(
    names: Sequence[str], scores: np.ndarray, **columns: Iterable[object]
) -> list[Classification]:
    """Make a result for each row of `scores`, `[rows, names]`. `columns` hold the other fields."""
    # Bytes of its own, and no view, so that one kept result does not keep the whole matrix.
    packed = np.ascontiguousarray(scores, np.float64).view(f"V{8 * len(names)}").ravel().tolist()
    results = list(map(object.__new__, repeat(Classification, len(scores))))
    for name, values in (columns | {"_names": repeat(names), "_packed": packed}).items():
        deque(map(getattr(Classification, name).__set__, results, values), 0)  # a loop in C
    return results
