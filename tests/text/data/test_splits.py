from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo import DactyloError
from dactylo.tables.options import TableOptions
from dactylo.text.data.columns import Columns, open_texts
from dactylo.text.data.examples import Example
from dactylo.text.data.splits import hold_out, stratified_folds
from dactylo.text.data.training_data import Sources, load_training_data
from dactylo.training.config import TrainingOptions
from tests.text.helpers import labelled, write_csv

REQUEST = TrainingOptions(
    epochs=1, minutes=None, batch_size=1, lr=1, valid_share=0, limit=None, seed=0
)


def loaded(tmp_path, rows, header=("text", "label"), **flags):
    return load_training_data(
        Sources(write_csv(tmp_path / "t.csv", rows, header)), TableOptions(**flags), REQUEST
    )


@pytest.mark.parametrize(
    ("header", "flags", "chosen"),
    [
        (["id", "Question Text", "TARGET"], {}, ("Question Text", "TARGET")),
        (["key", "remark", "kind"], {}, ("remark", "kind")),
        (None, {}, ("column2", "column3")),
        (["text", "b", "c"], {"text_column": "B", "label_column": "3"}, ("b", "c")),
    ],
)
def test_columns_are_found_by_flag_name_or_content(tmp_path, header, flags, chosen):
    rows = [[f"id{number}", *row] for number, row in enumerate(labelled(12))]
    data = loaded(tmp_path, rows, header, **flags)
    assert (*data.columns.texts, *data.columns.labels) == chosen
    assert sorted((each.text, *each.labels) for each in data.train) == sorted(labelled(12))


def test_a_model_s_own_columns_come_before_usual_names(tmp_path):
    path = write_csv(tmp_path / "t.csv", [["a b", "c d"]], ["text", "REMARK"])
    assert open_texts(path, TableOptions(), Columns(texts=["Remark"]), labelled=False).texts == (1,)


@pytest.mark.parametrize(
    ("rows", "header", "flags", "cause"),
    [
        (labelled(9), ["text", "label"], {"text_column": "body"}, "no column 'body'.*'text'"),
        ([[t, t, x] for t, x in labelled(9)], ["a", "b", "c"], {}, "`text_column` from: 'a', 'b'"),
        ([[t, x, x] for t, x in labelled(9)], ["text", "label", "class"], {}, "`label_column`"),
        (labelled(9, ["tool"]), ["text", "label"], {}, "only the label 'tool'"),
        ([], ["text", "label"], {}, "no rows"),
        ([["a"], ["b"]], ["text"], {}, "one column"),
        ([["", "a"], ["b", " "]], ["text", "label"], {}, "no row with both"),
        ([["a", "joy|love"], ["b", "joy"], ["c", "love"]], ["text", "label"], {}, r"label='\|'"),
        ([["a", "{x,y}"], ["b", "{x}"]], ["text", "label"], {}, "`multi_label"),
        ([["a", n % 10_001] for n in range(10_002)], ["text", "label"], {}, "takes 10,000"),
        ([["a", n] for n in range(30)], ["text", "label"], {}, "no two rows share a label"),
    ],
)
def test_a_table_that_cannot_train_names_the_cause(tmp_path, rows, header, flags, cause):
    with pytest.raises(DactyloError, match=cause):
        loaded(tmp_path, rows, header, **flags)


def test_spellings_are_merged_and_blanks_counted_and_the_user_is_told(tmp_path, caplog):
    rows = [["NA", "Spam"], ["null", "spam "], ["x", "Spam"], ["y", "1"], ["z", "1.0"], ["w", "1"]]
    data = loaded(tmp_path, [*rows, ["v", "01"], [" ", "1"], ["u", ""]])
    assert set(data.rule.labels) == {"01", "1", "Spam"}
    assert sorted(example.text for example in data.train) == ["NA", "null", *"vwxyz"]
    for note in "spellings of 2 labels", "1 row with a blank text", "1 row with a blank label":
        assert note in caplog.text
    assert "Only one row has '01'" in caplog.text


