"""`classify`, its deciding flags, and the text commands on tables of unusual kinds."""

import json
import pickle
import shutil
import subprocess
import sys
from itertools import count, islice
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import dactylo
from tests.helpers import refusal, run, spelled
from tests.text.helpers import labelled, read_csv, write_csv


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_json_has_the_keys_of_the_contract_and_a_blank_text_keeps_its_line(topics):
    printed = run("classify", topics, "--json", "--text", "a pear", "--text", " ").stdout
    pear, blank = map(json.loads, printed.splitlines())
    assert (pear["label"], pear["confidence"]) == ("Fruit", pear["scores"]["Fruit"])
    assert sum(pear["scores"].values()) == pytest.approx(1)
    assert blank == {"label": None, "confidence": None, "scores": {}}


def test_output_keeps_every_row_and_column_in_order(topics, tmp_path):
    pairs = [*labelled(2500, seed=1), ("", ""), ("the saw\nagain", "tool")]
    rows = [[f"{n:04}", "not this", text] for n, (text, _) in enumerate(pairs)]
    write_csv(tmp_path / "new.csv", rows, ["id", "text", "remark"])
    result = run("classify", topics, "new.csv", "--output", "out.csv")
    header, *written = read_csv(tmp_path / "out.csv")
    assert header == ["id", "text", "remark", "prediction", "confidence"]
    assert [row[:3] for row in written] == rows
    assert sum(row[3] == label for row, (_, label) in zip(written, pairs, strict=True)) > 2450
    assert written[-2][3:] == ["", ""]
    assert "1 blank text" in result.stderr


def test_output_columns_make_a_submission_that_the_next_one_replaces(topics, tmp_path):
    out = tmp_path / "out.csv"
    command = ["classify", topics, "new.csv", "--output", out, "--output-columns"]
    for text, label in ("a pear", "Fruit"), ("the saw", "tool"):
        rows = [["old", text, "007"], ["old", " ", "008"]]
        write_csv(tmp_path / "new.csv", rows, ["prediction", "text", "qid"])
        run(*command, "QID,prediction")
        assert read_csv(out) == [["qid", "prediction"], ["007", label], ["008", ""]]
    assert not list(tmp_path.glob("*.bak"))
    run(*command, "prediction")
    assert read_csv(out) == [["prediction"], ["tool"], [""]]
    assert "'text', 'qid', 'confidence'" in refusal(*command, "id,prediction", notes=1)
    assert "needs --output" in refusal("classify", topics, "new.csv", "--output-columns", "qid")

    model, out = dactylo.load(topics), tmp_path / "out.parquet"
    model.write_labelled({"n": [7], "text": ["a pear"]}, out, output_columns=["prediction", "n"])
    assert pq.read_table(out).to_pylist() == [{"prediction": "Fruit", "n": 7}]


