"""Evaluation of a text model: metrics, confusions, curves and mistakes, in constant memory."""

import heapq
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import compress, product
from typing import TypeVar

import numpy as np

from dactylo.progress import with_progress
from dactylo.tables.blocks import chunked
from dactylo.tables.options import TableOptions
from dactylo.text.calibration import DEFAULT_THRESHOLD, DecisionRule, Matrix
from dactylo.text.config import ClassifierManifest
from dactylo.text.data.columns import TextTable
from dactylo.text.data.examples import Example, examples_for_model, label_matrix
from dactylo.text.deciding import Decider
from dactylo.text.inference import Scorer
from dactylo.text.lookahead import map_ahead
from dactylo.text.metrics import (
    Outcome,
    coverage_and_precision,
    metric_intervals,
    metrics_from_counts,
    outcome,
    safe_divide,
)
from dactylo.text.precision import precision_curves
from dactylo.text.results import (
    Confusion,
    CurvePoint,
    LengthScore,
    Mistake,
    ScoreBin,
    TextEvaluation,
)

ManifestT = TypeVar("ManifestT", bound=ClassifierManifest)

_MAX_MISTAKES = 50
_MAX_MISTAKE_CHARACTERS = 500
_CALIBRATION_BINS = 10
_CURVE_THRESHOLDS = np.array([0, 1, 2, 5, *range(10, 1000, 10), 995, 998, 999]) / 1000
"""Finer at the ends, where a rare label's threshold and a confident model's scores lie."""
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
    return evaluator.result(with_coverage=decider.options.given)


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


class Evaluator:
    """Accumulates an evaluation batch by batch. Its memory does not grow with the rows."""

    def __init__(self, rule: DecisionRule) -> None:
        self._rule = rule
        self._outcomes: Counter[Outcome] = Counter()
        # For each bin: the count, and how many were correct.
        self._by_length = np.zeros((2, len(_LENGTH_EDGES)), np.int64)
        self._by_threshold = np.zeros((2, len(_CURVE_THRESHOLDS)), np.int64)
        # For each bin: the count, the sum of the scores, and how many were correct.
        self._calibration = np.zeros((3, _CALIBRATION_BINS))
        self._mistakes: list[Mistake] = []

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
        self._by_threshold += _histogram(_CURVE_THRESHOLDS, probabilities, correct)
        bins = np.minimum(probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        self._calibration += [
            np.bincount(bins, weights, _CALIBRATION_BINS)
            for weights in (None, probabilities, correct)
        ]

        # A mistake's confidence is that of the row's most confident wrong decision.
        decisions = np.where(chosen, scores, 1 - scores if rule.multi_label else 0)
        confidences = (decisions * (chosen != truth)).max(axis=1).tolist()
        is_mistake = ~exact if rule.multi_label else ~exact & chosen.any(axis=1)
        mistakes = (
            Mistake(example.text.strip()[:_MAX_MISTAKE_CHARACTERS], *labels, confidence)
            for example, labels, confidence in compress(
                zip(examples, outcomes, confidences, strict=True), is_mistake
            )
        )
        distinct = dict.fromkeys([*self._mistakes, *mistakes])
        self._mistakes = heapq.nlargest(_MAX_MISTAKES, distinct, key=lambda each: each.confidence)

    def result(self, with_coverage: bool = False) -> TextEvaluation:
        positive = self._rule.positive
        curve, stored = self._precision_recall()
        coverage, precision = (
            coverage_and_precision(self._outcomes) if with_coverage else (None, None)
        )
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
            mistakes=tuple(self._mistakes),
            curve=curve,
            stored=stored,
        )

    def _thresholded_scores(self, scores: Matrix, truth: np.ndarray) -> tuple[Matrix, np.ndarray]:
        """Return the scores that a threshold applies to, and whether each one's label is true."""
        rule = self._rule
        if rule.multi_label:
            return scores.ravel(), truth.ravel()
        columns = rule.labels.index(rule.positive) if rule.positive else scores.argmax(1)
        rows = np.arange(len(scores))
        return scores[rows, columns], truth[rows, columns]

    def _precision_recall(self) -> tuple[tuple[CurvePoint, ...], CurvePoint]:
        """Return the precision-recall curve, and the point that the stored thresholds reach."""
        positive = self._rule.positive
        actual = predicted = true_positives = 0
        for (truth, guess), rows in self._outcomes.items():
            # A binary task counts only its positive label, and any other task every label.
            counted = {positive} if positive is not None else {*truth, *guess}
            actual += rows * len(counted.intersection(truth))
            predicted += rows * len(counted.intersection(guess))
            true_positives += rows * len(counted.intersection(truth, guess))
        precision = safe_divide(true_positives, predicted)
        recall = safe_divide(true_positives, actual)
        stored = self._rule.thresholds.get(positive, DEFAULT_THRESHOLD) if positive else None

        # Summing from the top bin down counts the scores at or above each threshold.
        counts, hits = self._by_threshold[:, ::-1].cumsum(axis=1)[:, ::-1].tolist()
        curve = tuple(
            CurvePoint(threshold, correct / count, safe_divide(correct, actual))
            for threshold, count, correct in zip(
                _CURVE_THRESHOLDS.tolist(), counts, hits, strict=True
            )
            if count
        )
        return curve, CurvePoint(stored, precision, recall)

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
