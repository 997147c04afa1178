"""Labels in each form that tables hold them, and the remedies that messages name."""

import json
import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo import DactyloError
from dactylo.tables.cells import as_text
from dactylo.tables.options import TableOptions
from dactylo.text.data.columns import Columns, open_texts
from dactylo.text.data.examples import examples_for_model
from dactylo.text.data.training_data import Sources, load_training_data
from dactylo.text.decide import DecisionRule
from dactylo.text.inference import label_order
from dactylo.text.labels import split_labels
from dactylo.text.review import read_rows
from dactylo.training.config import TrainingOptions
from tests.helpers import refusal, run
from tests.tables.helpers import copy, workbook_of
from tests.text.helpers import labelled, write_csv

KEEP_ALL = TrainingOptions(
    epochs=1, minutes=None, batch_size=1, lr=1, valid_share=0, limit=None, seed=0
)


def with_texts(cells):
    return {"text": [f"text {n}" for n in range(len(cells))], "label": cells}


def learned(table, **options):
    """The separator of the task that training finds, and each row's labels."""
    data = load_training_data(Sources(table), TableOptions(**options), KEEP_ALL)
    examples = sorted(data.train, key=lambda example: example.text)
    return data.rule.multi_label, [example.labels for example in examples]


def scored(table, labels, multi_label=None, columns=None, **options):
    """Each row's labels, for a model that has `labels`."""
    options, rule = TableOptions(**options), DecisionRule(labels=labels, multi_label=multi_label)
    source = open_texts(table, options, columns or Columns(), labelled=True)
    return [example.labels for example in examples_for_model(source, rule, options)]


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ("['joy' 'love']", ("joy", "love")),
        ("{joy,love}", ("joy", "love")),
        ("('joy',)", ("joy",)),
        ("['Food, drink']", ("Food, drink",)),
        ('{"Food, drink",very happy}', ("Food, drink", "very happy")),
        ('c("joy", "love")', ("joy", "love")),
        ("[np.str_('joy'), np.str_('love')]", ("joy", "love")),
        ("[3 17]", ("3", "17")),
        ("[joy|love]", ("joy", "love")),
        ("set()", ()),
        ("(none)", ("(none)",)),
        ("[a]|[b]", ("[a]", "[b]")),
    ],
)
def test_a_printed_list_gives_its_items(cell, labels):
    assert split_labels(cell, "|") == labels


@given(st.lists(st.text("aé ,|'\"\\[]()\n🙂").map("x{}x".format), max_size=12))
def test_any_labels_survive_being_printed(labels):
    for printed in repr(labels), repr(tuple(labels)), json.dumps(labels), str(np.array(labels)):
        assert split_labels(printed, "|") == tuple(labels)


@pytest.mark.parametrize("cells", [["{a,b}", "{a}"], ["('a', 'b')", "a"]])
def test_printed_lists_name_the_flag_that_reads_them(cells):
    with pytest.raises(DactyloError, match=r"`multi_label='\|'`"):
        learned(with_texts(cells))
    assert learned(with_texts(cells), multi_label="|") == ("|", [("a", "b"), ("a",)])


def test_a_label_that_looks_joined_can_be_one():
    cells = ["Billing, refund", "Billing", "refund"]
    each = [(cell,) for cell in cells]
    with pytest.raises(DactyloError, match="`single_label=True`"):
        learned(with_texts(cells))
    assert learned(with_texts(cells), single_label=True) == (None, each)
    assert learned(with_texts([[cell] for cell in cells])) == (None, each)
    assert learned(with_texts([repr([cell]) for cell in cells]), multi_label="|") == ("|", each)
    assert learned(with_texts([*cells, "refund|x"]), multi_label="|")[1][:3] == each
    assert scored(with_texts(cells), cells) == each


@pytest.mark.parametrize(
    "form",
    [list, str, np.array, lambda bits: str(np.array(bits, float)), lambda x: [*map(bool, x)]],
)
def test_vectors_of_zeros_and_ones_are_labels_by_position(caplog, form):
    table = with_texts([form([1, 0, 0]), form([0, 1, 1]), form([0, 0, 0]), None, form([])])
    labels = [("0",), ("1", "2"), (), (), ()]
    assert learned(table) == ("|", labels)
    assert caplog.text.count("labels 0 to 2, by position") == 1
    assert scored(table, ("0", "1", "2"), "|") == labels


