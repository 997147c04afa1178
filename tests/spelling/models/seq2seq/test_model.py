import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from benchmarks.uncached_decoding import generate_uncached
from dactylo.spelling.alphabet import KAGGLE_ALPHABET, Alphabet
from dactylo.spelling.models.seq2seq.config import SEQ2SEQ_COLUMNS, Seq2SeqArchitecture
from dactylo.spelling.models.seq2seq.model import (
    Attention,
    Frames,
    Seq2SeqModel,
    resize_frames,
    with_column_statistics,
)
from tests.helpers import TINY_SEQ2SEQ, untrained

MODEL = untrained(TINY_SEQ2SEQ, "abcdefgh")
EARLIER = torch.tensor([[9, 0, 3, 1, 1, 7]])


def noise(*shape, seed=0):
    return torch.randn(*shape, 164, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(("positions", "count"), [(32, 5_257_600), (128, 5_282_176)])
def test_the_parameters_are_as_many_as_specified(positions, count):
    model = Seq2SeqModel(Seq2SeqArchitecture(positions=positions), Alphabet(KAGGLE_ALPHABET))
    assert sum(each.numel() for each in model.parameters()) == count


def test_the_weights_start_as_specified():
    model = Seq2SeqModel(Seq2SeqArchitecture(), Alphabet(KAGGLE_ALPHABET))
    layers = {name: each for name, each in model.named_modules() if isinstance(each, nn.Linear)}
    assert "decoder.head" in layers
    for name, layer in layers.items():
        he = name.endswith(("embed.2", "feed_forward.3", "head"))
        limit = (6 / (layer.in_features + (0 if he else layer.out_features))) ** 0.5
        assert layer.weight.abs().max().item() == pytest.approx(limit, rel=0.01), name
    zero = {
        name for name, each in model.named_parameters() if not each.any() and "norm" not in name
    }
    places = {"encoder.positions", "decoder.positions"}
    assert zero == {"encoder.empty_frame", "decoder.characters.weight", *places}


def test_the_columns_are_each_hand_and_then_the_lips():
    firsts = [SEQ2SEQ_COLUMNS[place] for place in (0, 21, 42, 63, 84, 124, 163)]
    hands = ["x_left_hand_0", "y_left_hand_0", "x_right_hand_0", "y_right_hand_0"]
    assert firsts == [*hands, "x_face_0", "y_face_0", "y_face_415"]


@given(st.integers(0, 400), st.floats(0, 1))
def test_frames_are_dropped_then_padded_or_resized_bilinearly(length, share):
    columns = noise(length)
    columns[torch.from_numpy(np.random.default_rng(0).random(length) < share), :84] = torch.nan
    kept = columns[columns[:, 0].isfinite()]
    if len(kept) > 128:
        expected = F.interpolate(kept.T[None], 128, mode="linear")[0].T
    else:
        expected = F.pad(kept, (0, 0, 0, 128 - len(kept)))
    values, real = resize_frames(columns[None], 128)
    torch.testing.assert_close(values[0], expected, atol=1e-3, rtol=0)
    assert real.sum() == min(len(kept), 128)


def test_values_are_standardised_over_those_that_are_there():
    columns = noise(4, 100) * 3 + 20
    columns[:2, :, :42] = columns[..., 84:] = torch.nan
    frames = Frames(with_column_statistics(TINY_SEQ2SEQ, [columns[:1], columns[1:]]))
    values, _ = frames(columns)
    there = values[2:, :100, :42].flatten(0, 1)
    torch.testing.assert_close(there.mean(0), torch.zeros(42), atol=1e-4, rtol=0)
    torch.testing.assert_close(there.std(0, correction=0), torch.ones(42), atol=1e-4, rtol=0)
    assert not values[:2, :, :42].any()
    assert not frames(noise(1, 9))[0][..., 84:].any()  # lips, which training never showed


def test_scores_are_divided_by_the_root_of_all_the_heads_width():
    attention, x = Attention(16, TINY_SEQ2SEQ).eval(), noise(1, 5)[..., :16]
    q, k, v = (
        layer(x).view(5, 4, 2).transpose(0, 1)
        for layer in (attention.query, attention.key, attention.value)
    )
    mixed = ((q @ k.mT / 8**0.5).softmax(-1) @ v).transpose(0, 1).reshape(1, 5, 8)
    actual = attention(x, attention.keys_and_values(x), torch.ones(5, 5, dtype=torch.bool))
    torch.testing.assert_close(actual, attention.norm(x + attention.merge(mixed)))


@pytest.mark.parametrize("place", range(1, 6))
def test_no_character_sees_a_later_one(place):
    changed = EARLIER.clone()
    changed[0, place] = 5
    before, after = (MODEL(noise(1, 30), each)[0] for each in (EARLIER, changed))
    assert torch.equal(before[:place], after[:place])
    assert (before[place:] != after[place:]).any(dim=1).all()


@settings(max_examples=15)
@given(st.sampled_from([1, 30, 128, 200]), st.lists(st.floats(0, 1), max_size=150))
def test_empty_frames_change_nothing(length, places):
    columns, lips_alone = noise(length), noise(1, seed=1)
    lips_alone[:, :84] = torch.nan
    holed = np.insert(columns.numpy(), [int(each * length) for each in places], lips_alone, 0)
    expected = MODEL(columns[None], EARLIER)
    torch.testing.assert_close(MODEL(torch.from_numpy(holed)[None], EARLIER), expected)


def test_dropout_is_on_in_training_and_off_outside_it():
    model = untrained(TINY_SEQ2SEQ, "abcdefgh")
    assert torch.equal(*(model(noise(1, 9), EARLIER) for _ in range(2)))
    dropouts = [each for each in model.modules() if isinstance(each, nn.Dropout)]
    assert [each.p for each in dropouts] == [0.2, 0.3, 0.2, 0.2, 0.3, 0.1]
    for dropout in dropouts:
        model.eval()
        dropout.train()
        assert not torch.equal(*(model(noise(1, 9), EARLIER) for _ in range(2)))


@torch.no_grad()
def test_cached_and_plain_decoding_agree():
    lengths = set()
    for seed in range(8):
        model, columns = untrained(TINY_SEQ2SEQ, "abcdefgh", seed), noise(4, 40, seed=seed)
        model.decoder.positions.mul_(6)
        model.decoder.head.weight[8:].mul_(seed / 8)
        columns[1, 3:] = columns[2] = torch.nan
        cached, plain = model.generate(columns), generate_uncached(model, columns)
        assert torch.equal(cached[0], plain[0])
        torch.testing.assert_close(cached[1], plain[1], atol=1e-5, rtol=0)
        assert model.tokens.decode(cached[0][2]) == ""
        lengths |= {len(model.tokens.decode(row)) for row in cached[0]}
    assert max(lengths) == 31
    assert len(lengths) > 3
