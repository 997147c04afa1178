from collections import Counter
from itertools import groupby, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo import DactyloError
from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.decoding.beam_search import BeamSearch, beam_search
from dactylo.spelling.decoding.language import load_prior
from dactylo.spelling.decoding.vocabulary import Vocabulary, as_vocabulary

ALPHABET = Alphabet(" abcdt")


def read(steps, words=None):
    """Decode steps given as {character: probability}; the rest is blank."""
    probs = np.array([[step.get(char, 1e-7) for char in ALPHABET] for step in steps])
    probs = np.c_[np.maximum(1 - probs.sum(1), 1e-7), probs]
    vocabulary = Vocabulary(words, ALPHABET) if words else None
    return BeamSearch(ALPHABET, vocabulary).search(probs).hypotheses[0].text


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_a_wide_search_finds_the_text_that_all_paths_make_likeliest(seed, steps):
    probs = np.random.default_rng(seed).dirichlet([1, 1, 1], steps) * 0.97 + 0.01
    totals = Counter()
    for path in product(range(3), repeat=steps):
        text = "".join("-ab"[k] for k, _ in groupby(path) if k)
        totals[text] += probs[range(steps), path].prod() * np.exp(-len(text))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dactylo.spelling.decoding.beam_search.BEAM_WIDTH", 200)
        spikes = beam_search(np.log(probs), Alphabet("ab")).spikes
    assert "".join(spike.char for spike in spikes) == totals.most_common(1)[0][0]


@given(
    st.integers(0, 10**6), st.lists(st.integers(0, 12), max_size=5), st.sampled_from([None, "en"])
)
def test_a_search_that_is_used_again_finds_what_a_new_one_does(seed, kept_steps, language):
    rng, prior = np.random.default_rng(seed), load_prior(language)
    reused, probs = BeamSearch(ALPHABET, prior=prior), np.empty((0, ALPHABET.num_classes))
    for kept in kept_steps:
        new = rng.dirichlet([0.6] * ALPHABET.num_classes, rng.integers(8))
        probs = np.concatenate([probs[:kept], new])
        assert reused.search(probs) == BeamSearch(ALPHABET, prior=prior).search(probs)


def test_only_a_blank_makes_a_double():
    assert read([{"a": 1}, {"a": 1}, {"b": 1}, {}, {"b": 1}]) == "abb"


def test_a_letter_spread_thinly_over_a_long_hold_is_read():
    assert read([{"a": 0.1}] * 30) == "a"


def test_a_long_input_does_not_underflow():
    assert read([{"a": 0.6, "b": 0.39}, {"c": 0.6, "d": 0.39}] * 900) == "ac" * 900


@pytest.mark.parametrize(
    ("steps", "plain", "with_words"),
    [
        ([{"c": 1}, {"a": 1}, {"b": 0.8, "t": 0.2}], "cab", "cat"),
        ([{"c": 1}, {"a": 0.1}, {"t": 1}], "ct", "cat"),
        ([{"c": 1}, {"a": 1}, {"b": 0.999, "t": 0.001}], "cab", "cab"),
        ([{"c": 1}, {"a": 1}, {"t": 0.3}, {" ": 1}, {"b": 1}, {"d": 1}], "ca bd", "cat bd"),
        ([{"d": 1}, {"a": 0.7, "b": 0.3}], "da", "da"),  # a listed word's start earns nothing
    ],
)
def test_words_settle_doubt_and_never_overrule_certainty(steps, plain, with_words):
    assert read(steps) == plain
    assert read(steps, ["cat", "dbd"]) == with_words


def test_a_word_list_is_read_as_people_type_it(tmp_path, caplog):
    (tmp_path / "words.txt").write_bytes('\ufeffCat, "bad"\r\n\r\n  dab cab;tab\nzoë\n'.encode())
    words = as_vocabulary(tmp_path / "words.txt", ALPHABET)
    assert all(words.bonus(word, finished=True) for word in ["cat", "bad", "dab", "cab", "tab"])
    assert "skipped 1 word" in caplog.text
    with pytest.raises(DactyloError, match="has no word"):
        Vocabulary(["", "zoë"], ALPHABET)
