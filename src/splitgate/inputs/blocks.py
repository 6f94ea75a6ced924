"""Cut a text file into blocks of whole rows, which can be parsed apart.

Each job reads its own block from a file that is stored as plain UTF-8. Any other file can only be
read from its start, so its blocks are handed out.
"""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from functools import partial
from itertools import repeat
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from splitgate.engine.runtime import current, stream_each
from splitgate.errors import reading
from splitgate.inputs.files import FoundFile
from splitgate.inputs.input import MOST_CHARACTERS
from splitgate.inputs.text import TextFile

_ROW_BYTES = 64
_FIRST_WINDOW = 2**14  # in which the end of a row is sought


class Block(NamedTuple):
    """Whole rows in UTF-8, each after its line break."""

    data: pa.Buffer
    offset: int | None  # in the file; None for the first block, or if it is stored otherwise

    def read(self) -> Block:
        return self


class Span(NamedTuple):
    """The rows that end between two places in a file, which may be none."""

    file: FoundFile
    top: int  # where the file's first row starts
    start: int
    stop: int | None  # None at the file's end
    in_quotes: tuple[bool, bool] | None  # at each of the two; None if quotes enclose nothing

    def read(self) -> Block | None:
        """None if a row is over the limit."""
        before, after = self.in_quotes or (None, None)
        with reading(self.file.shown), self.file.open(1) as opened:
            start = self._row_end(opened, self.start, before)
            stop = self.file.size if self.stop is None else self._row_end(opened, self.stop, after)
            if start is None or stop is None:
                return None
            opened.seek(start)
            data = opened.read(max(stop - start, 0))  # it may be changing
        data = b"\n" + data if start == self.top and data else data
        data = data.rstrip(b"\r\n") if self.stop is None else data
        return Block(pa.py_buffer(data), None if start == self.top else start)

    def _row_end(self, opened: BinaryIO, place: int, in_quotes: bool | None) -> int | None:
        start, window = place, _FIRST_WINDOW
        while start > self.top:
            if place - start > MOST_CHARACTERS:
                return None
            opened.seek(start := max(self.top, place - window))
            if end := _end_of_rows(opened.read(place - start), in_quotes):
                return start + end
            window *= 2
        return self.top


def blocks_of(file: TextFile, line: int, *, quoted: bool) -> Iterator[Block | Span]:
    """From this line on. If `quoted`, a block ends only after an even number of quotes."""
    with file.open() as text:
        above = "".join(text.readline(MOST_CHARACTERS) for _ in range(line - 1))
    if not _is_stored(file):
        yield from _streamed(file, len(above), quoted)
        return
    top = len(above.encode()) + len(codecs.BOM_UTF8) * file.start.startswith(codecs.BOM_UTF8)
    *starts, last = range(top, max(file.size, top + 1), block_bytes())
    counts, is_odd = _quote_counts(file, starts) if quoted else repeat(0), False
    for start, count in zip(starts, counts, strict=False):
        was_odd, is_odd = is_odd, is_odd ^ bool(count % 2)
        stop = start + block_bytes()
        yield Span(file.file, top, start, stop, (was_odd, is_odd) if quoted else None)
    yield Span(file.file, top, last, None, (is_odd, False) if quoted else None)


def has_quotes(file: TextFile) -> bool:
    if _is_stored(file):
        return any(_quote_counts(file, list(range(0, file.size, block_bytes()))))
    with file.open() as text:
        return any('"' in part for part in iter(partial(text.read, block_bytes()), ""))


def block_bytes() -> int:
    return min(current().sizes.piece_bytes, _ROW_BYTES * current().sizes.piece_rows)


def _is_stored(file: TextFile) -> bool:
    return file.encoding == "utf-8" and not file.compression


def _quote_counts(file: TextFile, starts: list[int]) -> Iterator[int]:
    return stream_each(partial(_quotes_at, file.file, block_bytes()), starts, small=len(starts) < 2)


def _quotes_at(file: FoundFile, size: int, start: int) -> int:
    with reading(file.shown), file.open(1) as opened:
        opened.seek(start)
        return _quotes_in(opened.read(size))


def _quotes_in(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord('"')))


def _streamed(file: TextFile, skipped: int, quoted: bool) -> Iterator[Block]:
    step = block_bytes()
    with file.open() as text:
        text.read(skipped)
        data = b"\n" + text.read(step).encode()
        while more := text.read(max(step, len(data) - step)).encode():
            end = _end_of_rows(data, bool(_quotes_in(data) % 2) if quoted else None)
            if end := end or len(data) * (len(data) > MOST_CHARACTERS):
                yield Block(pa.py_buffer(data)[:end], None)
            data = data[end:] + more
        yield Block(pa.py_buffer(data.rstrip(b"\r\n")), None)


def _end_of_rows(data: bytes, in_quotes: bool | None) -> int:
    """Where the last whole row ends, before its line break and any blank lines; or else 0."""
    end = len(data)
    while True:
        end = max(data.rfind(b'"', 0, end), 0) if in_quotes else end
        cut = max(data.rfind(b"\n", 0, end), 0)
        in_quotes = None if in_quotes is None else bool(data.count(b'"', cut, end) % 2)
        end = cut
        if not (cut and in_quotes):
            break
    while end and data[end - 1] in b"\r\n":
        end -= 1
    return end