def test_a_pipe_is_labelled_line_by_line_and_without_torch(topics):
    program = (
        "import sys; sys.modules.update(torch=None, transformers=None); import dactylo.__main__"
    )
    command = [sys.executable, "-c", program, "classify", topics, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"an otter\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"animal\n"
        assert process.communicate(b"\nthe drill")[0] == b"\ntool\n"


@pytest.mark.parametrize(
    "header", ["id,text", '"id";"Remark"', "id\tremark", "id, Remark", "Name,Feedback"]
)
def test_a_table_on_standard_input_is_read_as_one(topics, header):
    mark = next(each for each in ",;\t" if each in header)
    table = f"{header}\n1{mark}it was an otter\n2{mark}it was the drill\n"
    assert run("classify", topics, "-", stdin=table).stdout == "animal\ntool\n"
    assert len(run("classify", topics, "-", "--no-header", stdin=table).stdout.splitlines()) == 3


@pytest.mark.parametrize(
    "table",
    [
        'id,text\n7,"an\notter é"\n'.encode("utf-16"),
        'Tickets of May\n\nid,text\n7,"an\notter é"\n',
        '{"id": 7, "text": "an\\notter é"}\n',
        json.dumps([{"id": 7, "text": "an\notter é"}], indent=1),
    ],
)
def test_a_table_on_standard_input_keeps_its_columns(topics, tmp_path, table):
    run("classify", topics, "-", "--output", "o.jsonl", stdin=table)
    row = json.loads((tmp_path / "o.jsonl").read_bytes())
    assert (int(row["id"]), row["text"], row["prediction"]) == (7, "an\notter é", "animal")


def test_a_fault_on_standard_input_is_said_to_be_there(topics):
    assert "Standard input, row 1" in run("classify", topics, "-", stdin="id,text\n1,a,b\n").stderr


@pytest.mark.parametrize(
    "first",
    [
        "",
        "an otter",
        "Hello, world",
        "1,000 pears",
        '"a saw',
        "yes,the text was here.",
        "question",
        "text, please",
        "a,b",
    ],
)
def test_plain_lines_on_standard_input_get_no_note(topics, first):
    result = run("classify", topics, "-", stdin=f"{first}\nthe drill\n")
    assert (result.stdout.splitlines()[1:], result.stderr) == (["tool"], "")


def test_texts_can_be_written_to_a_table(topics, tmp_path):
    result = run("classify", topics, "--text", "=pear", "--output", "o.csv", "--json")
    assert read_csv(tmp_path / "o.csv")[1][:2] == ["'=pear", json.loads(result.stdout)["label"]]


def test_an_endless_stream_is_labelled_as_it_goes(topics):
    results = dactylo.load(topics).classify_each("the otter" for _ in count())
    assert [each.label for each in islice(results, 3)] == ["animal"] * 3


def test_a_threshold_lets_a_multi_class_model_abstain(topics):
    assert run("classify", topics, "--text", "we", "--threshold", 0.999).stdout == "\n"


def test_a_label_s_own_threshold_goes_before_the_one_for_all(topics):
    command = ["classify", topics, "--text", "a pear", "--text", "the saw", "--threshold"]
    assert run(*command, "fruit=1").stdout == "\ntool\n"
    assert run(*command, "fruit=0.1", "--threshold", 1).stdout == "Fruit\n\n"


def test_evaluate_matches_spellings_and_counts_an_unknown_label_as_wrong(topics, tmp_path):
    rows = [["FRUIT ", "a pear"], ["tool", "a saw"], ["tool", "a drill"], ["[b]city", "a saw"]]
    write_csv(tmp_path / "test.csv", rows, ["kind", "remark"])
    result = run("evaluate", topics, "test.csv", "--json")
    figures = json.loads(result.stdout)
    assert (figures["task"], figures["rows"], figures["accuracy"]) == ("text", 4, 0.75)
    assert figures["macro_f1"] == pytest.approx((1 + 0.8 + 0) / 3)
    assert "f1" not in figures
    assert "never saw, such as '[b]city'" in result.stderr
    shown = " ".join(run("evaluate", topics, "test.csv").stdout.split())
    assert "Always guessing 'tool'" in shown
    assert "[b]city 1 - 0.000" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("classify MODEL", "FILE, - for standard input, or --text"),
        ("classify MODEL gone.csv", "does not exist"),
        ("classify MODEL short.csv", "'hello' is a header or a text"),
        ("classify MODEL --text a --threshold 2", "from 0 to 1"),
        ("classify MODEL --text a --threshold tool=nan", "from 0 to 1"),
        ("classify MODEL --text a --threshold tool", "as in spam=0.8"),
        ("classify MODEL --text a --threshold a=b=0.5", "'a=b', and the model's labels are"),
        ("classify MODEL --text a --device tpu", "auto, cpu, cuda"),
        ("classify MODEL - --delimiter ab", "one character"),
        ("classify builtin --text a", "is a spelling model"),
        ("transcribe a.mp4 --model MODEL", "is a text model"),
        ("evaluate MODEL short.csv --words short.csv", "for fingerspelling"),
        ("evaluate builtin short.csv --no-header", "--no-header is for text"),
    ],
)
def test_a_mistake_gets_one_message(topics, tmp_path, arguments, cause):
    (tmp_path / "short.csv").write_text("hello\npear\n")
    assert cause in refusal(*(topics if word == "MODEL" else word for word in arguments.split()))


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json", "dactylo.json"])
def test_a_damaged_file_is_named(topics, tmp_path, name):
    shutil.copytree(topics, tmp_path / "m")
    (tmp_path / "m" / name).write_text("junk")
    assert f"{name} is damaged" in refusal("classify", "m", "--text", "a")


