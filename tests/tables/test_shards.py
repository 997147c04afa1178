"""Tables in several files, Arrow files, and Hugging Face's data sets."""

import datasets
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather

import dactylo
from dactylo import DactyloError
from tests.helpers import refusal, run
from tests.tables.helpers import copy, opened, table_of
from tests.text.helpers import labelled, read_csv, write_csv

ROWS = [["an apple", "007"], ['a "pear", too', "a/b é"], ["the saw", ""], ["a drill", "007"]]
TABLE = pa.table({"text": [text for text, _ in ROWS], "label": [x or None for _, x in ROWS]})


def folder_with(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


@pytest.mark.parametrize("kind", ["parquet", "csv", "arrow"])
def test_hive_partitions_are_columns_as_they_were_written(tmp_path, kind):
    folder = tmp_path / "run=1"
    ds.write_dataset(TABLE, folder, format=kind, partitioning=["label"], partitioning_flavor="hive")
    folder_with(folder, {"_SUCCESS": "", "label=007/_temporary/a.csv": "x", f"empty.{kind}": ""})
    for source in folder, list(folder.glob("label=*")), folder / "label=*" / "part*":
        columns, rows = opened(source)
        assert (columns, sorted(rows)) == (["text", "label"], sorted(ROWS))
    written = pq.read_table(copy(folder, tmp_path / "copy.parquet"))
    assert written.drop_columns("score").sort_by("text").equals(TABLE.sort_by("text"))


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from(["csv", "jsonl", "parquet"])),
        min_size=1,
        max_size=4,
    )
)
def test_any_split_into_any_formats_reads_as_the_whole(tmp_path_factory, parts):
    folder, rows = tmp_path_factory.mktemp("shards"), []
    for number, (size, kind) in enumerate(parts):
        own = ROWS[size:]
        columns = ["label", "text"] if size % 2 else ["text", "label"]
        copy(TABLE.slice(size).select(columns), folder / f"{number}.{kind}")
        rows += own
    table = table_of(folder)
    text, label = map(table.columns.index, ["text", "label"])
    assert [[row[text], row[label] or ""] for row in table.rows()] == rows
    assert [row[text] for row in read_csv(copy(folder, folder.with_suffix(".csv")))[1:]] == [
        row[0] for row in rows
    ]


def test_shards_differ_in_header_encoding_and_blank_columns(tmp_path):
    files = {
        "1.csv": "Item,Queue,Note\nan apple,a,x\n",
        "2.csv": "queue;item\nb;un café\n".encode("utf-16"),
        "3.csv": "the 1 saw,c,7\nthe 2 saws,c,8\n",
    }
    columns, rows = opened(
        [str(folder_with(tmp_path, files) / name) for name in files], text_column="1"
    )
    assert columns == ["Item", "Queue", "Note"]
    assert rows[:3] == [["an apple", "a", "x"], ["un café", "b", ""], ["the 1 saw", "c", "7"]]


def test_a_column_gets_a_type_that_fits_every_shard(tmp_path):
    pq.write_table(pa.table({"n": [1], "id": [1], "text": ["a"]}), a := tmp_path / "a.parquet")
    pq.write_table(pa.table({"n": [0.5], "id": ["x"]}), b := tmp_path / "b.parquet")
    assert pq.read_table(copy([a, b], tmp_path / "c.parquet")).to_pydict() == {
        "n": [1, 0.5], "id": ["1", "x"], "text": ["a", None], "score": [0.5, 0.5]
    }  # fmt: skip


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"train.csv": "text\na\n", "test.csv": "text\nb\n"}, "several splits"),
        ({"split=train/0.csv": "text\na\n", "split=validation/0.csv": "text\nb\n"}, "splits"),
        ({"a.csv": "text,label\na,b\n", "b.csv": "text,id\na,1\n"}, "b.csv has the columns text"),
        ({"a.csv": "text\na\n", "b.parquet": "cut"}, "b.parquet is not a whole Parquet"),
        ({"a.csv": "id,text,label\n1,a,b\n", "b.csv": "a,1\nb,2\n"}, "b.csv has no header"),
        ({"a.arrow": "ARROW1 cut"}, "not a whole Arrow"),
        ({"a.arrow": "text,label\n"}, "not a whole Arrow"),
        ({"a.csv": "text\na\n", "_delta_log/0.json": "{}"}, "Delta"),
    ],
)
def test_a_folder_that_is_not_one_table_is_refused(tmp_path, files, cause):
    with pytest.raises(DactyloError, match=cause):
        opened(folder_with(tmp_path, files))


