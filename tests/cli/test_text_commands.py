import json
import shutil
import subprocess
import sys
from itertools import count, islice

import pytest

import dactylo
from tests.helpers import refusal, run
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
def test_a_table_on_standard_input_gets_a_note_whose_advice_works(topics, tmp_path, header):
    mark = next(each for each in ",;\t" if each in header)
    table = f"{header}\n1{mark}it was an otter\n2{mark}it was the drill\n"
    result = run("classify", topics, "-", stdin=table)
    assert len(result.stdout.splitlines()) == 3
    assert result.stderr.count("save it as a .csv file") == 1
    (tmp_path / "t.csv").write_text(table)
    assert run("classify", topics, "t.csv").stdout == "animal\ntool\n"


@pytest.mark.parametrize(
    "first", ["", "an otter", "Hello, world", "1,000 pears", '"a saw', "yes,the text was here."]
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
    assert "[b]city 1 0.000" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("classify MODEL", "FILE, - for standard input, or --text"),
        ("classify MODEL gone.csv", "does not exist"),
        ("classify MODEL short.csv", "'hello' is a header or a text"),
        ("classify MODEL --text a --threshold 2", "from 0 to 1"),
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
