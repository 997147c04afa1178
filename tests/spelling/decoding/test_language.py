import math
import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.decoding.beam_search import beam_search
from dactylo.spelling.decoding.hypotheses import Decoded, Hypothesis
from dactylo.spelling.decoding.language import load_prior

ALPHABET = Alphabet(" " + string.digits + string.ascii_lowercase)
PRIOR = load_prior("en")
WORDS = st.text(ALPHABET[1:], min_size=1, max_size=14)


def search(letters, prior=PRIOR):
    """Search letters given as {character: probability}, with a blank after each."""
    probs = np.full((2 * len(letters), ALPHABET.num_classes), 1e-6)
    for row, letter in zip(probs[::2], letters, strict=True):
        row[ALPHABET.classes_of("".join(letter))] = list(letter.values())
    probs[:, 0] = np.maximum(1 - probs[:, 1:].sum(1), 1e-6)
    return beam_search(np.log(probs), ALPHABET, prior=prior).hypotheses


def with_doubt(text, at, doubt):
    return [doubt if index == at else {char: 1} for index, char in enumerate(text)]


@pytest.mark.parametrize(
    ("text", "at", "rival"),
    [("garden", 2, "u"), ("house", 1, "0"), ("smith", 1, "n"), ("40712", 1, "o"), ("o", 0, "0")],
)
def test_the_prior_settles_doubt(text, at, rival):
    letters = with_doubt(text, at, {text[at]: 0.45, rival: 0.55})
    assert search(letters, prior=None)[0].text == text[:at] + rival + text[at + 1 :]
    assert search(letters)[0].text == text


@pytest.mark.parametrize(
    ("text", "at", "rival"),
    [("thw", 2, "e"), ("smyth", 2, "i"), ("jaxon", 2, "s"), ("h0use", 1, "o"), ("q", 0, "a")],
)
def test_the_prior_leaves_a_clear_letter_beside_a_common_word(text, at, rival):
    assert search(with_doubt(text, at, {text[at]: 0.99, rival: 0.01}))[0].text == text


@given(WORDS, st.data())
def test_the_prior_never_overrules_a_clearly_spelled_string(text, data):
    rivals = [data.draw(st.sampled_from(ALPHABET.replace(char, ""))) for char in text]
    letters = [{char: 0.99, rival: 0.005} for char, rival in zip(text, rivals, strict=True)]
    assert search(letters)[0].text == text


@given(st.text(min_size=1, max_size=300), st.booleans())
def test_no_word_costs_more_than_a_fixed_amount(word, finished):
    assert -2.5 < PRIOR.bonus(word, finished) < math.inf


def test_the_confidence_is_the_whole_text_s_probability():
    letters = [{"a": 0.8, "s": 0.2}, {"b": 1}, {"m": 0.6, "n": 0.4}]
    ranked = Decoded([], search(letters, prior=None)).ranked()
    assert [each.text for each in ranked[:4]] == ["abm", "abn", "sbm", "sbn"]
    assert [each.confidence for each in ranked[:4]] == pytest.approx(
        [0.48, 0.32, 0.12, 0.08], abs=1e-3
    )


def test_what_pruning_drops_still_lowers_the_confidence():
    letters = [{first: 0.6, second: 0.4} for first, second in ("ab", "cd", "ef", "gh", "ij", "kl")]
    best = search(letters, prior=None)[0]
    assert math.exp(best.log_probability) == pytest.approx(0.6**6, rel=0.01)


def test_stretches_multiply_and_texts_that_differ_in_spaces_add_up():
    first = Decoded([], [Hypothesis("a ", math.log(0.5)), Hypothesis("s ", math.log(0.2))])
    second = [("b", 0.5), (" b", 0.3), ("d", 0.2)]
    both = first.followed_by(Decoded([], [Hypothesis(text, math.log(p)) for text, p in second]))
    assert [(each.text, each.confidence) for each in both.ranked()][:1] == [("a b", 0.4)]
