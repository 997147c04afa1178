"""A text model's prediction for one text."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import repeat
from typing import TYPE_CHECKING, Any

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


@dataclass(frozen=True)
class Classification:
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

    # A dict of many labels costs more than a student's network. So a model's results hold the
    # scores as bytes until they are read, which `vars`, copies and pickles do not show.
    if not TYPE_CHECKING:  # a type checker would allow any attribute

        def __getattr__(self, name: str) -> dict[str, float]:
            if name != "scores":
                raise AttributeError(f"'Classification' object has no attribute {name!r}")
            scores = dict(zip(self._names, memoryview(self._packed).cast("d"), strict=True))
            object.__setattr__(self, name, scores)
            return scores

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            object.__setattr__(self, name, value)

    __dict__ = property(__getstate__)  # type: ignore[assignment]


def classifications(
    names: Sequence[str], scores: np.ndarray, **columns: Iterable[object]
) -> list[Classification]:
    """Make a result for each row of `scores`, `[rows, names]`.

    `columns` hold the other fields. An empty one leaves its field at the default.
    """
    # Bytes of its own, and no view, so that one kept result does not keep the whole matrix.
    packed = np.ascontiguousarray(scores, np.float64).view(f"V{8 * len(names)}").ravel().tolist()
    results = list(map(object.__new__, repeat(Classification, len(scores))))
    for name, values in (columns | {"_names": repeat(names), "_packed": packed}).items():
        deque(map(object.__setattr__, results, repeat(name), values), 0)  # a loop without bytecode
    return results
