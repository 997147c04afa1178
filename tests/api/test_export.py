import pytest

import dactylo
from tests.helpers import refusal, spelled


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
