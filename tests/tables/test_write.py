import codecs
import csv
import datetime
import io
import json
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo import DactyloError
from dactylo.tables.cells import as_text, escape_formula, to_blocks, to_rows
from dactylo.tables.open import open_table
from dactylo.tables.write import delimited_lines
from tests.tables.helpers import copy
from tests.text.helpers import read_csv, write_csv


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx"])
def test_what_is_written_reads_back_with_its_own_columns_kept(tmp_path, suffix):
    rows = [['a, "b"\nc', "007"], ["", "NA"], ["שלום 🙂", "1"]]
    rows += [["+44 20 7946 0958", "+ve"], ["'=a", "''@b"], ["'tis", " -x"], ["a\tb\nc", "'-1"]]
    rows += [["\ufffe\uffff\r\n\r", "_x0041\x01"], ["\r." * 9000, "#N/A"]]
    source = tmp_path / "in.json"
    source.write_text(json.dumps([{"text": text, "Score": score} for text, score in rows]))
    table = open_table(copy(source, tmp_path / f"out{suffix}"), ["text"])
    assert list(table.columns) == ["text", "Score", "score_2"]
    assert [list(map(as_text, row)) for row in table.rows()] == [[*row, "0.5"] for row in rows]


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-1+2", " +cmd", "-1", "+2.5e3"]
    source = write_csv(tmp_path / "in.csv", [["a", cell] for cell in cells], ["text", "=name"])
    written = [row[1] for row in read_csv(copy(source, tmp_path / "out.csv"))]
    assert written == ["'=name", "'=1+1", "'@SUM(A1)", "'-1+2", "' +cmd", "-1", "+2.5e3"]
    column = openpyxl.load_workbook(copy(source, tmp_path / "out.xlsx")).active["B"]
    assert [(cell.value, cell.data_type) for cell in column[1:]] == [(c, "s") for c in cells]


def test_parquet_keeps_its_types(tmp_path):
    day, small = datetime.date(2020, 1, 2), pa.array([None, 3], pa.int8())
    source = pa.table({"text": ["a", None], "day": [day, day], "n": small, "tags": [["x"], []]})
    pq.write_table(source, tmp_path / "in.parquet")
    written = pq.read_table(copy(tmp_path / "in.parquet", tmp_path / "out.parquet"))
    assert written.drop_columns("score").equals(source)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_what_came_from_excel_gets_a_byte_order_mark_but_not_in_json(tmp_path, encoding):
    (tmp_path / "in.csv").write_bytes("text\nun café\n".encode(encoding))
    written = copy(tmp_path / "in.csv", tmp_path / "o.csv").read_bytes()
    mark = codecs.BOM_UTF8 * (encoding != "utf-8")
    assert written == mark + "text,score\r\nun café,0.5\r\n".encode()
    assert copy(tmp_path / "in.csv", tmp_path / "o.json").read_bytes().startswith(b"[")


def test_json_gets_null_for_the_numbers_that_it_lacks(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "a", "n": -Infinity, "m": [{"x": NaN}, 1e999, 1]}')
    written = json.loads(copy(tmp_path / "in.jsonl", tmp_path / "o.jsonl").read_bytes())
    assert written == {"text": "a", "n": None, "m": [{"x": None}, None, 1], "score": 0.5}


WITHOUT_PANDAS = """
import sys
class Blocker:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ImportError(name)
sys.meta_path.insert(0, Blocker())
from pathlib import Path
from dactylo.tables.cells import to_blocks
from dactylo.tables.open import open_table
from dactylo.tables.write import write_with_columns
table = open_table("in.parquet", [])
for name in "o.jsonl", "o.parquet":
    write_with_columns(table, {}, to_blocks(table.rows()), Path(name))
"""


@pytest.mark.slow
def test_nanoseconds_are_kept_where_pandas_is_not_installed(tmp_path):
    times = pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns"))
    nested = pa.ListArray.from_arrays([0, 1, 2], pa.StructArray.from_arrays([times], ["at"]))
    source = pa.table({"text": ["a", "b"], "at": times, "log": nested})
    pq.write_table(source, tmp_path / "in.parquet")
    subprocess.run([sys.executable, "-c", WITHOUT_PANDAS], cwd=tmp_path, check=True)
    first = json.loads((tmp_path / "o.jsonl").read_bytes().splitlines()[0])
    assert first["at"] == first["log"][0]["at"] == "2023-11-14 22:13:20.123456789"
    assert pq.read_table(tmp_path / "o.parquet").equals(source)


@pytest.mark.parametrize("kind", [pa.string(), pa.dictionary(pa.int8(), pa.string())])
def test_a_cell_of_parquet_is_limited_in_characters(tmp_path, kind):
    pq.write_table(pa.table({"text": pa.array(["é" * 10**6], kind)}), tmp_path / "t.parquet")
    assert open_table(tmp_path / "t.parquet", []).size == 1
    pq.write_table(
        pa.table({"text": pa.array(["", "é" * 1_000_001], kind)}), tmp_path / "t.parquet"
    )
    with pytest.raises(DactyloError, match="row 2: a cell is over"):
        open_table(tmp_path / "t.parquet", [])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.doc", ".csv"), ("no/a.csv", "folder"), ("a.xlsx", "32,767")],
)
def test_a_destination_that_would_lose_something_is_refused(tmp_path, name, cause):
    with pytest.raises(DactyloError, match=cause):
        copy(write_csv(tmp_path / "in.csv", [["a" * 40_000, "b"]]), tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


TEXT = st.text(st.sampled_from("a1é\"',;|\t\r\n \xa0\x1c=+-@.🙂\ud83d"), max_size=6)
CELL = st.one_of(TEXT, st.none(), st.floats(), st.integers(), st.booleans(), st.lists(TEXT))
ROWS = st.lists(st.tuples(TEXT | st.none(), TEXT, CELL).map(list), min_size=1)
DELIMITER = st.sampled_from(",;|\t")


def plain_lines(rows, delimiter):
    file = io.StringIO(newline="")
    escaped = ([escape_formula(as_text(cell)) for cell in row] for row in rows)
    csv.writer(file, delimiter=delimiter).writerows(escaped)
    return file.getvalue().encode(errors="backslashreplace")


@given(ROWS, DELIMITER)
def test_blocks_are_written_byte_for_byte_as_the_csv_module_writes_rows(rows, delimiter):
    lines = (delimited_lines(block, delimiter).to_pybytes() for block in to_blocks(rows, 3))
    assert b"".join(lines) == plain_lines(rows, delimiter)


@given(
    st.lists(st.tuples(st.none() | st.floats(), st.none() | st.integers(-9, 2**62)), min_size=1),
    DELIMITER,
)
def test_arrow_s_numbers_are_written_as_python_s_are(rows, delimiter):
    columns = zip(*[(0.0, 0), *rows], strict=True)
    block = [column[1:] for column in map(pa.array, columns)]
    assert delimited_lines(block, delimiter).to_pybytes() == plain_lines(rows, delimiter)


@given(ROWS)
def test_blocks_keep_every_cell_and_its_type(rows):
    assert ascii(list(to_rows(to_blocks(rows, 3)))) == ascii(rows)


def test_long_texts_make_short_blocks():
    rows = [["a" * 400_000, "b"]] * 7
    assert [len(block[0]) for block in to_blocks(rows, 100)] == [3, 3, 1]
