import json
import os
import shutil

import pytest

import dactylo
from dactylo.files import write_atomically
from dactylo.modeldir import ModelFolder
from dactylo.spelling.config import BUILTIN
from tests.helpers import spelled


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(BUILTIN, tmp_path / "model")


def test_a_moved_folder_reads_without_its_weights_file(model):
    (model / "model.safetensors").unlink()
    assert dactylo.load(model).transcribe(spelled("cab")).text == "cab"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2, "task": "unheard of"}, "format 2, which is newer"),
        ({"task": "music"}, "a music model"),
        ({"alphabet": "abc"}, "does not describe"),
        ({"architecture": None}, "architecture"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(model, change, cause):
    path = model / "dactylo.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(dactylo.DactyloError, match=cause):
        dactylo.load(model)


@pytest.mark.parametrize("name", ["dactylo.json", "model.onnx"])
def test_a_cut_or_missing_file_is_named(model, name):
    path = model / name
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(dactylo.DactyloError, match=f"{name} is damaged"):
        dactylo.load(model)
    path.unlink()
    with pytest.raises(dactylo.DactyloError, match=name):
        dactylo.load(model)


@pytest.mark.parametrize(
    ("name", "resume", "cause"),
    [
        ("dactylo.json", False, "finished model"),
        ("thesis.tex", True, "not empty"),
        ("checkpoint/state.safetensors", False, "`resume=True`"),
    ],
)
def test_only_overwrite_may_train_over_other_files(tmp_path, name, resume, cause):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    ModelFolder(tmp_path).check_free(resume=False, overwrite=True)
    with pytest.raises(dactylo.DactyloError, match=cause):
        ModelFolder(tmp_path).check_free(resume=resume, overwrite=False)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(_descriptor):
        raise OSError("disk full")

    (tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="disk full"):
        write_atomically(tmp_path / "file", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
