import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo.text.data.examples import Example
from dactylo.text.data.windows import Windower
from dactylo.text.train.fine_tune import EpochBatches, is_imbalanced, sampling_rates
from tests.text.helpers import sentence, tokenizer


def epoch_of(batches, epoch):
    return [batches.rows(epoch, step) for step in range(len(batches))]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({("no",): 2700, ("yes",): 300}, True),
        ({(): 2700, ("a",): 200, ("a", "b"): 100}, True),
        ({("no",): 1800, ("yes",): 1200}, False),
        ({("no",): 450, ("yes",): 50}, False),
        ({("no",): 3000}, False),
    ],
)
def test_only_a_large_table_with_a_dominant_label_is_sampled(counts, expected):
    rows = [Example("", labels) for labels, count in counts.items() for _ in range(count)]
    assert is_imbalanced(rows) == expected


def test_rare_rows_are_always_drawn_and_hard_rows_more_often_than_easy_ones():
    rng = random.Random(0)
    kinds = np.array(rng.choices(["rare", "hard", "easy"], [1, 1, 18], k=3000))
    texts = [sentence(rng, *["saw", "drill"] * (kind != "easy")) for kind in kinds.tolist()]
    rows = [Example(text, (str(kind == "rare"),)) for text, kind in zip(texts, kinds, strict=True)]
    rates = sampling_rates(Windower(tokenizer(), 32)(texts), rows)
    assert (rates[kinds == "rare"] == 1).all()
    assert rates[kinds == "hard"].mean() > 0.7
    assert 0.1 <= rates[kinds == "easy"].min() <= rates[kinds == "easy"].mean() < 0.12


@given(st.lists(st.tuples(st.integers(1, 40), st.floats(0.1, 1)), min_size=1), st.integers(0, 9))
def test_every_sampled_epoch_keeps_the_limits_and_has_the_certain_rows(rows, seed):
    sizes, rates = map(np.array, zip(*rows, strict=True))
    batches = epoch_of(EpochBatches(sizes, 64, 4, seed, rates), seed)
    assert all(0 < len(each) <= 4 and len(each) * sizes[each].max() <= 64 for each in batches)
    assert set(np.flatnonzero(rates == 1)) <= set(np.concatenate(batches))


def test_the_weights_make_every_row_count_alike_over_many_epochs():
    rng = np.random.default_rng(0)
    batches = EpochBatches(rng.integers(3, 9, 90), 64, 8, 0, rates=np.tile([1, 0.5, 0.1], 30))
    drawn = np.concatenate([rows for epoch in range(300) for rows in epoch_of(batches, epoch)])
    totals = np.bincount(drawn, batches.weights[drawn]).reshape(30, 3)
    assert totals.min() > 0
    assert totals.mean(axis=0) == pytest.approx(totals.mean(), rel=0.05)
    assert batches.weights[drawn].mean() == pytest.approx(1, rel=0.05)
