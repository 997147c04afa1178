"""Runs that the first release left in the middle of their second epoch, with their synthetic data.

Never make them again: every later release must finish them, on the split that they began with.
"""

import json
import re
import shutil
from pathlib import Path

import pytest
from openpyxl import Workbook

import dactylo
from tests.helpers import run
from tests.text.helpers import read_csv
from tests.training.helpers import without_export

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("blank_charts")]

STORED = Path(__file__).with_name("format-1") / "unfinished"
COMMANDS = {
    "scratch": "text texts.csv --backbone scratch --vectors vectors.txt --batch-size 8",
    "bert": "text texts.csv --backbone tiny-bert --batch-size 8",
    "ctc": "spelling clips --width 8 --batch-size 2",
    "seq2seq": "spelling clips --preset seq2seq --width 24 --batch-size 2",
}
# What the first release gave when it finished these runs.
HELD_OUT_ROWS = {f"row{number}" for number in (30, 34, 40, 54, 56, 59)}
HELD_OUT_SIGNERS = {"signer-1"}
LAST_VALIDATION_LOSS = {"scratch": 1.117, "bert": 1.146, "ctc": 62.268, "seq2seq": 3.100}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "runs"))


def resume(name, *more):
    return run("train", *COMMANDS[name].split(), "--epochs", 3, "--out", name, "--resume", *more)


def history(folder):
    return [json.loads(line) for line in (folder / "history.jsonl").read_bytes().splitlines()]


@pytest.mark.usefixtures("real_exporter")
@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_command_finishes_a_stored_run_on_its_own_split(name):
    result = resume(name)
    assert result.exit_code == 0, result.stderr
    assert "Resuming in epoch 2" in result.stderr

    *earlier, _, last = history(Path(name))
    assert earlier == history(STORED / name)
    assert last["validation"]["loss"] == pytest.approx(LAST_VALIDATION_LOSS[name], rel=0.02)
    # A report quotes from the validation data alone.
    quoted = set(re.findall(r"row\d+|signer-\d", Path(name, "report.html").read_text("utf-8")))
    assert quoted
    assert quoted <= HELD_OUT_ROWS | HELD_OUT_SIGNERS
    if name == "seq2seq":  # three steps an epoch leave it writing 31 characters for 2
        assert "worse than empty text" in result.stderr


def test_a_stored_run_goes_on_with_the_cells_that_its_workbook_stores(caplog):
    rows = read_csv(Path("texts.csv"))
    workbook = Workbook()
    for row in [*rows, ["the first release took this row's merged label for blank"]]:
        workbook.active.append(row)
    workbook.active.merge_cells(f"B{len(rows)}:B{len(rows) + 1}")
    workbook.save("texts.xlsx")
    options = {"backbone": "scratch", "vectors": "vectors.txt", "batch_size": 8, "epochs": 3}
    for _ in range(2):  # the second time, from a checkpoint of today's kind
        with without_export() as results:
            dactylo.train_text("texts.xlsx", out="scratch", resume=True, **options)
        loss = results[0].history[-1].validation["loss"]
        assert loss == pytest.approx(LAST_VALIDATION_LOSS["scratch"], rel=0.02)
    assert caplog.text.count("goes on with the workbook's stored values") == 2


def test_a_stored_run_outlives_an_upgrade_of_transformers(monkeypatch):
    monkeypatch.setattr("transformers.configuration_utils.__version__", "5.99.0")
    with without_export() as results:
        resume("bert")
    assert len(results[0].history) == 4

    # Its checkpoint is now of today's kind, which tells an upgrade from another starting point.
    monkeypatch.setattr("transformers.configuration_utils.__version__", "5.100.0")
    assert "another starting point" in resume("bert", "--pooling", "first").stderr
    with without_export() as again:
        resume("bert")
    assert again[0].history == results[0].history


@pytest.mark.parametrize("name", COMMANDS)
def test_a_stored_run_is_not_finished_on_other_data(name):
    for table in Path("texts.csv"), Path("clips/train.csv"):
        table.write_bytes(b"\n".join(table.read_bytes().splitlines()[:-1]))
    result = resume(name)
    assert result.exit_code == 2
    assert "had other data" in result.stderr
