"""The flags that turn texts down or rank their labels, and the slim folder that serves them."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dactylo
from tests.helpers import refusal, run, spelled
from tests.text.helpers import labelled, read_csv, write_csv

FORMAT_1 = Path(__file__).parents[1] / "format-1" / "text"
USUAL = "we it was the saw today"
TORN = "apple otter saw" + " unheard" * 60


def classified(*arguments):
    return list(map(json.loads, run("classify", *arguments, "--json").stdout.splitlines()))


def test_a_text_that_is_turned_down_keeps_its_scores_and_its_best_guess(topics, tmp_path):
    table = write_csv(tmp_path / "t.csv", [[1, USUAL], [2, TORN], [3, ""]], ["id", "Remark"])
    sure, torn, blank = classified(topics, table, "--reject-unfamiliar", "--top", 2)
    assert (sure["label"], torn["label"], blank["top"]) == ("tool", None, [])
    assert torn["familiarity"] < 0.05 < sure["familiarity"] <= 1
    ranked = sorted(torn["scores"].items(), key=lambda pair: -pair[1])
    assert [(each["label"], each["score"]) for each in torn["top"]] == ranked[:2]

    run(
        "classify", topics, table, "--reject-unfamiliar", "--top", 9, "--output", tmp_path / "o.csv"
    )
    header, _, row, empty = read_csv(tmp_path / "o.csv")
    ranks = [f"{name}_{n}" for n in (1, 2, 3) for name in ("label", "score")]
    assert header[2:] == ["prediction", "confidence", *ranks, "familiarity"]
    assert (row[2], row[4:10:2], set(empty[1:])) == ("", [label for label, _ in ranked], {""})


def test_threshold_alone_writes_the_columns_that_it_always_did(topics, tmp_path):
    result = run(
        "classify", topics, "--text", TORN, "--threshold", 1, "--output", tmp_path / "o.csv"
    )
    assert read_csv(tmp_path / "o.csv")[0] == ["text", "prediction", "confidence"]
    assert "--top 1 adds the best guess" in result.stderr


@pytest.mark.parametrize(
    "flags", [["--threshold", 0.9], ["--target-precision", 0.9], ["--reject-unfamiliar"]]
)
def test_evaluate_counts_what_classify_gives(topics, tmp_path, flags):
    rows = [*labelled(30, seed=3), (TORN, "tool"), ("so it was", "tool"), ("the saw", "Fruit")]
    table = write_csv(tmp_path / "t.csv", rows)
    given = [
        (each["label"], x)
        for each, (_, x) in zip(classified(topics, table, *flags), rows, strict=True)
    ]
    right = [label == truth for label, truth in given if label]
    result = json.loads(run("evaluate", topics, table, "--json", *flags).stdout)
    assert 0 < result["coverage"] == len(right) / len(rows) < 1
    assert result["precision"] == sum(right) / len(right)
    assert all(each["given"] for each in result["mistakes"])
    assert "Coverage" in run("evaluate", topics, table, *flags).stdout
    assert "coverage" not in json.loads(run("evaluate", topics, table, "--json").stdout)
    assert "is for text" in refusal("evaluate", "builtin", tmp_path, *flags)


@pytest.mark.slow
def test_the_remedy_for_a_folder_without_a_curve_works(tmp_path):
    target = ["--text", "the saw", "--text", "the pear", "--target-precision", 0.5]
    assert "export the model with --slim and --valid" in refusal("classify", FORMAT_1, *target)
    rows = [(text, int(label == "tool")) for text, label in labelled(60)]
    valid = write_csv(tmp_path / "v.csv", [*rows, ("the saw", 1), ("the pear", 0)])
    run("export", FORMAT_1, "--slim", "--valid", valid, "--out", tmp_path / "m")
    assert run("classify", tmp_path / "m", *target).stdout == "1\n0\n"


def test_a_slim_export_needs_no_torch_and_says_what_it_lacks(topics, tmp_path):
    slim, program = (
        tmp_path / "slim",
        "import sys; sys.modules['torch'] = None; import dactylo.__main__",
    )
    subprocess.run(
        [sys.executable, "-c", program, "export", topics, "--slim", "--out", slim], check=True
    )
    assert {path.name for path in slim.iterdir()} == {
        "dactylo.json",
        "model.onnx",
        "tokenizer.json",
    }
    assert classified(slim, "--text", TORN) == classified(topics, "--text", TORN)
    assert "has no weights" in run("inspect", slim).stdout
    table = write_csv(tmp_path / "t.csv", labelled(9))
    for command in (
        ["export", slim, "--out", tmp_path / "x"],
        ["train", "text", table, "--from", slim, "--out", tmp_path / "x"],
        ["inspect", slim, "--attention", "a", "--report", tmp_path / "x.html"],
    ):
        assert "has no weights" in refusal(*command)


def test_an_ensemble_and_a_fingerspelling_model_slim_down_too(topics, tmp_path, blank_charts):
    dactylo.ensemble([topics, topics], out=tmp_path / "e", valid=labelled(90, seed=2))
    dactylo.export(tmp_path / "e", out=tmp_path / "slim", slim=True)
    dactylo.export("builtin", out=tmp_path / "hands", slim=True)
    for folder in "slim", "hands":
        assert {path.suffix for path in (tmp_path / folder).rglob("*.*")} == {".json", ".onnx"}
    options = {"target_precision": 0.9, "reject_unfamiliar": True}
    found = dactylo.load(tmp_path / "slim").classify([labelled(1, seed=2)[0][0], TORN], **options)
    assert [each.label for each in found] == ["Fruit", None]
    assert dactylo.load(tmp_path / "hands").transcribe(spelled("cab")).text == "cab"


def test_a_pickled_model_needs_no_folder(topics, reader, tmp_path):
    model = dactylo.load(shutil.copytree(topics, tmp_path / "m"))
    shutil.rmtree(tmp_path / "m")
    texts = ["the saw", "[UNK] pear"]
    assert pickle.loads(pickle.dumps(model)).classify(texts) == model.classify(texts)
    assert pickle.loads(pickle.dumps(reader)).transcribe(spelled("cab")).text == "cab"
