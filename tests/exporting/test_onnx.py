import pytest
import torch
from torch import nn

from dactylo import DactyloError
from dactylo.exporting.onnx import check_exporter, check_parity, to_onnx
from dactylo.spelling.synth.handshapes import AVERAGE_HANDSHAPES
from tests.helpers import run
from tests.text.helpers import labelled, write_csv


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


@pytest.mark.parametrize("task", ["text", "spelling"])
def test_an_exporter_that_cannot_work_is_found_before_training(tmp_path, monkeypatch, task):
    def too_old(*_, **__):
        raise ModuleNotFoundError("No module named 'onnxscript._framework_apis.torch_9'")

    check_exporter.cache_clear()
    monkeypatch.setattr(torch.onnx, "export", too_old)
    data = write_csv(tmp_path / "t.csv", labelled(30)) if task == "text" else AVERAGE_HANDSHAPES
    result = run("train", task, data, "--out", tmp_path / "m")
    assert result.exit_code == 2
    assert "torch_9'). Run: pip install --upgrade onnx" in result.stderr
    assert not (tmp_path / "m").exists()
