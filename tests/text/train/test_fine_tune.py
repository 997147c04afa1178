import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dactylo.tables.options import TableOptions
from dactylo.text.data.examples import Example
from dactylo.text.data.training_data import Sources, load_training_data
from dactylo.text.data.windows import Windower
from dactylo.text.models.model import TextModel
from dactylo.text.models.registry import load_backbone
from dactylo.text.train.fine_tune import (
    EpochBatches,
    TextTask,
    is_imbalanced,
    regularization_of,
    sampling_rates,
)
from dactylo.training.config import TrainingOptions
from dactylo.training.run import Identity
from tests.text.helpers import labelled, sentence, tokenizer, write_csv


def tasks(tmp_path, rows, *batch_sizes):
    """Tasks with one model, that differ only in their batch size."""
    request = TrainingOptions(
        epochs=1, minutes=None, batch_size=1, lr=1, valid_share=0, limit=None, seed=0
    )
    data = load_training_data(Sources(write_csv(tmp_path / "t.csv", rows)), TableOptions(), request)
    backbone = load_backbone("scratch", [text for text, _ in rows], None)
    model = TextModel(backbone.encoder, "mean", len(data.rule.labels)).eval()
    windower = Windower(backbone.tokenizer, 16)
    requests = (request.model_copy(update={"batch_size": size}) for size in batch_sizes)
    return [
        TextTask(model, regularization_of(backbone), data, windower, each, Identity(data=""))
        for each in requests
    ]


def test_an_epoch_has_each_text_once_and_almost_no_padding(tmp_path):
    (task,) = tasks(tmp_path, labelled(400), 8)
    batches = [task.batch(1, step) for step in range(task.steps_per_epoch)]
    rows = [ids[mask.bool()].tolist() for b in batches for ids, mask in zip(*b[:2], strict=True)]
    assert len(rows) == 400
    assert sorted(rows) == sorted(text[0].tolist() for text in task.train)
    assert torch.cat([batch.padding_mask.flatten() for batch in batches]).float().mean() > 0.95


def test_a_huge_text_read_in_parts_gives_the_gradients_of_one_read_whole(tmp_path):
    rows = [(sentence(random.Random(label), length=300), label) for label in "ab"]
    in_parts, whole = tasks(tmp_path, rows, 1, 64)
    model, batch = whole.model, in_parts.batch(1, 0)
    ours, plain = (
        torch.autograd.grad(task.loss(model, batch).mean(), list(model.parameters()))
        for task in (in_parts, whole)
    )
    torch.testing.assert_close(ours, plain)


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