BINARY = Path(__file__).parents[1] / "format-1" / "text"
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


def test_a_threshold_adds_the_best_guess_as_the_other_deciding_flags_do(topics, tmp_path):
    result = run(
        "classify", topics, "--text", TORN, "--threshold", 1, "--output", tmp_path / "o.csv"
    )
    header, row = read_csv(tmp_path / "o.csv")
    assert header == ["text", "prediction", "confidence", "label_1", "score_1"]
    assert (row[1], row[3]) == ("", classified(topics, "--text", TORN)[0]["label"])
    assert "0 of 1 row got a label" in result.stderr
    table = write_csv(tmp_path / "t.csv", [[TORN]], ["text"])
    assert "--top 1 adds the best guess" in run("classify", topics, table, "--threshold", 1).stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--threshold", 0.9],
        ["--threshold", "tool=1"],
        ["--target-precision", 0.9],
        ["--reject-unfamiliar"],
    ],
)
def test_evaluate_counts_what_classify_gives(topics, tmp_path, flags):
    rows = [*labelled(30, seed=3), (TORN, "tool"), ("so it was", "tool"), ("the saw", "Fruit")]
    rows.append((USUAL, "Fruit"))  # a mistake that no flag turns down
    table = write_csv(tmp_path / "t.csv", rows)
    given = [
        (each["label"], x)
        for each, (_, x) in zip(classified(topics, table, *flags), rows, strict=True)
    ]
    right = [label == truth for label, truth in given if label]
    result = json.loads(run("evaluate", topics, table, "--json", *flags).stdout)
    assert 0 < result["coverage"] == len(right) / len(rows) < 1
    assert result["precision"] == sum(right) / len(right)
    assert {bool(each["given"]) for each in result["mistakes"]} == {True}
    assert "Coverage" in run("evaluate", topics, table, *flags).stdout
    assert "coverage" not in json.loads(run("evaluate", topics, table, "--json").stdout)
    assert "is for text" in refusal("evaluate", "builtin", tmp_path, *flags)


@pytest.mark.slow
def test_the_remedy_for_a_folder_without_a_curve_works(tmp_path):
    target = ["--text", "the saw", "--text", "the pear", "--target-precision", 0.5]
    assert "export the model with --slim and --valid" in refusal("classify", BINARY, *target)
    rows = [(text, int(label == "tool")) for text, label in labelled(60)]
    valid = write_csv(tmp_path / "v.csv", [*rows, ("the saw", 1), ("the pear", 0)])
    run("export", BINARY, "--slim", "--valid", valid, "--out", tmp_path / "m")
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
        "README.md",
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
        assert {path.suffix for path in (tmp_path / folder).rglob("*.*")} == {
            ".json",
            ".md",
            ".onnx",
        }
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
    result = run("classify", BINARY, "-", stdin="I paid 1,000 dollars\n")
    assert (len(result.stdout.split()), result.stderr) == (1, "")


@pytest.mark.usefixtures("blank_charts")
def test_validation_without_a_positive_row_shows_no_f1(tmp_path):
    table = write_csv(tmp_path / "t.csv", [("it was a pear", 0), ("it was a plum", 0)])
    printed = run("ensemble", BINARY, BINARY, "--valid", table, "--out", tmp_path / "e").stdout
    assert f"On {table}: accuracy 1.000" in printed
    assert printed.count("F1") == printed.count("F1 cannot be measured") == 1
