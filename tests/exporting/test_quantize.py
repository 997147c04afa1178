import numpy as np
import onnx
import pytest
import torch
from torch import nn

from dactylo.exporting.onnx import to_onnx
from dactylo.exporting.quantize import quantize
from dactylo.runtime import Session

pytestmark = pytest.mark.slow


class Tied(nn.Module):
    """Uses one table for a look-up and for a product, and one value for two products."""

    def __init__(self):
        super().__init__()
        self.table, self.mix = nn.Embedding(64, 64), nn.Linear(64, 64)

    def forward(self, ids):
        x = self.table(ids) * torch.where(ids == 1, 100, 1)[..., None]
        return (self.mix(x) + x @ self.table.weight / 8,)


@pytest.fixture(scope="module")
def graph():
    torch.manual_seed(0)
    model = Tied()
    with torch.no_grad():
        model.table.weight[0] = 0
    example = {"ids": torch.zeros(2, 3, dtype=torch.int64)}
    return to_onnx(model, example, {"ids": {0: "rows", 1: "tokens"}}, ["out"])


def outputs(graph, *ids):
    return Session(graph).run(None, {"ids": np.array([ids])})[0][0]


@pytest.mark.parametrize(("precision", "share", "gap"), [("fp16", 0.55, 2e-3), ("int8", 0.6, 0.05)])
def test_a_smaller_graph_is_standard_onnx_and_close(graph, precision, share, gap):
    smaller = quantize(graph, precision)
    onnx.checker.check_model(smaller, full_check=True)
    assert len(smaller) < share * len(graph)
    ours, plain = (outputs(each, *range(64)) for each in (smaller, graph))
    assert (np.linalg.norm(ours - plain, axis=1) <= gap * np.linalg.norm(plain, axis=1)).all()


def test_in_int8_a_loud_token_does_not_sway_a_quiet_one(graph):
    smaller = quantize(graph, "int8")
    assert outputs(smaller, 5, 1)[0] == pytest.approx(outputs(smaller, 5)[0])


def test_no_two_int8_products_can_overflow_sixteen_bits(graph):
    smaller = onnx.load_from_string(quantize(graph, "int8")).graph
    tensors = {each.name: onnx.numpy_helper.to_array(each) for each in smaller.initializer}
    weights = [tensors[node.input[1]] for node in smaller.node if node.op_type == "MatMulInteger"]
    assert len(weights) == 2
    assert 2 * 255 * int(np.abs(weights).max()) < 2**15
