"""Parse CSV and JSON Lines with Arrow, a block of the file on each core.

Arrow accepts more than Python's readers do, and names no line. So it is given only blocks that
are regular, which both read alike. Python goes on from the first block that is not.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from splitgate.engine.arrays import as_arrow, one_array
from splitgate.engine.frame import Column, Frame
from splitgate.engine.pieces import Piece
from splitgate.engine.progress import report
from splitgate.engine.runtime import current, require_scratch, stream_each
from splitgate.errors import reading
from splitgate.inputs.blocks import Block, Span, block_bytes, blocks_of
from splitgate.inputs.cells import leaves
from splitgate.inputs.files import FoundFile, Stamp, require_unchanged, stamp_of
from splitgate.inputs.input import MOST_CHARACTERS
from splitgate.inputs.maps import MANY_FIELDS
from splitgate.inputs.paths import column_of
from splitgate.inputs.spelling import gist
from splitgate.inputs.storage import fits_a_float
from splitgate.inputs.text import TextFile

Codes = NDArray[np.uint8]
Places = NDArray[np.intp]

_LF, _CR, _QUOTE = b'\n\r"'
_SHORT_CELL = 32  # bytes; to parse a column of these again would cost more than to keep it
_MOST_CELLS = 20_000_000  # in a block; more may be too sparse to be a table
_LONG_FLOAT = re.compile(rb"[:,\[]\s*+(-?\d[\d.]{14,}+(?:[eE][-+]?\d+)?|-?\d[\d.]*+[eE][-+]?\d+)")


class IrregularError(ValueError):
    """Python must read this block."""


class Rows(NamedTuple):
    table: pa.Table
    lines: int
    empty_rows: int = 0


Parser = Callable[[pa.Buffer], Rows]


@dataclass
class Regular:
    """As much of a file as is regular."""

    line: int | None  # the first that is left to read, if any is
    frames: list[Frame] = field(default_factory=list)
    empty_rows: int = 0


def read_regular(
    file: TextFile, line: int, parse: Parser, titles: dict[str, str], *, quoted: bool = False
) -> Regular:
    """From this line on. `titles` are the names of the columns, where `parse` gives others."""
    found, needed = Regular(None), _needed(file.needed, titles)
    work = partial(_parsed, parse, file.file, stamp_of(file.file), needed)
    is_small = file.size <= current().sizes.piece_bytes
    label, blocks = f"reading {file.shown}", blocks_of(file, line, quoted=quoted)
    with closing(stream_each(work, blocks, small=is_small)) as parsed:
        for number, outcome in enumerate(parsed, start=1):
            if outcome is None:
                found.line = line
                break
            frames, lines, empty_rows, density = outcome
            if not found.frames:
                require_scratch(file.shown, int(file.size * min(density, 1)))
            found.frames += frames
            found.empty_rows, line = found.empty_rows + empty_rows, line + lines
            report(label, min(number * block_bytes(), file.size - 1), file.size)
    report(label, file.size, file.size)
    return found


def _needed(paths: Collection[str] | None, titles: dict[str, str]) -> set[str] | None:
    wanted = {gist(column_of(path, list(titles.values())) or path) for path in paths or ()}
    return {name for name, title in titles.items() if gist(title) in wanted} or None


def _parsed(
    parse: Parser, file: FoundFile, stamp: Stamp, needed: set[str] | None, job: Block | Span
) -> tuple[list[Frame], int, int, float] | None:
    """A block's pieces, lines and empty rows, and the bytes kept for each of its own.

    None if it is not regular.
    """
    if not (block := job.read()) or block.data.size >= MOST_CHARACTERS:
        return None
    if not block.data.size:
        return [], 0, 0, 0
    try:
        table, lines, empty_rows = parse(block.data)
    except (ValueError, pa.ArrowException, RecursionError):
        return None
    step = current().sizes.piece_rows
    left, kept = {}, table
    if needed and block.offset is not None and 0 < len(table) <= step:
        reread = partial(_reread, parse, file, stamp, block.offset, block.data.size)
        for name, cells in zip(table.column_names, table.columns, strict=True):
            if name not in needed and cells.nbytes > _SHORT_CELL * len(cells):
                left[name] = Column(cells.type, [_InFile(partial(reread, name), cells)])
        kept = table.drop_columns(list(left))
    frames = [
        Frame(Frame.whole(kept[at : at + step]).columns | left).select(table.column_names)
        for at in range(0, len(table), step)
    ]
    is_typical = block.offset is not None or not needed  # the first block keeps every column
    return frames, lines, empty_rows, is_typical * kept.nbytes / block.data.size


class _InFile(Piece):
    """Of a column that no check needs. It is parsed again if anything looks at it."""

    def __init__(self, parse: Callable[[], pa.Array], cells: pa.ChunkedArray) -> None:
        super().__init__(len(cells), cells.nbytes, cells.null_count)
        self.parse = parse

    def read(self) -> pa.Array:
        return self.parse()


def _reread(
    parse: Parser, file: FoundFile, stamp: Stamp, offset: int, size: int, name: str
) -> pa.Array:
    with reading(file.shown), file.open() as opened:
        opened.seek(offset)
        data = opened.read(size)
    require_unchanged(file, stamp)
    return one_array(parse(pa.py_buffer(data)).table[name])


def _line_breaks(codes: Codes) -> Places:
    """The last byte of each. A block starts with one, and ends before one."""
    breaks = np.flatnonzero(codes <= _CR)
    own, following = codes[breaks], codes.take(breaks + 1, mode="clip")
    return np.asarray(breaks[(own == _LF) | ((own == _CR) & (following != _LF))])


def parse_delimited(delimiter: str, quoted: bool, width: int, data: pa.Buffer) -> Rows:
    """The columns are named by their places."""
    from pyarrow import csv

    whole = [None, as_arrow(np.array([0, data.size])).buffers()[1], data]
    pa.Array.from_buffers(pa.large_string(), 1, whole).validate(full=True)
    codes, names = np.frombuffer(data, np.uint8), list(map(str, range(width)))
    quotes = _enclosing_quotes(codes, delimiter) if quoted else np.empty(0, np.intp)
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, block_size=data.size + 1, column_names=names),
        csv.ParseOptions(delimiter=delimiter, quote_char=quoted and '"', newlines_in_values=True),
        csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    lines = records = int(np.count_nonzero(codes == _LF))
    if lines != len(table) or (codes == _CR).any():  # else each line is a row
        lines = len(breaks := _line_breaks(codes))
        records = lines - int((np.searchsorted(quotes, breaks) & 1).sum())
    if width > 1 and (empty := _empty_rows(table)) is not None:
        if records > len(table):  # blank lines count only if a row follows them
            raise IrregularError
        table = table.filter(pc.invert(empty))
    return Rows(table, lines, records - len(table))


def _enclosing_quotes(codes: Codes, delimiter: str) -> Places:
    """Raises unless each starts a cell, ends one, or is doubled inside one."""
    quotes, is_edge = np.flatnonzero(codes == _QUOTE), np.zeros(256, bool)
    is_edge[[_LF, _CR, _QUOTE, ord(delimiter)]] = True
    outside = codes.take(np.append(quotes[::2] - 1, quotes[1::2] + 1), mode="clip")
    if len(quotes) % 2 or not is_edge[outside].all():
        raise IrregularError
    return quotes


def _empty_rows(table: pa.Table) -> pa.ChunkedArray | None:
    empty = True
    for cells in table.itercolumns():
        empty = pc.and_(empty, pc.utf8_is_space(cells).fill_null(True))
        if not pc.any(empty).as_py():
            return None
    return empty


def parse_records(schema: pa.Schema, data: pa.Buffer) -> Rows:
    """Left to infer, Arrow would make a column of any new key, and a time of any text like one."""
    from pyarrow import json

    codes = np.frombuffer(data, np.uint8)
    breaks = _line_breaks(codes)
    starts, lasts = breaks + 1, np.append(breaks[1:], len(codes)) - 1
    lasts -= codes[lasts] == _CR
    starts, lasts = starts[starts <= lasts], lasts[starts <= lasts]
    # Arrow itself pays no heed to lines.
    braced = (codes[starts] == ord("{")) & (codes[lasts] == ord("}"))
    if not braced.all() or len(starts) * len(schema) > _MOST_CELLS:
        raise IrregularError
    table = json.read_json(
        pa.BufferReader(data),
        json.ReadOptions(use_threads=False, block_size=data.size + 1),
        json.ParseOptions(schema, unexpected_field_behavior="error"),
    )
    table.validate(full=True)
    if len(table) != len(starts) or not _floats_are_exact(table, data):
        raise IrregularError
    return Rows(table, len(breaks))


def _floats_are_exact(table: pa.Table, data: pa.Buffer) -> bool:
    """Python keeps a number as text if a float would change it, and reads -0 as 0."""
    values = (leaf for cells in table.columns for _, leaf in leaves(one_array(cells)))
    floats = [np.asarray(leaf.drop_null()) for leaf in values if pa.types.is_floating(leaf.type)]
    if not all((np.abs(own) < 2**53).all() for own in floats):
        return False
    text: Any = memoryview(data)
    if any(np.signbit(own[own == 0]).any() for own in floats) and re.search(rb"-0[\s,}\]]", text):
        return False
    numerals = _LONG_FLOAT.findall(text) if floats else []
    return all(numeral.isdigit() or fits_a_float(numeral.decode()) for numeral in numerals)


def is_settled(kind: pa.DataType) -> bool:
    """Whether Python would give this type to any values that Arrow can read as it."""
    if pa.types.is_struct(kind):
        return 0 < kind.num_fields <= MANY_FIELDS and all(is_settled(own.type) for own in kind)
    if pa.types.is_list(kind):
        return not pa.types.is_null(kind.value_type) and is_settled(kind.value_type)
    return not pa.types.is_map(kind)
