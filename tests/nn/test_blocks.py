import pytest
import torch

from dactylo.nn.blocks import AttentionBlock, Pooling, Positions, apply_rope


def test_rotary_scores_depend_on_distance_alone():
    torch.manual_seed(0)
    query, key = torch.randn(2, 1, 16)

    positions = Positions.of(torch.ones(1, 420, dtype=bool), 0, 16, torch.float32)

    def score(first, second):
        return apply_rope(query, positions)[first] @ apply_rope(key, positions)[second]

    torch.testing.assert_close(score(3, 10), score(403, 410), atol=1e-3, rtol=0)
    assert abs(score(3, 10) - score(3, 11)) > 0.01


def test_attention_sees_exactly_as_far_as_its_reach():
    torch.manual_seed(0)
    x = torch.randn(1, 20, 8, requires_grad=True)
    positions = Positions.of(torch.ones(1, 20, dtype=bool), window=3, head_width=4, dtype=x.dtype)
    AttentionBlock(8, heads=2)(x, positions)[0, 10].sum().backward()
    assert x.grad[0].any(-1).nonzero().flatten().tolist() == list(range(7, 14))


@pytest.mark.parametrize(
    ("kind", "expected"), [("first", 1), ("mean", 2), ("last", 3), ("attention", 2.7616)]
)
def test_each_kind_takes_real_steps_only(kind, expected):
    pooling = Pooling(kind, 1)
    for parameter in pooling.parameters():
        parameter.detach().fill_(1)
    pooled = pooling(torch.tensor([[[1.0], [3], [99]]]), torch.tensor([[True, True, False]]))
    assert pooled.item() == pytest.approx(expected, abs=1e-4)
