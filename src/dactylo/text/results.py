"""What classifying and scoring give back."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Classification:
    """What a model says of one text. A blank text has no label, no confidence and no scores."""

    label: str | None
    """In a multi-label task, the likeliest of `labels`."""
    labels: tuple[str, ...]
    """Every label that applies, the likeliest first."""
    confidence: float | None
    """The score of `label`. In a multi-label task, that of the least sure yes or no."""
    scores: dict[str, float]


@dataclass(frozen=True)
class LabelScore:
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(frozen=True)
class Baseline:
    """The figures of always guessing the commonest label."""

    label: str
    accuracy: float
    macro_f1: float


@dataclass(frozen=True)
class TextEvaluation:
    """`accuracy` is the share of rows with exactly the right labels."""

    rows: int
    accuracy: float
    macro_f1: float
    """The mean over the labels that are true of a row or given to one."""
    micro_f1: float
    f1: float | None
    """The positive label's, in a binary task."""
    baseline: Baseline
    by_label: dict[str, LabelScore]

    @property
    def score(self) -> float:
        """The figure that picks an epoch: `f1` where there is one, and else `macro_f1`."""
        return self.macro_f1 if self.f1 is None else self.f1
