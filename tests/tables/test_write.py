import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dactylo import DactyloError
from dactylo.tables.cells import as_text
from dactylo.tables.table import open_table
from dactylo.tables.write import check_output, write_with_columns
from tests.text.helpers import read_csv, write_csv


def copy(source, output):
    table = open_table(source, ["text"])
    check_output(table, output)
    blocks = ([*block, pa.repeat(0.5, len(block[0]))] for block in table.blocks(2))
    write_with_columns(table, {"score": pa.float64()}, blocks, output)
    return output


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx"])
def test_what_is_written_reads_back_with_its_own_columns_kept(tmp_path, suffix):
    rows = [['a, "b"\nc', "007"], ["", "NA"], ["שלום 🙂", "1"]]
    source = write_csv(tmp_path / "in.csv", rows, ["text", "Score"])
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


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.doc", ".csv"), ("no/a.csv", "folder"), ("a.xlsx", "32,767")],
)
def test_a_destination_that_would_lose_something_is_refused(tmp_path, name, cause):
    with pytest.raises(DactyloError, match=cause):
        copy(write_csv(tmp_path / "in.csv", [["a" * 40_000, "b"]]), tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
