"""One run at a time writes to a folder. `test_recovery` kills runs, and resumes them."""

import errno
import fcntl
import shutil
from pathlib import Path

import pytest

import dactylo
from dactylo.text.train.fine_tune import TextTask
from dactylo.training.run import locked_folder
from tests.helpers import refusal, run
from tests.text.helpers import labelled, write_csv

MODEL = Path(__file__).parents[1] / "format-1" / "text"
SECOND_RUNS = [
    "train text t.csv --backbone tfidf",
    "train text t.csv --backbone tfidf --resume",
    "train text t.csv --backbone tfidf --overwrite",
    "train spelling clips --overwrite",
    "distill m t.csv --overwrite",
    "compare t.csv --backbone scratch --overwrite",
    "ensemble m m --overwrite",
    "export m --slim --overwrite",
    "export m --format web --overwrite",
]


@pytest.fixture(autouse=True)
def _model_and_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(MODEL, "m")
    write_csv(Path("t.csv"), labelled(60))


def join(out="o"):
    return run("ensemble", "m", "m", "--out", out, "--overwrite")


def test_a_folder_that_is_being_trained_into_refuses_every_other_writer(monkeypatch):
    checkpoint, batch, messages = Path("o/checkpoint/state.safetensors"), TextTask.batch, []

    def start_others(task, epoch, step):
        if epoch == 0:
            return batch(task, epoch, step)
        saved = checkpoint.read_bytes()
        messages.extend(refusal(*each.split(), "--out", "link") for each in SECOND_RUNS)
        assert checkpoint.read_bytes() == saved
        raise KeyboardInterrupt

    Path("link").symlink_to("o")
    monkeypatch.setattr(TextTask, "batch", start_others)
    with pytest.raises(KeyboardInterrupt):
        dactylo.train_text("t.csv", out="o", backbone="scratch")
    expected = "Error: Another run is writing to link. Wait until it ends, or choose another --out."
    assert messages == [expected] * len(SECOND_RUNS)
    assert join().exit_code == 0
    assert sorted(path.name for path in Path("o").iterdir()) == ["dactylo.json", "members"]


def test_a_refused_run_leaves_no_folder_behind():
    assert "does not exist" in refusal("train", "text", "gone.csv", "--out", "runs/first")
    assert not Path("runs").exists()
    assert "is a file" in refusal("train", "text", "t.csv", "--out", "t.csv", "--overwrite")


@pytest.mark.parametrize(
    ("rank", "size"), [("RANK", "WORLD_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")]
)
def test_only_the_first_process_of_a_launcher_takes_the_lock(monkeypatch, rank, size):
    with locked_folder(Path("o")):
        monkeypatch.setenv(rank, "1")
        assert "Another run" in join().stderr  # a rank alone does not make a launcher
        monkeypatch.setenv(size, "2")
        assert join().exit_code == 0
        monkeypatch.setenv(rank, "0")
        assert "Another run" in join().stderr


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_disk_without_locks_is_still_written_to(monkeypatch, number):
    def unsupported(*_):
        raise OSError(number, "No locks")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    assert "has no locks" in join().stderr
    assert sorted(path.name for path in Path("o").iterdir()) == ["dactylo.json", "members"]


def test_the_hub_is_no_folder_to_write_to(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "hf upload" in refusal("train", "text", "t.csv", "--out", "hf://me/model")
    assert not (tmp_path / "hf:").exists()
