"""The prior, on made-up outputs of a network."""

import math
import pickle
import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo.spelling.alphabet import KAGGLE_ALPHABET, Alphabet
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.landmarks import no_hands
from dactylo.spelling.decoding.decoder import Decoded, Hypothesis
from dactylo.spelling.decoding.language import load_prior
from dactylo.spelling.inference import make_decoder
from tests.helpers import TINY_SMALL

ALPHABET = Alphabet(" " + string.digits + string.ascii_lowercase)
PRIOR = load_prior("en")
WORDS = st.text(ALPHABET[1:], min_size=1, max_size=14)
FAST, SLOW = 3, 8
"""Steps a letter."""


def read(letters, language="en", pace=SLOW, alphabet=ALPHABET):
    """Read letters given as a character or as {character: probability}. Tracking loses a `~`."""
    probs = np.full((pace * len(letters), alphabet.num_classes), 1e-7)
    frames = np.ones_like(no_hands(2 * len(probs) - 1))
    for index, letter in enumerate(letters):
        if letter == "~":
            frames[2 * pace * index - 2 : 2 * pace * (index + 1) - 2] = np.nan
        else:
            doubt = letter if isinstance(letter, dict) else {letter: 1}
            probs[pace * index, alphabet.classes_of("".join(doubt))] = list(doubt.values())
    probs[:, 0] = np.maximum(1 - probs[:, 1:].sum(1), 1e-7)
    decoder = make_decoder(lambda _: (np.log(probs), probs), TINY_SMALL, alphabet, language)
    return decoder.read(Clip(frames))


def with_doubt(text, at, doubt):
    return [doubt if index == at else char for index, char in enumerate(text)]


@pytest.mark.parametrize(
    ("text", "at", "rival"),
    [
        ("garden", 2, "u"),
        ("house", 1, "0"),
        ("smith", 1, "n"),
        ("okafor", 4, "0"),
        ("40712", 1, "o"),
        ("o", 0, "0"),
        ("ice cream", 4, "d"),
        ("my dream", 3, "c"),
    ],
)
def test_the_prior_settles_doubt(text, at, rival):
    letters = with_doubt(text, at, {text[at]: 0.45, rival: 0.55})
    assert read(letters, language=None).text == text[:at] + rival + text[at + 1 :]
    assert read(letters).text == text


def test_a_word_is_likelier_than_digits_of_the_same_shapes():
    assert read([{"o": 0.35, "0": 0.65}, *[{"f": 0.35, "9": 0.65}] * 2]).text == "off"


@pytest.mark.parametrize(
    ("text", "at", "rival"),
    [("thw", 2, "e"), ("smyth", 2, "i"), ("jaxon", 2, "s"), ("h0use", 1, "o"), ("q", 0, "a")],
)
@pytest.mark.parametrize("pace", [FAST, SLOW])
def test_the_prior_leaves_a_clear_letter_beside_a_common_word(text, at, rival, pace):
    assert read(with_doubt(text, at, {text[at]: 0.99, rival: 0.01}), pace=pace).text == text


@given(WORDS | st.sampled_from(["thetrainislate", "room417", "annlee"]), st.data())
def test_a_string_that_is_spelled_slowly_and_clearly_stays_in_one_piece(text, data):
    rivals = [data.draw(st.sampled_from(ALPHABET.replace(char, ""))) for char in text]
    letters = [{char: 0.99, rival: 0.005} for char, rival in zip(text, rivals, strict=True)]
    assert read(letters).text == text


@pytest.mark.parametrize("alphabet", [ALPHABET, Alphabet(KAGGLE_ALPHABET)])
@pytest.mark.parametrize("text", ["the kettle is boiling again", "meet me in room 417"])
def test_a_quick_sentence_gets_the_word_gaps_that_the_hand_did_not_show(text, alphabet):
    run_on = text.replace(" ", "")
    assert read(run_on, pace=FAST, alphabet=alphabet).text == text
    assert read(run_on, language=None, pace=FAST, alphabet=alphabet).text == run_on


