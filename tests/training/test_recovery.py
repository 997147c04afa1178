import errno
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import dactylo
from dactylo.modeldir import ModelFolder
from dactylo.text.config import TextManifest
from dactylo.text.train.fine_tune import TextTask
from tests.helpers import refusal, run
from tests.text.helpers import labelled, write_csv
from tests.training import killed

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("blank_charts")]


@contextmanager
def files_of_at_most(size):
    """Writes past the size really fail, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
def command(tmp_path):
    table = write_csv(tmp_path / "t.csv", labelled(300, seed=1))
    return ["train", "text", table, "--backbone", "scratch", "--out", tmp_path / "m"]


def test_a_run_that_is_killed_at_any_moment_resumes_to_the_same_model(tmp_path, shared_traces):
    table = tmp_path / "t.jsonl"
    table.write_text("\n".join(json.dumps({"text": t, "label": x}) for t, x in labelled(70)))
    program = [sys.executable, "-m", killed.__name__, shared_traces, table, tmp_path]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}  # OpenMP's threads do not survive a fork
    left = subprocess.check_output(
        program, cwd=Path(__file__).parents[2], env=environment, text=True
    )
    assert ".partial" in left  # a kill fell in a write

    def contents(name):
        files = (tmp_path / name).iterdir()
        return {path.name: path.suffix == ".jsonl" or path.read_bytes() for path in files}

    assert {"dactylo.json", "model.onnx", "model.safetensors"} <= contents("unbroken").keys()
    for name in "again", *map(str, range(killed.KILLS)):
        assert contents(name) == contents("unbroken")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_saves_the_step_that_it_fell_in(command, tmp_path, monkeypatch, number):
    steps, batch = [], TextTask.batch

    def watched(task, epoch, step):
        steps.append((epoch, step))
        if (epoch, step) in {(1, 4), (1, 5)}:
            signal.raise_signal(number)
        return batch(task, epoch, step)

    monkeypatch.setattr(TextTask, "batch", watched)
    stopped = run(*command)
    assert stopped.exit_code == 130
    assert "add --resume" in stopped.stderr
    steps.clear()
    run(*command, "--resume")
    assert steps == [(0, 0), (1, 5)]  # the first is the trial of the device


def test_a_full_disk_names_the_file_and_spares_the_checkpoint(command, tmp_path):
    with files_of_at_most(12_000_000):  # room for the first checkpoint, which has no optimizer
        result = run(*command)
    assert result.exit_code == 2
    assert "add --resume" in result.stderr
    assert "state.safetensors: File too large" in result.stderr
    (checkpoint,) = (tmp_path / "m" / "checkpoint").iterdir()
    assert checkpoint.stat().st_mode == (tmp_path / "t.csv").stat().st_mode
    with files_of_at_most(0):
        assert "Resuming in epoch 1" in run(*command, "--resume").stderr


def test_a_disk_that_is_full_only_at_the_sync_names_the_checkpoint(command, tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    assert "state.safetensors: No space left on device" in run(*command).stderr
    assert not list((tmp_path / "m").rglob("*.partial"))


def test_a_full_disk_spares_the_model_that_was_to_be_replaced(topics, tmp_path):
    folder = ModelFolder(shutil.copytree(topics, tmp_path / "m"))
    with files_of_at_most(100_000), pytest.raises(OSError, match=r"model\.safetensors"):
        folder.finish(folder.read(TextManifest), b"graph", bytes(200_000))
    assert dactylo.load(folder.path).classify("a saw")[0].label == "tool"


def test_a_stopped_run_leaves_the_model_that_it_was_to_replace(command, topics, tmp_path):
    shutil.copytree(topics, tmp_path / "m")
    with files_of_at_most(12_000_000):
        assert run(*command, "--overwrite").exit_code == 2
    for path in topics.iterdir():
        assert (tmp_path / "m" / path.name).read_bytes() == path.read_bytes()


def test_a_finished_model_from_another_run_is_not_resumed(command, topics, tmp_path):
    shutil.copytree(topics, tmp_path / "m")
    assert "finished model, which had other data" in refusal(
        *command, "--resume", "--epochs", 8, notes=2
    )
