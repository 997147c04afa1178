"""No score comes from a learned row. The labels are random, so only memory could beat chance."""

import random
import shutil
from pathlib import Path

import pytest

import dactylo
from dactylo import DactyloError
from tests.text.helpers import read_csv, sentence, write_csv

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("blank_charts")]

STORED = Path(__file__).parents[2] / "format-1" / "optional-fields"


def noise(count, seed):
    rng = random.Random(seed)
    return [(sentence(rng, length=9), "xyz"[row % 3]) for row in range(count)]


OLD, NEW = noise(60, seed=0), noise(30, seed=1)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A model that has learned all of `OLD` by heart."""
    folder = tmp_path_factory.mktemp("seen")
    dactylo.train_text(write_csv(folder / "old.csv", OLD), out=folder / "m", backbone="tfidf")
    assert dactylo.evaluate(folder / "m", OLD).accuracy > 0.95
    return folder / "m"


def scored_rows(folder):
    return sum(curve.given[-1] for curve in dactylo.load(folder).manifest.precision_curves)


def test_going_on_scores_only_rows_that_no_earlier_model_learned(first, tmp_path):
    second = dactylo.train_text(NEW, from_model=first, out=tmp_path / "2", valid_share=0)
    assert scored_rows(second.folder) == len(NEW)
    shouted = [(f" {text.upper()}", label) for text, label in OLD]
    third = dactylo.train_text(shouted + NEW, from_model=second.folder, out=tmp_path / "3")
    assert (third.validation, scored_rows(third.folder)) == ({}, 0)


def test_rows_that_were_held_out_are_held_out_again_whatever_the_seed(tmp_path, monkeypatch):
    monkeypatch.setattr("dactylo.text.distill.teacher._COUNTS", [(0, 9)])
    dactylo.train_text(OLD, out=tmp_path / "1", backbone="tfidf", epochs=1)
    again = dactylo.train_text(OLD, from_model=tmp_path / "1", out=tmp_path / "2", epochs=1, seed=1)
    student = dactylo.distill(again.folder, OLD, out=tmp_path / "3", epochs=1, seed=2)
    assert scored_rows(again.folder) == student.rows == 6


def test_a_student_is_not_scored_on_its_teacher_s_rows(first, tmp_path, monkeypatch):
    monkeypatch.setattr("dactylo.text.distill.teacher._COUNTS", [(0, 9)])
    texts = [text for text, _ in NEW]
    result = dactylo.distill(first, OLD, unlabelled=texts, out=tmp_path / "s", epochs=1)
    assert (result.student.score, result.teacher.score, result.rows) == (None, None, 3)
    assert not scored_rows(result.folder)
    dactylo.export(result.folder, out=tmp_path / "e", slim=True, valid=OLD + NEW)
    assert scored_rows(tmp_path / "e") == 3


def test_valid_loses_its_learned_rows_in_every_command(first, tmp_path):
    joined = dactylo.ensemble([first, first], out=tmp_path / "e", valid=OLD + NEW)
    dactylo.export(joined.folder, out=tmp_path / "x", slim=True, valid=OLD + NEW[:20])
    dactylo.train_text(OLD, out=tmp_path / "t", backbone="tfidf", valid=OLD + NEW[:10])
    assert [scored_rows(tmp_path / name) for name in "ext"] == [30, 20, 10]
    with pytest.raises(DactyloError, match="also a training text"):
        dactylo.train_text(NEW, from_model=first, out=tmp_path / "n", valid=OLD)


def test_a_slim_folder_has_no_hash_of_its_texts_and_is_not_flattered(first, tmp_path):
    slim = dactylo.export(first, out=tmp_path / "slim", slim=True).path
    assert {each.name for each in slim.iterdir()} == {
        "README.md",
        "dactylo.json",
        "model.onnx",
        "tokenizer.json",
    }
    assert (
        dactylo.inspect(first).training["identity"]["data"]
        not in (slim / "dactylo.json").read_text()
    )
    for rows, sign in (first.with_name("old.csv"), "named old.csv"), (OLD, "own validation"):
        with pytest.raises(DactyloError, match=sign):
            dactylo.export(slim, out=tmp_path / "e", slim=True, valid=rows)
    dactylo.export(slim, out=tmp_path / "e", slim=True, valid=NEW)
    assert scored_rows(tmp_path / "e") == len(NEW)


def test_what_goes_on_from_a_folder_of_the_first_release_needs_valid_for_a_score(tmp_path):
    table = shutil.copy(STORED / "two-columns.csv", tmp_path / "copy.csv")
    second = dactylo.train_text(table, from_model=STORED / "few-labels", out=tmp_path / "2")
    assert (second.validation, scored_rows(second.folder)) == ({}, 0)
    header, *rows = read_csv(table)
    more = write_csv(tmp_path / "more.csv", [[f"so {a}", *rest] for a, *rest in rows], header)
    assert not dactylo.train_text(more, from_model=second.folder, out=tmp_path / "3").validation
    assert dactylo.train_text(
        table, from_model=second.folder, out=tmp_path / "4", valid=more
    ).validation
