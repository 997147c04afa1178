import pytest
import torch

from dactylo.nn.pooling import Pooling


@pytest.mark.parametrize(
    ("kind", "expected"), [("first", 1), ("mean", 2), ("last", 3), ("attention", 2.7616)]
)
def test_each_kind_takes_real_steps_only(kind, expected):
    pooling = Pooling(kind, 1)
    for parameter in pooling.parameters():
        parameter.detach().fill_(1)
    pooled = pooling(torch.tensor([[[1.0], [3], [99]]]), torch.tensor([[True, True, False]]))
    assert pooled.item() == pytest.approx(expected, abs=1e-4)
