"""What earlier releases stored, from synthetic data. Never make these files again.

`format-1` is as commit 0adab76 wrote it, and its `optional-fields` as 8267310 did. The unfinished
runs were stopped in their second epoch.
"""

import json
import re
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from openpyxl import Workbook

import dactylo
from dactylo.exporting.onnx import check_parity
from dactylo.migrations import upgrade_run
from dactylo.modeldir import ModelFolder
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.landmarks import HAND_COLUMNS
from dactylo.spelling.data.takes import TakeStore
from dactylo.spelling.models.model import graph_of
from dactylo.spelling.network import load_model as spelling_weights
from dactylo.text.network import load_model as text_weights
from tests.helpers import run, spelled, write_dataset
from tests.text.helpers import labelled, read_csv, write_csv
from tests.training.helpers import without_export

pytestmark = pytest.mark.usefixtures("blank_charts", "few_scored_clips")

STORED = Path(__file__).with_name("format-1")
COMMANDS = {
    "scratch": "text texts.csv --backbone scratch --vectors vectors.txt --batch-size 8",
    "bert": "text texts.csv --backbone tiny-bert --batch-size 8",
    "ctc": "spelling clips --width 8 --batch-size 2",
    "seq2seq": "spelling clips --preset seq2seq --width 24 --batch-size 2",
}
LATER_COMMANDS = {
    "later/ctc": COMMANDS["ctc"],
    "later/composed": "spelling later/handshapes.parquet --width 8 --batch-size 2 --limit 6",
    "later/frozen": COMMANDS["bert"] + " --labels labels.txt",
    "later/sampled": "text later/imbalanced.csv --backbone tiny-bert --batch-size 64",
}

# What 0adab76 gave when it finished its runs.
HELD_OUT_ROWS = {f"row{number}" for number in (30, 34, 40, 54, 56, 59)}
HELD_OUT_SIGNERS = {"signer-1"}
LAST_VALIDATION_LOSS = {"scratch": 1.117, "bert": 1.146, "ctc": 62.268, "seq2seq": 3.100}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "unfinished", tmp_path / "runs"))
    shutil.copytree(STORED / "optional-fields", "later")
    Path("labels.txt").write_text("Fruit\nanimal\ntool\n")


def resume(name, *more):
    command = (COMMANDS | LATER_COMMANDS)[name].split()
    return run("train", *command, "--epochs", 3, "--out", name, "--resume", *more)


def history(folder):
    return [json.loads(line) for line in (folder / "history.jsonl").read_bytes().splitlines()]


def test_a_text_model_gives_its_scores_from_its_graph_and_its_weights(tmp_path):
    folder = ModelFolder(STORED / "text")
    (result,) = dactylo.load(folder.path).classify("it was the saw")
    assert (result.label, result.confidence) == ("1", pytest.approx(0.9863, abs=0.005))
    ids = torch.tensor([[3, 9, 12, 1]])
    inputs = [{"input_ids": ids, "attention_mask": torch.ones_like(ids)}]
    assert check_parity(text_weights(folder), folder.graph.read_bytes(), inputs, "int8") < 0.05
    table = write_csv(tmp_path / "t.csv", [(t, int(x == "tool")) for t, x in labelled(30, seed=5)])
    assert dactylo.evaluate(folder.path, table, report=tmp_path / "r.html").f1 == 1
    assert 'id="training"' in (tmp_path / "r.html").read_text("utf-8")


def test_a_fingerspelling_model_reads_from_its_graph_and_its_weights(tmp_path):
    folder, frames = ModelFolder(STORED / "spelling"), spelled("cab", 0.4)
    data = write_dataset(tmp_path, [("cab", 1, frames)])
    assert dactylo.evaluate(folder.path, data, report=tmp_path / "r.html").score == 1
    inputs = [{"landmarks": torch.from_numpy(Clip(frames).columns(HAND_COLUMNS))}]
    graph = folder.graph.read_bytes()
    assert check_parity(graph_of(spelling_weights(folder)), graph, inputs) < 1e-3


@pytest.mark.parametrize(("name", "score"), [("few-labels", 0.6956), ("student", 0.6298)])
def test_a_few_label_model_and_a_student_keep_their_scores_and_columns(name, score):
    model = dactylo.load(Path("later", name))
    (result,) = model.classify({"body": "was the saw", "subject": "it"})
    assert (result.label, result.confidence) == ("tool", pytest.approx(score, abs=0.02))
    assert model.manifest.precision_curves
    assert text_weights(model.folder).centroids is not None


def test_saved_takes_are_listed_and_read(reader):
    assert [(each.phrase, each.key) for each in TakeStore(Path("later/recordings")).takes()] == [
        ("cab", "first")
    ]
    assert dactylo.evaluate(reader, "later/recordings").score == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_command_finishes_a_stored_run_on_its_own_split(request, name):
    # The fingerspelling families meet the real exporter in other tests, with fewer layers.
    request.getfixturevalue("real_exporter" if name in {"scratch", "bert"} else "untraced")
    result = resume(name)
    assert result.exit_code == 0, result.stderr
    assert "Resuming in epoch 2" in result.stderr

    *earlier, _, last = history(Path(name))
    assert earlier == history(STORED / "unfinished" / name)
    assert last["validation"]["loss"] == pytest.approx(LAST_VALIDATION_LOSS[name], rel=0.02)
    # A report quotes from the validation data alone.
    quoted = set(re.findall(r"row\d+|signer-\d", Path(name, "report.html").read_text("utf-8")))
    assert quoted
    assert quoted <= HELD_OUT_ROWS | HELD_OUT_SIGNERS
    if name == "seq2seq":  # three steps an epoch leave it writing 31 characters for 2
        assert "worse than empty text" in result.stderr


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("name", LATER_COMMANDS)
def test_a_run_of_the_later_release_resumes_with_its_plan(name):
    earlier = history(Path(name))
    with without_export() as results:
        resume(name)
    steps = [epoch.steps for epoch in results[0].history]
    assert steps == [epoch * earlier[1]["steps"] for epoch in range(4)]
    assert history(Path(name))[:2] == earlier


