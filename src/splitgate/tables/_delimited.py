"""Read CSV, TSV and plain text. Every cell stays text, and an empty cell is null."""

from __future__ import annotations

import csv
import io
import re
import sys
from collections.abc import Iterator, Sequence

import pyarrow as pa

from splitgate._errors import InputError
from splitgate.tables._input import Parsed, ReadOptions

_DELIMITERS = (",", "\t", ";", "|")
_SAMPLE_LINES = 200
_LINE_END = re.compile(r"\r\n|\n|\r")

csv.field_size_limit(min(sys.maxsize, 2**31 - 1))


def read_lines(text: str, shown: str) -> Parsed:
    lines = _LINE_END.split(text)
    lines = lines if lines[-1] else lines[:-1]
    tabular = len(lines) > 1 and any(all(d in line for line in lines) for d in _DELIMITERS)
    note = f"{shown}: read each line as one text; for a table, set --delimiter or data.delimiter"
    table = pa.table({"text": _column(lines)})
    return Parsed(table, {"format": "lines"}, notes=(note,) if tabular else ())


def read_delimited(text: str, shown: str, suffix: str, options: ReadOptions) -> Parsed:
    delimiter = options.delimiter
    if hint := re.match(r"sep=(.)(\r\n|\n|\r)", text):
        text, delimiter = text[hint.end() :], delimiter or hint[1]
    delimiter = delimiter or _find_delimiter(text, suffix)
    quoted, guessed = _tsv_quoting(text) if delimiter == "\t" else (True, False)
    meaning = "marks around a cell" if quoted else "part of the text"
    notes = (f"{shown}: read the quotes that start cells as {meaning}",) if guessed else ()
    rows = _even_rows(text, shown, delimiter, quoted)
    if not rows:
        raise InputError(f"{shown}: the file is empty")
    header = rows.pop(0) if options.header else [str(i) for i in range(len(rows[0]))]
    names, columns = [], []
    for position, title in enumerate(header):
        name, column = title.strip(), _column([row[position] for row in rows])
        if not name and column.null_count == len(column):
            continue  # a delimiter at the end of every line
        name = name or f"Unnamed: {position}"
        names.append(name)
        columns.append(column)
    read_as: dict[str, str | bool] = {
        "format": "delimited",
        "delimiter": delimiter,
        "quoted": quoted,
        "header": options.header,
    }
    return Parsed(pa.table(columns, names=names), read_as, frozenset(names), notes)


def _column(cells: Sequence[str]) -> pa.ChunkedArray:
    return pa.chunked_array([[cell or None for cell in cells]], pa.large_string())


def _records(text: str, delimiter: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield each non-empty record with the line it starts on."""
    first_line = _LINE_END.split(text.lstrip("\r\n"), maxsplit=1)[0]
    padded = 0 < first_line.count(delimiter) == first_line.count(delimiter + " ")
    reader = csv.reader(
        io.StringIO(text, newline=""),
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


def _even_rows(text: str, shown: str, delimiter: str, quoted: bool) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        for line, record in _records(text, delimiter, quoted):
            if not rows or len(record) == len(rows[0]):
                rows.append(record)
            elif len(record) > 1 or record[0].strip():
                raise InputError(
                    f"{shown}: line {line} has {len(record)} cells but the first row has "
                    f"{len(rows[0])}; quote cells that hold {delimiter!r}, remove any title above "
                    "the header, or set the delimiter (--delimiter, data.delimiter)"
                )
    except csv.Error as error:
        raise InputError(
            f"{shown}: the row at line {error} has an unbalanced quote; "
            'close it, and write a quote inside a quoted cell as ""'
        ) from None
    return rows


def _find_delimiter(text: str, suffix: str) -> str:
    """The extension's delimiter if the first row has it, else the one that gives even rows."""
    usual = "\t" if suffix in (".tsv", ".tab") else ","
    widths: dict[str, list[int]] = {}
    sample = text[:1_000_000]
    for delimiter in (usual, *_DELIMITERS):
        found = widths[delimiter] = []
        try:
            for _, record in _records(sample, delimiter, quoted=delimiter != "\t"):
                found.append(len(record))
                if len(found) == _SAMPLE_LINES:
                    break
        except csv.Error:
            continue
    splitting = [delimiter for delimiter, found in widths.items() if found and found[0] > 1]
    # The sample's last row may be cut short.
    even = [delimiter for delimiter in splitting if len(set(widths[delimiter][:-1])) <= 1]
    return (even or splitting or [usual])[0]


def _tsv_quoting(text: str) -> tuple[bool, bool]:
    """Whether a TSV's quotes enclose cells, as a CSV writer's do, and whether that is a guess."""
    if '"' not in text:
        return False, False
    try:
        quoted = [record for _, record in _records(text, "\t", quoted=True)]
    except csv.Error:
        return False, False
    literal = [record for _, record in _records(text, "\t", quoted=False)]
    if quoted == literal:
        return False, False
    if len({len(record) for record in literal}) > 1 or quoted[0] != literal[0]:
        return True, False
    if len(quoted) != len(literal):
        # With one column, a cell that spans lines leaves no ragged row to tell by.
        return False, len(literal[0]) == 1
    enclosed = [
        cell
        for row, raw_row in zip(quoted, literal, strict=True)
        for cell, raw in zip(row, raw_row, strict=False)
        if cell != raw
    ]
    if any('"' in cell for cell in enclosed):
        return True, False
    # Spreadsheets also quote the cells that hold a comma, and only those.
    return all("," in cell for cell in enclosed), True
