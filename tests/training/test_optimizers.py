import pytest
import torch

from dactylo.training import optimizers


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_muon_moves_as_torch_s_own_does(monkeypatch, shape, bfloat16):
    monkeypatch.setattr(optimizers, "has_bfloat16", lambda: bfloat16)
    torch.manual_seed(0)
    ours, theirs = (torch.ones(shape, requires_grad=True) for _ in range(2))
    mine = optimizers.Muon([ours], lr=0.1)
    reference = torch.optim.Muon([theirs], 0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        ours.grad = theirs.grad = torch.randn(shape)
        mine.step()
        reference.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - 1).norm()
