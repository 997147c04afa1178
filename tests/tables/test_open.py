import bz2
import csv
import gzip
import io
import json
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo import DactyloError
from dactylo.tables.delimited import read_text, stream_lines
from dactylo.tables.open import open_table, read_table
from tests.tables.helpers import opened, workbook_of

NAMES = ["text", "label"]
ROWS = [["NA", "007"], ['# a, "b"; c', "null"], ["two\nlines é", "1.0"]]


def delimited(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


OBJECTS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
COLUMNS = {name: [row[name] for row in OBJECTS] for name in NAMES}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("t.csv", delimited([NAMES, *ROWS], mark)) for mark in ",;\t|"),
        ("t.TSV", delimited([NAMES, *ROWS], "\t")),
        ("t.csv", "\ufeffSurvey, 2024\n\n" + delimited([NAMES, [], *ROWS[:2], NAMES, ROWS[2]])),
        ("t.jsonl", "\n\n".join(map(json.dumps, OBJECTS))),
        ("t.json", "\n".join(map(json.dumps, OBJECTS))),
        ("t.json", json.dumps(OBJECTS, indent=2)),
        *((name, "\n\ufeff".join(map(json.dumps, OBJECTS))) for name in ["t.txt", "t.csv", "t"]),
        ("t.txt", json.dumps(OBJECTS, indent=2)),
        ("t.csv", f"```csv\r\n{delimited([NAMES, *ROWS])}```\r\n\r\n"),
        ("t.json", f"\n```json\n{json.dumps(OBJECTS, indent=2)}\n```"),
        ("t.json", json.dumps({"version": 1, "data": OBJECTS})),
        ("t.json", json.dumps(COLUMNS)),
        ("t.json", json.dumps({k: dict(enumerate(v)) for k, v in COLUMNS.items()})),
    ],
)
def test_every_text_format_gives_the_cells_as_typed(tmp_path, name, content):
    assert opened(tmp_path / name, content) == (NAMES, ROWS)


def test_parquet_and_a_workbook_with_a_title_do_too(tmp_path):
    pq.write_table(pa.table(COLUMNS), tmp_path / "t.parquet")
    workbook_of(["Survey"], [], NAMES, *ROWS, [None, None]).save(tmp_path / "t.xlsx")
    assert opened(tmp_path / "t.parquet") == opened(tmp_path / "t.xlsx") == (NAMES, ROWS)


CELLS = st.text("ab ,;\t|\"'#\\\né", min_size=1).map(lambda text: f"x{text}")


@given(st.lists(st.tuples(CELLS, CELLS).map(list), min_size=1), st.sampled_from(",;|"))
def test_no_row_that_a_csv_writer_wrote_is_lost_or_changed(rows, mark):
    with tempfile.TemporaryDirectory() as folder:
        assert opened(Path(folder, "t.csv"), delimited([NAMES, *rows], mark)) == (NAMES, rows)


@pytest.mark.parametrize("mark", ",;\t|")
@pytest.mark.parametrize(
    "rows",
    [
        [["I'm sorry :( I love Ann, Bo, and Cy!", "a"], ['It\'s "fine", I said.', "a"]],
        [["Well, is it late?", "1,5"], ["No, it is not.", "2,25"]],
        [['Wait, it says "no".', "fear;joy"], ["Is it, though?", "anger;joy"], ["Yes.", "joy"]],
        [["Two\nlines.", "a", "7,5"], ["One; or two?", "a", "8,5"]],
        [["Visa | Maestro?", "1"], ['It says "no".', "2"], ["Why?", "3"]],
    ],
    ids=["quotes", "decimal commas", "several labels", "line ends", "mark in the first text"],
)
def test_the_delimiter_is_found_without_a_header(tmp_path, rows, mark):
    assert opened(tmp_path / "t.csv", delimited(rows, mark))[1] == rows


def test_quoted_line_ends_do_not_hide_a_tab(tmp_path):
    content = '"Two\nlines, or so."\t"a"\t"7,5"\n"One, or two?"\t"a"\t"8,5"\n'
    rows = [["Two\nlines, or so.", "a", "7,5"], ["One, or two?", "a", "8,5"]]
    assert opened(tmp_path / "t.csv", content)[1] == rows


