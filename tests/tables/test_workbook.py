from datetime import date, datetime, time, timedelta
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

from dactylo import DactyloError
from dactylo.tables.workbook import format_cell
from tests.tables.helpers import copy, opened, workbook_of
from tests.text.helpers import read_csv

MOMENT = datetime(2024, 1, 2, 15, 4, 5)


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (501, "00000", "00501"),
        (-1234567, "00000", "-1234567"),
        (5010001, r"00000\-0000", "00501-0001"),
        (7, '"No. "000', "No. 007"),
        (0.25, "0%", "25%"),
        (0.285, "0%", "29%"),
        (-0.0125, "0.0%;[Red]-0.0%", "-1.3%"),
        (1, "0.00%", "100.00%"),
        (0.25, "General", None),
        (1234.5, "#,##0.00", None),
        (5, '0"%"', None),
        (True, "0%", None),
        (MOMENT, "mm-dd-yy", "2024-01-02"),
        (MOMENT, "m/d/yy h:mm", "2024-01-02 15:04"),
        (MOMENT, "DD/MM/YYYY;@", "02/01/2024"),
        (date(2024, 1, 2), "d-mmm-yy", "2-Jan-24"),
        (MOMENT, r"[$-F800]dddd\,\ mmmm\ dd\,\ yyyy", "Tuesday, January 02, 2024"),
        (MOMENT, 'yyyy"年"m"月"d"日"', "2024年1月2日"),
        (MOMENT, "yyyy-mm-ddThh:mm:ss", "2024-01-02T15:04:05"),
        (MOMENT, "[$-411]ggge/m/d", "2024-01-02 15:04:05"),
        (time(0, 30), "h:mm AM/PM", "12:30 AM"),
        (time(0, 1, 2, 300_000), "mm:ss.0", "01:02.3"),
        (timedelta(hours=26, minutes=3), "[h]:mm:ss", "26:03:00"),
    ],
)
def test_a_format_is_applied_where_it_changes_what_a_cell_says(value, number_format, shown):
    assert format_cell(value, number_format) == shown


def test_cells_are_written_back_as_excel_shows_them(tmp_path, caplog):
    row = ["one_x000D_\ntwo", "#N/A", 501, -0.25, date(2024, 1, 2), 2.5]
    workbook = workbook_of(["text", "label", "zip", "share", "day", "n"], row)
    workbook.active["C2"].number_format, workbook.active["D2"].number_format = "00000", "0%"
    workbook.save(tmp_path / "t.xlsx")
    written = read_csv(copy(tmp_path / "t.xlsx", tmp_path / "o.csv"))[1]
    assert written[:-1] == ["one\r\ntwo", "", "00501", "-25%", "2024-01-02", "2.5"]
    assert "errors as blank cells: #N/A in B2" in caplog.text
    cells = openpyxl.load_workbook(copy(tmp_path / "t.xlsx", tmp_path / "o.xlsx")).active[2][2:5]
    expected = [(501, "00000"), (-0.25, "0%"), (datetime(2024, 1, 2), "yyyy-mm-dd")]
    assert [(cell.value, cell.number_format) for cell in cells] == expected


def test_a_text_that_looks_like_an_escape_survives_a_workbook(tmp_path):
    (tmp_path / "t.csv").write_text("text\na_x0041_\x01\n")
    assert opened(copy(tmp_path / "t.csv", tmp_path / "o.xlsx"))[1] == [["a_x0041_\x01", "0.5"]]


def test_a_merged_cell_counts_for_each_row_and_makes_none(tmp_path):
    rows = [["Survey"], ["text", "label"], ["a", "x"], ["b"], ["c", "y"], [], ["d"]]
    workbook = workbook_of(*rows)
    for cells in "A1:B1", "B3:B4", "A5:A6", "B5:B7":
        workbook.active.merge_cells(cells)
    workbook.save(tmp_path / "t.xlsx")
    assert opened(tmp_path / "t.xlsx")[1] == [["a", "x"], ["b", "x"], ["c", "y"], ["d", "y"]]


