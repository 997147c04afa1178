import pytest
import torch

from dactylo.training.optimizers import EMA


def test_the_average_smooths_out_jitter_and_leaves_the_live_weights_alone():
    model = torch.nn.Linear(1, 1, bias=False)
    average = EMA(model, steps=200)
    for step in range(2000):
        torch.nn.init.constant_(model.weight, 3 + (-1) ** (step // 4))
        average.update(step)
    with average.applied():
        assert model.weight.item() == pytest.approx(3, abs=0.02)
    assert model.weight.item() == 2
