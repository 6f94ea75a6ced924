"""What a workbook's sheets hold: which have rows, and the marks that openpyxl leaves out."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from defusedxml.ElementTree import fromstring, iterparse
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

from splitgate.tables._columns import ID_NAME
from splitgate.tables._header import Row, filled, find_start, is_value, named_cells
from splitgate.tables._input import ReadOptions
from splitgate.tables._spelling import gist
from splitgate.tables._storage import fits_a_float

_ABOUT = re.compile(
    r"(?i)^(about|read ?me|notes? on)\b|\b(notes?|read ?me|about|info(rmation)?|legend|dictionary"
    r"|codebook|summary|meta(data)?|instructions|guidelines|cover|contents|description"
    r"|documentation|help|changelog|licen[cs]e)[\W\d]*$"
)
_FEW_ROWS = 2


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
