import random

import pytest

import dactylo
from dactylo import DactyloError
from tests.helpers import run
from tests.text.helpers import CLUES, labelled, read_csv, sentence, write_csv

FLIPPED = {5, 50, 77, 120, 151}


def flipped(count=180):
    """Synthetic rows, of which those numbered in `FLIPPED` have the next row's label."""
    rows = labelled(count + 1)
    return [(text, rows[n][1] if n in FLIPPED else x) for n, (text, x) in enumerate(rows[:-1], 1)]


def test_wrong_labels_come_first_with_their_own_columns_and_row_numbers(tmp_path):
    rows = [[f"={n}+1", text, label] for n, (text, label) in enumerate(flipped(), 1)]
    table = write_csv(tmp_path / "t.csv", [[], *rows], ["id", "text", "label"])
    result = run(
        "review", table, "--output", tmp_path / "r.csv", "--backbone", "tfidf", "--rows", 5
    )
    assert "5 with a suspect label" in result.stdout
    header, *found = read_csv(tmp_path / "r.csv")
    assert header == ["id", "text", "label", "row", "reason", "suggestion", "confidence"]
    assert {int(each[3]) for each in found} == FLIPPED
    for key, text, label, row, reason, suggestion, _ in found:
        assert [key, text, label] == [f"'={row}+1", *rows[int(row) - 1][1:]]
        assert (reason, suggestion) == ("suspect", labelled(180)[int(row) - 1][1])


def test_labels_that_were_typed_into_the_output_are_kept(tmp_path):
    table, todo = write_csv(tmp_path / "t.csv", flipped(30)), tmp_path / "todo.csv"
    command = ["review", table, "--output", todo, "--backbone", "tfidf"]
    run(*command)
    written = todo.read_text()
    assert ".bak" not in run(*command).stderr  # the same rows again lose nothing
    todo.write_text(typed := written.replace(",suspect,", ",checked,"))
    assert f"as {todo}.bak" in run(*command).stderr
    assert (todo.read_text(), (tmp_path / "todo.csv.bak").read_text()) == (written, typed)
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.slow
def test_a_model_that_has_learned_the_wrong_labels_does_not_hide_them(tmp_path, untraced):
    dactylo.train_text(flipped(), out=tmp_path, backbone="tfidf", valid_share=0, epochs=15, lr=0.1)
    assert dactylo.evaluate(tmp_path, flipped()).accuracy == 1
    assert {each.row for each in dactylo.review(flipped(), model=tmp_path, rows=5)} == FLIPPED


def test_unlabelled_rows_are_doubtful_distinct_and_share_the_room_with_suspects():
    torn = ["apple otter", "saw horse", "pear drill"]
    clear = [f"{word} {word} {n}" for words in CLUES.values() for word in words for n in range(9)]
    blank = [*clear, *torn * 4, flipped()[0][0], " "]
    found = dactylo.review(flipped() + [(x, None) for x in blank], backbone="tfidf", rows=6)
    assert [each.reason for each in found] == ["suspect"] * 3 + ["unlabelled"] * 3
    assert sorted(each.text for each in found[3:]) == sorted(torn)


def test_with_no_label_at_all_each_kind_of_text_is_offered_once():
    texts = [f"{word} {word} {n}" for word in ("apple", "horse", "drill") for n in range(5)]
    found = dactylo.review(texts, backbone="tfidf", rows=3)
    assert sorted(each.text.split()[0] for each in found) == ["apple", "drill", "horse"]
    assert {(each.suggestion, each.confidence) for each in found} == {(None, None)}


def test_a_label_of_two_rows_is_suspect_only_if_they_are_typical_of_another():
    right = [("any jobs going", "jobs"), ("hiring this month", "jobs")]
    mistyped = [("the apple pear", "Friut"), ("a saw drill", "Friut")]
    found = dactylo.review(labelled(180) + right + mistyped, backbone="tfidf")
    assert {each.row for each in found} == {183, 184}


def test_a_missing_label_of_a_multi_label_row_is_suggested():
    rng = random.Random(0)
    chosen = [rng.sample(list(CLUES), rng.randint(1, 2)) for _ in range(200)]
    rows = [(sentence(rng, *(CLUES[x][0] for x in each)), ";".join(each)) for each in chosen]
    [item] = dactylo.review(
        [*rows, ("apple otter", "Fruit")], multi_label=";", backbone="tfidf", rows=1
    )
    assert (item.row, item.suggestion) == (201, "animal;Fruit")


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (labelled(9), {"rows": 0}, "from 1 to 10,000"),
        ({"text": ["a b", "c d"], "label": ["x", "x"]}, {}, "nothing to review"),
        (labelled(9), {"output": "r.doc"}, "End its name in"),
        (labelled(9), {"model": "builtin"}, "is a spelling model"),
    ],
)
def test_a_mistake_is_refused_before_any_text_is_read(rows, options, cause):
    with pytest.raises(DactyloError, match=cause):
        dactylo.review(rows, **options)
