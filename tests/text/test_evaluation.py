from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from dactylo.text.data.examples import Example, label_matrix
from dactylo.text.decide import DecisionRule
from dactylo.text.evaluation import Evaluator, evaluate_scores

BINARY = DecisionRule(labels=("a", "b"), positive="b", thresholds={"b": 0.3})
EXCLUSIVE = DecisionRule(labels=("a", "b", "c"))
SEVERAL = DecisionRule(labels=("a", "b", "c"), multi_label="|")


def drawn(rule, rows, seed=0):
    """Scores, and examples whose labels follow them."""
    rng = np.random.default_rng(seed)
    scores = rule.scores(rng.normal(0, 1.5, (rows, len(rule.labels))))
    truth = rng.random(scores.shape) < scores if rule.multi_label else rng.multinomial(1, scores)
    names = rule.names(truth)
    return scores, [Example("x" * (1 + at), tuple(own), 1 + at) for at, own in enumerate(names)]


def check_point(point, chosen, truth):
    right, given = (chosen & truth).sum(), chosen.sum()
    assert (point.precision, point.recall) == (right / max(given, 1), right / truth.sum())
    assert (point.coverage, point.given) == (chosen.any(axis=1).mean(), given)


@pytest.mark.parametrize("rule", [BINARY, EXCLUSIVE, SEVERAL])
def test_the_curve_is_what_each_threshold_gives(rule):
    scores, examples = drawn(rule, 300)
    scores[::2] = scores[::2].round(2)  # so that some lie on a threshold
    result = evaluate_scores(rule, scores, examples)
    assert result.curve
    counted = slice(1, 2) if rule.positive else slice(None)
    truth = label_matrix(rule, examples)[:, counted]
    for threshold, point in [(None, result.stored), *((p.threshold, p) for p in result.curve)]:
        check_point(point, rule.choose(scores, threshold)[:, counted], truth)
    for index, label in enumerate(rule.labels):
        own = label_matrix(rule, examples)[:, [index]]
        check_point(result.by_label[label], rule.choose(scores)[:, [index]], own)
        assert len(result.label_curve(label)) > 100
        for point in result.label_curve(label):
            check_point(point, rule.choose(scores, point.threshold)[:, [index]], own)


def test_calibration_and_confusions_are_scikit_learn_s():
    scores, examples = drawn(BINARY, 500)
    result, truth = evaluate_scores(BINARY, scores, examples), label_matrix(BINARY, examples)[:, 1]
    right, mean = calibration_curve(truth, scores[:, 1], n_bins=10)
    assert [each.right for each in result.calibration] == pytest.approx(right)
    assert [each.score for each in result.calibration] == pytest.approx(mean)
    ours = [rows for *_, rows in sorted((c.true, c.given, c.rows) for c in result.confusions)]
    assert ours == metrics.confusion_matrix(truth, scores[:, 1] >= 0.3).ravel().tolist()
    assert result.baseline.f1 == pytest.approx(metrics.f1_score(truth, np.ones_like(truth)))


@pytest.mark.parametrize(("threshold", "false_positives"), [(0.3, 25), (0.93, 5)])
def test_both_kinds_of_mistake_share_the_list(threshold, false_positives):
    rule = BINARY.model_copy(update={"thresholds": {"b": threshold}})
    scores, examples = drawn(rule, 1500)
    result, truth = evaluate_scores(rule, scores, examples), label_matrix(rule, examples)[:, 1]
    given = scores[:, 1] >= threshold
    for kind, wrong, column, places in (
        ("false_positive", given & ~truth, 1, false_positives),
        ("false_negative", truth & ~given, 0, 50 - false_positives),
    ):
        rows = sorted(np.flatnonzero(wrong), key=lambda row: -scores[row, column])[:places]
        listed = [(each.row, each.confidence) for each in result.mistakes if each.kind == kind]
        assert listed == [(row + 1, scores[row, column]) for row in rows]
        assert (len(listed), result.mistake_counts[kind]) == (places, wrong.sum())
    confidences = [each.confidence for each in result.mistakes]
    assert confidences == sorted(confidences, reverse=True)