@pytest.mark.parametrize("cells", [[[0, 1], [0, 1]], [[0, 1, 2], [0, 1, 3]], [[0, 1, 1], [1]]])
def test_lists_of_ids_keep_their_meaning(cells):
    assert learned(with_texts(cells))[1] == [tuple(sorted({*map(str, ids)})) for ids in cells]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"a": [1, 0, 0, None], "b": [0, 1, 0, None]}, {"label_column": ["a", "b"]}),
        ({"label": [[1, 0, 0], [0, 1, 0], [0, 0, 0], None]}, {}),
    ],
)
def test_a_row_of_zeros_is_labelled_and_a_blank_one_is_not(caplog, columns, options):
    table = {"text": ["a pear", "a saw", "a cloud", "a cat"], **columns}
    learned(table, **options)
    assert "the blank label of 1 row " in caplog.text
    rows = read_rows(open_texts(table, TableOptions(**options), Columns(), labelled=True), "|", 0)
    assert (rows.labelled[3].labels, rows.unlabelled) == ((), {4: "a cat"})


def test_a_task_of_one_label_takes_lists_of_one_and_refuses_more():
    assert learned(with_texts([[0, 0, 1], [1, 0, 0]]), single_label=True) == (
        None,
        [("2",), ("0",)],
    )
    assert scored(with_texts([["a"], []]), ("a", "b")) == [("a",)]
    table = with_texts(["a", ["a", "b"]])
    with pytest.raises(DactyloError, match=r"the labels 'a', 'b'.*`multi_label='\|'`"):
        scored(table, ("a", "b"))
    assert learned(table) == ("|", [("a",), ("a", "b")])


def test_each_label_may_have_a_column_which_a_model_remembers(caplog):
    table = {
        "text": list("abcd"),
        "rude": [1, 0, 1, 0],
        "spam": ["x", "Yes", "", "no"],
        "no": [0] * 4,
    }
    labels, names = [("rude", "spam"), ("spam",), ("rude",), ()], ("rude", "spam", "no")
    with pytest.raises(DactyloError, match="a column of 0 and 1, name them all"):
        learned(table | {"spam": [1, 1, 0, 0]})
    assert learned(table, label_column=names) == ("|", labels)
    assert "No row has a 1 in 'no'" in caplog.text
    columns = open_texts(table, TableOptions(label_column=names), Columns(), True).columns
    columns = Columns.model_validate_json(columns.model_dump_json())
    assert scored(table, names[:2], "|", columns) == labels
    assert scored(with_texts(["rude|spam"]), names[:2], "|", columns) == labels[:1]
    with pytest.raises(DactyloError, match="'no' holds '2'"):
        learned(table | {"no": [2] * 4}, label_column=names)
    with pytest.raises(DactyloError, match="Leave out `single_label=True`"):
        learned(table, label_column=names, single_label=True)


def test_what_cannot_be_seen_makes_no_second_label():
    cells = ["ham\u200b", "ham", "\uff48\uff41\uff4d", "\u200eHam", "café", "cafe\u0301", "\u200b"]
    assert learned(with_texts(cells))[1] == [("ham",)] * 4 + [("café",)] * 2


def test_a_stored_model_keeps_two_labels_that_are_now_one():
    labels = ("ham", "ham\u200b", "spam")
    assert scored(with_texts(["HAM", "ham\u200b"]), labels) == [("ham",), ("ham\u200b",)]
    assert label_order(DecisionRule(labels=labels), DecisionRule(labels=labels[::-1])) == [2, 1, 0]


def test_a_stored_model_s_labels_match_cells_that_are_now_read_otherwise(tmp_path):
    rows = [["a", 501], ["b", 0.25], ["c", date(2024, 1, 2)], ["d", "x_x000D_"]]
    workbook, path = workbook_of(["text", "label"], *rows), tmp_path / "t.xlsx"
    workbook.active["B2"].number_format, workbook.active["B3"].number_format = "00000", "0%"
    workbook.save(path)
    shown, stored = (
        ("00501", "25%", "2024-01-02", "x"),
        ("501", "0.25", "2024-01-02 00:00:00", "x_x000D_"),
    )
    assert learned(path)[1] == scored(path, shown) == [*zip(shown)]
    assert scored(path, stored) == [*zip(stored)]
    for labels in ("[1 0 0]", "[0 1 0]"), ("{a}", "{b}"):
        assert scored(with_texts(labels), labels, "|") == [*zip(labels)]
    (tmp_path / "t.tsv").write_text("__label__a\thi\n")
    assert scored(tmp_path / "t.tsv", ("__label__a", "__label__b")) == [("__label__a",)]


