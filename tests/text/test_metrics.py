import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from dactylo.text.metrics import compute_metrics

LABEL = st.sampled_from("abc")


@given(st.lists(st.tuples(LABEL, LABEL), min_size=1))
def test_single_labels_score_as_in_scikit_learn(rows):
    result, (truth, given) = compute_metrics(rows, positive="a"), zip(*rows, strict=True)
    assert result.accuracy == pytest.approx(metrics.accuracy_score(truth, given))
    assert result.macro_f1 == pytest.approx(metrics.f1_score(truth, given, average="macro"))
    only_a = metrics.f1_score(truth, given, labels=["a"], average="macro", zero_division=0)
    assert result.f1 == pytest.approx(only_a)
    guess = [result.baseline.label] * len(rows)
    assert result.baseline.accuracy == max(map(truth.count, "abc")) / len(rows)
    assert result.baseline.macro_f1 == pytest.approx(
        metrics.f1_score(truth, guess, average="macro")
    )


@given(st.lists(st.tuples(st.sets(LABEL), st.sets(LABEL))))
def test_several_labels_score_as_in_scikit_learn(rows):
    rows = [*rows, ({"a", "b", "c"}, set())]
    truth, given = map(
        MultiLabelBinarizer(classes=list("abc")).fit_transform, zip(*rows, strict=True)
    )
    result = compute_metrics(rows, positive=None)
    assert result.accuracy == pytest.approx(metrics.accuracy_score(truth, given))
    assert result.macro_f1 == pytest.approx(metrics.f1_score(truth, given, average="macro"))
    assert result.micro_f1 == pytest.approx(metrics.f1_score(truth, given, average="micro"))


def test_where_most_rows_have_no_label_the_baseline_guesses_none():
    baseline = compute_metrics([((), ())] * 9 + [(("a",), ())], positive=None).baseline
    assert (baseline.label, baseline.accuracy) == ("", 0.9)