def test_texts_that_look_like_file_names_stay_texts():
    assert opened(["see a.csv", "or b.csv"]) == (["text"], [["see a.csv"], ["or b.csv"]])


def test_a_compressed_feather_file_is_a_table(tmp_path):
    feather.write_feather(TABLE, tmp_path / "t.feather", compression="zstd", chunksize=3)
    assert opened(tmp_path / "t.feather") == opened(ds.dataset(TABLE)) == (["text", "label"], ROWS)


def test_a_data_set_has_its_selection_and_its_class_names(topics, tmp_path):
    texts, labels = zip(*labelled(12, seed=4), strict=True)
    whole = datasets.Dataset.from_dict({"text": texts, "kind": labels}).class_encode_column("kind")
    data = whole.rename_column("kind", "label").select([5, 0, 1]).with_format("numpy")
    data.save_to_disk(tmp_path / "saved", num_shards=2)
    datasets.load_from_disk(tmp_path / "saved").map(lambda row: row)  # leaves a cache there
    model = dactylo.load(topics)
    for source in data, data.to_iterable_dataset(), tmp_path / "saved":
        result = dactylo.evaluate(model, source)
        assert (result.rows, result.accuracy) == (3, 1)
    assert [each.label for each in model.classify(data)] == ["tool", "Fruit", "animal"]
    assert model.classify(data.select([])) == []
    with pytest.raises(DactyloError, match=r"Choose a split, as in data\['train'\]"):
        model.classify(datasets.DatasetDict(train=data, test=data))

    other = datasets.Dataset.from_dict({"text": ["a"], "label": ["z"]}).class_encode_column("label")
    other.to_parquet(tmp_path / "saved" / "z.parquet")
    with pytest.raises(DactyloError, match="numbers the classes of 'label' unlike"):
        opened(tmp_path / "saved")


def test_classify_takes_several_files_and_never_writes_over_or_among_them(topics, tmp_path):
    (folder := tmp_path / "in").mkdir()
    a, b = write_csv(folder / "a.csv", [["a pear", ""]]), write_csv(folder / "b.csv", [["saw", ""]])
    assert run("classify", topics, b, a).stdout == "tool\nFruit\n"
    run("classify", topics, folder, "--output", tmp_path / "out.csv")
    assert [row[2] for row in read_csv(tmp_path / "out.csv")] == ["prediction", "Fruit", "tool"]
    assert "would replace" in refusal("classify", topics, a, b, "--output", b)
    assert "would replace" in refusal("classify", topics, folder / "*.csv", "--output", b)
    assert "as a shard" in refusal("classify", topics, folder, "--output", b)
    inside = ["--slim", "--valid", folder, "--out", folder / "m"]
    assert "as a shard" in refusal("export", topics, *inside)
    assert "does not exist" in refusal("classify", topics, a, folder / "c.csv", notes=1)
    assert "Give one of" in refusal("classify", topics, a, "-")


def test_what_spark_writes_is_read_by_its_folder_or_a_pattern(tmp_path):
    files = {f"label={name}/0.json": '{"text": "a"}\n' for name in "xy"} | {"_SUCCESS": ""}
    for source in folder_with(tmp_path, files), tmp_path / "*":
        assert opened(source) == (["text", "label"], [["a", "x"], ["a", "y"]])


def test_one_table_among_a_folders_texts_is_a_text(tmp_path):
    folder = folder_with(tmp_path, {"a/1.txt": "pear", "b/1.txt": "saw", "b/2.csv": "drill,4"})
    assert [row[1] for row in opened(folder)[1]] == ["pear", "saw", "drill,4"]


def test_batches_and_paths_are_never_labelled_as_texts(topics, tmp_path):
    model = dactylo.load(topics)
    assert model.classify(TABLE.to_reader()) == model.classify(TABLE)
    with pytest.raises(DactyloError):
        model.classify(TABLE.to_batches())
    copy(TABLE, tmp_path / "a.parquet")
    assert model.write_labelled(tmp_path.glob("*.parquet"), tmp_path / "out.csv") == len(ROWS)


@pytest.mark.parametrize("command", [["train", "text"], ["compare", "--backbone", "tfidf"]])
def test_a_pattern_that_the_shell_expands_is_not_trained_on(tmp_path, command):
    data, a, b = (write_csv(tmp_path / f"{name}.csv", ROWS) for name in "tab")
    result = run(*command, data, "--valid", a, b, "--out", tmp_path / "m")
    assert result.exit_code == 2
    assert "takes only" in result.stderr
