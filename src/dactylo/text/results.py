"""What classifying and scoring give back."""

from dataclasses import dataclass, field
from typing import Any

from dactylo.bootstrap import Interval

METRIC_NAMES = {"f1": "F1", "macro_f1": "macro-F1", "accuracy": "accuracy"}
"""The headline figures, by the names that people read."""


@dataclass(frozen=True)
class Influence:
    """How much lower a label's score is without `word`, which is `text[start:end]`."""

    word: str
    start: int
    end: int
    label: str
    effect: float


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
    explanation: tuple[Influence, ...] = ()
    """With `explain`: every word, for each of `labels`, or for the likeliest if there is none."""


@dataclass(frozen=True)
class LabelScore:
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(frozen=True)
class Baseline:
    """The figures of always guessing the commonest label, or "" if none is right more often."""

    label: str
    accuracy: float
    macro_f1: float
    f1: float | None = None
    """In a binary task, that of always guessing the positive label. The other would give 0."""


@dataclass(frozen=True)
class Confusion:
    """How many rows of one label were given another, or the same. None stands for no label."""

    true: str | None
    given: str | None
    rows: int


@dataclass(frozen=True)
class LengthScore:
    """The texts of `least` to `most` characters."""

    least: int
    most: int
    rows: int
    accuracy: float


@dataclass(frozen=True)
class CurvePoint:
    """What `threshold` gives: for the positive label, or else over all labels together."""

    threshold: float | None
    precision: float
    recall: float


@dataclass(frozen=True)
class ScoreBin:
    """The scores in one tenth of the range: their number, their mean, and the share that hold."""

    count: int
    score: float
    right: float


@dataclass(frozen=True)
class Mistake:
    text: str
    true: tuple[str, ...]
    given: tuple[str, ...]
    confidence: float
    """The given label's score. In a multi-label task, that of the surest wrong yes or no."""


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
    intervals: dict[str, Interval] = field(default_factory=dict)
    """For each headline figure, by its name."""
    confusions: tuple[Confusion, ...] = ()
    by_length: tuple[LengthScore, ...] = ()
    curve: tuple[CurvePoint, ...] = ()
    stored: CurvePoint | None = None
    """What the stored thresholds give."""
    calibration: tuple[ScoreBin, ...] = ()
    mistakes: tuple[Mistake, ...] = ()
    """The most confident ones."""

    @property
    def measure(self) -> str:
        """The name of the figure that `score` is."""
        return "macro_f1" if self.f1 is None else "f1"

    @property
    def guessed(self) -> float:
        """The baseline's `score`."""
        return self.baseline.macro_f1 if self.baseline.f1 is None else self.baseline.f1

    @property
    def score(self) -> float:
        """The figure that picks an epoch: `f1` where there is one, and else `macro_f1`."""
        return self.macro_f1 if self.f1 is None else self.f1


@dataclass(frozen=True)
class Candidate:
    """One backbone's model, which is in the folder `name`."""

    name: str
    backbone: str
    score: float
    interval: Interval
    speed: float
    """In texts a second."""
    size: int
    """Of its graph, in bytes."""
    precision: str
    minutes: float
    """Spent on training."""


@dataclass(frozen=True)
class Comparison:
    data: str
    rows: int
    """Held out, and scored on."""
    measure: str
    """`f1` in a binary task, and else `macro_f1`."""
    guessed: float
    """The score of always guessing one label."""
    settings: dict[str, Any]
    fingerprint: str
    """Of the rows, so that a rerun on others is noticed."""
    models: tuple[Candidate, ...] = ()
    """The best first."""
    failures: dict[str, str] = field(default_factory=dict)
    """Why each backbone that has no model failed."""
