"""Small tables, label names, unlabelled texts and `from_model`, on a tiny random BERT."""

import json
import random
import shutil
from pathlib import Path
from statistics import fmean

import pytest

import dactylo
from dactylo import DactyloError
from tests.helpers import refusal, run
from tests.shortcuts import without_charts, without_tracing
from tests.text.helpers import CLUES, labelled, sentence, tiny_backbone, write_csv
from tests.training.helpers import stopped_in_second_epoch

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("untraced")]

FORMAT_1 = Path(__file__).parents[1] / "format-1" / "text"


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tiny_backbone(tmp_path_factory.mktemp("backbone") / "bert", "bert")


@pytest.fixture(scope="module")
def two_labels(tmp_path_factory, bert):
    """A fine-tuned model that has never seen a tool."""
    out = tmp_path_factory.mktemp("two") / "m"
    rows = labelled(200, ["Fruit", "animal"])
    with without_tracing(), without_charts():
        dactylo.train_text(rows, out=out, backbone=bert, epochs=3, lr=1e-3)
    return out


def accuracy(model, labels=tuple(CLUES)):
    return dactylo.evaluate(model, labelled(150, labels, seed=9)).accuracy


def test_a_small_table_trains_on_every_row_and_is_scored_on_every_row(tmp_path, bert):
    result = dactylo.train_text(labelled(90), out=tmp_path / "m", backbone=bert, minutes=5)
    assert (result.best.steps, len(result.history)) == (0, 1)
    assert "on 90 rows" in " ".join((tmp_path / "m" / "report.html").read_text("utf-8").split())
    assert result.validation["accuracy"] == pytest.approx(accuracy(tmp_path / "m"), abs=0.1)
    assert result.validation["accuracy"] > 0.8

    # Resuming repeats the same run, and refuses any other.
    options = {"out": tmp_path / "m", "backbone": bert, "minutes": 5, "resume": True}
    assert dactylo.train_text(labelled(90), **options).validation == result.validation
    with pytest.raises(DactyloError, match="holds a finished model, which had other data"):
        dactylo.train_text(labelled(80), **options)


def test_random_labels_are_not_flattered_even_if_every_row_has_copies(tmp_path, bert):
    rng = random.Random(0)
    rows = [(sentence(rng, length=8), rng.choice("xyz")) for _ in range(30)] * 3
    result = dactylo.train_text(rows, out=tmp_path / "m", backbone=bert)
    assert dactylo.evaluate(tmp_path / "m", rows).accuracy > 0.7
    assert result.validation["accuracy"] < 0.55
    fresh = dactylo.load(tmp_path / "m").classify([sentence(rng, length=8) for _ in range(50)])
    assert fmean(each.confidence for each in fresh) < 0.65


def test_fine_tuning_on_a_small_table_is_scored_as_it_is_written(tmp_path, bert):
    # This rate wrecks the model, which the scores of the head before it would not show.
    options = {"backbone": bert, "epochs": 1, "lr": 1, "overwrite": True}
    result = dactylo.train_text(labelled(90), out=tmp_path, **options)
    assert result.history[-1].validation["accuracy"] < 0.7
    assert result.validation["accuracy"] == pytest.approx(accuracy(tmp_path), abs=0.15)
    dactylo.train_text(labelled(90), out=tmp_path, valid_share=0, **options)
    manifest = dactylo.load(tmp_path).manifest
    assert (manifest.validation, manifest.precision_curves, manifest.scale) == ({}, (), 1)


def test_descriptions_alone_give_a_model_and_misleading_ones_are_left_out(tmp_path, bert):
    described = {str(n): " ".join(words) for n, words in enumerate(CLUES.values())}
    result = dactylo.train_text(labels=described, out=tmp_path / "m", backbone=bert)
    assert result.validation == {}
    found = dactylo.load(tmp_path / "m").classify(["pear", "horse", "drill"])
    assert [each.label for each in found] == ["0", "1", "2"]

    swapped = {"Fruit": "otter horse", "animal": "saw drill", "tool": "apple pear"}
    rows = [(f"{word} {end}", x) for x in CLUES for word in CLUES[x] for end in ("so", "it", "we")]
    dactylo.train_text(rows, labels=swapped, out=tmp_path / "n", backbone=bert)
    assert dactylo.inspect(tmp_path / "n").training["names"] is False


def test_blank_labels_are_unlabelled_texts_and_such_a_run_resumes(tmp_path, bert):
    rows = labelled(120) + [(text, None) for text, _ in labelled(400, seed=1)]
    options = {"backbone": bert, "epochs": 2, "lr": 1e-3}
    dactylo.train_text(rows, out=tmp_path / "whole", **options)
    assert dactylo.inspect(tmp_path / "whole").training["unlabelled"] > 300
    assert accuracy(tmp_path / "whole") > 0.9

    with stopped_in_second_epoch():
        dactylo.train_text(rows, out=tmp_path / "m", **options)
    with pytest.raises(DactyloError, match="other data"):
        dactylo.train_text(rows[:-20], out=tmp_path / "m", resume=True, **options)
    dactylo.train_text(rows, out=tmp_path / "m", resume=True, **options)
    whole, resumed = (tmp_path / name / "model.safetensors" for name in ("whole", "m"))
    assert whole.read_bytes() == resumed.read_bytes()


