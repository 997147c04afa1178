import random

import torch

from dactylo.tables.options import TableOptions
from dactylo.text.data.training_data import Sources, load_training_data
from dactylo.text.data.windows import Windower
from dactylo.text.models.model import TextModel
from dactylo.text.models.registry import load_backbone
from dactylo.text.train.fine_tune import TextTask, regularization_of
from dactylo.training.config import TrainingOptions
from dactylo.training.run import Identity
from tests.text.helpers import labelled, sentence, write_csv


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
