"""Evaluation of a text model: metrics, confusions, curves and mistakes, in constant memory."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice, product, zip_longest
from typing import TypeVar

import numpy as np

from dactylo.progress import with_progress
from dactylo.tables.cells import chunked
from dactylo.tables.options import TableOptions
from dactylo.text.classification import ScoredLabel
from dactylo.text.config import ClassifierManifest
from dactylo.text.data.columns import TextTable
from dactylo.text.data.examples import Example, examples_for_model, label_matrix
from dactylo.text.decide import (
    Decider,
    DecidingOptions,
    DecisionRule,
    Matrix,
    Threshold,
    ThresholdCounter,
    precision_curves,
)
from dactylo.text.inference import Scorer, map_ahead
from dactylo.text.metrics import (
    Outcome,
    coverage_and_precision,
    metric_intervals,
    metrics_from_counts,
    outcome,
)
from dactylo.text.results import (
    Confusion,
    CurvePoint,
    LengthScore,
    Mistake,
    MistakeKind,
    ScoreBin,
    TextEvaluation,
)

ManifestT = TypeVar("ManifestT", bound=ClassifierManifest)

_CALIBRATION_BINS = 10
_LENGTH_EDGES = np.array([1, *(20 * 2**step for step in range(17))])
"""The bins of text length for `by_length`, in characters."""


def evaluate_table(
    model: Scorer, source: TextTable, options: TableOptions, decider: Decider
) -> TextEvaluation:
    """Evaluate a model against a table's labels, streaming its rows."""
    examples = examples_for_model(source, model.manifest, options)
    rows = with_progress(examples, source.table.size, "Evaluating")
    chunks = chunked(rows, model.chunk_size, lambda example: len(example.text))
    evaluator = Evaluator(model.manifest)
    with closing(
        map_ahead(lambda chunk: model.score([each.text for each in chunk]), chunks)
    ) as scoring:
        for chunk, scored in scoring:
            evaluator.add(chunk, scored.scores, decider(scored))
    return evaluator.result(decider.options)


def evaluate_scores(
    rule: DecisionRule, scores: Matrix, examples: Sequence[Example]
) -> TextEvaluation:
    """Evaluate scores `[examples, labels]` that are already computed."""
    evaluator = Evaluator(rule)
    evaluator.add(examples, scores, rule.choose(scores))
    return evaluator.result()


def record_validation(
    manifest: ManifestT, scores: Matrix, examples: Sequence[Example]
) -> tuple[ManifestT, TextEvaluation]:
    """Evaluate held-out scores, and store their metrics and precision curves in the manifest."""
    result = evaluate_scores(manifest, scores, examples)
    curves = precision_curves(manifest, scores, label_matrix(manifest, examples))
    stored = {"validation": headline_metrics(result), "precision_curves": curves}
    return manifest.model_copy(update=stored), result


def headline_metrics(result: TextEvaluation) -> dict[str, float]:
    """Return the metrics that the history and the manifest store."""
    metrics = {"score": result.score, "accuracy": result.accuracy, "macro_f1": result.macro_f1}
    if result.f1 is not None:
        metrics["f1"] = result.f1
    return metrics | {
        "baseline_accuracy": result.baseline.accuracy,
        "baseline_macro_f1": result.baseline.macro_f1,
    }


def count_positive_rows(outcomes: Counter[Outcome], rule: DecisionRule) -> int | None:
    """Count the rows that have a label to find, or return None in a multi-class task."""
    if not (rule.positive or rule.multi_label):
        return None
    return sum(
        rows
        for (truth, _), rows in outcomes.items()
        if (rule.positive in truth if rule.positive else truth)
    )


