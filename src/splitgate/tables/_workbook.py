"""Read an .xlsx workbook, with its cells spelled as a CSV file would have them."""

from __future__ import annotations

import datetime as dt
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from splitgate._errors import InputError, SplitgateError
from splitgate.tables._doubts import open_doubt
from splitgate.tables._files import FoundFile
from splitgate.tables._grid import Grid, Record, sample_of
from splitgate.tables._input import Parsed, ReadOptions
from splitgate.tables._limits import require_modest_expansion
from splitgate.tables._sheets import Sheet, read_marks
from splitgate.tables._spelling import name_alike
from splitgate.tables._stack import stack

Cells = tuple[Any, ...]

_MOST_ROWS = 2**20  # Excel's own limit
_FREE_CELLS, _CELLS_PER_BYTE = 1_000_000, 20
_MOST_BYTES = 2 * 10**9  # its strings are held in memory
_AS_CSV = "save the sheet as CSV"


def read_workbook(file: FoundFile, options: ReadOptions) -> Parsed:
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
