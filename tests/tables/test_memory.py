"""Frames, Arrow tables and lists give what the same rows in a file give."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dactylo
from dactylo import DactyloError
from tests.text.helpers import labelled, read_csv, write_csv

ROWS = [*labelled(12), (None, "tool"), ("a pear", None)]
TEXTS, LABELS = map(list, zip(*ROWS, strict=True))
COLUMNS = {"id": list(range(len(ROWS))), "Remark": TEXTS, "kind": LABELS}
Row = namedtuple("Row", COLUMNS)

TABLES = {
    "pandas": pd.DataFrame(COLUMNS, index=range(100, 100 + len(ROWS))),
    "pandas with NA": pd.DataFrame(COLUMNS).convert_dtypes().astype({"kind": "category"}),
    "polars": pl.DataFrame(COLUMNS),
    "arrow": pa.table(COLUMNS),
    "arrow batch": pa.record_batch(COLUMNS),
    "columns": COLUMNS,
    "dicts": pa.table(COLUMNS).to_pylist(),
    "named tuples": list(map(Row, *COLUMNS.values())),
    "pairs": ROWS,
    "rows under a header": [["Remark", "kind"], *map(list, ROWS)],
    "array": np.array(ROWS, object),
    "two lists": (TEXTS, LABELS),
}


@pytest.fixture(scope="module")
def model(topics):
    return dactylo.load(topics)


@pytest.mark.parametrize("kind", TABLES)
def test_each_kind_of_table_is_classified_evaluated_and_written(model, tmp_path, kind):
    table, file = TABLES[kind], write_csv(tmp_path / "t.csv", ROWS, ["Remark", "kind"])
    expected = list(model.classify_file(file))
    assert model.classify(table) == expected
    assert dactylo.evaluate(model, table) == dactylo.evaluate(model, file)
    assert model.write_labelled(table, tmp_path / "o.csv") == len(ROWS)
    written = [row[-4:-1] for row in read_csv(tmp_path / "o.csv")[1:]]
    assert written == [
        [t or "", x or "", r.label or ""] for (t, x), r in zip(ROWS, expected, strict=True)
    ]


def test_an_iterator_of_rows_is_a_table_and_a_path_is_not_a_text(model, tmp_path):
    assert list(model.classify_each(iter(TABLES["dicts"]))) == model.classify(iter(TEXTS))
    with pytest.raises(DactyloError, match="classify_file"):
        model.classify(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "column", [pd.Series(TEXTS, dtype="string"), pl.Series(TEXTS), pa.array(TEXTS), np.array(TEXTS)]
)
def test_a_missing_text_in_a_column_is_blank(model, column):
    assert model.classify(column) == model.classify(TEXTS)


def test_a_frame_s_types_survive_in_parquet_unless_they_are_mixed(model, tmp_path):
    frame = pd.DataFrame({"Remark": ["saw", "pear"], "n": [1, 2], "mixed": [1, "two"]})
    frame["when"] = pd.to_datetime(["2024-01-02", None])
    model.write_labelled(frame, tmp_path / "o.parquet")
    first, second = pq.read_table(tmp_path / "o.parquet").to_pylist()
    assert (first["n"], first["mixed"], first["when"].day, second["when"]) == (1, "1", 2, None)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"text": ["a", "b"], "label": ["x"]}, "differ in length: 1 and 2"),
        ({"text": "a b", "label": "x"}, "a list for each column"),
        ([("a", "x"), ("b",)], "Row 2 does not fit"),
        (["a b", "c d"], "The list has one column"),
        ([], "one column"),
        (pl.LazyFrame(COLUMNS), r"collect\(\)"),
        (pd.DataFrame({"text": [], "label": []}), "The DataFrame has a header and no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_table_names_the_cause(tmp_path, table, cause):
    with pytest.raises(DactyloError, match=cause):
        dactylo.train_text(table, out=tmp_path / "m")
