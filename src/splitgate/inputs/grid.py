"""Make a table of rows of text cells, which may have a title, a header and empty rows."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, repeat, zip_longest
from operator import sub
from typing import NamedTuple

import pyarrow as pa

from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs.cells import MISSING_MARKS
from splitgate.inputs.input import (
    Parsed,
    ReadAs,
    ReadOptions,
    require_distinct,
    require_few_columns,
)
from splitgate.inputs.spelling import gist
from splitgate.inputs.stack import stack
from splitgate.inputs.text import in_batches

Row = list[str]
Record = tuple[int, Row]  # with the number that the user's editor shows for it

_MOST_TITLE_ROWS = 50
_TELLING_CELLS = 3  # fewer numbers under a word may be chance
_TELLING_ROWS = 20
_VALUE = re.compile(r"[-+]?[.,]?\d[\d.,:/ TZ+-]*([eE][-+]?\d+)?")  # a number, date or time
_NAME = re.compile(r"(?=.{0,40}$)(\S+ ){0,4}\S*(?<![.?!])")
_USUAL_WORD = (
    r"(ids?|texts?|labels?|index|targets?|class|category|intent|names?|date|titles?|sentences?"
    r"|questions?|answers?|query|queries|prompts?|inputs?|outputs?)"
)
_USUAL_NAME = re.compile(rf"(.*_)?(id|text|label)|{_USUAL_WORD}")
# Enough to tell the header of a lone column, where the alternative is a row of that one word.
_TEXT_NAME = re.compile(
    rf"({_USUAL_WORD}|(utterance|review|comment|message|tweet|post|content|description|document"
    r"|doc|passage|paragraph|article|abstract|headline|caption|summary|instruction|response"
    r"|completion|context|premise|hypothesis|claim|phrase|word|term|keyword|line|string|item"
    r"|example|sample|source|problem|ticket|complaint|feedback|note|subject|transcript|quote"
    r"|email|url|link|domain|path|file|filename|image|code|sequence|value|key|request|user"
    r"|customer|product|address|dialogue|conversation|translation|statement|snippet|task)s?"
    r"|body|data|smiles|sms|msg|txt|seq|src|tgt|lyrics|story|texto?e?|testo|tekst|frase|satz"
    r"|текст|文本)[ _]?[0-9]?"
)
_COMPOUND = re.compile(r"[^\W\d_][^\W_]*(_[^\W_]+)+|[A-Z]?[a-z]+([A-Z][a-z]+)+")  # a_b, aB
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 100, 4_000_000
_HEADER_OPTIONS = "--header or --no-header (data.header) settles it"


class Start(NamedTuple):
    row: int  # the table's first; any above it are a title
    header: bool
    sure: bool  # of `header`
    likely: bool = True  # false for a header that could as well be a row


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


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
            n: (hits, not any(map(is_value, rows[n])), counts[n])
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
            if options.header is not False and _weigh(rows[n:], options) == (True, True, True):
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


def _judge(table: Sequence[Row], options: ReadOptions) -> tuple[bool, bool, bool]:
    return _weigh(table, options) if options.header is None else (options.header, True, True)


def _weigh(table: Sequence[Row], options: ReadOptions) -> tuple[bool, bool, bool]:
    """Whether the first row is a header, and whether that is sure, or at least likely."""
    first = [cell.strip() for cell in table[0]]
    numbered = first[not first[0] :]  # as pandas names the columns of an array
    # Files that were joined end to end repeat their header.
    body = [row for row in table[1:] if len(row) >= len(first) and row != table[0]]
    columns = [[row[place].strip() for row in body] for place in range(len(first))]
    if len(first) > 1 and numbered == list(map(str, range(len(numbered)))):
        sure = len(first) > 3 or any(c and not any(map(str.isdecimal, c)) for c in columns)
        return True, sure, sure
    as_name = as_cell = 0.0
    for place, cell in enumerate(first):
        below = [text for text in columns[place] if text.lower() not in MISSING_MARKS]
        values = sum(map(is_value, below))
        if cell in below or (is_value(cell) and 2 * values >= len(below)):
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
        return True, False, True  # id,2019,2020 or 0,1,2,label
    by_number = bool(options.names) and all(_is_place(name, first) for name in options.names)
    if as_name or as_cell:
        # Names may be sentences, as a survey's are. Then it takes several to tell.
        enough = 1 if like_names else 3 if len(set(first)) == len(first) else math.inf
        sure = as_name >= enough and not as_cell
        return as_name > as_cell, sure, sure or (as_name > 0.5 and not by_number)
    if not like_names or by_number:
        return False, False, True
    if len(first) == 1:
        sure = _names_a_lone_column(first[0], columns[0])
        return True, sure, sure
    unlike = sum(map(_never_holds_a_name, columns))
    return True, unlike > 1, bool(unlike or any(map(_stands_out, first, columns)))


def _names_a_lone_column(cell: str, below: Row) -> bool:
    if _TEXT_NAME.fullmatch(gist(cell)):
        return True
    if _COMPOUND.fullmatch(cell):
        return not any(map(_COMPOUND.fullmatch, below))
    # `Review Text` is a name, but `hello` and `send message` may be rows, however long the rest.
    words = cell.split()
    is_title = len(words) == 2 and cell.istitle() and bool(_TEXT_NAME.fullmatch(gist(words[1])))
    return is_title and not any(text.istitle() for text in below)


def _stands_out(cell: str, below: Row) -> bool:
    """Whether a word lacks what every cell below it has: a space, a digit, a capital or a twin."""
    if _names_a_lone_column(cell, below):
        return True
    if " " in cell or len(below) < _TELLING_CELLS:
        return False
    return min(Counter(below).values()) > 1 or any(
        not any(map(test, cell)) and all(any(map(test, text)) for text in below)
        for test in (str.isspace, str.isdigit, str.isupper)
    )


def title_may_be_rows(rows: Sequence[Row], start: Start, options: ReadOptions) -> bool:
    """Whether what is above a table could be rows of it, whole or with cells missing."""
    table = [row for row in rows[start.row + start.header :] if filled(row)]
    above = [row for row in rows[: start.row] if filled(row) and _fits_above(row, table)]
    if start.header and start.sure:
        whole = sum(filled(row) >= filled(rows[start.row]) for row in above)
        return not options.header and whole > (filled(rows[start.row]) == 1)
    return bool(above and filled(rows[start.row - 1])) or len(above) > _TELLING_CELLS


def _fits_above(row: Row, table: Sequence[Row]) -> bool:
    """A comment is no row, and nor is a word above numbers."""
    for place, cell in enumerate(row):
        below = [other[place] for other in table if filled(other[place : place + 1])]
        is_word = cell.strip().lower() not in MISSING_MARKS and not is_value(cell)
        if is_word and below and all(map(is_value, below)):
            return False
    return not row[0].startswith(("# ", "##", "// ", "% "))


def _never_holds_a_name(cells: Row) -> bool:
    """Whether a column is all sentences, or a few classes, so that a new short word stands out."""
    if len(cells) < _TELLING_ROWS:
        return False
    return min(Counter(cells).values()) > 2 or not any(map(_NAME.fullmatch, map(str.strip, cells)))


def is_value(cell: str) -> bool:
    return len(cell) < 100 and bool(_VALUE.fullmatch(cell.strip()))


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
        pieces = self.pieces(chain(sample[start.row + start.header :], records), first, start)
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
            doubt = f"{self.shown}: {self.unit} {line} may be a header or a row; {_HEADER_OPTIONS}"
        return Parsed(table, read_as, frozenset(table.columns), tuple(notes), (), doubtful, doubt)

    def pieces(
        self, records: Iterator[Record], first: Row, start: Start, width: int = 0
    ) -> list[Frame]:
        """The columns are named by their places."""
        rows = self.even_rows(records, first, start, width)
        batches = in_batches(rows, lambda row: (len("".join(row)), len(row) + 1))
        return [_piece(zip_longest(*batch), len(first)) for batch in batches]

    def _assumptions(self, start: Start, line: int, width: int) -> Iterator[str]:
        first = f"{self.unit} {line}"
        if start.row:
            yield f"{self.shown}: took what is above {first} to be a title, and did not read it"
        if not start.sure and start.header:
            yield f"{self.shown}: took {first} to be a header, not a row; {_HEADER_OPTIONS}"
        elif not start.sure:
            yield (
                f"{self.shown}: took {first} to be a row, not a header, and named the columns "
                f"0 to {width - 1}; {_HEADER_OPTIONS}"
            )
        if self.empty_rows:
            yield f"{self.shown}: skipped {self.empty_rows} empty row(s), which get no row number"

    def even_rows(
        self, records: Iterable[Record], first: Row, start: Start, width: int = 0
    ) -> Iterator[Row]:
        """Every row is as wide as the first one. Only empty cells may go beyond the header's."""
        named, blank_lines = len(first), 0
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
