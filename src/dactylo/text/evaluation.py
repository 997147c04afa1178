"""Scores a model on labelled texts."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress, islice, product, tee
from pathlib import Path

import numpy as np

from dactylo.progress import with_progress
from dactylo.tables.options import TableOptions
from dactylo.text.calibration import DecisionRule, Matrix
from dactylo.text.data.columns import open_texts
from dactylo.text.data.examples import Example, examples_for_model, label_matrix
from dactylo.text.inference import Scorer
from dactylo.text.metrics import (
    Outcome,
    metric_intervals,
    metrics_from_counts,
    outcome,
    safe_divide,
)
from dactylo.text.results import (
    Confusion,
    CurvePoint,
    LengthScore,
    Mistake,
    ScoreBin,
    TextEvaluation,
)


def evaluate_table(model: Scorer, path: Path, options: TableOptions) -> TextEvaluation:
    """The figures of a model's labels against a table's own, in memory that does not grow."""
    source = open_texts(path, options, model.manifest.columns, labelled=True)
    examples = examples_for_model(source, model.manifest, options)
    return evaluate_examples(model, with_progress(examples, source.table.size, "Evaluating"))


def evaluate_examples(model: Scorer, examples: Iterable[Example]) -> TextEvaluation:
    tally, (rows, again) = Evaluator(model.manifest), tee(examples)
    for texts in model.chunks(example.text for example in again):
        tally.add(list(islice(rows, len(texts))), model(texts))
    return tally.result()


def evaluate_scores(
    rule: DecisionRule, scores: Matrix, examples: Sequence[Example]
) -> TextEvaluation:
    """The same from scores that are at hand, `[examples, labels]`."""
    tally = Evaluator(rule)
    tally.add(examples, scores)
    return tally.result()


def headline_metrics(result: TextEvaluation) -> dict[str, float]:
    """What the history and the manifest keep."""
    kept = {"score": result.score, "accuracy": result.accuracy, "macro_f1": result.macro_f1}
    guessed = {
        "baseline_accuracy": result.baseline.accuracy,
        "baseline_macro_f1": result.baseline.macro_f1,
    }
    return kept | ({} if result.f1 is None else {"f1": result.f1}) | guessed


MISTAKES_KEPT, MISTAKE_CHARACTERS = 50, 500

# Finer at the ends, where a rare label's threshold and a sure model's scores lie.
_THRESHOLDS = np.array([0, 1, 2, 5, *range(10, 1000, 10), 995, 998, 999]) / 1000
_BINS = 10
_LENGTHS = np.array([1, *(20 * 2**step for step in range(17))])


class Evaluator:
    """Its memory does not grow with the number of rows."""

    def __init__(self, rule: DecisionRule) -> None:
        self._rule = rule
        self._outcomes: Counter[Outcome] = Counter()
        self._lengths = np.zeros((2, len(_LENGTHS)), np.int64)
        self._passed = np.zeros((2, len(_THRESHOLDS)), np.int64)
        self._bins = np.zeros((3, _BINS))
        self._mistakes: list[Mistake] = []

    def add(self, examples: Sequence[Example], scores: Matrix) -> None:
        """`scores` is `[examples, labels]`."""
        rule = self._rule
        truth, chosen = label_matrix(rule, examples), rule.choose(scores)
        outcomes = [
            outcome(example.labels, labels)
            for example, labels in zip(examples, rule.names(chosen), strict=True)
        ]
        self._outcomes.update(outcomes)
        exact = np.array([true == given for true, given in outcomes])
        lengths = [len(example.text.strip()) for example in examples]
        self._lengths += _counts(_LENGTHS, np.array(lengths), exact)

        claims, right = self._claims(scores, truth)
        self._passed += _counts(_THRESHOLDS, claims, right)
        bins = np.minimum(claims * _BINS, _BINS - 1).astype(int)
        self._bins += [np.bincount(bins, weights, _BINS) for weights in (None, claims, right)]

        sureness = np.where(chosen, scores, 1 - scores if rule.multi_label else 0)
        sureness = (sureness * (chosen != truth)).max(axis=1)
        mistakes = (
            Mistake(examples[at].text.strip()[:MISTAKE_CHARACTERS], *outcomes[at], sure)
            for at, sure in compress(enumerate(sureness.tolist()), ~exact)
        )
        distinct = dict.fromkeys([*self._mistakes, *mistakes])
        self._mistakes = heapq.nlargest(MISTAKES_KEPT, distinct, key=lambda each: each.confidence)

    def result(self) -> TextEvaluation:
        positive, (curve, stored) = self._rule.positive, self._curve()
        return replace(
            metrics_from_counts(self._outcomes, positive),
            intervals=metric_intervals(self._outcomes, positive),
            confusions=self._confusions(),
            by_length=tuple(
                LengthScore(int(_LENGTHS[at]), int(_LENGTHS[at + 1]) - 1, rows, right / rows)
                for at, (rows, right) in enumerate(self._lengths.T.tolist())
                if rows
            ),
            calibration=tuple(
                ScoreBin(int(count), total / count, right / count)
                for count, total, right in self._bins.T.tolist()
                if count
            ),
            mistakes=tuple(self._mistakes),
            curve=curve,
            stored=stored,
        )

    def _claims(self, scores: Matrix, truth: np.ndarray) -> tuple[Matrix, np.ndarray]:
        """The scores that a threshold applies to, and whether each one's label is true."""
        rule = self._rule
        if rule.multi_label:
            return scores.ravel(), truth.ravel()
        places = rule.labels.index(rule.positive) if rule.positive else scores.argmax(1)
        rows = np.arange(len(scores))
        return scores[rows, places], truth[rows, places]

    def _curve(self) -> tuple[tuple[CurvePoint, ...], CurvePoint]:
        positive, true, given, right = self._rule.positive, 0, 0, 0
        for both, rows in self._outcomes.items():
            truth, guess = ({x for x in labels if positive in (x, None)} for labels in both)
            true, given = true + rows * len(truth), given + rows * len(guess)
            right += rows * len(truth & guess)
        passed, found = self._passed[:, ::-1].cumsum(axis=1)[:, ::-1].tolist()
        curve = tuple(
            CurvePoint(threshold, hits / claims, safe_divide(hits, true))
            for threshold, claims, hits in zip(_THRESHOLDS.tolist(), passed, found, strict=True)
            if claims
        )
        stored = self._rule.thresholds.get(positive, 0.5) if positive else None
        return curve, CurvePoint(stored, safe_divide(right, given), safe_divide(right, true))

    def _confusions(self) -> tuple[Confusion, ...]:
        pairs: Counter[tuple[str | None, str | None]] = Counter()
        for (truth, guess), rows in sorted(self._outcomes.items()):
            pairs.update({(label, label): rows for label in truth if label in guess})
            if truth != guess:
                missed: list[str | None] = [label for label in truth if label not in guess]
                extra: list[str | None] = [label for label in guess if label not in truth]
                pairs.update(dict.fromkeys(product(missed or [None], extra or [None]), rows))
        return tuple(Confusion(*pair, rows) for pair, rows in pairs.most_common())


def _counts(edges: np.ndarray, values: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`[2, edges]`: how many values lie from each edge to the next, and how many are `right`."""
    bins = np.searchsorted(edges, values, side="right") - 1
    return np.stack([np.bincount(each, minlength=len(edges)) for each in (bins, bins[right])])