def test_a_multi_label_mistake_names_the_label_of_its_confidence():
    scores = np.array([[0.6, 0.125, 0.7], [0.9, 0.25, 0.0], [0.9, 0.0, 0.0]])
    examples = [Example("x", ("b",)), Example("y", ("b",)), Example("z", ("a", "unknown"))]
    mistakes = evaluate_scores(SEVERAL, scores, examples).mistakes
    assert [(each.text, each.kind, each.label, each.confidence) for each in mistakes] == [
        ("y", "false_positive", "a", 0.9),
        ("x", "false_negative", "b", 0.875),
        ("y", "false_negative", "b", 0.75),
        ("x", "false_positive", "c", 0.7),
        ("z", "false_negative", "unknown", 0),
    ]
    named = {each.label: each.score for each in mistakes[1].scores}
    assert named == {"a": 0.6, "b": 0.125, "c": 0.7}


@patch("dactylo.bootstrap._RESAMPLES", 2)
@given(st.integers(0, 99))
def test_a_multi_label_row_counts_for_each_kind_of_mistake_that_it_has(seed):
    scores, examples = drawn(SEVERAL, 120, seed)
    result, truth = evaluate_scores(SEVERAL, scores, examples), label_matrix(SEVERAL, examples)
    chosen = SEVERAL.choose(scores)
    for kind, confidences in (
        ("false_positive", (chosen & ~truth) * scores),
        ("false_negative", (truth & ~chosen) * (1 - scores)),
    ):
        worst = sorted(filter(None, confidences.max(axis=1)), reverse=True)
        listed = [each.confidence for each in result.mistakes if each.kind == kind]
        assert result.mistake_counts[kind] == len(worst)
        assert listed == pytest.approx(worst[: max(25, len(listed))])


def test_rows_that_are_few_or_alike_do_not_give_a_narrow_interval():
    examples = [Example("x", ("a",))] * 500 + [Example("y", ("b",))] * 2
    scores = np.array([[1.0, 0]] * 500 + [[0, 1]] * 2)
    intervals = evaluate_scores(BINARY, scores, examples).intervals
    for name, rows in ("accuracy", 502), ("f1", 2):
        assert intervals[name][0] <= binomtest(rows, rows).proportion_ci().low + 1e-9
    assert intervals["accuracy"] == pytest.approx((0.9927, 1), abs=1e-4)
    assert intervals["macro_f1"][0] < 0.6


def test_copies_of_a_mistake_are_listed_once_under_the_first_row():
    scores, tally = np.array([[0.7, 0.2, 0.1]] * 2), Evaluator(EXCLUSIVE)
    for first in 1, 3:
        examples = [Example("x", ("b",), first), Example("x", ("a",), first + 1)]
        tally.add(examples, scores, EXCLUSIVE.choose(scores))
    result = tally.result()
    assert [(each.row, each.copies) for each in result.mistakes] == [(1, 1)]
    assert result.mistake_counts == {"wrong_label": 2}


@pytest.mark.parametrize("rule", [BINARY, SEVERAL])
def test_intervals_are_those_of_a_plain_bootstrap_over_rows(rule):
    scores, examples = drawn(rule, 400)
    truth, chosen = label_matrix(rule, examples), rule.choose(scores)
    rows = np.random.default_rng(1).integers(400, size=(2000, 400))
    right, mentions = 2 * (truth & chosen)[rows].sum(1), (1 * truth + chosen)[rows].sum(1)
    plain = {
        "accuracy": (truth == chosen).all(axis=1)[rows].mean(axis=1),
        "macro_f1": (right / mentions).mean(axis=1),
        "micro_f1": right.sum(axis=1) / mentions.sum(axis=1),
        "f1": (right / mentions)[:, 1],
    }
    intervals = evaluate_scores(rule, scores, examples).intervals
    assert intervals.keys() >= {"accuracy", "macro_f1", "f1" if rule.positive else "micro_f1"}
    for name, ours in intervals.items():
        assert ours == pytest.approx(np.quantile(plain[name], [0.025, 0.975]), abs=0.008)


@patch("dactylo.bootstrap._RESAMPLES", 20)  # equal draws show in a few as well as in a thousand
@given(st.sampled_from([BINARY, EXCLUSIVE, SEVERAL]), st.integers(2, 30), st.integers(0, 99))
def test_chunks_change_nothing(rule, rows, seed):
    (scores, examples), tally, cut = drawn(rule, rows, seed), Evaluator(rule), rows // 2
    for part in slice(cut, None), slice(cut):
        tally.add(examples[part], scores[part], rule.choose(scores[part]))
    ours, whole = vars(tally.result()), vars(evaluate_scores(rule, scores, examples))
    assert ours | {"calibration": None} == whole | {"calibration": None}
    assert sum(each.rows for each in ours["by_length"]) == rows
