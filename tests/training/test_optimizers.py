import pytest
import torch

from dactylo.training import optimizers
from dactylo.training.optimizers import EMA


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_muon_moves_each_matrix_of_a_batch_as_torch_s_own_does(monkeypatch, dtype):
    monkeypatch.setattr(optimizers, "training_dtype", lambda _: dtype)
    torch.manual_seed(0)
    shapes, sizes = [(8, 24), (24, 8), (8, 24), (8, 8), (24, 8)], [1, 1e-6, 1e6, 1, 1]
    ours, theirs = ([torch.ones(each, requires_grad=True) for each in shapes] for _ in range(2))
    mine = optimizers.Muon(ours, lr=0.1, weight_decay=0.05)
    reference = torch.optim.Muon(theirs, 0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        for one, other, size in zip(ours, theirs, sizes, strict=True):
            one.grad = other.grad = size * torch.randn(one.shape)
        mine.step()
        reference.step()
    for one, other in zip(ours, theirs, strict=True):
        assert (one - other).norm() < 0.04 * (other - 1).norm()


def test_lookahead_is_radam_pulled_half_way_back_every_five_steps():
    ours, plain = (torch.ones(3, requires_grad=True) for _ in range(2))
    slow = torch.ones(3)
    both = optimizers.LookaheadRAdam([ours], 0.1, 0.05), torch.optim.RAdam([plain], 0.1)
    for step in range(1, 18):
        ours.grad, plain.grad = (torch.tensor([1.0, -step, 0]) for _ in range(2))
        for optimizer in both:
            optimizer.param_groups[0]["lr"] = 0.1 / step
        plain.detach().mul_(1 - 0.05 * 0.1 / step)
        for optimizer in both:
            optimizer.step()
        if step % 5 == 0:
            slow = (slow + plain.detach()) / 2
            plain.detach().copy_(slow)
        torch.testing.assert_close(ours, plain)


def test_the_average_smooths_out_jitter_and_leaves_the_live_weights_alone():
    model = torch.nn.Linear(1, 1, bias=False)
    average = EMA(model, steps=200)
    for step in range(2000):
        torch.nn.init.constant_(model.weight, 3 + (-1) ** (step // 4))
        average.update(step)
    with average.applied():
        assert model.weight.item() == pytest.approx(3, abs=0.02)
    assert model.weight.item() == 2
