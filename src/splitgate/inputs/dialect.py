"""Work out how a text file separates and quotes its cells."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile, zip_longest
from typing import NamedTuple

from splitgate.inputs.grid import Record, Row, filled, find_start, named_cells, sample_of
from splitgate.inputs.input import MOST_CHARACTERS, ReadOptions
from splitgate.inputs.text import TextFile

DELIMITERS = (",", "\t", ";", "|")
_PADDING_LINES = 100
_ESCAPED_CELL = re.compile(r'(^|\t)"[^\t"]*+(""[^\t"]*+)++"([\t\r\n]|$)')

csv.field_size_limit(MOST_CHARACTERS)


class Fit(NamedTuple):
    """How well a delimiter divides a file's first rows. The best sorts last."""

    named: int  # of the user's columns, in its header
    even_rows: int
    share: float  # of the table's rows that are even
    delimiter: str


def records(
    lines: Iterable[str], delimiter: str, quoted: bool, padded: bool, first: int = 1
) -> Iterator[Record]:
    """Each record with the line it starts on. A csv.Error holds that line, and the cause."""
    reader = csv.reader(
        islice(lines, first - 1, None),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=padded,
        # Without this, one open quote swallows the rest of the file into a single cell.
        strict=True,
    )
    line = first
    try:
        for record in reader:
            yield line, record
            line = reader.line_num + first
    except csv.Error as error:
        raise csv.Error(line, str(error)) from None


def is_padded(head: str, delimiter: str) -> bool:
    """Whether a space follows every separator that no quoted cell does, on most lines."""
    lines = islice(io.StringIO(re.sub(r'"[^"]*"', '"', head[:50_000]), None), _PADDING_LINES)
    bare = [line.rstrip(f"{delimiter} \n") for line in lines]
    marks = [[line.count(delimiter + after) for after in ("", " ", '"')] for line in bare]
    padded = [0 < spaced == count - quoted for count, spaced, quoted in marks if count]
    return 2 * sum(padded) > len(padded)


def fitting_delimiters(file: TextFile, options: ReadOptions) -> list[Fit]:
    """The delimiters that divide the first row of a table."""
    fits = []
    for delimiter in filter(file.head.__contains__, DELIMITERS):
        if rows := _first_rows(file, delimiter):
            table = [row for row in rows[find_start(rows, options).row :] if filled(row)]
            if len(table[0]) > 1:
                even = max(Counter(len(row) for row in table if len(row) > 1).values())
                fits.append(Fit(named_cells(table[0], options), even, even / len(table), delimiter))
    return fits


def _first_rows(file: TextFile, delimiter: str) -> list[Row]:
    """Up to the first row that cannot be read, since the head may end inside a cell."""

    def readable(quoted: bool) -> Iterator[Record]:
        with suppress(csv.Error):
            for line, row in records(_lines_of(file.head), delimiter, quoted, padded):
                yield line, row if quoted else [cell.strip('"') for cell in row]

    padded = is_padded(file.head, delimiter)
    readings = [
        [row for _, row in sample_of(readable(quoted), file.shown)]
        for quoted in ((True, False) if delimiter == "\t" else (True,))
    ]
    return max(
        readings,
        key=lambda rows: max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0),
    )


def _lines_of(head: str) -> Iterator[str]:
    return takewhile(bool, (line[0] for line in re.finditer(r"[^\r\n]*(\r\n?|\n|$)", head)))


def best_delimiters(fits: list[Fit], usual: str, head: str) -> list[str]:
    """The best, and after it any that would do as well."""
    best = [fit.delimiter for fit in fits if fit[:2] == max(fits)[:2]] or [usual]
    # Commas between digits are decimal ones, and commas before spaces are those of prose.
    if len(best) > 1 and not re.search(r"\D,|,\D", head):
        best = [mark for mark in best if mark != ","]
    if "\t" in best and (usual == "\t" or not re.search(r"[,;|]\S", head)):
        return ["\t"]
    return sorted(best, key=usual.__ne__)


def quotes_join_lines(lines: Iterable[str]) -> bool:
    """Whether a TSV is valid with quoting, and then has a cell of several lines."""
    try:
        return bool(sum("\n" in "".join(row) for _, row in records(lines, "\t", True, False)))
    except csv.Error:
        return False


def tsv_quoting(lines: Callable[[], Iterator[str]], padded: bool) -> tuple[bool, bool]:
    """Whether a TSV's quotes enclose cells, as a CSV writer's do, and whether that is a guess."""
    readings = (
        (row for _, row in records(lines(), "\t", quoted, padded) if "".join(row).strip())
        for quoted in (True, False)
    )
    widths: list[set[int]] = []  # of each reading, once they differ: a title may have any width
    all_enclosed = joins_lines = inner_quote = False
    by_comma = True
    above = None
    try:
        for quoted, literal in zip_longest(*readings, fillvalue=[]):
            by_comma &= not any("," in a and a == b for a, b in zip(quoted, literal, strict=False))
            if not widths:
                if quoted == literal:
                    above = len(literal)
                    continue
                widths = [{above} if above == len(quoted) else set() for _ in range(2)]
                marked = all(len(raw) > 1 and raw[0] == raw[-1] == '"' for raw in literal)
                all_enclosed = marked and (above is None or len(literal) > 1)
            for own, row in zip(widths, (quoted, literal), strict=True):
                own.update([len(row)] if row else ())
            enclosed = [cell for cell, raw in zip(quoted, literal, strict=False) if cell != raw]
            joins_lines |= any("\n" in cell or "\r" in cell for cell in enclosed)
            inner_quote |= any('"' in cell for cell in enclosed)
            by_comma &= all("," in cell for cell in enclosed)
    except csv.Error:  # which may also be one damaged row in a quoted file
        return False, all_enclosed or any(map(_ESCAPED_CELL.search, lines()))
    if not widths or len(widths[0]) != len(widths[1]):
        return bool(widths) and len(widths[0]) < len(widths[1]), False
    if joins_lines:
        # Every line is as wide as a row, so neither reading leaves a ragged one to tell by.
        return all_enclosed, widths[0] == widths[1]
    # Spreadsheets also quote the cells that hold a comma, all of those and no other.
    return (True, False) if inner_quote or all_enclosed else (by_comma, True)
