"""The command's process: its streams, as Windows sets them up, its signals and its arguments."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dactylo.cli.terminal import expand_wildcards
from tests.text.helpers import labelled, write_csv

STORED = Path(__file__).parents[1] / "format-1" / "text"
TOOL, OTHER = "工具", "другое"


@pytest.fixture
def _on_windows(tmp_path, monkeypatch):
    manifest = shutil.copytree(STORED, tmp_path / "m") / "dactylo.json"
    text = manifest.read_text("utf-8")
    manifest.write_text(text.replace('"1"', f'"{TOOL}"').replace('"0"', f'"{OTHER}"'), "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.chdir(tmp_path)


def command(*arguments, before="", stdout=subprocess.PIPE, **options):
    """Opening a text file without an encoding is an error in it."""
    python = [sys.executable, "-X", "warn_default_encoding", "-W", "error::EncodingWarning"]
    program = [*python, "-c", f"{before}\nimport dactylo.__main__", *arguments]
    return subprocess.run(program, stdout=stdout, stderr=subprocess.PIPE, **options)


@pytest.mark.slow
@pytest.mark.usefixtures("_on_windows")
def test_labels_are_utf_8_and_a_windows_pipe_is_read():
    result = command("classify", "m", "-", input=b"\xef\xbb\xbfit was the saw\r\nthe otter\r\n")
    assert result.stdout.decode().splitlines() == [TOOL, OTHER]


@pytest.mark.slow
@pytest.mark.usefixtures("_on_windows")
def test_tables_and_notes_are_utf_8(tmp_path):
    write_csv(tmp_path / "t.csv", [["the saw", TOOL], ["an otter", OTHER], ["a pear", "水果"]])
    result = command("evaluate", "m", "t.csv")
    assert result.returncode == 0
    assert OTHER in result.stdout.decode()
    assert "never saw, such as '水果'" in result.stderr.decode()


@pytest.mark.slow
@pytest.mark.usefixtures("_on_windows")
def test_the_input_is_not_written_to_through_a_redirection(tmp_path):
    table = write_csv(tmp_path / "t.csv", [["the saw", TOOL]])
    before = table.read_bytes()
    with table.open("a+b") as file:
        replacing = command("classify", "m", "-", "--output", "t.csv", stdin=file)
        appending = command("classify", "m", "t.csv", stdout=file)
    assert b"would replace the input" in replacing.stderr
    assert b"Standard output goes to the input" in appending.stderr
    assert table.read_bytes() == before


@pytest.mark.skipif(not hasattr(os, "eventfd"), reason="needs a file that answers EINVAL")
@pytest.mark.slow
@pytest.mark.usefixtures("_on_windows")
def test_a_pipe_that_closes_as_on_windows_ends_the_command_quietly():
    with os.fdopen(os.eventfd(0), "wb") as closed:  # which refuses a write of under eight bytes
        result = command("classify", "m", "--text", "it was the saw", stdout=closed)
    assert (result.returncode, result.stderr) == (1, b"")


@pytest.mark.slow
@pytest.mark.usefixtures("_on_windows")
def test_what_native_code_writes_to_standard_error_reaches_the_user():
    before = """
import os, dactylo
load = dactylo.load_classifier
dactylo.load_classifier = lambda model, **_: os.write(2, b"Segmentation fault") and load(model)
"""
    result = command("classify", "m", "--text", "it was the saw", "--json", before=before)
    assert (json.loads(result.stdout)["label"], result.stderr) == (TOOL, b"Segmentation fault")


def signalled(folder, number, on_hangup=signal.SIG_DFL):
    """Send a signal twice to `classify` while it writes a workbook, and return its exit status."""
    table = write_csv(folder / "t.csv", labelled(2000))
    command = [sys.executable, "-m", "dactylo", "classify", STORED, table, "--json"]
    with subprocess.Popen(
        [*command, "--output", folder / "o.xlsx"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, on_hangup),
        env=os.environ | {"TMPDIR": str(folder), "PYTHONPATH": os.pathsep.join(sys.path)},
    ) as process:
        process.stdout.readline()  # the rest is more than a pipe holds, so the command waits
        assert list(folder.glob(".*.partial"))
        process.send_signal(number)
        process.send_signal(number)
        process.stdout.read()
    return process.returncode


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_command_leaves_the_old_file_and_no_other(tmp_path, number):
    (tmp_path / "o.xlsx").write_text("my notes")
    assert signalled(tmp_path, number) == -number
    assert sorted(path.name for path in tmp_path.iterdir()) == ["o.xlsx", "t.csv"]
    assert (tmp_path / "o.xlsx").read_text() == "my notes"


@pytest.mark.slow
def test_under_nohup_a_command_outlives_its_terminal(tmp_path):
    assert signalled(tmp_path, signal.SIGHUP, on_hangup=signal.SIG_IGN) == 0
    assert (tmp_path / "o.xlsx").is_file()


def test_patterns_of_files_are_expanded_in_order_and_texts_stay_as_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "home")
    for name in "b.mp4", "a1.mp4", "a[1].mp4", "whys":
        (tmp_path / name).touch()
    assert expand_wildcards(["--json", "*.mp4"]) == ["--json", "a1.mp4", "a[1].mp4", "b.mp4"]
    assert expand_wildcards(["a[1].mp4", "*.mov", "~/m"]) == ["a[1].mp4", "*.mov", "home/m"]
    typed = ["--text", "why?", "--text", "$HOME", "--multi-label", "*", "--delimiter", "~"]
    assert expand_wildcards(typed) == typed
