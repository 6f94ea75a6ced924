"""Make a table of rows of text cells, which may have a title, a header and empty rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, repeat, zip_longest

import pyarrow as pa

from splitgate._errors import InputError
from splitgate.engine._frame import Frame
from splitgate.tables._header import Row, Start, filled, find_start, title_may_be_rows
from splitgate.tables._input import Parsed, ReadAs, ReadOptions, require_distinct
from splitgate.tables._limits import require_few_columns
from splitgate.tables._stack import stack
from splitgate.tables._text import in_batches

Record = tuple[int, Row]  # with the number that the user's editor shows for it

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 100, 4_000_000
_SETTLE_HEADER = "--header or --no-header (data.header) settles it"


def sample_of(records: Iterator[Record], shown: str) -> list[Record]:
    """Take the first records, from the first one that is not empty."""
    sample, size = [], 0
    for record in dropwhile(lambda record: not "".join(record[1]).strip(), records):
        require_few_columns(len(record[1]), shown)
        sample.append(record)
        size += sum(map(len, record[1])) + len(record[1])
        if len(sample) == _SAMPLE_ROWS or (size > _SAMPLE_CHARACTERS and len(sample) > 2):
            break
    return sample


def text_column(cells: Sequence[str | None]) -> pa.ChunkedArray:
    return pa.chunked_array([[cell or None for cell in cells]], pa.large_string())


@dataclass
class Grid:
    shown: str
    unit: str  # what the format calls a record
    ragged_fix: str | None  # None where a cell knows its column, so that no row is ragged
    empty_rows: int = 0

    def read(self, records: Iterator[Record], options: ReadOptions, read_as: ReadAs) -> Parsed:
        if not (sample := sample_of(records, self.shown)):
            raise InputError(f"{self.shown}: the file is empty")
        if not self.ragged_fix:
            width = max(len(row) for _, row in sample)
            sample = [(n, row and row + [""] * (width - len(row))) for n, row in sample]
        top = [row for _, row in sample]
        start = find_start(top, options)
        line, first = sample[start.row]
        if title_may_be_rows(top, start, options):
            raise InputError(
                f"{self.shown}: what is above {self.unit} {line} may be a title or rows; delete a "
                f"title, give rows all their cells, or use --header (data.header) if {self.unit} "
                f"{line} is the header"
            )
        rows = self._even_rows(chain(sample[start.row + start.header :], records), first, start)
        batches = in_batches(rows, lambda row: (len("".join(row)), len(row) + 1))
        pieces = [_piece(zip_longest(*batch), len(first)) for batch in batches]
        cells = stack(pieces or [_piece([()], len(first))])[0]
        table = self._named(cells, first, start)
        read_as = {**read_as, "header": start.header}
        notes = list(self._assumptions(start, line, len(table.columns)))
        if start.row:
            read_as["starts_at"] = line
        if self.empty_rows:
            read_as["empty_rows"] = self.empty_rows
        doubtful = start.header and not start.sure
        doubt = None
        if doubtful and not start.likely:
            doubt = f"{self.shown}: {self.unit} {line} may be a header or a row; {_SETTLE_HEADER}"
        return Parsed(table, read_as, frozenset(table.columns), tuple(notes), (), doubtful, doubt)

    def _assumptions(self, start: Start, line: int, width: int) -> Iterator[str]:
        first = f"{self.unit} {line}"
        if start.row:
            yield f"{self.shown}: took what is above {first} to be a title, and did not read it"
        if not start.sure and start.header:
            yield f"{self.shown}: took {first} to be a header, not a row; {_SETTLE_HEADER}"
        elif not start.sure:
            yield (
                f"{self.shown}: took {first} to be a row, not a header, and named the columns "
                f"0 to {width - 1}; {_SETTLE_HEADER}"
            )
        if self.empty_rows:
            yield f"{self.shown}: skipped {self.empty_rows} empty row(s), which get no row number"

    def _even_rows(self, records: Iterable[Record], first: Row, start: Start) -> Iterator[Row]:
        """Every row is as wide as the first one. Only empty cells may go beyond the header's."""
        named, width, blank_lines = len(first), 0, 0
        for line, row in records:
            if len(row) == width == named and not blank_lines and row[0].strip():  # most rows
                yield row
                continue
            is_lone_cell = named == len(row) == 1  # even empty, as "" is
            if not (row and (row[0].strip() or is_lone_cell or "".join(row).strip())):
                self.empty_rows += len(row) > 1
                blank_lines += len(row) < 2
                continue
            if blank_lines:  # those at the end of a file move no row
                self.empty_rows, blank_lines = self.empty_rows + blank_lines, 0
            if not width:
                width = named if filled(first[len(row) :]) else len(row)
            if self.ragged_fix and (len(row) != width or (width > named and filled(row[named:]))):
                other = "the header" if start.header and len(row) != named else "the first row"
                raise InputError(
                    f"{self.shown}: {self.unit} {line} has {len(row)} cells but {other} has "
                    f"{width if len(row) == named else named}; {self.ragged_fix}"
                )
            yield row

    def _named(self, cells: Frame, first: Row, start: Start) -> Frame:
        """Without the empty columns that a separator at the end of every line makes."""
        columns = list(cells.columns.values())
        if not start.header:
            while len(columns) > 1 and columns[-1].null_count == len(cells):
                columns.pop()
            return Frame({str(place): column for place, column in enumerate(columns)})
        titles = chain(map(str.strip, first), repeat(""))
        named = [
            (title or f"Unnamed: {place}", column)
            for place, (title, column) in enumerate(zip(titles, columns, strict=False))
            if title or column.null_count < len(cells)
        ]
        if not start.sure and len(dict(named)) < len(named):
            raise InputError(
                f"{self.shown}: its first row has the same cell twice; rename a repeated column, "
                "or use --no-header (data.header) if that row is not a header"
            )
        require_distinct([name for name, _ in named], self.shown)
        return Frame(dict(named))


def _piece(cells: Iterable[Sequence[str | None]], least_width: int) -> Frame:
    columns = list(map(text_column, cells))
    columns += [text_column([None] * len(columns[0]))] * (least_width - len(columns))
    return Frame.whole(pa.table({str(place): column for place, column in enumerate(columns)}))
