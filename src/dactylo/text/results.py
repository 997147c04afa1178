"""The results of evaluating a text model, reviewing a table, and comparing backbones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, Self

from dactylo.bootstrap import Interval
from dactylo.display import Displayable, options_note
from dactylo.errors import pluralize
from dactylo.text.classification import ScoredLabel

METRIC_NAMES = {"f1": "F1", "macro_f1": "macro-F1", "accuracy": "accuracy"}
"""The display name of each headline metric."""

MistakeKind = Literal["false_positive", "false_negative", "wrong_label"]
"""The first two are of binary and multi-label tasks, and the last is of multi-class ones."""


@dataclass(frozen=True)
class ReviewItem:
    """A row that is worth a person's time."""

    row: int
    """Its number in the table, from 1, without the header and empty rows."""
    text: str
    reason: Literal["suspect", "unlabelled"]
    suggestion: str | None
    """The label that it seems to need. Several are joined as in the table."""
    confidence: float | None
    """The score of `suggestion`."""


@dataclass(frozen=True)
class LabelScore:
    """The metrics of one label. `rows` is its support: the rows that truly have it."""

    precision: float
    """It is 0 if the label was never given, and is then shown as a dash."""
    recall: float
    f1: float
    rows: int
    coverage: float = 0.0
    """The share of all rows that were given it."""
    given: int = 0
    """The number of rows that were given it."""


@dataclass(frozen=True)
class Baseline:
    """The metrics of always predicting `label`, the most common one.

    `label` is "" if always predicting no label is right more often.
    """

    label: str
    accuracy: float
    macro_f1: float
    f1: float | None = None
    """In a binary task, the F1 of always predicting the positive label. The other scores 0."""


@dataclass(frozen=True)
class Confusion:
    """One cell of the confusion matrix. `given` is the prediction, and None means no label."""

    true: str | None
    given: str | None
    rows: int


@dataclass(frozen=True)
class LengthScore:
    """The accuracy on texts of `least` to `most` characters."""

    least: int
    most: int
    rows: int
    accuracy: float


@dataclass(frozen=True)
class CurvePoint:
    """Precision and recall at `threshold`: of the positive label, or else micro-averaged."""

    threshold: float | None
    precision: float
    recall: float
    coverage: float = 0.0
    """The share of rows that get the positive label, or else any label."""
    given: int = 0
    """The number of labels that `precision` is measured on."""

    @classmethod
    def of_counts(
        cls, threshold: float | None, given: int, right: int, actual: int, coverage: float
    ) -> Self:
        """Make a point from the number of labels that were given, were right and are true."""
        return cls(threshold, right / (given or 1), right / (actual or 1), coverage, given)


@dataclass(frozen=True)
class ThresholdCounts:
    """For each label, at each of `thresholds`: how many rows get it, and how many rightly."""

    thresholds: tuple[float, ...]
    given: dict[str, tuple[int, ...]]
    right: dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class ScoreBin:
    """One bin of a reliability diagram: its size, its mean score, and the share that is right."""

    count: int
    score: float
    right: float


@dataclass(frozen=True)
class Mistake:
    """A misclassified text, with its true labels and the predicted (`given`) ones."""

    text: str
    true: tuple[str, ...]
    given: tuple[str, ...]
    confidence: float
    """The score of `label`, or one minus that if it is a multi-label task's false negative."""
    label: str = ""
    """The predicted label, or in a multi-label task the one that was most confidently wrong.

    There a row that both got a wrong label and missed a right one is a mistake of each kind.
    """
    kind: MistakeKind = "wrong_label"
    scores: tuple[ScoredLabel, ...] = ()
    """The score of each true and each given label that the model has."""
    row: int | None = None
    """Its number in the table, from 1, without the header and empty rows."""
    id: str | None = None
    """Its cell in the table's id column, if there is one."""
    copies: int = 0
    """How many later rows have the same text and labels."""


