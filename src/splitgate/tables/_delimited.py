"""Read CSV, TSV and plain text. Every cell stays text, and an empty cell is null."""

from __future__ import annotations

import csv
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

import pyarrow as pa

from splitgate._errors import InputError
from splitgate.engine._frame import Frame
from splitgate.tables._input import Parsed, ReadOptions, require_distinct
from splitgate.tables._text import TextFile, in_batches

_DELIMITERS = (",", "\t", ";", "|")
_SAMPLE_LINES = 200

csv.field_size_limit(min(sys.maxsize, 2**31 - 1))


def read_lines(file: TextFile) -> Parsed:
    frames, everywhere = [], set(_DELIMITERS)
    lines = (line.rstrip("\r\n") for line in file.lines())
    for batch in in_batches(lines, lambda line: (len(line), 1)):
        everywhere = {mark for mark in everywhere if all(mark in line for line in batch)}
        frames.append(Frame.whole(pa.table({"text": _column(batch)})))
    table = Frame.joined(frames or [Frame.whole(pa.table({"text": _column([])}))])
    advice = "for a table, set --delimiter or data.delimiter"
    notes = (f"{file.shown}: read each line as one text; {advice}",)
    return Parsed(table, {"format": "lines"}, notes=notes if everywhere and len(table) > 1 else ())


def read_delimited(file: TextFile, suffix: str, options: ReadOptions) -> Parsed:
    shown, delimiter, head = file.shown, options.delimiter, file.head
    if hint := re.match(r"sep=(.)(\r\n|\n|\r)", head):
        head, delimiter = head[hint.end() :], delimiter or hint[1]
    delimiter = delimiter or _find_delimiter(head, suffix)

    def lines() -> Iterator[str]:
        return islice(file.lines(), bool(hint), None)

    quoted, guessed = _tsv_quoting(lines) if delimiter == "\t" else (True, False)
    meaning = "marks around a cell" if quoted else "part of the text"
    notes = (f"{shown}: read the quotes that start cells as {meaning}",) if guessed else ()
    rows = _even_rows(lines(), shown, delimiter, quoted)
    if (header := next(rows, None)) is None:
        raise InputError(f"{shown}: the file is empty")
    places = [str(place) for place in range(len(header))]
    if not options.header:
        rows, header = chain([header], rows), places
    batches = in_batches(rows, lambda row: (sum(map(len, row)), len(row) + 1))
    frames = [_piece(zip(*batch, strict=True), places) for batch in batches]
    table = Frame.joined(frames or [_piece([[]] * len(places), places)])
    named = [
        (title.strip() or f"Unnamed: {place}", table[place])
        for place, title in zip(places, header, strict=True)
        # Else there is a delimiter at the end of every line.
        if title.strip() or table[place].null_count < len(table)
    ]
    names = require_distinct([name for name, _ in named], shown)
    read_as: dict[str, str | bool] = {
        "format": "delimited",
        "delimiter": delimiter,
        "quoted": quoted,
        "header": options.header,
    }
    return Parsed(Frame(dict(named)), read_as, frozenset(names), notes)


def _piece(columns: Iterable[Sequence[str]], names: list[str]) -> Frame:
    return Frame.whole(pa.Table.from_arrays(list(map(_column, columns)), names))


def _column(cells: Sequence[str]) -> pa.ChunkedArray:
    return pa.chunked_array([[cell or None for cell in cells]], pa.large_string())


def _records(lines: Iterator[str], delimiter: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield each non-empty record with the line it starts on."""
    leading = []
    for text in lines:
        leading.append(text)
        if text.strip("\r\n"):
            break
    first_line = "".join(leading)
    padded = 0 < first_line.count(delimiter) == first_line.count(delimiter + " ")
    reader = csv.reader(
        chain(leading, lines),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=padded,
        # Without this, one open quote swallows the rest of the file into a single cell.
        strict=True,
    )
    line = 1
    try:
        for record in reader:
            if record:
                yield line, record
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line) from None


def _even_rows(
    lines: Iterator[str], shown: str, delimiter: str, quoted: bool
) -> Iterator[list[str]]:
    width = 0
    try:
        for line, record in _records(lines, delimiter, quoted):
            if len(record) == (width := width or len(record)):
                yield record
            elif len(record) > 1 or record[0].strip():
                raise InputError(
                    f"{shown}: line {line} has {len(record)} cells but the first row has "
                    f"{width}; quote cells that hold {delimiter!r}, remove any title above "
                    "the header, or set the delimiter (--delimiter, data.delimiter)"
                )
    except csv.Error as error:
        raise InputError(
            f"{shown}: the row at line {error} has an unbalanced quote; "
            'close it, and write a quote inside a quoted cell as ""'
        ) from None


def _find_delimiter(sample: str, suffix: str) -> str:
    """The extension's delimiter if the first row has it, else the one that gives even rows."""
    usual = "\t" if suffix in (".tsv", ".tab") else ","
    widths: dict[str, list[int]] = {}
    for delimiter in (usual, *_DELIMITERS):
        found = widths[delimiter] = []
        try:
            lines = io.StringIO(sample, newline="")
            for _, record in _records(lines, delimiter, quoted=delimiter != "\t"):
                found.append(len(record))
                if len(found) == _SAMPLE_LINES:
                    break
        except csv.Error:
            continue
    splitting = [delimiter for delimiter, found in widths.items() if found and found[0] > 1]
    # The sample's last row may be cut short.
    even = [delimiter for delimiter in splitting if len(set(widths[delimiter][:-1])) <= 1]
    return (even or splitting or [usual])[0]


def _tsv_quoting(lines: Callable[[], Iterator[str]]) -> tuple[bool, bool]:
    """Whether a TSV's quotes enclose cells, as a CSV writer's do, and whether that is a guess."""
    if not any('"' in line for line in lines()):
        return False, False
    readings = ((row for _, row in _records(lines(), "\t", quoted)) for quoted in (True, False))
    widths: set[int] = set()
    differ = in_header = uneven = inner_quote = no_comma = False
    try:
        for number, (quoted, literal) in enumerate(zip_longest(*readings)):
            widths.add(len(literal))
            if quoted == literal:
                continue
            differ, in_header, uneven = True, in_header or not number, uneven or quoted is None
            enclosed = [c for c, raw in zip(quoted or (), literal, strict=False) if c != raw]
            inner_quote |= any('"' in cell for cell in enclosed)
            no_comma |= any("," not in cell for cell in enclosed)
    except csv.Error:
        return False, False
    if not differ:
        return False, False
    if len(widths) > 1 or in_header:
        return True, False
    if uneven:
        # With one column, a cell that spans lines leaves no ragged row to tell by.
        return False, widths == {1}
    # Spreadsheets also quote the cells that hold a comma, and only those.
    return (True, False) if inner_quote else (not no_comma, True)
