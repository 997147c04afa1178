"""No output replaces an input, and what an output does replace is not lost."""

import errno
import os
import shutil
import stat
from pathlib import Path

import pytest

import dactylo
from dactylo import DactyloError
from dactylo.files import atomic_file
from dactylo.spelling.synth.handshapes import AVERAGE_HANDSHAPES
from tests.helpers import refusal, run
from tests.text.helpers import labelled, read_csv, write_csv

STORED = Path(__file__).parent / "format-1"


@pytest.fixture(autouse=True)
def _model_and_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED / "text", "m")
    write_csv(Path("t.csv"), labelled(9))


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def classify(output):
    return run("classify", "m", "t.csv", "--output", output)


@pytest.mark.parametrize(
    ("command", "replaced"),
    [
        ("classify m IN --output IN", "o.csv"),
        ("classify m t.csv --output IN", "m/dactylo.json"),
        ("classify m t.csv --output IN", "m/tokenizer.json"),
        ("classify m t.csv --output IN", "m/history.jsonl"),
        ("classify m t.csv --output IN", "m/members/1/dactylo.json"),
        ("review IN --output IN", "o.csv"),
        ("review t.csv --model m --output IN", "m/dactylo.json"),
        ("review t.csv --backbone b --output IN", "b/config.json"),
        ("evaluate m IN --report IN", "o.html"),
        ("evaluate builtin d --words IN --report IN", "o.html"),
        ("inspect builtin --attention IN --report IN", "o.html"),
        ("export m --out o.onnx --valid IN --overwrite", "o.json"),
        ("export m --out m/tokenizer.onnx --overwrite", "m/tokenizer.json"),
        ("export m --out o --valid IN --overwrite", "o/history.jsonl"),
        ("export m --format web --out o --valid IN --overwrite", "o/site.json"),
        ("export builtin --format web --out o --hand-model IN", "o/vendor/hand_landmarker.task"),
        ("compose --phrases IN --out o --overwrite", "o/train.csv"),
        ("compose IN --out o --overwrite", "o/train_landmarks/1.parquet"),
        ("ensemble m m --valid IN --out o --overwrite", "o/members/1/history.jsonl"),
        ("distill m t.csv --unlabelled IN --out o --overwrite", "o/history.jsonl"),
        ("compare t.csv --backbone scratch --valid IN --out o --overwrite", "o/held-out.jsonl"),
        ("compare t.csv --backbone o/b --out o --overwrite", "o/b/model.safetensors"),
        ("train text IN --out o --overwrite", "o/history.jsonl"),
        ("train text t.csv --valid IN --out o --overwrite", "o/history.jsonl"),
        ("train text t.csv --labels IN --out o --overwrite", "o/dactylo.json"),
        ("train text t.csv --unlabelled IN --out o --overwrite", "o/report.html"),
        ("train text t.csv --backbone scratch --vectors IN --out o --overwrite", "o/model.onnx"),
        ("train spelling d --valid IN --out o --overwrite", "o/history.jsonl"),
    ],
)
def test_no_command_replaces_one_of_its_inputs(command, replaced):
    if not (path := Path(replaced)).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("t.csv", path)
    before = contents()
    message = refusal(*command.replace("IN", replaced).split())
    assert f"would replace the input {replaced}" in message
    assert contents() == before


def test_a_run_does_not_replace_the_model_that_it_starts_from():
    shutil.copytree(STORED / "spelling", "s")
    shutil.copytree(STORED / "unfinished" / "tiny-bert", "b")
    before, out = contents(), ["--overwrite", "--out"]
    assert "itself" in refusal("train", "spelling", AVERAGE_HANDSHAPES, "--from", "s", *out, "s")
    assert "itself" in refusal("train", "text", "t.csv", "--from", "m", *out, "m")
    assert "same folder" in refusal("train", "text", "t.csv", "--backbone", "b", *out, "./b")
    assert contents() == before


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_known_under_another_name(link):
    link("t.csv", "o.csv")
    assert "would replace the input t.csv" in refusal("classify", "m", "t.csv", "--output", "o.csv")
    assert "would replace the input o.csv" in refusal("classify", "m", "o.csv", "--output", "t.csv")


def test_an_open_file_is_an_input_too():
    with Path("t.csv").open() as lines, pytest.raises(DactyloError, match="would replace"):
        dactylo.load("m").write_labelled(lines, "t.csv")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx"])
def test_only_what_is_no_earlier_output_is_kept_as_a_backup(suffix):
    Path(output := f"o{suffix}").write_text("my notes")
    assert f"Kept the old {output} as {output}.bak." in classify(output).stderr
    write_csv(Path("t.csv"), labelled(3))
    assert classify(output).stderr.splitlines()[1:] == [f"Wrote 3 rows to {output}."]
    assert [path.read_text() for path in Path().glob("*.bak")] == ["my notes"]


@pytest.mark.parametrize("has_links", [True, False])
def test_a_backup_replaces_no_other_and_both_files_keep_the_permissions(monkeypatch, has_links):
    def no_links(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", no_links)
    Path("o.csv.bak").write_text("older")
    write_csv(Path("o.csv"), [["a", "0.5"]], ["text", "confidence"]).chmod(0o640)
    assert "as o.csv.2.bak" in classify("o.csv").stderr
    assert Path("o.csv.bak").read_text() == "older"
    assert read_csv(Path("o.csv.2.bak")) == [["text", "confidence"], ["a", "0.5"]]
    assert len(read_csv(Path("o.csv"))) == 10
    assert {stat.S_IMODE(Path(name).stat().st_mode) for name in ("o.csv", "o.csv.2.bak")} == {0o640}


def test_an_empty_file_gets_no_backup_and_a_failed_run_leaves_none():
    Path("empty.csv").touch()
    assert classify("empty.csv").exit_code == 0
    Path("o.csv").write_text("my notes")
    before = contents()
    with pytest.raises(ZeroDivisionError):
        dactylo.load("m").write_labelled("t.csv", "o.csv", watch=lambda _: 1 / 0)
    assert contents() == before
    assert not list(Path().glob("*.bak"))


def test_a_private_file_is_private_while_it_is_being_written():
    Path("t.csv").chmod(0o600)
    with atomic_file(Path("t.csv")) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
