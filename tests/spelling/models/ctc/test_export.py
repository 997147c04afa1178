"""Near ties, and the tensor forms of steadying and searching against the plain ones."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dactylo.spelling.alphabet import Alphabet
from dactylo.spelling.data.arrays import clean_landmarks
from dactylo.spelling.data.hand_slots import assign_slots
from dactylo.spelling.data.landmarks import detected, to_columns
from dactylo.spelling.decoding.beam_search import beam_search
from dactylo.spelling.models.ctc.export import AssignSlots, tensor_beam_search
from dactylo.spelling.models.model import graph_of
from tests.helpers import TINY_SMALL, untrained


@pytest.mark.parametrize(
    ("steps", "text", "other"),
    [("a ?", "a c", "a"), ("? a", "c a", "a"), ("a ? b", "a c b", "a b")],
)
@pytest.mark.parametrize(("chance", "tie"), [(0.74, True), (0.999, False)])
def test_a_doubtful_one_letter_word_is_a_near_tie(steps, text, other, chance, tie):
    """The step `?` is a c with this chance, or else a blank. Every other step is certain."""
    model = untrained(TINY_SMALL, "abc ")
    probs = torch.full((len(steps), model.alphabet.num_classes), 1e-9)
    for step, char in zip(probs, steps, strict=True):
        if char == "?":
            step[0], step[model.alphabet.class_of("c")] = 1 - chance, chance
        else:
            step[model.alphabet.class_of(char)] = 1
    model.forward = lambda _: SimpleNamespace(log_probs=probs.log()[None])
    assert graph_of(model).is_near_tie(torch.zeros(0), text, other, "int8") is tie


SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.integers(1, 40), st.integers(1, 12), st.floats(1, 8))
def test_the_search_finds_the_same_text(seed, steps, letters, sharpness):
    rng, alphabet = np.random.default_rng(seed), Alphabet("abcdefghijkl"[:letters])
    logits = rng.normal(0, sharpness, (steps, letters + 1))
    logits[rng.random(steps) < 0.4, 0] += 40
    log_probs = torch.tensor(logits).float().log_softmax(-1)
    expected = [alphabet.class_of(s.char) for s in beam_search(log_probs.numpy(), alphabet).spikes]
    assert tensor_beam_search(log_probs).tolist() == expected + [0] * (steps - len(expected))


@given(SEEDS, st.integers(1, 30), st.floats(0, 1), st.sampled_from([np.nan, 0, 1e9]))
def test_hands_get_the_same_places(seed, length, missing, mark):
    rng = np.random.default_rng(seed)
    frames = rng.normal(0, 0.1, (length, 2, 21, 3)) + rng.random((length, 2, 1, 3)) / 2
    frames[rng.random((length, 2)) < missing] = mark
    frames[rng.random(length) < 0.2, :, :, 2] = np.nan
    expected = assign_slots(clean_landmarks(frames))
    actual, any_hand = AssignSlots()(torch.tensor(to_columns(frames)).float())
    np.testing.assert_allclose(actual, to_columns(expected), atol=1e-6)
    assert any_hand == detected(expected).any()