@pytest.mark.parametrize(
    ("labels", "positive"), [("0111", "1"), (["no", "Yes", "Yes"], "Yes"), ("abb", "a")]
)
def test_the_positive_label_goes_by_name_and_else_by_rarity(tmp_path, labels, positive):
    assert loaded(tmp_path, [["t", label] for label in labels]).rule.positive == positive


def test_a_comma_inside_a_label_is_no_list(tmp_path):
    assert len(loaded(tmp_path, [["a", "Food, drink"], ["b", "Food"]]).rule.labels) == 2


@pytest.mark.parametrize("cells", [["b; A", "a;", ""], ["['b', 'A']", '["a"]', "[]"]])
def test_several_labels_come_joined_or_as_a_list(tmp_path, cells):
    data = loaded(tmp_path, [["t", cell] for cell in cells], multi_label=";")
    assert [example.labels for example in data.train] == [("A", "b"), ("A",), ()]


@pytest.mark.parametrize(
    ("cells", "flags", "rows"),
    [
        (["tool", "", "fruit"], {}, 8),
        (["tool|fruit"], {"multi_label": "|"}, 12),
        (["x", "y"], {}, 0),
    ],
)
def test_listed_labels_find_their_column_and_another_is_not_passed_over_in_silence(
    caplog, cells, flags, rows
):
    table = {"text": [f"text {n}" for n in range(12)], "box": cells * (12 // len(cells))}
    sources = Sources(table, labels=["fruit", "tool"])
    data = load_training_data(sources, TableOptions(**flags), REQUEST)
    assert (len(data.train), len(data.unlabelled)) == (rows, 12 - rows)
    assert ("`label_column='box'`" in caplog.text) == (rows == 0)


EXAMPLES = st.builds(
    Example, st.text("aA b", max_size=4), st.sets(st.sampled_from("wxyz")).map(tuple)
)


@given(st.lists(EXAMPLES, min_size=1, max_size=60), st.floats(0, 0.9), st.integers(0, 9))
def test_a_split_loses_no_row_shares_no_text_and_trains_on_every_label(examples, share, seed):
    train, valid = hold_out(examples, share, seed)
    assert Counter(train + valid) == Counter(examples)
    assert train
    assert not {e.text.lower().strip() for e in train} & {e.text.lower().strip() for e in valid}
    assert {x for e in train for x in e.labels} == {x for e in examples for x in e.labels}


def test_a_split_is_stratified_and_seeded():
    examples = [Example(str(n), ("rare" if n < 50 else "common",)) for n in range(1000)]
    _, valid = hold_out(examples, 0.1, 0)
    assert Counter(example.labels for example in valid) == {("rare",): 5, ("common",): 95}
    assert valid == hold_out(examples, 0.1, 0)[1] != hold_out(examples, 0.1, 1)[1]


@given(st.lists(EXAMPLES, max_size=60), st.integers(0, 9))
def test_folds_hold_a_row_once_and_keep_its_copies_with_it(examples, seed):
    folds = stratified_folds(examples, seed, lone=True)
    texts = [{" ".join(examples[row].text.lower().split()) for row in fold} for fold in folds]
    assert sum(map(len, texts)) == len(set().union(*texts))
    assert all(folds)
    distinct = len({" ".join(each.text.lower().split()) for each in examples})
    assert len(folds) == (min(distinct, 5) if distinct > 1 else 0)
    assert sorted(row for fold in folds for row in fold) == [*range(len(examples) * (distinct > 1))]


def test_folds_are_stratified_and_leave_out_the_only_row_of_a_label():
    examples = [Example(str(n), (label,)) for n, label in enumerate("a" * 5 + "b" * 10 + "c")]
    folds = stratified_folds(examples, seed=0)
    assert [sorted(examples[row].labels[0] for row in fold) for fold in folds] == [[*"abb"]] * 5
