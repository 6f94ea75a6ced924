"""Read an .xlsx workbook, with its cells spelled as a CSV file would have them."""

from __future__ import annotations

import datetime as dt
import posixpath
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from defusedxml.ElementTree import fromstring, iterparse
from openpyxl import load_workbook
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape

from splitgate.errors import InputError, SplitgateError
from splitgate.inputs.columns import ID_NAME
from splitgate.inputs.doubts import open_doubt
from splitgate.inputs.files import FoundFile, Request
from splitgate.inputs.grid import (
    Grid,
    Record,
    Row,
    filled,
    find_start,
    is_value,
    named_cells,
    sample_of,
)
from splitgate.inputs.input import Parsed, ReadOptions, require_modest_expansion
from splitgate.inputs.spelling import gist, name_alike
from splitgate.inputs.stack import stack
from splitgate.inputs.storage import fits_a_float

Cells = tuple[Any, ...]

_ABOUT = re.compile(
    r"(?i)^(about|read ?me|notes? on)\b|\b(notes?|read ?me|about|info(rmation)?|legend|dictionary"
    r"|codebook|summary|meta(data)?|instructions|guidelines|cover|contents|description"
    r"|documentation|help|changelog|licen[cs]e)[\W\d]*$"
)
_FEW_ROWS = 2
_MOST_ROWS = 2**20  # Excel's own limit
_FREE_CELLS, _CELLS_PER_BYTE = 1_000_000, 20
_MOST_BYTES = 2 * 10**9  # its strings are held in memory
_AS_CSV = "save the sheet as CSV"


@dataclass(frozen=True)
class Sheet:
    title: str
    visible: bool
    named: int  # of the user's columns, in its header
    header: Row  # empty, unless its first row is likely one
    rows: list[Row]  # its first ones
    width: int

    @classmethod
    def of(cls, title: str, visible: bool, top: list[Row], options: ReadOptions) -> Sheet:
        start = find_start(top, options)
        first, headed = top[start.row], start.header and start.likely
        names = [gist(cell) for cell in first if headed]
        rows = [row for row in top[start.row + headed :] if filled(row)]
        # Only the header counts: a sheet that explains the columns has their names too.
        return cls(title, visible, named_cells(first, options), names, rows, max(map(len, top)))

    @property
    def names(self) -> set[str]:
        return set(filter(None, self.header))

    @property
    def is_about(self) -> bool:
        return bool(_ABOUT.search(self.title.replace("_", " ")))

    def rank(self) -> tuple[bool, bool, int, bool]:
        return bool(self.rows), self.visible, self.named, not self.is_about

    def may_continue(self, table: Sheet, options: ReadOptions) -> bool:
        """True unless this sheet is evidently something else, such as notes, counts or a lookup."""
        key = gist(next(iter(options.names), "text"))
        if not self.rows:
            return False
        if key in self.names or 2 * len(self.names & table.names) > len(table.names):
            return True
        alike = self.width == table.width and self._numeric() == table._numeric()
        if self.is_about:  # unless it goes on as the table does, with no header of its own
            return alike and not self.names and self.width > 1 and len(self.rows) > _FEW_ROWS
        if alike:
            return True
        if self.names and table.named:
            return self._longest() * 2 > table._longest() > 0 and not self._looks_up(table)
        return len(self.rows) > _FEW_ROWS

    def _looks_up(self, table: Sheet) -> bool:
        """Whether it has one row for each value of the table's columns, other than an id."""
        shared = {name for name in self.names & table.names if not ID_NAME.fullmatch(name)}
        columns = zip(self.header, self._columns(), strict=False)
        return bool(shared) and all(len(set(c)) == len(c) for name, c in columns if name in shared)

    def _columns(self) -> list[Row]:
        return [
            [cell for row in self.rows for cell in row[n : n + 1] if cell]
            for n in range(self.width)
        ]

    def _numeric(self) -> list[bool]:
        return [2 * sum(map(is_value, cells)) > len(cells) for cells in self._columns()]

    def _longest(self) -> float:
        """The mean number of spaces in the cells of its wordiest column."""
        return max(sum(cell.count(" ") for cell in cells) for cells in self._columns()) / len(
            self.rows
        )


class Marks(NamedTuple):
    uncalculated: bool  # its writer asks for the formulas to be worked out, and so has not
    merged: dict[int, list[tuple[int, int]]]  # by first row: the last row, and the cell's place
    long_numbers: dict[int, list[tuple[int, str]]]  # by row: the place, and digits past a float's


