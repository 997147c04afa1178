import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.calibration import calibration_curve

from dactylo.text.calibration import DecisionRule
from dactylo.text.data.examples import Example, label_matrix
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
    return scores, [Example("x" * (1 + at), tuple(own)) for at, own in enumerate(names)]


@pytest.mark.parametrize("rule", [BINARY, EXCLUSIVE, SEVERAL])
def test_the_curve_is_what_each_threshold_gives(rule):
    scores, examples = drawn(rule, 300)
    result = evaluate_scores(rule, scores, examples)
    assert result.curve
    counted = slice(1, 2) if rule.positive else slice(None)
    truth = label_matrix(rule, examples)[:, counted]
    for threshold, point in [(None, result.stored), *((p.threshold, p) for p in result.curve)]:
        chosen = rule.choose(scores, threshold)[:, counted]
        right = (chosen & truth).sum()
        assert (point.precision, point.recall) == (right / chosen.sum(), right / truth.sum())


def test_calibration_and_confusions_are_scikit_learn_s():
    scores, examples = drawn(BINARY, 500)
    result, truth = evaluate_scores(BINARY, scores, examples), label_matrix(BINARY, examples)[:, 1]
    right, mean = calibration_curve(truth, scores[:, 1], n_bins=10)
    assert [each.right for each in result.calibration] == pytest.approx(right)
    assert [each.score for each in result.calibration] == pytest.approx(mean)
    ours = [rows for *_, rows in sorted((c.true, c.given, c.rows) for c in result.confusions)]
    assert ours == metrics.confusion_matrix(truth, scores[:, 1] >= 0.3).ravel().tolist()
    assert result.baseline.f1 == pytest.approx(metrics.f1_score(truth, np.ones_like(truth)))
    wrong = truth != (scores[:, 1] >= 0.3)
    surest = np.sort(np.where(truth, scores[:, 0], scores[:, 1])[wrong])[::-1][:50]
    assert [each.confidence for each in result.mistakes] == surest.tolist()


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


@given(st.sampled_from([BINARY, EXCLUSIVE, SEVERAL]), st.integers(2, 30), st.integers(0, 99))
def test_chunks_change_nothing(rule, rows, seed):
    (scores, examples), tally, cut = drawn(rule, rows, seed), Evaluator(rule), rows // 2
    for part in slice(cut, None), slice(cut):
        tally.add(examples[part], scores[part], rule.choose(scores[part]))
    ours, whole = vars(tally.result()), vars(evaluate_scores(rule, scores, examples))
    assert ours | {"calibration": None} == whole | {"calibration": None}
    assert sum(each.rows for each in ours["by_length"]) == rows