def test_ragged_rows_do_not_hide_the_delimiter(tmp_path):
    content = "Remark,Kind,Note,By\nUp | down,a\nIn | out,b,late\nNeither,a,early,Ann\n"
    assert opened(tmp_path / "t.csv", content)[0] == ["Remark", "Kind", "Note", "By"]


def test_a_space_after_each_delimiter_does_not_hide_the_quotes(tmp_path):
    content = 'a, Is it up | down?\nb, "Well, no, not now."\na, "Yes, it is."\n'
    rows = [["a", "Is it up | down?"], ["b", "Well, no, not now."], ["a", "Yes, it is."]]
    assert opened(tmp_path / "t.csv", content)[1] == rows


def test_stray_quotes_in_a_tsv_file_swallow_no_row(tmp_path):
    rows = [["ham", '"open, and so on'], ["spam", "a, b, c"], ["ham", 'closed"']]
    text = "".join("\t".join(row) + "\n" for row in rows)
    assert opened(tmp_path / "t.tsv", text) == (["column1", "column2"], rows)


@pytest.mark.parametrize("header", ["text\n", ""])
def test_one_column_is_not_split_at_its_commas_and_keeps_its_blanks(tmp_path, header):
    texts = ["Well, yes, I think so.", "", "No, never", "label", "Maybe"]
    _, rows = opened(tmp_path / "t.csv", header + "\n".join(texts) + "\n")
    assert rows == [[text] for text in texts]


def test_plain_lines_are_taken_as_they_are(tmp_path):
    texts = ["text, please", '"unclosed', "", "a\tb"]
    assert opened(tmp_path / "t.txt", "\r\n".join(texts), lines=True)[1] == [[t] for t in texts]
    assert opened(tmp_path / "t.txt", "id\ttext\n1\thi\n", lines=True)[1] == [["1", "hi"]]


@pytest.mark.parametrize("content", ["text,label\nhi,a\n", '{"text": "hi", "label": "a"}\n'])
@pytest.mark.parametrize(("suffix", "pack"), [(".gz", gzip.compress), (".csv.BZ2", bz2.compress)])
def test_a_compressed_file_is_read_unless_it_is_cut_short(tmp_path, content, suffix, pack):
    packed = pack(content.encode("utf-8-sig"))
    assert opened(tmp_path / f"t{suffix}", packed) == (NAMES, [["hi", "a"]])
    for broken in packed[:-9], content:
        with pytest.raises(DactyloError, match="not a whole"):
            opened(tmp_path / f"t{suffix}", broken)


def test_a_suffix_counts_below_that_of_compression_and_parquet_needs_none(tmp_path):
    assert opened(tmp_path / "t.json.gz", gzip.compress(json.dumps(COLUMNS).encode()))[1] == ROWS
    pq.write_table(pa.table(COLUMNS), tmp_path / "t.parquet.gz", compression="gzip")
    assert opened(tmp_path / "t.parquet.gz") == (NAMES, ROWS)


def test_a_markdown_table_has_no_row_of_dashes_and_a_fence_in_a_cell_stays(tmp_path):
    assert opened(tmp_path / "t.md", "| text | label |\n|---|:---:|\n|hi|a|\n")[1] == [
        ["", "hi", "a"]
    ]
    rows = [["a\n```\n\nb", "c"]]
    assert opened(tmp_path / "t.csv", f"```\n{delimited([NAMES, *rows])}```")[1] == rows


@pytest.mark.parametrize("header", ["'text','label'\n", "text,label\n", ""])
def test_single_quotes_are_named_and_then_read(tmp_path, caplog, header):
    content = header + "'It''s late.','a'\n'A \"b\".','a'\n'Why not?','b'\n'No.','b'\n"
    opened(tmp_path / "t.csv", content)
    assert """`quote="'"`""" in caplog.text
    rows = [["It's late.", "a"], ['A "b".', "a"], ["Why not?", "b"], ["No.", "b"], ["1,2;3", "b"]]
    assert opened(tmp_path / "t.csv", content + "'1,2;3','b'\n", quote="'")[1] == rows