def read_marks(path: Path, title: str) -> Marks:
    with ZipFile(path) as archive:
        main = next(part for _, kind, part in _links(archive, "") if kind == "officeDocument")
        book = fromstring(archive.read(main))
        sheet = next(s for s in book.iterfind("{*}sheets/{*}sheet") if s.get("name") == title)
        link = next(value for name, value in sheet.items() if name.endswith("}id"))
        asked = (c.get("fullCalcOnLoad") in ("1", "true") for c in book.iterfind("{*}calcPr"))
        marks, row = Marks(any(asked), defaultdict(list), defaultdict(list)), 0
        with archive.open(next(part for id, _, part in _links(archive, main) if id == link)) as xml:
            for _, element in iterparse(xml):
                if element.tag.endswith("}row"):
                    row, column = int(float(element.get("r", row + 1))), 0
                    for cell in element:
                        column = coordinate_to_tuple(at)[1] if (at := cell.get("r")) else column + 1
                        digits = cell.get("t", "n") == "n" and cell.findtext("{*}v")
                        if digits and not digits.isdecimal() and not fits_a_float(digits):
                            marks.long_numbers[row].append((column - 1, digits))
                    element.clear()
                elif element.tag.endswith("}mergeCell"):
                    left, top, _, bottom = range_boundaries(element.get("ref"))
                    if left and top and bottom > top:
                        marks.merged[top].append((bottom, left - 1))
    return marks


def _links(archive: ZipFile, part: str) -> list[tuple[str, str, str]]:
    """The id, the kind and the path of each part that `part` refers to."""
    folder, name = posixpath.split(part)
    return [
        (
            link.get("Id"),
            posixpath.basename(link.get("Type")),
            posixpath.normpath(posixpath.join("/", folder, link.get("Target"))).lstrip("/"),
        )
        for link in fromstring(archive.read(posixpath.join(folder, "_rels", f"{name}.rels")))
    ]


def read_workbook(request: Request) -> Parsed:
    file, options = request.file, request.options
    with ExitStack() as opened, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # some of them quote cells
        try:
            return _Workbook(file, opened).read(file.sheet, options)
        except (SplitgateError, MemoryError):
            raise
        except Exception:  # openpyxl lets out the errors of zip, XML and its own checks
            raise InputError(
                f"{file.shown}: is not readable as an .xlsx workbook; unpack it if it is a zip "
                "archive, or else save it again"
            ) from None


