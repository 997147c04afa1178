import pytest

import dactylo
from tests.helpers import refusal, spelled


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "share"), [("fp16", 0.6), ("int8", 0.4)])
def test_a_smaller_fingerspelling_model_reads_the_same(tmp_path, precision, share):
    result = dactylo.export("builtin", out=tmp_path / "m", precision=precision)
    assert result.size < share * (tmp_path / "m" / "model.safetensors").stat().st_size
    assert dactylo.load(tmp_path / "m").transcribe(spelled("black")).text == "black"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--precision", "int4"], "fp32, fp16, int8"), (["--format", "pb"], "onnx"), ([], "itself")],
)
def test_a_wrong_export_is_refused(topics, flags, cause):
    assert cause in refusal("export", topics, "--out", topics, "--overwrite", *flags)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--format", "kaggle", "--out", "s.tflite"], "ends in .zip"),
        (["--format", "tflite", "--out", "taken.tflite"], "taken.json exists"),
    ],
)
def test_a_wrong_tflite_export_is_refused_at_once(tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken.json").write_text("mine")
    assert cause in refusal("export", "builtin", *flags)
    assert [path.name for path in tmp_path.iterdir()] == ["taken.json"]


def test_a_text_model_has_no_tflite_form(topics, tmp_path):
    flags = ["--format", "tflite", "--out", tmp_path / "m.tflite"]
    assert "for fingerspelling" in refusal("export", topics, *flags)


def test_the_model_is_not_written_over_under_another_name(topics, tmp_path):
    # A hard link is a second name that resolves to itself, as another letter case is on macOS.
    (tmp_path / "MODEL.onnx").hardlink_to(topics / "model.onnx")
    assert "itself" in refusal("export", topics, "--out", tmp_path / "MODEL.onnx", "--overwrite")
