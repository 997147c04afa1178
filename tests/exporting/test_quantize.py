import numpy as np
import onnx
import pytest
import torch
from torch import nn

from dactylo.exporting.onnx import to_onnx
from dactylo.exporting.quantize import find_outliers, quantize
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


class Outlying(nn.Module):
    """Has every kind of product. Channel 0 of `shared`'s input is huge, but counts for little."""

    def __init__(self):
        super().__init__()
        self.table, self.pairs = nn.Embedding(64, 32), nn.Linear(64, 96)
        self.shared, self.gemm = nn.Linear(96, 96), nn.Linear(96, 96)
        self.register_buffer("loud", torch.where(torch.arange(96) == 0, 200.0, 1.0))
        with torch.no_grad():
            self.shared.weight[:, 0] /= 200

    def forward(self, ids):
        x = self.pairs(self.table(torch.stack([ids, ids // 2], dim=-1)).flatten(2))
        for _ in range(2):
            x = self.shared((x + 1) * self.loud)
        return (self.gemm(x.flatten(0, 1)).view(x.shape),)


def traced(model):
    example = {"ids": torch.zeros(2, 3, dtype=torch.int64)}
    return to_onnx(model, example, {"ids": {0: "rows", 1: "tokens"}}, ["out"])


@pytest.fixture(scope="module")
def outlying():
    torch.manual_seed(0)
    return traced(Outlying())


@pytest.fixture(scope="module")
def graph():
    torch.manual_seed(0)
    model = Tied()
    with torch.no_grad():
        model.table.weight[0] = 0
    return traced(model)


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


def integer_weights(graph):
    nodes = onnx.load_from_string(graph).graph.node
    return [node.input[1] for node in nodes if node.op_type == "MatMulInteger"]


def test_every_kind_of_product_runs_in_int8_and_shared_weights_are_stored_once(outlying):
    weights = integer_weights(quantize(outlying, "int8"))
    assert (len(weights), len(set(weights))) == (4, 3)


def test_outliers_are_rescaled_and_the_worst_layer_can_stay_in_float(outlying):
    exact = outputs(outlying, *range(32, 64))

    def error(plan):
        smaller = quantize(outlying, "int8", plan)
        onnx.checker.check_model(smaller, full_check=True)
        return (outputs(smaller, *range(32, 64)) - exact).std() / exact.std(axis=0).mean()

    outliers = find_outliers(outlying, [{"ids": np.arange(32)[None]}])
    assert error(None) > 0.5
    assert error(outliers.plan(0.6)) < error(outliers.plan(0)) < 0.1
    assert len(integer_weights(quantize(outlying, "int8", outliers.plan(0.6)))) == 2