def test_quotes_can_be_turned_off(tmp_path):
    assert opened(tmp_path / "t.csv", 'text,label\n"hi,a\n', quote="none")[1] == [['"hi', "a"]]


@pytest.mark.parametrize(
    "options",
    [{"quote": ""}, {"quote": "''"}, {"quote": ","}, {"single_label": True, "multi_label": "|"}],
)
def test_options_that_cannot_work_are_refused(options):
    with pytest.raises(DactyloError, match=next(iter(options))):
        open_table(["a text"], (), options)


FRENCH = [["Où est ma commande ? Je l\u2019attends depuis février.", "livraison"], ["5 €", "reçu"]]
RUSSIAN = [["Где мой заказ? Я жду уже целый месяц.", "доставка"]]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize(
    ("rows", "encoding"), [(RUSSIAN, "cp1251"), *((FRENCH, each) for each in ["cp1252", *UNICODE])]
)
def test_each_file_s_encoding_is_detected(tmp_path, rows, encoding):
    content = delimited([NAMES, *rows], "\t").encode(encoding)
    assert opened(tmp_path / "t.txt", content) == (NAMES, rows)
    assert opened(tmp_path / "t.gz", gzip.compress(content)) == (NAMES, rows)
    assert read_table(tmp_path / "t.txt", NAMES)[0]["text"] == rows[0][0]
    assert read_text(tmp_path / "t.txt").split()[:3] == [*NAMES, rows[0][0].split()[0]]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_megabyte_of_ascii_does_not_hide_the_encoding(tmp_path, encoding):
    rows = [["where is my parcel? " * 50, "late"]] * 1100 + FRENCH
    assert opened(tmp_path / "t.csv", delimited([NAMES, *rows]).encode(encoding))[1] == rows


@pytest.mark.parametrize("encoding", UNICODE)
def test_an_encoding_for_one_file_does_not_garble_another(tmp_path, encoding):
    content = delimited([NAMES, *FRENCH]).encode(encoding)
    assert opened(tmp_path / "t.csv", content, encoding="cp1252")[1] == FRENCH


def test_a_given_encoding_settles_a_doubt_and_a_wrong_one_is_named(tmp_path):
    for encoding in "cp1251", "cp1253":
        assert opened(tmp_path / "t.csv", b"text\n\xe1\n", encoding=encoding)[1] == [
            [b"\xe1".decode(encoding)]
        ]
    with pytest.raises(DactyloError, match="Leave out `encoding`"):
        opened(tmp_path / "t.csv", encoding="utf-8")


