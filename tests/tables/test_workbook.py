"""XlsxWriter writes the same XML as Excel: shared strings, serial dates, and each formula with its last value."""

from datetime import datetime, timedelta
from pathlib import Path

import pytest
from xlsxwriter import Workbook

from jevtime import InputError, open_run
from jevtime.cases.guess import guess_tables
from jevtime.importing.arm import import_log
from tests.support.cases import load, shown

TABLE = [["id", "state", "label"], [1, "Café\r\nlate", "allow"], [2, 0.1 + 0.2, "deny"]]
CLEAN = [("1", "Café\nlate", "allow"), ("2", "0.3", "deny")]


def add_sheet(book, name, rows, top=0, left=0):
    sheet = book.add_worksheet(name)
    for number, row in enumerate(rows):
        sheet.write_row(top + number, left, row)
    return sheet


def test_titles_margins_formulas_and_formatted_empty_rows_make_no_difference():
    with Workbook("a.xlsx") as book:
        sheet = add_sheet(book, "Cases", TABLE, top=4, left=2)
        sheet.merge_range("C2:E2", "Cases for March")
        sheet.write_row("C3", ["Saved by:", "the team"])
        sheet.write_formula("C7", "=C6+1", value=2)
        sheet.write_formula("E7", '=LOWER("DENY")', value="deny")
        for row in range(7, 300):
            sheet.write_row(row, 2, [None] * 3, book.add_format({"border": 1}))
        sheet.write_formula("E8", '=IF(TRUE,"","")', value="")
    assert shown(load("a.xlsx", id="id")) == CLEAN
    assert guess_tables(Path("a.xlsx"))[0]["cases"] == {"file": "a.xlsx", "id": "id", "state": "state"}


def test_the_sheet_with_the_columns_is_read_and_two_such_are_asked_about():
    with Workbook("a.xlsx") as book:
        add_sheet(book, "Read me", [["About these cases"], ["They are made up."]])
        add_sheet(book, "Counts", [["label", "count"], ["allow", 1]])
        add_sheet(book, "Cases", TABLE)
        add_sheet(book, "Old", TABLE[:2]).hide()
        book.add_worksheet("Empty")
    assert shown(load("a.xlsx", id="id")) == CLEAN
    assert guess_tables(Path("a.xlsx"))[0]["cases"]["state"] == "state"
    with Workbook("b.xlsx") as book:
        add_sheet(book, "Train", TABLE[:2])
        add_sheet(book, "Test set", TABLE)
    with pytest.raises(InputError, match="'Train', 'Test set' each hold a table; name one, as in 'b.xlsx#Train'"):
        load("b.xlsx")
    assert shown(load("b.xlsx#Test set", id="id")) == CLEAN
    with pytest.raises(InputError, match="no sheet 'Test'"):
        load("b.xlsx#Test")


def test_a_merged_cell_belongs_to_each_of_its_rows_and_a_failed_lookup_is_no_gold():
    with Workbook("a.xlsx") as book:
        sheet = add_sheet(book, "Cases", [["q", "a", "label"], [None, "x", "allow"], [None, True]], top=1, left=1)
        sheet.merge_range("B3:B4", "Why?")
        sheet.write_formula("D4", "=NA()", value="#N/A")
    assert shown(load("a.xlsx", state=["q", "a"])) == [
        ("1", {"q": "Why?", "a": "x"}, "allow"),
        ("2", {"q": "Why?", "a": "true"}, None),
    ]


def test_a_mistake_is_placed_by_the_row_that_excel_shows():
    with Workbook("a.xlsx") as book:
        add_sheet(book, "Cases", [*TABLE, [3, "c", "block"]], top=150)
    with pytest.raises(InputError, match="row 154 of 'Cases': the gold label 'block'"):
        load("a.xlsx")


def test_a_log_with_dates():
    midnight = datetime(2027, 1, 2)
    rows = [[midnight, 1234.5, 200, 0.9], [midnight + timedelta(seconds=2.5), 500, 429, None]]
    with Workbook("log.xlsx", {"default_date_format": "dd/mm/yyyy hh:mm:ss"}) as book:
        add_sheet(book, "Log", [["began", "ms", "status", "sure"], *rows])
    import_log(Path("log.xlsx"), Path("run"), {"start": "began", "latency": "ms"}, "x", None)
    arm = open_run("run").summary()["arms"]["x"]
    assert (arm["reasons"], arm["latency_ms"]["compliant"]["median"]) == ({"http_429": 1}, 1234.5)
    assert arm["scopes_s"]["loop"] == pytest.approx(3)


@pytest.mark.parametrize("is_repeated", [False, True])
def test_the_size_limit_holds_for_the_unpacked_text(monkeypatch, is_repeated):
    monkeypatch.setattr("jevtime.tables.workbook.MAX_FILE_BYTES", 2**20)
    texts = [str(0 if is_repeated else n) + "x" * 30_000 for n in range(40)]
    with Workbook("a.xlsx") as book:
        add_sheet(book, "Cases", [["state", "label"], *([text, "allow"] for text in texts)])
    with pytest.raises(InputError, match="unpacked, the file is over the limit of 1 MiB"):
        load("a.xlsx")


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576", "A1048576", "XFD900"])
def test_a_stray_cell_far_from_the_table_is_named_before_it_fills_the_memory(cell):
    with Workbook("a.xlsx") as book:
        add_sheet(book, "Cases", TABLE).write(cell, "x")
    with pytest.raises(InputError, match=f"reaches to {cell}.*delete the stray cells"):
        load("a.xlsx")


def test_a_far_cell_that_is_only_formatted_does_no_harm():
    with Workbook("a.xlsx") as book:
        add_sheet(book, "Cases", TABLE).write("Z1048576", None, book.add_format({"border": 1}))
    assert shown(load("a.xlsx", id="id")) == CLEAN
