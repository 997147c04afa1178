import pytest

from dactylo.spelling.score import compare, summarise


def test_distances_are_summed_before_they_are_divided():
    result = summarise(
        [compare("kitten", "sitting", "10"), compare("ab", "ab", "10"), compare("ab", "", "2")]
    )
    assert (result.score, result.cer, result.clips, result.characters) == (0.5, 0.5, 3, 10)
    assert result.exact == pytest.approx(1 / 3)
    assert list(result.by_signer.items()) == [("2", 0), ("10", 1 - 3 / 8)]


def test_the_score_is_not_clipped_at_zero():
    assert summarise([compare("a", "xyz")]).score == -2