@pytest.mark.parametrize(
    "text", ["www.thegardenshop.com/newplants", "annlee@redriver.org", "+1-555-014-2398"]
)
def test_an_address_with_punctuation_gets_no_gaps(text):
    assert read(text, pace=FAST, alphabet=Alphabet(KAGGLE_ALPHABET)).text == text


@pytest.mark.parametrize(("text", "at"), [("my.garden.net", 5), ("garden,", 2), ("aren't", 1)])
def test_the_words_beside_punctuation_are_known(text, at):
    letters = with_doubt(text, at, {"r": 0.3, "u": 0.7})
    assert read(letters, alphabet=Alphabet(KAGGLE_ALPHABET)).text == text


@pytest.mark.parametrize("pace", [FAST, SLOW])
def test_a_letter_that_tracking_lost_is_filled_in_at_a_low_confidence(pace):
    filled = read("umb~ella", pace=pace)
    assert filled.text == "umbrella"
    assert [each.confidence < 0.1 for each in filled.characters] == [c == "r" for c in "umbrella"]
    assert read("umb~ella", language=None, pace=pace).text == "umbella"
    assert read("umbella", pace=pace).text == "umbella"
    assert read("xk~cd", pace=pace).text == "xkcd"


def test_a_long_run_on_text_is_cut_only_between_words():
    text = "the kettle is boiling again " * 14
    run_on = text.replace(" ", "")
    probs = np.full((FAST * len(run_on), ALPHABET.num_classes), 1e-7)
    probs[:, 0] = 1
    probs[::FAST] = np.eye(ALPHABET.num_classes)[ALPHABET.classes_of(run_on)] + 1e-7

    def network(columns):  # each frame holds its own number
        rows = probs[columns[::2, 0].astype(int) // 2]
        return np.log(rows), rows

    frames = np.ones_like(no_hands(2 * len(probs) - 1)).cumsum(axis=0) - 1
    assert len(frames) > 60 * 30
    assert make_decoder(network, TINY_SMALL, ALPHABET, "en").read(Clip(frames)).text == text.strip()


@given(st.text(st.characters(categories=["L", "N"]), min_size=1, max_size=300), st.booleans())
def test_no_word_costs_more_than_a_fixed_amount(word, finished):
    assert -2.5 < PRIOR.bonus(word, finished, "the") < math.inf


def test_the_prior_can_be_pickled():
    assert pickle.loads(pickle.dumps(PRIOR)).bonus("cat", True) == PRIOR.bonus("cat", True) > 0


def test_the_confidence_is_the_whole_text_s_probability():
    ranked = read([{"a": 0.8, "s": 0.2}, "b", {"m": 0.6, "n": 0.4}], language=None).ranked()
    assert [each.text for each in ranked[:4]] == ["abm", "abn", "sbm", "sbn"]
    assert [each.confidence for each in ranked[:4]] == pytest.approx(
        [0.48, 0.32, 0.12, 0.08], abs=1e-3
    )


def test_what_pruning_drops_still_lowers_the_confidence():
    letters = [{first: 0.6, second: 0.4} for first, second in ("ab", "cd", "ef", "gh", "ij", "kl")]
    assert read(letters, language=None).ranked()[0].confidence == pytest.approx(0.6**6, rel=0.01)


def test_stretches_multiply_and_texts_that_differ_in_spaces_add_up():
    first = Decoded([], [Hypothesis("a ", math.log(0.5)), Hypothesis("s ", math.log(0.2))])
    second = [("b", 0.5), (" b", 0.3), ("d", 0.2)]
    both = first.followed_by(Decoded([], [Hypothesis(text, math.log(p)) for text, p in second]))
    assert [(each.text, each.confidence) for each in both.ranked()][:1] == [("a b", 0.4)]
