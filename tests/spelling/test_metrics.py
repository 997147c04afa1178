import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo.spelling.metrics import (
    align_characters,
    compute_metrics,
    evaluate_predictions,
    score_prediction,
)


def test_distances_are_summed_before_they_are_divided():
    result = compute_metrics(
        [
            score_prediction("kitten", "sitting", "10"),
            score_prediction("ab", "ab", "10"),
            score_prediction("ab", "", "2"),
        ]
    )
    assert (result.score, result.cer, result.clips, result.characters) == (0.5, 0.5, 3, 10)
    assert result.exact == pytest.approx(1 / 3)
    assert list(result.by_signer.items()) == [("2", 0), ("10", 1 - 3 / 8)]


def test_the_score_is_not_clipped_at_zero():
    assert compute_metrics([score_prediction("a", "xyz")]).score == -2


TEXT = st.text("abc ", max_size=12)


@given(TEXT, TEXT)
def test_an_alignment_keeps_both_texts_and_has_as_many_faults_as_edits(phrase, text):
    pairs = align_characters(phrase, text)
    assert ["".join(pair[side] for pair in pairs) for side in (0, 1)] == [phrase, text]
    assert sum(true != read for true, read in pairs) == score_prediction(phrase, text).distance


def test_the_details_of_three_clips():
    result = evaluate_predictions(
        [
            score_prediction("cat", "cot"),
            score_prediction("cat", "cat"),
            score_prediction("horse", "hors!!"),
        ]
    )
    assert result.distances == (1, 1, 1)
    assert [each.phrase for each in result.worst] == ["horse", "cat"]
    assert (result.baseline.text, result.baseline.score) == ("cat", pytest.approx(6 / 11))
    assert [(e.least, e.clips, e.score) for e in result.by_length] == [(3, 2, 5 / 6), (5, 1, 0.6)]


def test_the_interval_of_a_coin_toss_is_the_binomial_one():
    result = evaluate_predictions([score_prediction("a", "ab"[n % 2]) for n in range(400)])
    assert result.intervals["score"] == pytest.approx((0.451, 0.549), abs=0.006)


def test_one_clip_says_next_to_nothing():
    intervals = evaluate_predictions([score_prediction("ab", "a")]).intervals
    assert intervals["score"] == pytest.approx((0.0125, 0.9875))
    assert intervals["exact"] == pytest.approx((0, 0.975))