class Evaluator:
    """Accumulates an evaluation batch by batch. Its memory does not grow with the rows."""

    def __init__(self, rule: DecisionRule) -> None:
        self._rule = rule
        self._outcomes: Counter[Outcome] = Counter()
        # For each bin: the count, and how many were correct.
        self._by_length = np.zeros((2, len(_LENGTH_EDGES)), np.int64)
        # For each bin: the count, the sum of the scores, and how many were correct.
        self._calibration = np.zeros((3, _CALIBRATION_BINS))
        self._thresholds, self._mistakes = ThresholdCounter(rule), MistakeCollector(rule)

    def add(self, examples: Sequence[Example], scores: Matrix, chosen: np.ndarray) -> None:
        """Count a batch. Its calibrated `scores` and `chosen` labels are `[examples, labels]`."""
        rule = self._rule
        truth = label_matrix(rule, examples)
        outcomes = [
            outcome(example.labels, labels)
            for example, labels in zip(examples, rule.names(chosen), strict=True)
        ]
        self._outcomes.update(outcomes)
        exact = np.array([true == predicted for true, predicted in outcomes])
        lengths = [len(example.text.strip()) for example in examples]
        self._by_length += _histogram(_LENGTH_EDGES, np.array(lengths), exact)

        probabilities, correct = self._thresholded_scores(scores, truth)
        bins = np.minimum(probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        self._calibration += [
            np.bincount(bins, weights, _CALIBRATION_BINS)
            for weights in (None, probabilities, correct)
        ]
        self._thresholds.add(scores, truth)
        self._mistakes.add(examples, outcomes, scores)

    def result(self, options: DecidingOptions | None = None) -> TextEvaluation:
        """Return the evaluation so far. `options` are those with which the labels were chosen."""
        positive, options = self._rule.positive, options or {}
        curve, stored = self._precision_recall(options.get("threshold"))
        coverage, precision = coverage_and_precision(self._outcomes) if options else (None, None)
        return replace(
            metrics_from_counts(self._outcomes, positive),
            coverage=coverage,
            precision=precision,
            intervals=metric_intervals(self._outcomes, positive),
            confusions=self._confusions(),
            by_length=tuple(
                LengthScore(
                    int(_LENGTH_EDGES[index]),
                    int(_LENGTH_EDGES[index + 1]) - 1,
                    rows,
                    correct / rows,
                )
                for index, (rows, correct) in enumerate(self._by_length.T.tolist())
                if rows
            ),
            calibration=tuple(
                ScoreBin(int(count), total / count, correct / count)
                for count, total, correct in self._calibration.T.tolist()
                if count
            ),
            mistakes=self._mistakes.mistakes(),
            mistake_counts=self._mistakes.counts(),
            curve=curve,
            stored=stored,
            by_threshold=self._thresholds.by_label(),
            positive_rows=count_positive_rows(self._outcomes, self._rule),
        )

    def _thresholded_scores(self, scores: Matrix, truth: np.ndarray) -> tuple[Matrix, np.ndarray]:
        """Return the scores that a threshold applies to, and whether each one's label is true."""
        rule = self._rule
        if rule.multi_label:
            return scores.ravel(), truth.ravel()
        columns = rule.labels.index(rule.positive) if rule.positive else scores.argmax(1)
        rows = np.arange(len(scores))
        return scores[rows, columns], truth[rows, columns]

    def _precision_recall(self, threshold: Threshold) -> tuple[tuple[CurvePoint, ...], CurvePoint]:
        """Return the precision-recall curve, and the point that the chosen labels reach."""
        positive = self._rule.positive
        actual = given = right = covered = 0
        for (truth, guess), rows in self._outcomes.items():
            # A binary task counts only its positive label, and any other task every label.
            counted = {positive} if positive is not None else {*truth, *guess}
            actual += rows * len(counted.intersection(truth))
            given += rows * len(counted.intersection(guess))
            right += rows * len(counted.intersection(truth, guess))
            covered += rows * bool(counted.intersection(guess))
        if positive:
            threshold = self._rule.limits(threshold).get(positive)
        elif isinstance(threshold, Mapping):  # the labels have no threshold in common
            threshold = None
        coverage = covered / self._outcomes.total()
        reached = CurvePoint.of_counts(threshold, given, right, actual, coverage)
        return self._thresholds.curve(actual), reached

    def _confusions(self) -> tuple[Confusion, ...]:
        """Count pairs of a true and a predicted label, the most frequent first."""
        pairs: Counter[tuple[str | None, str | None]] = Counter()
        for (truth, predicted), rows in sorted(self._outcomes.items()):
            pairs.update({(label, label): rows for label in truth if label in predicted})
            if truth != predicted:
                missed: list[str | None] = [label for label in truth if label not in predicted]
                extra: list[str | None] = [label for label in predicted if label not in truth]
                pairs.update(dict.fromkeys(product(missed or [None], extra or [None]), rows))
        return tuple(Confusion(*pair, rows) for pair, rows in pairs.most_common())


def _histogram(edges: np.ndarray, values: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Return `[2, edges]`: the values from each edge to the next, and how many are `correct`."""
    bins = np.searchsorted(edges, values, side="right") - 1
    return np.stack([np.bincount(each, minlength=len(edges)) for each in (bins, bins[correct])])


MAX_MISTAKES = 50
MAX_MISTAKE_CHARACTERS = 500


class MistakeCollector:
    """Keeps each kind apart, as a low threshold makes every false negative the more confident."""

    def __init__(self, rule: DecisionRule) -> None:
        self._rule, self._thresholded = rule, rule.thresholded
        self._indices = {label: index for index, label in enumerate(rule.labels)}
        self._kept: dict[MistakeKind, list[Mistake]] = defaultdict(list)
        self._counts: Counter[MistakeKind] = Counter()

    def add(self, examples: Sequence[Example], outcomes: Sequence[Outcome], scores: Matrix) -> None:
        """Look through a batch. Its calibrated `scores` are `[examples, labels]`."""
        for index, (true, given) in enumerate(outcomes):
            # Where a row has one label, turning it down is no mistake.
            if true != given and (given or self._rule.multi_label):
                for mistake in self._describe(examples[index], true, given, scores[index]):
                    self._kept[mistake.kind].append(mistake)
                    self._counts[mistake.kind] += 1
        for kept in self._kept.values():
            kept[:] = heapq.nlargest(MAX_MISTAKES, _merge_copies(kept), key=_confidence)

    def mistakes(self) -> tuple[Mistake, ...]:
        """Return the mistakes, the most confident first. The kinds share the places equally."""
        in_turns = chain.from_iterable(zip_longest(*(self._kept[kind] for kind in self.counts())))
        chosen = islice(filter(None, in_turns), MAX_MISTAKES)
        return tuple(sorted(chosen, key=_confidence, reverse=True))

    def counts(self) -> dict[MistakeKind, int]:
        return dict(sorted(self._counts.items(), reverse=True))

    def _describe(
        self, example: Example, true: tuple[str, ...], given: tuple[str, ...], scores: Matrix
    ) -> Iterator[Mistake]:
        """Yield a row's most confident wrong decision of each kind. A swapped label has both."""
        known = [label for label in dict.fromkeys(true + given) if label in self._indices]
        score_of = {label: float(scores[self._indices[label]]) for label in known}
        # How confident each wrong decision was. A label that the model lacks was never decided.
        wrong = {label: score_of[label] for label in given}
        if self._rule.multi_label:
            wrong = {label: score for label, score in wrong.items() if label not in true}
            wrong |= {label: 1 - score_of.get(label, 1.0) for label in true if label not in given}
        worst = {self._kind(label, given): label for label in sorted(wrong, key=wrong.__getitem__)}
        for kind, label in worst.items():
            yield Mistake(
                example.text.strip()[:MAX_MISTAKE_CHARACTERS],
                true,
                given,
                wrong[label],
                label=label,
                kind=kind,
                scores=tuple(ScoredLabel(*each) for each in score_of.items()),
                row=example.row,
                id=example.id,
            )

    def _kind(self, label: str, given: tuple[str, ...]) -> MistakeKind:
        if not self._thresholded:
            return "wrong_label"
        is_positive = label in given and label in self._thresholded
        return "false_positive" if is_positive else "false_negative"


def _confidence(mistake: Mistake) -> float:
    return mistake.confidence


def _merge_copies(mistakes: Sequence[Mistake]) -> list[Mistake]:
    """Keep the first of the rows that have the same text and labels, and count the others."""
    merged: dict[object, Mistake] = {}
    for each in mistakes:
        key = each.text, each.true, each.given, each.confidence
        first = merged.setdefault(key, each)
        if first is not each:
            merged[key] = replace(first, copies=first.copies + 1)
    return list(merged.values())
