import pytest

from dactylo import DactyloError
from tests.tables.helpers import opened, table_of

MOODS = "".join(f"It went as well as visit {n} did,{['good', 'bad'][n % 2]}\n" for n in range(12))
SCORES = "Faster replies,3\nLower prices,5\n"


@pytest.mark.parametrize(
    ("content", "has_header", "in_doubt"),
    [
        ("remark,kind\nhi,a\nho,a\n", True, True),
        ("remark,score\nhi,1\nho,0\n", True, False),
        ("remark,label\nhi,a\nho,b\n", True, False),
        (",remark,kind\n0,hi,a\n1,ho,a\n", True, True),
        ("remark,kind,,Please fill this in by Friday.\nhi,a\nho,a\n", True, True),
        ("Q1,Q2\nhello,en\nhallo,de\n", True, True),
        ('Kind,Mood\n"Friendly, kind, quick",a\nIt was all very slow.,b\n', True, True),
        ("What can we do to improve?,Score\n" + SCORES, True, True),
        ("What can we do to improve?,Mood\n" + MOODS, True, True),
        ("hi,greeting\n" + MOODS, True, True),
        ("Visit,Good\n" + MOODS, True, True),
        ("Visit,2024\n" + MOODS, True, True),
        ("0,1\nhi,1\nho,0\n", True, True),
        (",0,1\n0,hi,a\n1,ho,b\n", True, True),
        ("It all went very well,Good\n" + MOODS, False, True),
        ("hi,a\nho,a\n", False, False),
        ("hi,1\nho,0\n", False, False),
        ("hi,good\n" + MOODS, False, False),
        ("hi,good|bad\n" + MOODS, False, False),
        ("T-17,hi\nT-204,ho\n", False, False),
        ("2024-01-02,hi\n2024-11-30,ho\n", False, False),
        ("hi,question\nWhy?,question\nHow?,question\n", False, False),
        ("Where is my card?,a\nho,b\n", False, True),
        ("Where is my card?,a\ntext,b\n", False, True),
    ],
)
def test_a_header_is_told_from_data_and_a_guess_is_marked(tmp_path, content, has_header, in_doubt):
    table = table_of(tmp_path / "t.csv", content)
    assert (table.has_header, table.header_in_doubt) == (has_header, in_doubt)
    assert table.size == content.count("\n") - has_header


@pytest.mark.parametrize("end", ["\n", "\n\n"])
@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("feedback", ["Why", "Why is it so slow?"])
def test_a_row_that_holds_columns_names_is_not_the_header(tmp_path, feedback, place, end):
    header, rows = ["Name", "Feedback", "Kind", "Via"], [["Ann", "Nice", "praise", "mail"]]
    rows.append(["Bo", "Slow", "complaint", "phone"])
    rows.insert(place, ["Cy", feedback, "question", "text"])
    content = "".join(",".join(row) + end for row in [header, *rows])
    assert opened(tmp_path / "t.csv", content) == (header, rows)


def test_nor_is_a_row_of_nothing_but_such_names(tmp_path):
    rows = [["hi", "praise"], ["text", "question"], ["ho", "praise"]]
    content = "Feedback,Kind\n" + "".join(",".join(row) + "\n" for row in rows)
    assert opened(tmp_path / "t.csv", content) == (["Feedback", "Kind"], rows)


@pytest.mark.parametrize(
    "title", ["Survey\n", "Survey,Spring,Final\n", "Made,2024-01-02,Ann\nRows,2,all\n", "a,b,c\n\n"]
)
def test_a_title_may_be_as_wide_as_the_table(tmp_path, title):
    table = opened(tmp_path / "t.csv", title + "id,text,label\n1,hi,a\n2,ho,b\n")
    assert table == (["id", "text", "label"], [["1", "hi", "a"], ["2", "ho", "b"]])


@pytest.mark.parametrize("title", ["Version,1\n", "Version,1\n\n", "Positive,yes\n\n"])
def test_a_title_may_hold_one_of_the_labels(tmp_path, title):
    table = opened(tmp_path / "t.csv", title + "text,label\nhi,1\nho,yes\n")
    assert table == (["text", "label"], [["hi", "1"], ["ho", "yes"]])


def test_naming_a_column_finds_its_header_below_a_wide_title(tmp_path):
    content = "Survey,Spring,Final\nwho,text,label\nAnn,hi,a\n"
    assert opened(tmp_path / "t.csv", content, text_column="text")[1] == [["Ann", "hi", "a"]]


@pytest.mark.parametrize("second", ["text,label", '"text","label"', "Text, Label,"])
def test_the_header_of_a_file_that_was_joined_on_is_skipped(tmp_path, second):
    content = f"\ufefftext,label\r\nhi,a\r\n\ufeff{second}\r\nho,b\r\n"
    assert opened(tmp_path / "t.csv", content)[1] == [["hi", "a"], ["ho", "b"]]


def test_a_joined_file_with_its_columns_swapped_is_refused(tmp_path):
    with pytest.raises(DactyloError, match=r"row 2: .* another order"):
        opened(tmp_path / "t.csv", "text,label\nhi,a\nlabel,text\nb,ho\n")


def test_cells_that_spill_into_unnamed_columns_are_kept(tmp_path, caplog):
    columns, rows = opened(tmp_path / "t.csv", "label,text,,,\na,hi,,,\nb,Well, yes, no,\n")
    assert columns == ["label", "text", "column3", "column4"]
    assert rows == [["a", "hi", "", ""], ["b", "Well", " yes", " no"]]
    assert "beyond its named columns in 1 row" in caplog.text


WORDING = "Start Date,Response ID,Which team?,What happened?\n"
SETTINGS = ",".join(['"{""ImportId"":""x""}"'] * 4) + "\n"


@pytest.mark.parametrize("more", [WORDING + SETTINGS, WORDING, "a,b,c,d\n" + SETTINGS])
def test_a_survey_s_header_has_several_rows(tmp_path, more):
    rows = [["2024-01-01 10:00", f"R_{n}", "billing", "I paid twice"] for n in range(3)]
    content = "StartDate,ResponseId,Q1,Q2\n" + more + "\n".join(map(",".join, rows))
    assert opened(tmp_path / "t.csv", content) == (["StartDate", "ResponseId", "Q1", "Q2"], rows)
