import json
from pathlib import Path

import pytest

import dactylo
from dactylo.spelling.synth.handshapes import AVERAGE_HANDSHAPES
from dactylo.spelling.train.task import SpellingTask
from tests.helpers import TINY_SMALL, refusal, run, spelled, with_preset, write_dataset
from tests.training.helpers import without_export

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("untraced", "few_scored_clips")]

STORED = Path(__file__).parents[1] / "format-1" / "spelling"


@pytest.fixture(autouse=True)
def tiny_preset():
    with with_preset("tiny", TINY_SMALL):
        yield


def test_a_stopped_run_resumes_learns_and_writes_a_whole_model(tmp_path, monkeypatch):
    words = ["abc", "cab", "bal", "lac", "cla", "bla"]
    clips = [(word, seed, spelled(word, 0.4, seed)) for seed in range(8) for word in words]
    data, out = write_dataset(tmp_path / "data", clips), tmp_path / "model"
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    command = ["train", "spelling", data, "--out", out, "--preset", "tiny", "--epochs", 25]
    command += ["--batch-size", 6, "--lr", 0.01]

    def interrupted(task, epoch, step, batch=SpellingTask.batch):
        if epoch == 3:
            raise KeyboardInterrupt
        return batch(task, epoch, step)

    with monkeypatch.context() as patch:
        patch.setattr(SpellingTask, "batch", interrupted)
        assert "add --resume" in run(*command, "--overwrite").stderr
    assert "unfinished run" in refusal("evaluate", out, data)
    assert "--resume" in refusal(*command)
    result = run(*command, "--resume")
    assert result.exit_code == 0, result.output
    assert "Resuming in epoch 3" in result.stderr

    files = {"dactylo.json", "model.onnx", "model.safetensors", "history.jsonl", "report.html"}
    assert {path.name for path in out.iterdir()} == files | {"notes.txt"}
    stored = json.loads((out / "dactylo.json").read_text())
    assert (stored["format"], stored["task"], len(stored["alphabet"])) == (1, "spelling", 59)
    assert stored["validation"]["score"] > 0.9
    assert dactylo.evaluate(out, data).score > 0.9
    assert "no use" not in result.stderr
    assert "finished model" in refusal(*command)


def test_from_starts_where_the_model_was_and_may_add_characters(tmp_path, monkeypatch):
    monkeypatch.setattr("dactylo.spelling.train.plan._CLIPS_PER_EPOCH", 64)
    clips = [("black", 1, spelled("black")), ("b@d", 1, spelled("bad"))]
    data = write_dataset(tmp_path / "data", clips)
    result = dactylo.train_spelling(
        data, out=tmp_path / "model", from_model="builtin", preset="small", valid=data, epochs=1
    )
    assert result.history[0].validation["score"] == 7 / 8
    assert "row <bdi>2</bdi>, <bdi>1.parquet" in (result.folder / "report.html").read_text("utf-8")
    reader = dactylo.load(result.folder)
    assert reader.alphabet.endswith("xyz@")
    assert reader.transcribe(spelled("quick")).text == "quick"


def test_adapting_learns_a_person_s_own_letter_and_forgets_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr("dactylo.spelling.train.plan._CLIPS_PER_EPOCH", 128)
    # This person makes their x as others make a y, and records nothing else.
    data = write_dataset(tmp_path / "data", [("x", 1, spelled("y", 1, seed)) for seed in range(6)])
    flags = ["--from", "builtin", "--out", tmp_path / "m", "--epochs", 3, "--lr", 0.002]
    result = run("train", "spelling", data, *flags, "--batch-size", 6)
    assert "scored 0.000 before, and 1.000 after" in result.stdout
    # The prior would hide letters that were forgotten.
    phrase = "quick brown dogs jump over the film"
    assert dactylo.load(tmp_path / "m").transcribe(spelled(phrase), language="none").text == phrase


def test_a_run_from_a_former_builtin_model_resumes_after_an_upgrade(tmp_path, monkeypatch):
    # The runs need not learn anything.
    monkeypatch.setattr("dactylo.spelling.train.plan._CLIPS_PER_EPOCH", 64)
    data = write_dataset(tmp_path / "data", [("a", 1, spelled("a", 1, seed)) for seed in range(4)])
    newer = dactylo.train_spelling(data, out=tmp_path / "newer", preset="tiny", epochs=1).folder
    monkeypatch.setattr("dactylo.api.load.BUILTIN", newer)
    monkeypatch.setattr("dactylo.spelling.train.plan.BUILTIN", newer)
    command = ["train", "spelling", data, "--from", "builtin", "--out", tmp_path / "m"]
    command += ["--epochs", 1]
    with monkeypatch.context() as patch, without_export() as before:
        patch.setattr("dactylo.api.load.BUILTIN", STORED)
        patch.setattr("dactylo.spelling.train.plan.BUILTIN", STORED)
        run(*command)
    with without_export() as after:
        run(*command, "--resume")
    assert after[0].history == before[0].history


def test_handshapes_alone_train_a_model_within_minutes(tmp_path, caplog):
    result = dactylo.train_spelling(
        AVERAGE_HANDSHAPES, out=tmp_path, preset="tiny", minutes=0.01, limit=4
    )
    assert "no validation" in caplog.text
    assert result.best == result.history[-1]
    assert result.best.steps > 0
    assert dactylo.load(tmp_path).alphabet == dactylo.load("builtin").alphabet


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "nowhere does not exist"),
        ([AVERAGE_HANDSHAPES, "--preset", "huge"], "no preset 'huge'"),
        ([AVERAGE_HANDSHAPES, "--from", "nowhere"], "nowhere does not exist"),
        ([AVERAGE_HANDSHAPES, "--preset", "seq2seq", "--width", 100], "multiple of 24"),
        ([AVERAGE_HANDSHAPES, "--from", "builtin", "--width", 64], "Leave out --width"),
        (
            [AVERAGE_HANDSHAPES, "--from", "builtin", "--preset", "large"],
            "which is small, not large",
        ),
        ([AVERAGE_HANDSHAPES, "--from", "builtin", "--preset", "seq2seq"], "Leave out --preset"),
        ([AVERAGE_HANDSHAPES, "--from", "builtin", "--preset", "huge"], "no preset 'huge'"),
        ([AVERAGE_HANDSHAPES, "--supplemental"], "--supplemental needs a data set"),
        ([AVERAGE_HANDSHAPES, "--hand-model", "nowhere"], "nowhere does not exist"),
        ([AVERAGE_HANDSHAPES, "--warm-up", "double"], "for the seq2seq preset"),
        ([AVERAGE_HANDSHAPES, "--preset", "seq2seq", "--warm-up", "slow"], "double, tenfold"),
        ([AVERAGE_HANDSHAPES, "--batch-size", 0], "--batch-size is 0"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(tmp_path, arguments, cause):
    assert cause in refusal("train", "spelling", *arguments, "--out", tmp_path / "model")
    assert not (tmp_path / "model").exists()