def test_a_stray_cell_is_not_taken_for_the_texts_or_the_labels(tmp_path):
    rows = [[label, text, ""] for text, label in labelled(9)]
    rows[4][2] = "and so on, at a length that none of the texts comes near to"
    path = write_csv(tmp_path / "t.csv", rows, ["v1", "v2", ""])
    assert open_texts(path, TableOptions(), Columns(), True).columns == Columns(
        texts=["v2"], labels=["v1"]
    )


def test_a_doubt_about_the_header_names_a_remedy_that_works(tmp_path, caplog):
    path = write_csv(tmp_path / "t.csv", labelled(9), ["hi", "greeting"])
    assert len(learned(path)[1]) == 9
    assert "`no_header=True`" in caplog.text
    assert len(learned(path, no_header=True)[1]) == 10
    write_csv(path, labelled(6), ["What is it about?", "Kind"])
    assert len(learned(path)[1]) == 7
    (name,) = re.findall("`text_column='(.*)'`", caplog.text)
    caplog.clear()
    assert len(learned(path, text_column=name)[1]) == 6
    assert "header" not in caplog.text.replace(str(path), "")


def test_only_delimited_text_is_told_to_name_a_delimiter(tmp_path):
    (tmp_path / "t.json").write_text('[{"text": "a~x"}]')
    with pytest.raises(DactyloError, match=r"one of labels\.$"):
        learned(tmp_path / "t.json")
    (tmp_path / "t.csv").write_text("text~label\na~x\nb~y\n")
    with pytest.raises(DactyloError, match="`delimiter`"):
        learned(tmp_path / "t.csv")
    assert learned(tmp_path / "t.csv", delimiter="~")[1] == [("x",), ("y",)]


def test_the_command_takes_the_same_options(topics, tmp_path):
    rows, path = labelled(9), tmp_path / "t.csv"
    expected = json.loads(run("evaluate", topics, write_csv(path, rows), "--json").stdout)
    names = ["Fruit", "animal", "tool"]
    workbook = workbook_of(["Notes"])
    sheet = workbook.create_sheet("Data")
    for row in [["text", *names], *([t, *(int(x == name) for name in names)] for t, x in rows)]:
        sheet.append(row)
    workbook.save(tmp_path / "t.xlsx")
    flags = ["--sheet", "Data", "--single-label", *(f"--label-column={name}" for name in names)]
    given = json.loads(run("evaluate", topics, tmp_path / "t.xlsx", "--json", *flags).stdout)
    assert given | {"options": {}} == expected
    path.write_text("text,label\n'a saw, then',tool\n")
    assert '--quote "\'"' in refusal("evaluate", topics, path)
    assert json.loads(run("evaluate", topics, path, "--json", "--quote", "'").stdout)["rows"] == 1


def annotated(labels):
    return [{"id": 4, "notes": {}, "result": [{"type": "choices", "value": {"choices": labels}}]}]


STRUCTURES = [
    list,
    lambda labels: str(np.array(labels)),
    lambda labels: {label: float(label in labels) for label in "abc"},
    lambda labels: {"choices": labels} if labels[1:] else labels[0],
    lambda labels: [{"label": label, "score": 1} for label in labels],
    lambda labels: [{"id": 3, "name": label} for label in labels],
    annotated,
]


@pytest.mark.parametrize("printed", [lambda cell: cell, as_text, str])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_labels_are_taken_out_of_structure(structure, printed):
    for separator, rows in (None, ["a", "b"]), ("|", ["a", "bc"]):
        table = with_texts([printed(structure(list(labels))) for labels in rows])
        assert learned(table) == (separator, list(map(tuple, rows)))
        assert scored(table, ("a", "b", "c"), separator) == list(map(tuple, rows))