@dataclass(frozen=True)
class TextEvaluation(Displayable):
    """A model's metrics on labelled texts.

    `accuracy` is the share of rows with exactly the right labels.
    """

    rows: int
    accuracy: float
    macro_f1: float
    """The mean F1 over the labels that occur in the truth or in the predictions."""
    micro_f1: float
    f1: float | None
    """The positive label's F1, in a binary task."""
    baseline: Baseline
    by_label: dict[str, LabelScore]
    intervals: dict[str, Interval] = field(default_factory=dict)
    """Confidence intervals for the headline metrics, by name."""
    confusions: tuple[Confusion, ...] = ()
    by_length: tuple[LengthScore, ...] = ()
    curve: tuple[CurvePoint, ...] = ()
    """The precision-recall curve."""
    stored: CurvePoint | None = None
    """Precision and recall at the model's stored thresholds, or with the given options."""
    calibration: tuple[ScoreBin, ...] = ()
    mistakes: tuple[Mistake, ...] = ()
    """The most confident mistakes of each kind."""
    coverage: float | None = None
    """If any option could turn texts down: the share of rows that got a label."""
    precision: float | None = None
    """The share of those labels that were right, or 0 if none was given."""
    positive_rows: int | None = None
    """How many rows have the positive label, or in a multi-label task any label.

    If none has, there is nothing to find, and the F1 scores say nothing about the model.
    """
    mistake_counts: dict[MistakeKind, int] = field(default_factory=dict)
    """How many rows have a mistake of each kind, listed or not."""
    by_threshold: ThresholdCounts | None = field(default=None, repr=False)
    options: dict[str, Any] = field(default_factory=dict)
    """The options that it was made with, where they are not the defaults."""

    @property
    def notes(self) -> list[str]:
        """What a reader must know beside the scores."""
        notes = options_note(self.options)
        present = [each.f1 for each in self.by_label.values() if each.rows]
        if self.positive_rows != 0 and (absent := len(self.by_label) - len(present)):
            notes.append(
                f"Macro-F1 counts 0 for {pluralize(absent, 'label')} that the model gave and no "
                f"row has. Over the {pluralize(len(present), 'label')} that the rows do have, it "
                f"is {fmean(present):.3f}."
            )
        return notes

    def weakest_labels(self) -> list[tuple[str, LabelScore]]:
        """Return `by_label` with the lowest F1 first, and the labels that no row has at the end."""
        return sorted(self.by_label.items(), key=lambda pair: (not pair[1].rows, pair[1].f1))

    def label_curve(self, label: str) -> tuple[CurvePoint, ...]:
        """Return one of the model's labels' precision, recall and coverage at each threshold."""
        assert self.by_threshold
        counts = self.by_threshold
        actual = self.by_label[label].rows if label in self.by_label else 0
        points = zip(counts.thresholds, counts.given[label], counts.right[label], strict=True)
        return tuple(
            CurvePoint.of_counts(threshold, given, right, actual, given / self.rows)
            for threshold, given, right in points
        )

    @property
    def measure(self) -> str:
        """The name of the metric that `score` returns."""
        return "macro_f1" if self.f1 is None else "f1"

    @property
    def guessed(self) -> float:
        """The baseline's `score`."""
        return self.baseline.macro_f1 if self.baseline.f1 is None else self.baseline.f1

    @property
    def score(self) -> float:
        """The metric that selects the best epoch: `f1` in a binary task, and else `macro_f1`."""
        return self.macro_f1 if self.f1 is None else self.f1


@dataclass(frozen=True)
class Candidate:
    """One backbone's model in a comparison. It is saved in the subfolder `name`."""

    name: str
    backbone: str
    score: float
    interval: Interval
    speed: float
    """Texts classified per second."""
    size: int
    """The size of its ONNX graph, in bytes."""
    precision: str
    minutes: float
    """The time spent on training."""
    epochs: int | None = None
    """How many it trained for. The baseline chooses its own number."""


@dataclass(frozen=True)
class Comparison(Displayable):
    """Several backbones, trained and scored on the same split of one table."""

    data: str
    rows: int
    """The number of held-out rows that the models were scored on."""
    measure: str
    """`f1` in a binary task, and else `macro_f1`."""
    guessed: float
    """The baseline's score, from always predicting one label."""
    settings: dict[str, Any]
    fingerprint: str
    """A hash of the rows, to detect a rerun on other data."""
    models: tuple[Candidate, ...] = ()
    """Sorted by score, the best first."""
    failures: dict[str, str] = field(default_factory=dict)
    """The error message of each backbone that failed."""
    positive_rows: int | None = None
    """How many held-out rows have the positive label, or in a multi-label task any label."""
    unfinished: tuple[str, ...] = ()
    """The backbones that are still to be trained, or whose training was stopped."""

    @property
    def verdict(self) -> str:
        """What the scores show, and which backbones they leave out."""
        sentences = [self._ranking() if self.models else "No model was finished."]
        for names, state in (self.unfinished, "not finished"), (list(self.failures), "failed"):
            if names:
                verb = "have" if names[1:] else "has"
                sentences.append(f"{_listed(names)} {verb} {state}, and may be better.")
        return " ".join(sentences)

    def _ranking(self) -> str:
        rows = pluralize(self.rows, "held-out row")
        if self.positive_rows == 0:
            wanted = "the positive label" if self.measure == "f1" else "a label"
            return f"None of the {rows} has {wanted}, so F1 cannot tell the models apart."
        best, *others = self.models
        tied = [each.name for each in self.models if f"{each.score:.3f}" == f"{best.score:.3f}"]
        claim = "tie, with" if tied[1:] else "scores best, with" if others else "scores"
        ranking = (
            f"{_listed(tied)} {claim} {METRIC_NAMES[self.measure]} {best.score:.3f} on {rows}, "
            f"where guessing scores {self.guessed:.3f}."
        )
        close = [e.name for e in others if e.name not in tied and e.score >= best.interval[0]]
        doubt = f" The lead over {_listed(close)} is within its interval, and may be chance."
        return ranking + doubt * bool(close)


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
