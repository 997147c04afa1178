import pytest

from dactylo.spelling.metrics import compute_metrics, score_prediction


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
