import pytest
import torch
from torch import nn

from dactylo import DactyloError
from dactylo.exporting.onnx import check_parity, to_onnx


class Scale(nn.Module):
    factor = 2.0

    def forward(self, x):
        return (x * self.factor,)


@pytest.fixture(scope="module")
def graph():
    return to_onnx(Scale(), {"x": torch.ones(4, 2)}, {"x": {0: "rows"}}, ["y"])


def test_the_graph_takes_other_lengths_and_names_no_source_file(graph):
    assert check_parity(Scale(), graph, [{"x": torch.rand(9, 2)}]) == 0
    assert b".py" not in graph


@pytest.mark.parametrize("factor", [2.1, float("nan")])
def test_a_graph_that_disagrees_is_an_error(graph, factor):
    other = Scale()
    other.factor = factor
    with pytest.raises(DactyloError, match="differs"):
        check_parity(other, graph, [{"x": torch.ones(3, 2)}])
