"""A text model's prediction for one text."""

from dataclasses import dataclass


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
