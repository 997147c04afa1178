import pytest

from dactylo import DactyloError
from dactylo.tables.open import read_table

ROWS = [["path", "phrase", "fps"], ["a.mp4", "NA", "007"], ["b.mp4", "#1 elm", ""]]


def joined(separator=",", end="\n", rows=ROWS):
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
        joined(rows=[[f'"{cell}"' for cell in row] for row in ROWS]),
        joined().removesuffix(",\n"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    path = tmp_path / "clips [1].csv"
    path.write_bytes(text.encode())
    rows = read_table(path, ["path", "phrase"])
    assert [[row[name] for name in ROWS[0]] for row in rows] == ROWS[1:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"file,text\na,b\n", "names path and phrase. Its first row is: file, text"),
        (b'path,phrase\na,"hi\nb,ho\n', "quote"),
        (b"path,phrase,Phrase\na,b,c\n", "two columns named 'phrase'"),
        ("path,phrase\na,café\n".encode("cp1252"), "UTF-8"),
        (joined().encode("utf-16"), "UTF-8"),
        (b"path,phrase\na.mp4,hi\nb.mp4,hi, there\n", "row 2: .* more cells than the header"),
    ],
)
def test_an_unreadable_table_names_the_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(DactyloError, match=cause):
        read_table(tmp_path / "t.csv", ["path", "phrase"])