class _Workbook:
    def __init__(self, file: FoundFile, opened: ExitStack) -> None:
        self.path, self.shown, self.opened = file.path, file.shown, opened
        self.size = file.path.stat().st_size
        with zipfile.ZipFile(file.path) as archive:  # it never gives more than a stated size
            expanded = sum(member.file_size for member in archive.infolist())
        require_modest_expansion(expanded, self.size, self.shown, _AS_CSV)
        if expanded > _MOST_BYTES:
            raise InputError(f"{self.shown}: expands to over 2 GB, which is the limit; {_AS_CSV}")
        self.book = self._open(results=False)

    def _open(self, *, results: bool) -> Any:
        source = self.opened.enter_context(self.path.open("rb"))  # a path must end in .xlsx
        book = load_workbook(source, read_only=True, data_only=results, keep_links=False)
        return self.opened.enter_context(closing(book))

    def read(self, wanted: str | None, options: ReadOptions) -> Parsed:
        """By default the sheet that names the most of the user's columns, if no other has rows."""
        sheets = []
        for sheet in [self._sheet(wanted)] if wanted and wanted != "*" else self.book.worksheets:
            rows = ((number, _spelled_row(cells)) for number, cells in self._rows(sheet))
            if top := [row for _, row in sample_of(rows, self.shown)]:
                sheets.append(Sheet.of(sheet.title, sheet.sheet_state == "visible", top, options))
        if not sheets:
            raise InputError(f"{self.shown}: the {'sheet' if wanted else 'workbook'} is empty")
        chosen = max(sheets, key=Sheet.rank)
        titles = [s.title for s in sheets if s is chosen or s.may_continue(chosen, options)]
        if len(titles) > 1 and not wanted:
            raise InputError(
                f"{self.shown}: the sheets {', '.join(map(repr, titles))} may all hold rows; add "
                f"one's name to the path, as in {self.path.name}#{chosen.title}, or #* for all"
            )
        parsed = self._joined([self._table(title, options) for title in titles], titles, options)
        if len(sheets) == len(titles):
            return parsed
        note = (
            f"{self.shown}: read only the sheet {', '.join(map(repr, titles))}, of {len(sheets)} "
            "that hold cells, since the others hold no rows like its own"
        )
        return replace(parsed, notes=(note, *parsed.notes))

    def _table(self, title: str, options: ReadOptions) -> Parsed:
        grid = Grid(self.shown, "row", None)
        return grid.read(self._records(title), options, {"format": "xlsx", "sheet": title})

    def _joined(self, parts: list[Parsed], titles: list[str], options: ReadOptions) -> Parsed:
        if len(parts) == 1:
            return parts[0]
        parts = name_alike(parts, [f"{self.shown} ('{title}')" for title in titles], options.names)
        for part, title in zip(parts, titles, strict=True):
            if part.table.columns.keys() != parts[0].table.columns.keys():
                raise InputError(
                    f"{self.shown}: the sheets '{titles[0]}' and '{title}' have different "
                    "columns; give them the same header, or name one sheet"
                )
        return replace(
            next((part for part in parts if not part.headerless), parts[0]),
            table=stack([part.table for part in parts])[0],
            read_as={
                "format": "xlsx",
                "sheet": "*",
                "header": not all(p.headerless for p in parts),
            },
            notes=tuple(note for part in parts for note in part.notes),
            doubt=open_doubt(parts),
        )

    def _sheet(self, wanted: str) -> Any:
        for sheet in self.book.worksheets:
            if sheet.title.casefold() == wanted.casefold():  # as Excel tells sheets apart
                return sheet
        titles = ", ".join(f"'{sheet.title}'" for sheet in self.book.worksheets)
        raise InputError(f"{self.shown}: there is no sheet '{wanted}'; name one of {titles}")

    def _rows(self, sheet: Any) -> Iterator[tuple[int, Cells]]:
        sheet.reset_dimensions()  # some writers state too small a size, which would cut rows off
        cells = 0
        for number, row in enumerate(sheet.iter_rows(), start=1):
            cells += len(row)  # with the empty ones before its last, which cost a file nothing
            if number > _MOST_ROWS or cells > _FREE_CELLS + _CELLS_PER_BYTE * self.size:
                raise InputError(
                    f"{self.shown}: a sheet is over the limit on rows, or on empty cells; delete "
                    f"the cells far from its table, or {_AS_CSV}"
                )
            yield number, row

    def _results(self, title: str) -> Iterator[tuple[int, Cells]]:
        """openpyxl gives formulas or their results. This opens nothing until it is asked."""
        yield from self._rows(self._open(results=True)[title])

    def _records(self, title: str) -> Iterator[Record]:
        results, marks = self._results(title), read_marks(self.path, title)
        spans: list[tuple[int, int, str]] = []  # each merged cell's last row, place and value
        for number, cells in self._rows(self.book[title]):
            if formulas := [place for place, cell in enumerate(cells) if cell.data_type == "f"]:
                cells = next(row for n, row in results if n == number)
            if any(_is_no_result(cells[place], marks.uncalculated) for place in formulas):
                raise InputError(
                    f"{self.shown}: row {number} has a formula that was never worked out; open "
                    "the workbook in a spreadsheet program and save it, or if it is a text that "
                    "starts with =, write it as text (XlsxWriter: strings_to_formulas) or as CSV"
                )
            row = _spelled_row(cells)
            for place, digits in marks.long_numbers.get(number, ()):
                row[place] = digits if cells[place].data_type == "n" else row[place]
            spans = [span for span in spans if span[0] >= number]
            for _, place, value in spans:
                row += [""] * (place + 1 - len(row))
                row[place] = row[place] or value
            merged = marks.merged.get(number, ())
            spans += ((end, place, row[place]) for end, place in merged if any(row[place:][:1]))
            yield number, row


def _is_no_result(cell: Any, uncalculated: bool) -> bool:
    """openpyxl saves no result, XlsxWriter saves 0, and Excel makes #NAME? of a text."""
    if cell.data_type == "n":
        return bool(cell.value is None or (uncalculated and cell.value == 0))
    is_day_zero = cell.data_type == "d" and cell.value in (dt.time(), dt.timedelta())
    return bool(cell.value == "#NAME?" or (uncalculated and is_day_zero))


def _spelled_row(cells: Cells) -> list[str]:
    row = list(map(_spelled, cells))
    while row and not row[-1]:
        row.pop()
    return row


def _spelled(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return str(unescape(value or ""))
    if isinstance(value, dt.datetime) and value.time() == dt.time():
        return str(value if "h" in cell.number_format.lower() else value.date())
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) is int and not cell.number_format.strip("0"):  # 7 that is shown as 007
        return str(value).zfill(len(cell.number_format))
    return str(value)
