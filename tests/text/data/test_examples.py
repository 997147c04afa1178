import pytest

from dactylo.tables.options import TableOptions
from dactylo.text.data.columns import Columns, open_texts
from dactylo.text.data.examples import iter_examples, match_label_spelling
from dactylo.text.data.training_data import Sources, load_training_data
from tests.text.data.test_splits import REQUEST
from tests.text.helpers import write_csv


def examples_of(path):
    return list(iter_examples(open_texts(path, TableOptions(), Columns(), labelled=True), None))


@pytest.mark.parametrize(
    ("columns", "ids"),
    [
        ({"qid": "ab"}, "ab"),
        ({"Ticket ID": "ab"}, "ab"),
        ({"textID": "ab"}, "ab"),
        ({"profile": "cd", "file": "ab"}, "ab"),
        ({"user_id": "aa", "tweet_id": "cd"}, "cd"),
        ({"order_id": "ab", "Id": "cc"}, "cc"),
        ({"id": ["007", " "]}, ["007", None]),
        ({"valid": "ab", "PAID": "cd", "idea": "ef", "label_id": "11"}, [None, None]),
    ],
)
def test_an_example_has_its_row_s_id(tmp_path, columns, ids):
    rows = zip(["a pear", "a saw"], "xy", *columns.values(), strict=True)
    table = write_csv(tmp_path / "t.csv", rows, ["text", "label", *columns])
    assert [each.id for each in examples_of(table)] == list(ids)


def test_rows_count_as_in_messages_and_stay_out_of_the_fingerprint(tmp_path):
    rows = [("two\nlines", "x"), ("", ""), ("", "x"), ("no label", ""), ("a saw", "y")]
    first, last = examples_of(write_csv(tmp_path / "t.csv", rows))
    assert (first.row, last.row) == (1, 4)
    assert repr(last) == "Example(text='a saw', labels=('y',))"


def test_a_row_keeps_its_number_and_id_through_respelling_and_the_split(tmp_path):
    rows = [(f"text {n}", ["yes", "no", "YES", "No "][n % 4], f"T{n}") for n in range(1, 41)]
    table = write_csv(tmp_path / "t.csv", rows, ["text", "label", "id"])
    options = REQUEST.model_copy(update={"limit": 30, "valid_share": 0.2})
    data = load_training_data(Sources(table), TableOptions(), options)
    scored = list(match_label_spelling(examples_of(table), data.rule))
    assert (len(data.train + data.valid), len(scored)) == (30, 40)
    for each in data.train + data.valid + scored:
        assert (each.text, each.id) == (f"text {each.row}", f"T{each.row}")
