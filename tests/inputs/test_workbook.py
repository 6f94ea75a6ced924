import datetime as dt
import re
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from splitgate import InputError, audit, init
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input

SHEET = "xl/worksheets/sheet1.xml"


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return book


def edit(pattern, new):
    with zipfile.ZipFile("a.xlsx") as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    members[SHEET], count = re.subn(pattern, new, members[SHEET])
    assert count
    with zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)


def read(name="a.xlsx", **options):
    return read_input("train", name, ReadOptions(header=None, **options))


@pytest.mark.parametrize("other", ["b.csv", "b.parquet"])
def test_a_workbook_matches_the_same_frame_in_another_format(other):
    frame = pd.DataFrame(
        {
            "text": ["007", "two\nlines"],
            "n": [1.0, 0.1],
            "ok": [True, False],
            "day": pd.to_datetime(["2025-03-04", "2025-03-05"]),
            "at": pd.to_datetime(["2025-03-04 00:00", "2025-03-05 12:30"]),
        }
    )
    frame.to_excel("a.xlsx", index=False)
    frame.to_csv("b.csv", index=False), frame.to_parquet("b.parquet")
    assert audit("a.xlsx", other, key=list(frame)).matched_test_rows == 2


def test_a_sheet_reads_as_it_is_shown(tiny_pieces):
    tiny_pieces(1)
    rows = [["Sales"], [], [None, "id", "text", "day"], [None, 7, "a_x000D_b", dt.date(2025, 3, 4)]]
    book = workbook(only=[*rows, [], [None, 8.0], [None, 9, "c", None, "aside"]])
    book["only"]["B4"].number_format = "000"
    book.save("a.xlsx")
    found = read(Path("a.xlsx").rename("no extension"))
    assert found.table.load().to_pydict() == {
        "id": ["007", "8", "9"],
        "text": ["a\rb", None, "c"],
        "day": ["2025-03-04", None, None],
        "Unnamed: 4": [None, None, "aside"],
    }
    how = {"format": "xlsx", "sheet": "only", "header": True, "starts_at": 3, "empty_rows": 1}
    assert (found.read_as, len(found.notes)) == ((how,), 2)


def test_the_sheet_with_the_named_columns_is_read_and_the_choice_is_said():
    workbook(
        about=[["column", "meaning"], ["question", "What was asked."]],
        empty=[],
        rows=[["question"], ["why"]],
    )
    found = read(names=("question",))
    assert found.table.load().to_pydict() == {"question": ["why"]}
    assert "only the sheet 'rows', of 2" in found.notes[0]


@pytest.mark.parametrize(
    "more",
    [
        [["text", "n"], ["Is it late?", 3]],
        [["N", "Text"], [3, "Is it late?"]],
        [["Is it late?", 3]],
    ],
    ids=["same header", "respelled header", "no header"],
)
@pytest.mark.parametrize("state", ["visible", "hidden"])
def test_a_second_sheet_that_may_hold_rows_is_read_or_refused(write, more, state):
    book = workbook(first=[["text", "n"], ["Where is it?", 1], ["It came today.", 2]], more=more)
    book["more"].sheet_state = state
    book.save("a.xlsx")
    test = write("b.csv", "text,n\nIs it late?,3\n")
    with pytest.raises(InputError, match=r"'first', 'more' may all hold rows.*#\*"):
        audit("a.xlsx", test, key="text")
    assert [(m.test, m.train) for m in audit("a.xlsx#*", test, key="text").matches] == [(0, 2)]


@pytest.mark.parametrize("title", ["March", "Help desk"])
def test_a_sheet_with_the_text_under_another_name_is_no_lookup(title):
    first = [["text", "label"], ["Where is it?", "a"], ["It came today.", "b"]]
    more = [["n", "sentence", "label"], *([n, f"Is {n} late?", "ab"[n % 2]] for n in range(4))]
    workbook(first=first, **{title: more}).save("a.xlsx")
    with pytest.raises(InputError, match="may all hold rows"):
        read(names=("text",))
    workbook(first=first, **{title: more[:3]}).save("a.xlsx")
    assert len(read(names=("text",)).table) == 2


