"""Find where a table starts in a file's first rows, and whether it starts with a header."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from operator import sub
from typing import NamedTuple

from splitgate.tables._cells import MISSING_MARKS
from splitgate.tables._input import ReadOptions
from splitgate.tables._spelling import gist

Row = list[str]

_MOST_TITLE_ROWS = 50
_TELLING_CELLS = 3  # fewer numbers under a word may be chance
_TELLING_ROWS = 20
_VALUE = re.compile(r"[-+]?[.,]?\d[\d.,:/ TZ+-]*([eE][-+]?\d+)?")  # a number, date or time
_NAME = re.compile(r"(?=.{0,40}$)(\S+ ){0,4}\S*(?<![.?!])")
_USUAL_NAME = re.compile(
    r"(.*_)?(id|text|label)|index|target|class|category|intent|name|date|title"
    r"|sentence|question|answer|query|prompt|input|output"
)


class Start(NamedTuple):
    row: int  # the table's first; any above it are a title
    header: bool
    sure: bool  # of `header`


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def named_cells(row: Row, options: ReadOptions) -> int:
    """How many of the user's columns a row names. A column's number names nothing."""
    names = {gist(name) for name in options.names or ["text"] if not _is_place(name, row)}
    return len(names.intersection(gist(cell) for cell in row if len(cell) < 1000))


def _is_place(name: str, row: Row) -> bool:
    """A year is a name, unless the table has that many columns."""
    return bool(re.fullmatch("[0-9]{1,6}", name)) and int(name) < max(len(row), 1000)


def find_start(rows: Sequence[Row], options: ReadOptions) -> Start:
    """`rows` has the empty ones too, but does not start with one."""
    counts = list(map(filled, rows))
    places = [n for n, count in enumerate(counts[:_MOST_TITLE_ROWS]) if count]
    if options.header is not False:
        named = {
            n: (hits, not any(map(_is_value, rows[n])), counts[n])
            for n in places
            # Above it are sparser rows, or else pairs such as `Exported,today` and an empty row.
            if (not n or max(counts[:n]) < max(counts[n], 0 if counts[n - 1] else 3))
            and (hits := named_cells(rows[n], options))
        }
        best = max(named, key=named.__getitem__, default=None)
        # Further down, one name among values is a cell that happens to spell it.
        if best and (named[best][0] > 1 or named[best][1]):
            return Start(best, True, True)
        if best == 0 and (options.names or options.header or not _text_is_a_class(rows)):
            return Start(0, True, True)
    for n in places[1:]:
        if 2 * counts[n] > max(counts) and _is_title(rows[:n], rows[n:]):
            # A title as wide as the table may be a row with gaps, unless a header follows it.
            narrow = all(len(row) != len(rows[n]) for row in rows[:n] if filled(row))
            if narrow and (len(rows[n]) > 2 or not counts[n - 1]):
                return Start(n, *_judge(rows[n:], options))
            if options.header is not False and _weigh(rows[n:], options) == (True, True):
                return Start(n, True, True)
    return Start(0, *_judge(rows, options))


def _text_is_a_class(rows: Sequence[Row]) -> bool:
    """Whether the first row's `text` recurs in its column, as it does beside `image`."""
    place = [gist(cell) for cell in rows[0]].index("text")
    return sum(row != rows[0] and rows[0][place] in row[place : place + 1] for row in rows) > 1


def _is_title(above: Sequence[Row], table: Sequence[Row]) -> bool:
    width, count = len(table[0]), filled(table[0])
    most = count // 2 if filled(above[-1]) else count - 1
    if any(filled(row) > most and not (row[0][:1] == "#" and len(row) != width) for row in above):
        return False
    return Counter(len(row) for row in table if filled(row)).most_common(1)[0][0] == width


def _judge(table: Sequence[Row], options: ReadOptions) -> tuple[bool, bool]:
    return _weigh(table, options) if options.header is None else (options.header, True)


def _weigh(table: Sequence[Row], options: ReadOptions) -> tuple[bool, bool]:
    """Whether the first row is a header, and whether that is sure. Doubt leans to keeping it."""
    first = [cell.strip() for cell in table[0]]
    numbered = first[not first[0] :]  # as pandas names the columns of an array
    if len(first) > 1 and numbered == list(map(str, range(len(numbered)))):
        return True, len(first) > 3
    # Files that were joined end to end repeat their header.
    body = [row for row in table[1:] if len(row) >= len(first) and row != table[0]]
    as_name = as_cell = 0.0
    for place, cell in enumerate(first):
        below = [text for row in body if (text := row[place].strip()).lower() not in MISSING_MARKS]
        values = sum(map(_is_value, below))
        if cell in below or (_is_value(cell) and 2 * values >= len(below)):
            as_cell += 1
        elif not cell:  # only an index, which comes first, usually has no name
            as_cell += 0.5 * bool(place and below)
        elif _USUAL_NAME.fullmatch(gist(cell)):
            as_name += 1
        elif below and values == len(below) and cell.lower() not in MISSING_MARKS:
            as_name += min(1, values / _TELLING_CELLS)
    like_names = all(map(_NAME.fullmatch, first))
    numbers = [int(cell) for cell in first if re.fullmatch("[0-9]{1,6}", cell)]
    if as_name and 1 < len(numbers) == as_cell and set(map(sub, numbers[1:], numbers)) == {1}:
        return True, False  # id,2019,2020 or 0,1,2,label
    if as_name or as_cell:
        return as_name > as_cell, as_name >= 1 and not as_cell and like_names
    by_number = options.names and all(_is_place(name, first) for name in options.names)
    header = like_names and not by_number
    unlike = (_never_holds_a_name([row[place] for row in body]) for place in range(len(first)))
    return header, header and sum(unlike) > 1


def _never_holds_a_name(cells: Row) -> bool:
    """Whether a column is all sentences, or a few classes, so that a new short word stands out."""
    if len(cells) < _TELLING_ROWS:
        return False
    return min(Counter(cells).values()) > 2 or not any(map(_NAME.fullmatch, map(str.strip, cells)))


def _is_value(cell: str) -> bool:
    return len(cell) < 100 and bool(_VALUE.fullmatch(cell.strip()))