@pytest.mark.parametrize("options", [{}, {"multi_label": ","}, {"single_label": True}])
@pytest.mark.parametrize(
    "cell",
    [
        {"a": 0.7, "b": 0.3},
        {"topic": "a", "sentiment": "b"},
        [[0, 5, "a"]],
        annotated(["a"]) + annotated(["b"]),
        '{"choices": ["a"',
        "[" * 5000 + '"a"' + "]" * 5000,
    ],
    ids=range(6),
)
def test_structure_never_becomes_a_label_s_name(cell, options):
    with pytest.raises(DactyloError, match="cannot tell which labels"):
        learned(with_texts(["a", "b", cell]), **options)


def test_columns_are_chosen_by_what_their_structure_holds():
    rows = [
        {"at": f"2024-01-01 10:00:{n:02}", "notes": annotated([label]), "data": {"text": text}}
        for n, (text, label) in enumerate(labelled(12))
    ]
    data = load_training_data(Sources(rows), {}, KEEP_ALL)
    assert sorted((each.text, *each.labels) for each in data.train) == sorted(labelled(12))


def test_empty_lists_are_unlabelled_and_zeros_say_that_no_label_applies():
    assert learned(with_texts([["a"], [], ["b"], "[]"])) == (None, [("a",), ("b",)])
    cells = [{"a": 1, "b": 0}, {"a": 0, "b": 1}, {"a": 0, "b": 0}]
    assert learned(with_texts(cells)) == ("|", [("a",), ("b",), ()])
    assert learned(with_texts([[1, 0], [0, 1]]))[1] == [("0",), ("1",)]


@pytest.mark.parametrize("options", [{}, {"multi_label": "|"}])
def test_a_rejected_label_is_not_learned(options):
    table = with_texts([*"abab"]) | {"answer": ["accept", "accept", "reject", "ignore"]}
    data = load_training_data(Sources(table), options, KEEP_ALL)
    assert (len(data.train), sorted(data.unlabelled)) == (2, ["text 2", "text 3"])
    assert len(learned(table, label_column="answer")[1]) == 4
    assert len(learned(table | {"answer": ["Yes", "No", "reject", "No"]})[1]) == 4


def test_class_numbers_get_the_names_in_the_schema(tmp_path):
    def saved(cells, feature):
        metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
        pq.write_table(pa.table(with_texts(cells), metadata=metadata), tmp_path / "t.parquet")
        return tmp_path / "t.parquet"

    feature = {"names": ["no", "yes"], "_type": "ClassLabel"}
    path = saved([1, -1, 0], feature)
    assert learned(path) == learned(copy(path, tmp_path / "o.pq.parquet"))
    assert learned(path) == learned(pq.read_table(path)) == (None, [("yes",), ("no",)])
    assert scored(path, ("0", "1")) == [("1",), ("0",)]
    path = saved([[0, 1], [1]], {"feature": feature, "_type": "List"})
    assert learned(path) == ("|", [("no", "yes"), ("yes",)])


def test_a_hash_joins_labels_unless_it_ends_one():
    table = with_texts(["a", "b", "a#b", "[]"])
    with pytest.raises(DactyloError, match="`multi_label='#'`"):
        learned(table)
    assert learned(table, multi_label="#")[1][2] == ("a", "b")
    assert learned(with_texts(["C", "C#", "F#"]))[1] == [("C",), ("C#",), ("F#",)]


def test_a_full_stop_or_a_formula_s_quote_makes_no_second_label():
    cells = ["billing.", "billing", "+ve", "+ve", "'+ve"]
    assert learned(with_texts(cells))[1] == [("billing",)] * 2 + [("+ve",)] * 3
    assert scored(with_texts(["a.", "a"]), ("a", "a.")) == [("a.",), ("a",)]


@pytest.mark.parametrize("form", [float, lambda number: str(number).replace(".", ",")])
def test_ratings_in_tenths_are_refused_unless_each_is_said_to_be_a_class(form):
    table = with_texts([form(tenths / 10) for tenths in range(10, 51)] * 2)
    with pytest.raises(DactyloError, match=r"41 different numbers.*group.*`single_label=True`"):
        learned(table, label_column="label")
    assert len(set(learned(table, single_label=True)[1])) == 41


@pytest.mark.parametrize("cells", [[halves / 2 for halves in range(11)], [*map(float, range(77))]])
def test_half_stars_and_many_ids_are_classes(cells):
    assert len(set(learned(with_texts(cells * 2))[1])) == len(cells)