@pytest.mark.parametrize(
    ("rows", "is_fine_tuned"),
    [(labelled(30, ["tool"]), False), (labelled(300, ["tool"]), False), (labelled(240), True)],
    ids=["a few new rows", "many new rows", "all labels"],
)
def test_a_label_is_added_and_the_old_ones_are_kept(tmp_path, two_labels, rows, is_fine_tuned):
    result = dactylo.train_text(rows, from_model=two_labels, out=tmp_path / "m", epochs=3)
    assert (len(result.history) > 1) == is_fine_tuned
    model = dactylo.load(tmp_path / "m")
    assert model.labels == ("animal", "Fruit", "tool")
    assert accuracy(model, ["Fruit", "animal"]) > 0.8
    assert accuracy(model, ["tool"]) > 0.7
    # Rows of one label cannot tell how precise the others are.
    assert bool(model.manifest.precision_curves) == is_fine_tuned


def test_validation_rows_of_the_new_label_alone_give_no_precision_curve(tmp_path, two_labels):
    rows = labelled(60, ["tool"])
    result = dactylo.train_text(rows, from_model=two_labels, out=tmp_path, valid_share=0.3)
    assert result.validation["accuracy"] > 0.7
    with pytest.raises(DactyloError, match="needs a validation curve"):
        dactylo.load(tmp_path).classify("the saw", target_precision=0.9)


def test_an_added_label_of_a_multi_label_model_leaves_the_others_scores(tmp_path, bert):
    rng = random.Random(0)

    def rows(count, labels):
        chosen = [rng.sample(labels, rng.randint(0, len(labels))) for _ in range(count)]
        return [(sentence(rng, *(CLUES[x][0] for x in each)), each) for each in chosen]

    dactylo.train_text(rows(80, ["Fruit", "animal"]), out=tmp_path / "a", backbone=bert)
    dactylo.train_text(rows(40, ["tool"]), from_model=tmp_path / "a", out=tmp_path / "b")
    before, after = (dactylo.load(tmp_path / x).classify(["we apple", "it saw"]) for x in "ab")
    assert [each.labels for each in after] == [("Fruit",), ("tool",)]
    for old, new in zip(before, after, strict=True):
        assert {x: new.scores[x] for x in old.scores} == pytest.approx(old.scores, abs=0.05)


def test_a_model_of_the_first_release_is_trained_on_and_gains_what_it_lacked(tmp_path):
    rows = [(text, int(label == "tool")) for text, label in labelled(150)]
    valid = [(text, int(label == "tool")) for text, label in labelled(30, seed=4)]
    assert "Train it again" in refusal("classify", FORMAT_1, "--text", "a", "--reject-unfamiliar")
    dactylo.train_text(rows, from_model=FORMAT_1, out=tmp_path / "m", epochs=1, valid=valid)
    found = dactylo.load(tmp_path / "m").classify(["the saw", "the pear"])
    assert [each.label for each in found] == ["1", "0"]
    assert None not in [each.familiarity for each in found]


def test_several_text_columns_are_joined_and_remembered(tmp_path, bert):
    rows = [
        (text, "so we", x) if n % 2 else ("", text, x) for n, (text, x) in enumerate(labelled(90))
    ]
    table, out = write_csv(tmp_path / "t.csv", rows, ["Subject", "body", "queue"]), tmp_path / "m"
    columns = ["--text-column", "subject", "--text-column", "body"]
    trained = run("train", "text", table, "--out", out, "--backbone", bert, *columns)
    assert "'Subject' and 'body'" in trained.stderr

    new = write_csv(tmp_path / "n.csv", [["7", "so", "saw"]], ["id", "BODY", "subject"])
    [joined] = dactylo.load(out).classify("saw\nso")
    assert json.loads(run("classify", out, new, "--json").stdout)["scores"] == joined.scores
    assert dactylo.load(out).classify({"Subject": "saw", "body": "so"}) == [joined]
    assert dactylo.load(out).classify([("saw", "so")]) == [joined]
    dactylo.train_text(labelled(30), from_model=out, out=tmp_path / "grown")
    assert run("classify", tmp_path / "grown", new).stdout == "tool\n"
    half = write_csv(tmp_path / "h.csv", [["7", "the saw"]], ["id", "body"])
    assert "no column 'Subject'" in refusal("classify", out, half)
    assert run("classify", out, half, "--text-column", "body").stdout == "tool\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "Give a table to train on"),
        ({"labels": ["only"]}, "only the label 'only'"),
        ({"labels": ["0", "1"]}, "'0', and its name says nothing"),
        ({"labels": ["joy", "love"], "multi_label": "|"}, "Names alone"),
        ({"labels": ["joy", "love"], "backbone": "tfidf"}, "Only a pretrained backbone"),
        ({"data": [("a b", None), ("c d", "")]}, "list the labels with `labels`"),
        ({"data": labelled(9), "unlabelled": "missing.csv"}, "does not exist"),
        ({"labels": ["0", "1"], "from_model": "old"}, "nothing new to learn"),
        ({"data": labelled(9), "unlabelled": [{"a": "b c", "d": "e f"}]}, "Give it columns named"),
        ({"data": labelled(9), "from_model": "builtin"}, "is a spelling model"),
        ({"data": labelled(9), "from_model": "old", "backbone": "bert"}, "Leave out `backbone`"),
        ({"data": labelled(9), "from_model": "old", "multi_label": "|"}, "one label a text"),
        ({"data": labelled(9), "from_model": "old", "out": "old", "overwrite": True}, "itself"),
    ],
)
def test_what_cannot_train_is_refused(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FORMAT_1, "old")
    with pytest.raises(DactyloError, match=cause):
        dactylo.train_text(**{"out": "m"} | options)
    assert not Path("m").exists()