@pytest.mark.slow
def test_resuming_a_finished_run_writes_it_again_unless_its_data_differs():
    options = {"backbone": "tiny-bert", "text_column": ["subject", "body"], "resume": True}
    table, out = Path("later/two-columns.csv"), "later/few-labels"
    with pytest.raises(dactylo.DactyloError, match="finished model, which had other data"):
        dactylo.train_text(write_csv(Path("t.csv"), read_csv(table)[:-1], None), out=out, **options)
    with without_export() as results:
        dactylo.train_text(table, out=out, **options)
    assert results


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "resumes"), [("the saw", True), ("words that it never had", False)]
)
def test_a_run_on_a_workbook_goes_on_with_the_cells_as_they_are_read_now(caplog, text, resumes):
    rows, workbook = read_csv(Path("texts.csv")), Workbook()
    for row in [*rows, [text]]:  # 0adab76 took this row's merged label for blank
        workbook.active.append(row)
    workbook.active.merge_cells(f"B{len(rows)}:B{len(rows) + 1}")
    workbook.save("texts.xlsx")
    name, backbone = (
        ("bert", {"backbone": "tiny-bert"})
        if resumes
        else ("scratch", {"backbone": "scratch", "vectors": "vectors.txt"})
    )
    with without_export() as results:
        dactylo.train_text("texts.xlsx", out=name, resume=True, batch_size=8, epochs=3, **backbone)
    assert results[0].history[-1].steps >= 3 * results[0].history[1].steps > 0
    assert "goes on with the data as it is read now" in caplog.text
    assert ("so it starts again" in caplog.text) != resumes


@pytest.mark.slow
def test_a_run_goes_on_without_the_rows_that_are_now_rejected():
    header, *rows = read_csv(Path("later/imbalanced.csv"))
    answered = [[*row, "accept" if number else "reject"] for number, row in enumerate(rows)]
    write_csv(Path("later/imbalanced.csv"), answered, [*header, "answer"])
    earlier = history(Path("later/sampled"))
    with without_export():
        resume("later/sampled")
    assert history(Path("later/sampled"))[:2] == earlier
    assert len(history(Path("later/sampled"))) == 4


@pytest.mark.slow
def test_a_run_whose_labels_now_have_names_starts_again_and_keeps_its_checkpoint(caplog):
    _, *rows = read_csv(Path("later/imbalanced.csv"))
    texts, labels = zip(*rows[:150], strict=True)
    numbers = [sorted(set(labels)).index(label) for label in labels]
    named = {"_type": "ClassLabel", "names": ["zebra", "ant", "moth"]}
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": named}}})}
    pq.write_table(pa.table({"text": texts, "label": numbers}, metadata=metadata), "t.parquet")
    stored = (checkpoint := ModelFolder(Path("later/sampled")).checkpoint).read_bytes()
    options = {"backbone": "tiny-bert", "batch_size": 64, "epochs": 3, "resume": True}
    with without_export() as results:
        dactylo.train_text("t.parquet", out="later/sampled", **options)
    assert len(results[0].history) == 4
    assert "so it starts again" in caplog.text
    assert Path(f"{checkpoint}.bak").read_bytes() == stored


@pytest.mark.slow
@pytest.mark.parametrize("name", [*COMMANDS, "later/ctc", "later/frozen"])
def test_a_stored_run_is_not_finished_on_other_data(name):
    for table in Path("texts.csv"), Path("clips/train.csv"):
        table.write_bytes(b"\n".join(table.read_bytes().splitlines()[:-1]))
    result = resume(name)
    assert result.exit_code == 2
    assert "had other data" in result.stderr


@pytest.mark.slow
@pytest.mark.usefixtures("untraced")
def test_an_unfinished_student_resumes_with_its_vocabulary():
    earlier, table = history(Path("later/distilling")), "later/two-columns.csv"
    result = dactylo.distill(
        "later/few-labels", table, out="later/distilling", epochs=3, resume=True
    )
    assert history(result.folder)[:2] == earlier
    assert result.history[-1].train_loss < earlier[-1]["train_loss"]
    ours, theirs = (
        json.loads(Path("later", name, "tokenizer.json").read_bytes())
        for name in ("distilling", "student")
    )
    assert ours["model"]["vocab"] == theirs["model"]["vocab"]
    assert dactylo.load(result.folder).manifest.has_rare_words


def test_a_run_from_a_former_builtin_model_keeps_its_width():
    former = "d63b5f5d875ea3f83dc8ec9166cf22a7c71a97fff4ee82d738f682576903cec7"
    stored = {"fingerprint": f"rows {former}"}
    identity = upgrade_run(stored)["identity"]
    assert identity == {"start": "builtin", "plan": {"architecture": {"width": 128}}}
    current = {"data": "rows", "start": "builtin", "plan": identity["plan"] | {"warm_up": None}}
    assert upgrade_run(stored, current)["identity"] == current
    assert upgrade_run(stored, current | {"start": "other"})["identity"]["start"] != "other"
