import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo import DactyloError
from dactylo.text.config import ClassifierManifest
from dactylo.text.decide import (
    MIN_FAMILIARITY,
    Decider,
    DecidingOptions,
    DecisionRule,
    Scored,
    familiarity_quantiles,
    precision_curves,
    to_familiarity,
)

TASKS = {
    "binary": {"labels": ("no", "yes"), "positive": "yes"},
    "multi-class": {"labels": ("a", "b", "c")},
    "multi-label": {"labels": ("a", "b", "c"), "multi_label": "|"},
}


def drawn(manifest, rows, rng):
    """Calibrated scores, and true labels that are drawn from them. The last label is rare."""
    logits = 3 * rng.normal(size=(rows, len(manifest.labels)))
    logits[:, -1] -= 4
    scores = manifest.scores(logits)
    if manifest.multi_label:
        return scores, rng.random(scores.shape) < scores
    return scores, rng.multinomial(1, scores).astype(bool)


def validated(task, rows, rng):
    manifest = ClassifierManifest(**TASKS[task], columns={})
    curves = precision_curves(manifest, *drawn(manifest, rows, rng))
    return manifest.model_copy(update={"precision_curves": curves})


@pytest.mark.parametrize("task", TASKS)
def test_a_target_is_usually_met_on_new_rows_and_not_by_far(task):
    rng, precisions = np.random.default_rng(0), []
    for _ in range(40):
        manifest = validated(task, 2000, rng)
        scores, truth = drawn(manifest, 10_000, rng)
        chosen = Decider(manifest, DecidingOptions(target_precision=0.93))(Scored(scores))
        # In a binary task, the common label's easy rows must not carry the rare one.
        counted = np.s_[:, -1] if manifest.positive else np.s_[:]
        precisions.append(truth[counted][chosen[counted]].mean())
    assert np.mean(np.array(precisions) >= 0.93) > 0.7
    assert np.median(precisions) < 0.96


@given(st.sampled_from(list(TASKS)), st.integers(1, 400), st.floats(0.05, 0.99), st.integers(0, 99))
def test_a_target_only_takes_labels_away_and_a_higher_one_takes_more(task, rows, target, seed):
    rng = np.random.default_rng(seed)
    manifest = validated(task, rows, rng)
    scored = Scored(drawn(manifest, 50, rng)[0])
    plain, lower, higher = (
        Decider(manifest, DecidingOptions(target_precision=each))(scored)
        for each in (None, target / 2, target)
    )
    assert plain.any()
    assert (higher <= lower).all()
    assert (lower <= plain).all()


def test_a_target_that_few_rows_back_says_so_and_names_one_that_works():
    manifest = validated("multi-class", 30, np.random.default_rng(0))
    sure = Scored(np.array([[1.0, 0, 0]]))
    too_high = Decider(manifest, DecidingOptions(target_precision=0.98))
    assert not too_high(sure).any()
    [note] = too_high.notes
    assert "too few validation rows" in note

    advised = Decider(manifest, DecidingOptions(target_precision=float(note.split("=")[1][:-2])))
    assert advised(sure).any()
    assert "rests on only" in advised.notes[0]


@pytest.mark.parametrize("target", [0, 1, 98, float("nan")])
def test_a_target_must_be_a_share(target):
    with pytest.raises(DactyloError, match=r"such as 0\.95"):
        Decider(DecisionRule(labels=("a", "b")), {"target_precision": target})


@pytest.mark.parametrize("rows", [20, 100, 1000])
def test_familiarity_keeps_95_in_100_new_texts_however_few_rows_set_it(rows):
    rng, kept = np.random.default_rng(0), []
    for _ in range(200):
        quantiles = familiarity_quantiles(rng.beta(8, 3, rows))
        kept.append((to_familiarity(rng.beta(8, 3, 200), quantiles) >= MIN_FAMILIARITY).mean())
    assert np.mean(kept) == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize(
    ("task", "threshold", "expected"),
    [
        ({"positive": "1"}, {}, "0 1 1 1"),
        ({"positive": "1"}, {1: 0.7}, "0 0 0 1"),
        ({"positive": "1"}, {"0": 0.3}, "0 0 0 1"),
        ({"positive": "1"}, {"0": 0.7, "1": 0.7}, "0 - - 1"),
        ({"positive": "1"}, {"0": 0.1, "": 0.5}, "0 0 1 1"),
        ({"multi_label": "|"}, {"0": 0.7}, "0 1 1 1"),
        ({"multi_label": "|"}, {"0": 0.3, "": 0.7}, "0 0 0 1"),
        ({"multi_label": "|"}, {"0": 0.5}, "0 01 1 1"),
        ({"thresholds": {}}, {"1": 0.7}, "0 0 - 1"),
    ],
)
def test_a_label_s_threshold_moves_only_what_it_names(task, threshold, expected):
    rule = DecisionRule(**{"labels": ("0", "1"), "thresholds": {"1": 0.3}} | task)
    scores = np.array([[0.8, 0.2], [0.6, 0.4], [0.4, 0.6], [0.2, 0.8]])
    chosen = Decider(rule, {"threshold": threshold})(Scored(scores))
    assert " ".join("".join(labels) or "-" for labels in rule.names(chosen)) == expected
