"""The command in a process of its own, with streams as Windows sets them up."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.text.helpers import write_csv

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[1] / "format-1" / "text"
TOOL, OTHER = "工具", "другое"


@pytest.fixture(autouse=True)
def _model(tmp_path, monkeypatch):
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


def test_labels_are_utf_8_and_a_windows_pipe_is_read():
    result = command("classify", "m", "-", input=b"\xef\xbb\xbfit was the saw\r\nthe otter\r\n")
    assert result.stdout.decode().splitlines() == [TOOL, OTHER]


def test_tables_and_notes_are_utf_8(tmp_path):
    write_csv(tmp_path / "t.csv", [["the saw", TOOL], ["an otter", OTHER], ["a pear", "水果"]])
    result = command("evaluate", "m", "t.csv")
    assert result.returncode == 0
    assert OTHER in result.stdout.decode()
    assert "never saw, such as '水果'" in result.stderr.decode()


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
def test_a_pipe_that_closes_as_on_windows_ends_the_command_quietly():
    with os.fdopen(os.eventfd(0), "wb") as closed:  # which refuses a write of under eight bytes
        result = command("classify", "m", "--text", "it was the saw", stdout=closed)
    assert (result.returncode, result.stderr) == (1, b"")


def test_what_native_code_writes_to_standard_error_reaches_the_user():
    before = """
import os, dactylo
load = dactylo.load_classifier
dactylo.load_classifier = lambda model: os.write(2, b"Segmentation fault") and load(model)
"""
    result = command("classify", "m", "--text", "it was the saw", "--json", before=before)
    assert (json.loads(result.stdout)["label"], result.stderr) == (TOOL, b"Segmentation fault")
