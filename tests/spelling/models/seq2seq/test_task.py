import math
from types import SimpleNamespace

import pytest
import torch

from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.splits import TrainingData
from tests.helpers import TINY_SEQ2SEQ, spelled, task_for, untrained

CLIPS = [Clip(spelled("a"), "ab"), Clip(spelled("a"), "dcba")]
DATA = TrainingData(2, lambda index, _: CLIPS[index], [], TINY_SEQ2SEQ, "", set(), "")
TASK = task_for(untrained(TINY_SEQ2SEQ, "abcdef"), DATA, SimpleNamespace(batch_size=2, seed=0))


def always(logits):
    return lambda _columns, earlier: torch.tensor(logits).expand(*earlier.shape, 9)


def test_the_loss_is_smoothed_and_takes_the_end_but_no_padding():
    logits = [0.0] * 8 + [2.0]  # the end
    total = math.log(8 + math.exp(2))
    expected = 0.75 * (total - 2 * 2 / 8) + 0.25 * (total - 2 / 9)
    assert TASK.loss(always(logits), TASK.batch(1, 0)).mean().item() == pytest.approx(expected)


def test_accuracy_counts_real_characters_alone():
    ranked = [9.0, 4, 1, 0, 8, 7, 2, 3, 6]  # a is first, and b is fifth
    figures = TASK.training_metrics(always(ranked))
    assert (figures["top1"], figures["top5"]) == (2 / 6, 4 / 6)