def test_flags_overrule_what_is_seen(tmp_path):
    content = "text~label\nthé~b\n".encode("cp1252")
    flags = {"no_header": True, "delimiter": "~", "encoding": "cp1252"}
    assert opened(tmp_path / "t.csv", content, **flags)[1] == [NAMES, ["thé", "b"]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "\n ,\n", "is empty"),
        ("t.json", "[]", "is empty"),
        ("t.csv", b"text,label\n" + "é,b\n".encode() * 60_000 + b"\xe9,b\n", "as UTF-8"),
        ("t.csv", bytes(range(256)) * 9, "not all text"),
        ("t.yml", "nlu:\n- intent: a\n  examples: |\n    - hi\n", r"is YAML, .* each text\.$"),
        ("t.xml", "<rows>\n<row>a,b</row>\n</rows>", "is XML"),
        ("t.json", "[" * 100_000, "nested over 100 deep"),
        ("t.jsonl", '{"text": ' + "[" * 200 + "]" * 200 + "}", "row 1: .* nested over 100 deep"),
        ("t.jsonl", '{"text": "a"}\n{"n": ' + "9" * 5000 + "}", "line 2: a number is over"),
        ("t.json", '[{"n": ' + "9" * 5000 + "}]", "a number is over"),
        ("t.json.gz", gzip.compress(b"[" + b"{}," * 7_000_000), "over 20 MB.* Unpack it"),
        ("t.csv", 'text,label\na,b\n"c,d\ne,f\n', "line 3: a quote"),
        ("t.csv", "text,label\n" + "a" * 1_000_001 + ",b\n", "1,000,000 characters"),
        ("t.jsonl", json.dumps({"text": "a" * 1_000_001}), "row 1: .* 1,000,000 characters"),
        ("t.jsonl", '{"text": "a"}\n{"text": \n', "line 2: this is not JSON"),
        ("t.json", "[1, 2]", "row 1: it must be an object"),
        ("t.xlsx", "text,label\n", "not a whole xlsx"),
        ("t.parquet", "text,label\n", "not a whole Parquet"),
        ("t.xls", "", "as CSV or xlsx"),
        ("t.tar.gz", "", "Unpack it"),
        ("t.txt", '```\n{"text": "a"}\n{"text": \n{"text": "b"}\n```', "line 3: this is not JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(DactyloError, match=cause):
        opened(tmp_path / name, content)


@given(
    st.lists(st.text("aé ,\t")),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(2, 9),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_lines_from_a_pipe_are_whole_however_they_arrive(lines, end, size, encoding):
    data = "".join(line + end for line in lines).encode(encoding)
    blocks = (data[start : start + size] for start in range(0, len(data), size))
    assert [line for some in stream_lines(blocks, None) for line in some] == lines


def test_a_pipe_s_encoding_shows_at_its_first_line_that_is_not_ascii():
    blocks = [b"hello\n", FRENCH[0][0].encode("cp1252")]
    assert [*filter(None, stream_lines(blocks, None))] == [["hello"], [FRENCH[0][0]]]


def test_a_huge_cell_of_parquet_is_refused_from_its_size(tmp_path):
    pq.write_table(pa.table({"text": ["a" * 21_000_000]}), tmp_path / "t.pq", compression="zstd")
    with pytest.raises(DactyloError, match="a row is over 20 MB"):
        opened(tmp_path / "t.pq")


@pytest.mark.parametrize(
    ("name", "size"),
    [("sms/sms.tsv", 5574), ("banking77/train.csv", 10_003), ("umsab/test.jsonl", 6960)],
)
def test_real_tables_are_read_whole(real_texts, name, size):
    assert open_table(real_texts / name, NAMES).size == size


CLIPS = [["path", "phrase", "fps"], ["a.mp4", "NA", "007"], ["b.mp4", "#1 elm", ""]]


def joined(separator=",", end="\n", rows=CLIPS):
    return "".join(separator.join(row) + end for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        joined(),
        joined(";"),
        joined("\t"),
        joined(end="\r\n"),
        joined(end="\r"),
        joined().replace("\n", "\r\n", 1),
        joined(", "),
        joined(end=",,\n"),
        joined(end="\n\n"),
        "\ufeff" + joined(),
        joined().replace("path,phrase", " Path ,PHRASE"),
        "My clips\n\n" + joined(),
        "Clips, by date\n" + joined(";"),
        "sep=;\n" + joined(";"),
        ",,\n" + joined() + ",,\n",
        joined(rows=[[f'"{cell}"' for cell in row] for row in CLIPS]),
        joined().removesuffix(",\n"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    path = tmp_path / "clips [1].csv"
    path.write_bytes(text.encode())
    rows = read_table(path, ["path", "phrase"])
    assert [[row[name] for name in CLIPS[0]] for row in rows] == CLIPS[1:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"file,text\na,b\n", "names path and phrase. Its first row is: file, text"),
        (b'path,phrase\na,"hi\nb,ho\n', "quote"),
        (b"path,phrase,Phrase\na,b,c\n", "two columns named 'phrase'"),
        (b"path,phrase\na.mp4,hi\nb.mp4,hi, there\n", "row 2: .* more cells than the header"),
    ],
)
def test_an_unreadable_table_names_the_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(DactyloError, match=cause):
        read_table(tmp_path / "t.csv", ["path", "phrase"])
