import numpy as np
import pytest

from dactylo.text.data.examples import Example
from dactylo.text.decide import DecisionRule
from dactylo.text.train.head import fit_calibration, score_logits

BINARY = DecisionRule(labels=("no", "yes"), positive="yes")


def drawn(labels, chances, rng):
    hits = rng.random(chances.shape) < chances
    return [Example("", tuple(np.array(labels)[row])) for row in hits]


def test_overconfident_scores_are_calibrated_and_a_rare_label_gets_a_low_threshold():
    rng = np.random.default_rng(0)
    odds = rng.normal(-3.5, 1.5, 20_000)
    chance = 1 / (1 + np.exp(-odds))
    examples = [Example("", ("yes" if hit else "no",)) for hit in rng.random(len(odds)) < chance]
    logits = np.stack([0 * odds, 3 * odds + 1], axis=1)
    rule = fit_calibration(BINARY, logits, examples)
    assert np.abs(rule.scores(logits)[:, 1] - chance).mean() < 0.005
    f1 = score_logits(rule, logits, examples).f1
    assert f1 > score_logits(BINARY, logits, examples).f1 + 0.1
    # For calibrated scores, the best threshold is half of the best F1.
    assert rule.thresholds["yes"] == pytest.approx(f1 / 2, abs=0.04)


def test_each_of_several_labels_gets_its_own_threshold():
    rng, labels = np.random.default_rng(0), ("rare", "common", "absent")
    logits = rng.normal([-4, 0, -30], [1, 4, 1], (5000, 3))
    examples = drawn(labels, 1 / (1 + np.exp(-logits)), rng)
    thresholds = fit_calibration(
        DecisionRule(labels=labels, multi_label="|"), logits, examples
    ).thresholds
    assert thresholds["rare"] < 0.15 < 0.35 < thresholds["common"]
    assert thresholds["absent"] == 0.5


def test_two_right_rows_claim_no_certainty():
    logits = np.array([[1.0, 0], [0, 1]])
    rule = fit_calibration(BINARY, logits, [Example("", ("no",)), Example("", ("yes",))])
    assert rule.scores(logits).max() < 0.8
    assert rule.thresholds["yes"] == pytest.approx(0.5, abs=0.01)
