"""`--hand-model` reaches every command that tracks a video."""

import shutil
import zipfile

import pytest

from dactylo import DactyloError
from dactylo.spelling.video import weights
from tests.helpers import run, write_video
from tests.spelling.video.drawn import draw
from tests.training.helpers import without_export

pytestmark = pytest.mark.slow

COMMANDS = [
    "transcribe data",
    "evaluate builtin data",
    "inspect data",
    "inspect builtin --attention data --report r.html",
    "train spelling data --valid data --out m --width 8 --epochs 1",
]


@pytest.fixture
def fetches(tmp_path, monkeypatch):
    """A machine that is offline, with two videos and `own.task`. Gives its attempts to fetch."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(weights.hand_model(), "own.task")
    (data := tmp_path / "data").mkdir()
    shutil.copy(write_video(data / "a.mp4", [draw((320 + 290j, 0))] * 6), data / "b.mp4")
    (data / "train.csv").write_text("path,phrase\na.mp4,5\nb.mp4,5\n")
    attempts = []

    def offline():
        attempts.append(None)
        raise DactyloError("Cannot fetch the weights.")

    monkeypatch.setattr(weights, "hand_model", offline)
    return attempts


@pytest.mark.parametrize("command", COMMANDS)
def test_it_is_used_and_a_wrong_one_is_refused(fetches, command):
    wrong = run(*command.split(), "--hand-model", "data/train.csv")
    assert wrong.exit_code == 2
    assert "is not MediaPipe's" in wrong.stderr
    arguments = [*command.split(), "--hand-model", "own.task"]
    if command.startswith("train"):
        with without_export() as trained:
            run(*arguments)
        assert len(trained) == 1
    else:
        result = run(*arguments)
        assert result.exit_code == 0, result.output
        assert "unread" not in result.output
    assert not fetches


def test_weights_that_cannot_be_had_are_asked_for_once(fetches):
    assert "Cannot fetch the weights" in run("inspect", "data").stdout
    assert len(fetches) == 1


def test_videos_are_tracked_again_only_with_another_hand_model(fetches, tmp_path):
    def prepared():
        run("inspect", "data", "--hand-model", "own.task", "--cache", "cache")
        return {path: path.stat().st_ino for path in (tmp_path / "cache").glob("*.f32")}

    first = prepared()
    assert len(first) == 2
    assert prepared() == first
    with zipfile.ZipFile("own.task", "a") as bundle:
        bundle.writestr("note.txt", "another release")
    second = prepared()
    assert len(second) == 2
    assert set(second.items()).isdisjoint(first.items())
