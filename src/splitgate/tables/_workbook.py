"""Read one sheet of an .xlsx workbook, with its cells spelled as a CSV file would have them."""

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
from splitgate.tables._files import FoundFile
from splitgate.tables._grid import Grid, Record, sample_of
from splitgate.tables._header import find_start, named_cells
from splitgate.tables._input import Parsed, ReadOptions
from splitgate.tables._limits import require_modest_expansion

Cells = tuple[Any, ...]

_MOST_ROWS = 2**20  # Excel's own limit
_FREE_CELLS, _CELLS_PER_BYTE = 1_000_000, 20
_MOST_BYTES = 2 * 10**9  # its strings are held in memory
_AS_CSV = "save the sheet as CSV"


def read_workbook(file: FoundFile, options: ReadOptions) -> Parsed:
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # some of them quote cells
        try:
            return _Workbook(file, stack).read(file.sheet, options)
        except (SplitgateError, MemoryError):
            raise
        except Exception:  # openpyxl lets out the errors of zip, XML and its own checks
            raise InputError(
                f"{file.shown}: is not readable as an .xlsx workbook; unpack it if it is a zip "
                "archive, or else save it again"
            ) from None


class _Workbook:
    def __init__(self, file: FoundFile, stack: ExitStack) -> None:
        self.path, self.shown, self.stack = file.path, file.shown, stack
        self.size = file.path.stat().st_size
        with zipfile.ZipFile(file.path) as archive:  # it never gives more than a stated size
            expanded = sum(member.file_size for member in archive.infolist())
        require_modest_expansion(expanded, self.size, self.shown, _AS_CSV)
        if expanded > _MOST_BYTES:
            raise InputError(f"{self.shown}: expands to over 2 GB, which is the limit; {_AS_CSV}")
        self.book = self._open(results=False)

    def _open(self, *, results: bool) -> Any:
        source = self.stack.enter_context(self.path.open("rb"))  # a path must end in .xlsx
        book = load_workbook(source, read_only=True, data_only=results, keep_links=False)
        return self.stack.enter_context(closing(book))

    def read(self, wanted: str | None, options: ReadOptions) -> Parsed:
        """By default, the first visible sheet that names the most of the user's columns."""
        ranks = {}
        for sheet in [self._sheet(wanted)] if wanted else self.book.worksheets:
            rows = ((number, _spelled_row(cells)) for number, cells in self._rows(sheet))
            if sample := sample_of(rows, self.shown):
                # Only the header counts: a sheet that explains the columns has their names too.
                top = [row for _, row in sample]
                named = named_cells(top[find_start(top, options).row], options)
                ranks[sheet.title] = (sheet.sheet_state == "visible", named)
        if not ranks:
            raise InputError(f"{self.shown}: the {'sheet' if wanted else 'workbook'} is empty")
        title, grid = max(ranks, key=ranks.__getitem__), Grid(self.shown, "row", None)
        parsed = grid.read(self._records(title), options, {"format": "xlsx", "sheet": title})
        if len(ranks) == 1:
            return parsed
        note = (
            f"{self.shown}: read only the sheet '{title}', of {len(ranks)} that hold cells; "
            f"to choose one, add its name to the path, as in {self.path.name}#{title}"
        )
        return replace(parsed, notes=(note, *parsed.notes))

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
        results = self._results(title)
        for number, cells in self._rows(self.book[title]):
            if formulas := [place for place, cell in enumerate(cells) if cell.data_type == "f"]:
                cells = next(row for n, row in results if n == number)
            if any(cells[n].value is None and cells[n].data_type == "n" for n in formulas):
                raise InputError(
                    f"{self.shown}: row {number} has a formula that was never worked out; open "
                    "the workbook in a spreadsheet program and save it"
                )
            yield number, _spelled_row(cells)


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
