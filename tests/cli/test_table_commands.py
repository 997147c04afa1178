"""Commands on tables of unusual kinds: folders, streams, and rows that are all negative."""

from pathlib import Path

import pytest

from tests.helpers import refusal, run
from tests.text.helpers import write_csv

BINARY = Path(__file__).parents[1] / "format-1" / "text"


@pytest.mark.parametrize(
    "command",
    [
        "classify MODEL d --output d/0/1.json",
        "review d --output d/0/new.csv",
        "evaluate MODEL d --report d/0/new.html",
        "train text d --out d/model",
        "distill MODEL --unlabelled d --out d/model",
        "compare d --backbone scratch --out d/model",
        "ensemble MODEL MODEL --valid d --out d/model",
    ],
)
def test_no_output_replaces_or_becomes_a_text_of_a_folder(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    text = Path("d", "0", "1.json")
    text.parent.mkdir(parents=True)
    text.write_text("a pear")
    arguments = [BINARY if word == "MODEL" else word for word in command.split()]
    assert "each folder in d is read as a label's texts" in refusal(*arguments)
    assert (sorted(Path("d").rglob("*")), text.read_text()) == ([text.parent, text], "a pear")
    assert run("classify", BINARY, "d", "--output", "d/labelled.csv").exit_code == 0


def test_a_number_s_comma_does_not_make_a_line_a_header():
    assert not run("classify", BINARY, "-", stdin="I paid 1,000 dollars\n").stderr


@pytest.mark.usefixtures("blank_charts")
def test_validation_without_a_positive_row_shows_no_f1(tmp_path):
    table = write_csv(tmp_path / "t.csv", [("it was a pear", 0), ("it was a plum", 0)])
    printed = run("ensemble", BINARY, BINARY, "--valid", table, "--out", tmp_path / "e").stdout
    assert f"On {table}: accuracy 1.000" in printed
    assert printed.count("F1") == printed.count("F1 cannot be measured") == 1