def test_a_name_that_is_merged_over_a_header_of_two_rows_is_no_label(tmp_path):
    workbook = workbook_of(
        ["text", "label", "Sent"], [None, None, "day", "by"], ["a", "x", 1, "Bo"]
    )
    for cells in "A1:A2", "B1:B2", "C1:D1":
        workbook.active.merge_cells(cells)
    workbook.save(tmp_path / "t.xlsx")
    assert opened(tmp_path / "t.xlsx")[1] == [["", "", "day", "by"], ["a", "x", "1", "Bo"]]


def test_a_styled_cell_far_away_adds_nothing_and_a_note_adds_a_column(tmp_path, caplog):
    workbook = workbook_of(["text"], ["a"], [], ["b"])
    workbook.active["Z100000"].font = Font(bold=True)
    workbook.save(tmp_path / "t.xlsx")
    assert opened(tmp_path / "t.xlsx") == (["text"], [["a"], [""], ["b"]])
    workbook.active["C2"] = "Ask Ann"
    workbook.save(tmp_path / "t.xlsx")
    assert opened(tmp_path / "t.xlsx")[1] == [["a", "", "Ask Ann"], ["b", "", ""]]
    assert "such as 'Ask Ann'" in caplog.text


def test_a_sheet_is_chosen_by_name_or_number_and_a_chart_is_no_sheet(tmp_path, caplog):
    path, workbook, chart = tmp_path / "t.xlsx", workbook_of(["text"], ["first"]), BarChart()
    chart.add_data(Reference(workbook.active, 1, 1, 1, 2))
    workbook.active = workbook.create_chartsheet()
    workbook.active.add_chart(chart)
    workbook.save(path)
    assert opened(path)[1] == [["first"]]
    assert "only sheet" in caplog.text
    workbook.create_sheet("Test data").append(["The second one."])
    workbook.create_sheet("Empty")
    workbook.save(path)
    for name, cause in (None, "a chart open"), ("Train", "no sheet 'Train'"), ("empty", "is empty"):
        with pytest.raises(DactyloError, match=f"{cause}.*`sheet` from: 'Sheet', 'Test data'"):
            opened(path, sheet=name)
    assert opened(path, sheet="test DATA")[1] == opened(path, sheet="2")[1] == [["The second one."]]


def with_sheet(path, rows, after=""):
    """A workbook whose sheet has this XML."""
    workbook_of(["text"]).save(path)
    with ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts["xl/worksheets/sheet1.xml"] = (
        '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">'
        f'<dimension ref="A1"/><sheetData>{rows}</sheetData>{after}</worksheet>'
    )
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=3) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def test_a_formula_without_a_stored_value_is_named(tmp_path, caplog):
    cells = '<c r="B1"><f>1+1</f><v>2</v></c><c r="C1" t="str"><f>""</f><v></v></c>'
    cells += '<c r="D1"><f>B1</f><v/></c><c r="E1" t="str"><f>"a"</f></c>'
    path = with_sheet(tmp_path / "t.xlsx", f"<row>{cells}</row>")
    assert opened(path, no_header=True)[1] == [["", "2"]]
    assert "no stored value as blank cells: D1, E1. " in caplog.text


@pytest.mark.parametrize(
    ("before", "repeated", "times", "after", "cause"),
    [
        ('<row r="2000000000">', "<c/>", 1, "</row>", "past Excel's last"),
        ("<row><c><v>", "a", 21_000_000, "</v></c></row>", "a cell is over"),
        ("", "<row>" + " " * 1000 + "</row>", 21_000, "", "unpacks to over 20 MB"),
        ("<row>", "<c/>", 20_000, "</row>", "a row of over"),
    ],
    ids=["row", "cell", "size", "width"],
)
def test_a_small_workbook_cannot_fill_the_memory(tmp_path, before, repeated, times, after, cause):
    with pytest.raises(DactyloError, match=cause):
        opened(with_sheet(tmp_path / "t.xlsx", before + repeated * times + after))


def test_nor_can_its_merged_ranges(tmp_path):
    merged = '<mergeCells><mergeCell ref="XFD1:XFD2000"/></mergeCells>'
    with pytest.raises(DactyloError, match="merged ranges"):
        opened(with_sheet(tmp_path / "t.xlsx", "<row><c><v>1</v></c></row>" * 2000, merged))
