import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dactylo.spelling.data.files import write_landmarks
from tests.helpers import grey, refusal, run, spelled, write_dataset, write_video


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clips = [("black", "ann", spelled("black")), ("bard!", "[bold]bo", spelled("bird"))]
    write_dataset(tmp_path / "data", clips)
    write_landmarks(tmp_path / "one.parquet", {7: spelled("lady")})


def test_transcribe_prints_a_line_a_clip_and_goes_on_after_a_failure():
    result = run("transcribe", "data", "gone.mp4", "one.parquet")
    assert (result.exit_code, result.stdout) == (2, "black\nbird\nlady\n")
    assert result.stderr == "Error: gone.mp4 does not exist.\n"


def test_transcribe_json_has_the_keys_of_the_contract_and_follows_fps():
    normal = json.loads(run("transcribe", "one.parquet", "--json").stdout)
    assert (normal["source"], normal["id"], normal["text"]) == ("one.parquet", 7, "lady")
    assert 0.5 < normal["confidence"] <= 1
    assert list(normal["characters"][0]) == ["char", "start", "end", "confidence"]
    slow = json.loads(run("transcribe", "one.parquet", "--json", "--fps", 15).stdout)
    assert slow["characters"][2]["end"] == pytest.approx(
        2 * normal["characters"][2]["end"], abs=0.3
    )


def test_transcribe_writes_subtitles_and_spells_outside_its_words(tmp_path):
    (tmp_path / "words.txt").write_text("Lucy\nladder\n")
    assert (
        run("transcribe", "one.parquet", "--words", "words.txt", "--output", "a.vtt").stdout
        == "lady\n"
    )
    lines = (tmp_path / "a.vtt").read_text().splitlines()
    assert (lines[0], lines[3]) == ("WEBVTT", "lady")


def test_evaluate_scores_by_signer():
    result = run("evaluate", "builtin", "data", "--json")
    contract = {
        "task": "spelling",
        "score": 0.8,
        "cer": 0.2,
        "exact": 0.5,
        "clips": 2,
        "characters": 10,
        "by_signer": {"ann": 1.0, "[bold]bo": 0.6},
    }
    assert json.loads(result.stdout).items() >= contract.items()
    assert "alphabet lacks '!'" in result.stderr
    shown = " ".join(run("evaluate", "builtin", "data").stdout.split())
    for part in "Score 0.800", "[bold]bo 1 0.600", "row 2: 2 bard! bird":
        assert part in shown


def test_compose_writes_a_data_set_that_reads_back_and_repeats_by_seed(tmp_path):
    (tmp_path / "phrases.txt").write_text("Black  Bird\n\nlady\n")
    for out, seed in [("a", 1), ("b", 1), ("c", 2)]:
        run("compose", "--phrases", "phrases.txt", "--clips", 3, "--out", out, "--seed", seed)
    a, b, c = ((tmp_path / out / "train_landmarks/1.parquet").read_bytes() for out in "abc")
    assert a == b != c
    assert run("transcribe", "a").stdout == "black bird\nlady\nblack bird\n"
    assert (tmp_path / "a/train.csv").read_text().count(",composed\n") == 3


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("transcribe junk.mp4", "junk.mp4 is not a video, a photo or a landmark file"),
        ("transcribe cut.mp4", "cut.mp4 is cut short"),
        ("transcribe junk.parquet", "not a whole Parquet file"),
        ("transcribe faces.parquet", "faces.parquet has no hand columns"),
        ("transcribe empty", "empty has no videos, photos or landmark files"),
        ("transcribe data --fps 0", "frame rate"),
        ("transcribe data --model data", "has no dactylo.json"),
        ("transcribe data --words gone.txt", "gone.txt does not exist"),
        ("transcribe one.parquet --output gone/a.vtt", "folder gone does not exist"),
        ("evaluate builtin one.parquet", "is not a data set"),
        ("compose --out data", "not an empty folder"),
        ("compose --out new --clips 0", "--clips is 0"),
        ("compose --out new --phrases junk.mp4", "junk.mp4, line 2: there is no handshape for '?'"),
        ("compose --out junk.mp4/new --clips 1", "Not a directory"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(tmp_path, command, cause):
    for name in ("junk.mp4", "junk.parquet"):
        (tmp_path / name).write_text("what\nis this?")
    (tmp_path / "empty").mkdir()
    cut = write_video(tmp_path / "cut.mp4", grey(30))
    cut.write_bytes(cut.read_bytes()[:-400])
    pq.write_table(pa.table({"x_face_0": [0.5]}), tmp_path / "faces.parquet")
    assert cause in refusal(*command.split())


def without_extras(*arguments):
    """The command in a new process, where no extra's package can be imported."""
    absent = ["torch", "accelerate", "onnx", "ai_edge_litert", "av"]
    script = f"import sys; sys.modules |= dict.fromkeys({absent}); import dactylo.__main__"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )


def test_landmarks_need_no_extra():
    result = without_extras("transcribe", "data")
    assert (result.returncode, result.stdout, result.stderr) == (0, "black\nbird\n", "")


@pytest.mark.parametrize(
    ("command", "extra"),
    [("transcribe a.mp4 a.mp4", "video"), ("train spelling data --out m", "train")],
)
def test_a_missing_extra_is_named_once(tmp_path, command, extra):
    (tmp_path / "a.mp4").touch()
    result = without_extras(*command.split())
    (message,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert f'pip install ".[{extra}]"' in message


@pytest.mark.parametrize("command", ["", "track", "train", "train text"])
def test_help_shows_no_value_after_a_switch(command):
    shown = run(*command.split(), "--help").stdout
    assert "Show this message" in shown
    assert "bool" not in shown.lower()
