import csv
import io

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from dactylo.tables.cells import as_text, to_blocks, to_rows
from dactylo.tables.write import delimited_lines, escape_formula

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
