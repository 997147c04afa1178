"""Training as on a TPU, on torch_xla's CPU device. `make test-xla` installs it and runs these."""

import sys
from importlib.util import find_spec

import pytest
import torch

import dactylo
from dactylo.modeldir import ModelFolder
from dactylo.training.devices import xla_device
from dactylo.training.step import Stepper
from tests.helpers import TINY_LARGE, TINY_SEQ2SEQ, run, spelled, with_preset, write_dataset
from tests.text.helpers import labelled, tiny_backbone, write_csv
from tests.training.helpers import NO_CTC_DRAWS, without_export

needs_xla = pytest.mark.skipif(not find_spec("torch_xla"), reason="torch_xla is not installed")


def test_without_torch_xla_the_message_names_versions_that_fit(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_xla", None)
    table = write_csv(tmp_path / "t.csv", labelled(30))
    result = run("train", "text", table, "--out", tmp_path / "m", "--device", "xla")
    assert result.exit_code == 2
    assert 'pip install ".[train-base]" "torch==2.9.*" "torch_xla[tpu]==2.9.*"' in result.stderr


@pytest.fixture(params=["text", "ctc", "seq2seq"])
def train(request, tmp_path, monkeypatch):
    """Trains on batches of many shapes, without the draws that differ between devices."""
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda x, *_, **__: x)
    options = {"epochs": 3, "batch_size": 4}
    if request.param == "text":
        table = write_csv(tmp_path / "t.csv", labelled(70))
        options["backbone"] = tiny_backbone(tmp_path / "b", "bert")
        yield lambda **more: dactylo.train_text(table, **options, **more)
        return
    architecture = TINY_LARGE if request.param == "ctc" else TINY_SEQ2SEQ
    options["overrides"] = NO_CTC_DRAWS if request.param == "ctc" else None
    clips = [(w, n, spelled(w, 0.2, n)) for n in range(10) for w in ("ab", "cab", "bac")]
    data = write_dataset(tmp_path / "data", clips)
    with with_preset("tiny", architecture, lr=1e-3):
        yield lambda **more: dactylo.train_spelling(data, preset="tiny", **options, **more)


@needs_xla
def test_a_run_matches_the_cpu_s_and_stops_compiling(train, request, tmp_path, monkeypatch):
    from torch_xla.debug.metrics import metric_data

    xla_device()  # autograd knows only the devices that are there at its first backward pass
    with without_export() as on_the_cpu:
        train(out=tmp_path / "cpu", device="cpu")
    compiled, step = [], Stepper.step

    def counted_step(*arguments, **keywords):
        before = metric_data("CompileTime")[0]
        loss = step(*arguments, **keywords)
        compiled.append(metric_data("CompileTime")[0] > before)
        return loss

    monkeypatch.setattr(Stepper, "step", counted_step)
    with without_export() as on_xla:
        train(out=tmp_path / "xla", device="xla")
    (result,) = on_xla
    assert result.device == "xla"
    for ours, plain in zip(result.history, on_the_cpu[0].history, strict=True):
        assert ours.train_loss == pytest.approx(plain.train_loss, rel=0.01)
        assert ours.validation["loss"] == pytest.approx(plain.validation["loss"], rel=0.01)
    last_epoch = result.history[-1].steps - result.history[-2].steps
    assert sum(compiled[-last_epoch:]) <= 1, compiled

    if request.node.callspec.params["train"] == "seq2seq":  # whose decoder is a loop
        with pytest.raises(dactylo.DactyloError, match="cannot export this network"):
            train(out=result.folder, device="xla", resume=True)
        assert ModelFolder(result.folder).checkpoint.is_file()
    else:
        assert dactylo.load(train(out=result.folder, device="xla", resume=True).folder)
