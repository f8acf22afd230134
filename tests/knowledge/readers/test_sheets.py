from datetime import date, datetime, time

import pytest
from openpyxl.styles import Font

from cag_serve.knowledge import readers
from cag_serve.text.files import Unreadable
from tests.knowledge.readers.files import edited, lines, saved, sheet_of

SHEET = "xl/worksheets/sheet1.xml"
BIKES = [["Bike", "Daily"], ["City", 16], ["Cargo", 47]]
BOATS = [["Boat", "Hourly"], ["Canoe", 19], ["Dinghy", 34]]
YEARS = [
    ["Depot", 2025, None, 2026, None],
    [None, "Orders", "Returns", "Orders", "Returns"],
    ["Ayr", 1, 2, 3, 4],
    ["Ely", 5, 6, 7, 8],
]


def read(sheet):
    return lines("a.xlsx", saved(sheet.parent))[1:]


@pytest.mark.parametrize(
    "value, format, shown",
    [
        (0.125, "0.0%", "12.5%"),
        (0.125, "0%", "13%"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (1234.5, "£#,##0.00", "£1,234.50"),
        (3.5, "#,##0.00\\ [$€-407]", "3.50 €"),
        (3, "[$CHF] 0.00", "CHF 3.00"),
        (3, "0.00 kr", "3.00 kr"),
        (3, "0.0 m", "3.0 m"),
        (3, '"$"#,##0.00_);("$"#,##0.00)', "$3.00"),
        (datetime(2026, 3, 4, 17, 5), "yyyy-mm-ddThh:mm", "2026-03-04T17:05"),
        (-5, "#,##0;(#,##0)", "(5)"),
        (123, "00000", "00123"),
        (0.1 + 0.2, "General", "0.3"),
        (date(2026, 3, 4), "mm-dd-yy", "2026-03-04"),
        (date(2026, 3, 4), "[$-409]mmmm\\ d\\,\\ yyyy;@", "March 4, 2026"),
        (date(2026, 3, 4), "dd/mm/yyyy", "04/03/2026 (2026-03-04)"),
        (date(2026, 3, 4), 'yyyy"年"m"月"d"日"', "2026年3月4日"),
        (date(2026, 3, 1), "mmm-yy", "Mar-26"),
        (datetime(2026, 3, 4, 17, 5), "yyyy-mm-dd hh:mm", "2026-03-04 17:05"),
        (time(17, 5), "h:mm AM/PM", "5:05 PM"),
    ],
)
def test_a_value_reads_as_it_is_displayed(value, format, shown):
    sheet = sheet_of([[value]])
    sheet["A1"].number_format = format
    assert read(sheet) == [f"- {shown}"]


@pytest.mark.parametrize("merged", [(), ("A1:A2", "B1:C1", "D1:E1")])
def test_two_header_rows_name_a_column_together(merged):
    expected = "- Depot: Ayr; 2025 Orders: 1; 2025 Returns: 2; 2026 Orders: 3; 2026 Returns: 4"
    assert read(sheet_of(YEARS, merged))[0] == expected


@pytest.mark.parametrize(
    "header, expected",
    [
        ("Name,Price,Days\n,$,", "- Name: x; Price $: 1; Days: 2"),
        ("# From: us\nName,Price,Days", "- Name: x; Price: 1; Days: 2"),
        ("Name,Price,Days\nTrial,free,none", "- Name: x; Price: 1; Days: 2"),
    ],
)
def test_only_names_and_units_join_a_header(header, expected):
    assert expected in lines("a.csv", f"{header}\nx,1,2\ny,3,4")


def test_merged_cells_hold_for_each_row_that_they_cover():
    rows = [["Driver", "Village"], ["North"], ["Ada", "Ayr"], [None, "Ely"]]
    assert read(sheet_of(rows, ["A2:B2", "A3:A4"]))[-1] == "- (North) Driver: Ada; Village: Ely"


def test_a_header_may_leave_its_corner_empty():
    rows = [[None, "Free", "Team"], ["Seats", 1, 10], ["Projects", 3, 50]]
    assert read(sheet_of(rows))[0] == "- Seats; Free: 1; Team: 10"


def test_labels_beside_their_values_are_no_header():
    assert read(sheet_of([["Deposit", 50], ["Fee", 5]])) == ["- Deposit; 50", "- Fee; 5"]


@pytest.mark.parametrize(
    "rows, title",
    [
        ([*BIKES, [], *BOATS], ""),
        ([["Land"], *BIKES, [], ["Water"], [], *BOATS], "(Water) "),
        ([[*bike, None, *boat] for bike, boat in zip(BIKES, BOATS)], ""),
    ],
)
def test_each_table_on_a_sheet_has_its_own_header(rows, title):
    assert f"- {title}Boat: Canoe; Hourly: 19" in read(sheet_of(rows))


@pytest.mark.parametrize("gap", [[], [[]]])
def test_a_bold_header_starts_another_table(gap):
    sheet = sheet_of([*BIKES, *gap, *BOATS])
    for cell in sheet[4 + len(gap)]:
        cell.font = Font(bold=True)
    assert "- Boat: Canoe; Hourly: 19" in read(sheet)


def test_empty_rows_and_columns_may_only_space_one_table_out():
    rows = [["Bike", "Size", None, "Day", "Week"], [], ["City", "M", None, 1, 2], []]
    rows += [["Cargo", "L", None, 3, 4], ["Tandem", "L", None, 5, 6]]
    assert read(sheet_of(rows))[1] == "- Bike: Cargo; Size: L; Day: 3; Week: 4"


def test_a_csv_file_may_hold_two_tables():
    assert lines("a.csv", "Bike,Daily\nCity,16\n\nBoat,Hourly\nCanoe,19") == [
        "- Bike: City; Daily: 16",
        "- Boat: Canoe; Hourly: 19",
    ]


def test_a_link_keeps_its_address():
    sheet = sheet_of([["the form"]])
    sheet["A1"].hyperlink = "https://example.com/form"
    assert read(sheet) == ["- [the form](https://example.com/form)"]


def test_a_flat_row_and_a_blank_format_hide_their_cells():
    sheet = sheet_of([["shown"], ["secret"], ["secret"]])
    sheet["A3"].number_format = ";;;"
    data = edited(saved(sheet.parent), SHEET, b'<row r="2"', b'<row r="2" ht="0"')
    assert lines("a.xlsx", data)[1:] == ["- shown"]


def test_a_stray_cell_and_a_vast_merge_fill_nothing():
    sheet = sheet_of([["Hire"], *BIKES], ["A1:B1"])
    sheet["XFD1048576"] = "stray"
    data = edited(saved(sheet.parent), SHEET, b"A1:B1", b"XFD1048576:XFD1048576")
    assert lines("a.xlsx", data)[-2:] == ["- Bike: Cargo; Daily: 47", "- stray"]


def test_a_small_file_may_not_repeat_a_long_name_without_end():
    with pytest.raises(Unreadable, match="expands"):
        lines("a.csv", "x" * 50_000 + ",y,z\n" + "1,2,3\n" * 200)


@pytest.mark.parametrize("stored", [b"", b"<v>0</v>"])
def test_a_formula_that_was_never_calculated_has_no_value(stored):
    data = edited(saved(sheet_of([["=1+1"]]).parent), SHEET, b"<v></v>", stored)
    assert lines("a.xlsx", data)[1:] == ["- (a formula with no saved result)"]


def test_a_calculated_zero_is_a_value():
    data = edited(saved(sheet_of([["=1-1"]]).parent), SHEET, b"<v></v>", b"<v>0</v>")
    data = edited(data, "xl/workbook.xml", b' fullCalcOnLoad="1"', b"")
    assert lines("a.xlsx", data)[1:] == ["- 0"]


@pytest.mark.parametrize(
    "value, font, shown", [(30, Font(strike=True), "~~30~~"), ("ü", Font(name="Wingdings"), "✓")]
)
def test_a_font_may_strike_a_value_or_draw_a_sign(value, font, shown):
    sheet = sheet_of([[value]])
    sheet["A1"].font = font
    assert read(sheet) == [f"- {shown}"]


def test_a_content_type_may_name_the_encoding():
    content = readers.read("Town,Fee\nŁeba,4".encode("cp1250"), "a", 'text/csv; charset="cp1250"')
    assert content.markdown == "- Town: Łeba; Fee: 4"