def test_a_merged_cell_gives_its_value_to_every_row_that_it_spans():
    rows = [["ann", "a"], [None, "b"], [None, "c"], [None, "d"], ["bo", "e"], [None, "f"]]
    book = workbook(s=[["who", "text"], *rows])
    book["s"].merge_cells("A2:A4"), book["s"].merge_cells("A6:A7")
    book.save("a.xlsx")
    assert read().table.load()["who"].to_pylist() == ["ann", "ann", "ann", None, "bo", "bo"]


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_a_text_that_was_saved_as_a_formula_is_refused(engine):
    pd.DataFrame({"text": ["fine", "=) thanks"]}).to_excel("a.xlsx", index=False, engine=engine)
    with pytest.raises(InputError, match=r"row 3 has a formula .* starts with ="):
        read()


def test_a_text_that_starts_with_an_equals_sign_is_kept():
    as_text = {"options": {"strings_to_formulas": False}}
    frame = pd.DataFrame({"text": ["=1+1"]})
    frame.to_excel("a.xlsx", index=False, engine="xlsxwriter", engine_kwargs=as_text)
    assert read().table.load()["text"].to_pylist() == ["=1+1"]


def test_two_sheets_of_one_workbook_are_two_splits():
    workbook(Test=[["text"], ["b"]], train=[["text"], ["a"], ["b"]])
    result = audit("a.xlsx#train", "*.xlsx#test")
    assert [(m.test, m.train) for m in result.matches] == [(0, 1)]
    assert [(f.path, f.read_as["sheet"]) for f in result.files] == [
        ("a.xlsx#train", "train"),
        ("a.xlsx#test", "Test"),
    ]
    assert not result.notes
    assert init("a.xlsx#Test", "a.xlsx#train").data["train"] == "a.xlsx#train"


def test_a_sheet_that_is_not_there_is_refused(write):
    workbook(one=[["text"], ["a"]], two=[])
    write("b.xlsx", "text\na\n")
    for name, cause in {
        "a.xlsx#three": "there is no sheet 'three'; name one of 'one', 'two'",
        "a.xlsx#two": "the sheet is empty",
        "b.xlsx#one": "is no .xlsx workbook",
    }.items():
        with pytest.raises(InputError, match=f"^{name}: {cause}"):
            read(name)
    assert len(read(write("a.xlsx#two", "text\na\nb\n")).table) == 2


def test_a_wrong_stated_size_cuts_no_row_off():
    workbook(s=[["text"], ["a"], ["b"]])
    edit('<dimension ref="[^"]*"', '<dimension ref="A1:A2"')
    assert len(read().table) == 2


def test_a_formula_is_its_result_and_is_refused_without_one():
    workbook(s=[["text", "n"], ["a", 1], ["b", "=1+1"]])
    with pytest.raises(InputError, match=r"^a\.xlsx: row 3 has a formula that was never"):
        read()
    edit(r"</f><v ?(/>|></v>)", "</f><v>2</v>")
    assert read().table.load()["n"].to_pylist() == ["1", "2"]


@pytest.mark.parametrize(
    ("pattern", "new", "cause"),
    [
        ("^", '<!DOCTYPE x [<!ENTITY a "aaaa">]>', "not readable as an .xlsx"),
        ("</sheetData>.*", "", "not readable as an .xlsx"),
        ("</sheetData>", lambda end: " " * 99_000_000 + end[0], "expands to over 250 times"),
        ('<row r="2"', '<row r="999999999999"', "over the limit on rows"),
        ("</sheetData>", '<row><c r="XFD3"/></row>' * 999 + "</sheetData>", "on empty cells"),
    ],
    ids=["entity", "cut", "bomb", "far row", "far cells"],
)
def test_a_hostile_or_broken_workbook_is_refused(monkeypatch, pattern, new, cause):
    monkeypatch.setattr("splitgate.inputs.workbook._MOST_ROWS", 2000)
    workbook(s=[["text"], ["a"]])
    edit(pattern, new)
    with pytest.raises(InputError, match=f"^a.xlsx: .*{cause}"):
        read()
