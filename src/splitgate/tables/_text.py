"""A text file that is read as a stream, as often as its parser needs."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO, TextIO, TypeVar

import pyarrow as pa

from splitgate._errors import InputError
from splitgate.engine import _frame
from splitgate.engine._progress import report
from splitgate.tables._files import FoundFile
from splitgate.tables._input import ReadAs
from splitgate.tables._limits import MOST_CHARACTERS, require_modest_expansion, too_long

T = TypeVar("T")

_HEAD = 1_000_000
_ADVICE = "save it as UTF-8, or set its encoding (--encoding, data.encoding)"
_PYTHON_OVERHEAD = 60  # bytes for each cell, while it is a Python object
_BYTE_ORDER_MARKS = {  # the longer first, since it starts like the shorter
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
    (codecs.BOM_UTF8,): "utf-8",
}


class TextFile:
    def __init__(self, file: FoundFile, compression: str | None, encoding: str | None) -> None:
        self.path, self.shown, self.compression = file.path, file.shown, compression
        self.size = self._expanded_size() if compression else file.path.stat().st_size
        self.notes: tuple[str, ...] = ()
        try:
            self.encoding = self._settle_encoding(encoding)
            with self._open() as text:
                self.head = text.read(_HEAD)
        except LookupError:
            raise InputError(f"{self.shown}: '{encoding}' is not a known encoding") from None
        if self.head[257:262] == "ustar" and "\0" in self.head[:257]:
            raise InputError(f"{self.shown}: is a tar archive; unpack it first")
        # Cyrillic or Arabic in UTF-16 is valid UTF-8 with few NULs, but one beside each line end.
        wide_ends = self.head.count("\n\0") + self.head.count("\0\n")
        is_wide = 1 < self.head.count("\n") <= wide_ends
        if is_wide or "\0" in self.head[:4] or 4 * self.head.count("\0") > len(self.head):
            raise InputError(
                f"{self.shown}: is binary, or UTF-16 with no byte order mark; {_ADVICE}"
            )
        if _is_garbled(self.head):
            self.notes += (
                f"{self.shown}: looks like UTF-8 that was opened in another encoding and saved "
                "again, so its accents would match no intact copy; export it again",
            )

    @property
    def read_as(self) -> ReadAs:
        packing = {"compression": self.compression} if self.compression else {}
        return {"encoding": self.encoding, **packing}

    def _bytes(self) -> BinaryIO:
        packed = self.path.open("rb")
        if not self.compression:
            return packed
        return io.BufferedReader(pa.CompressedInputStream(packed, self.compression))

    def _expanded_size(self) -> int:
        """Unpack it once and keep nothing, so that a bomb or a cut is found before any parsing."""
        size = 0
        with self.path.open("rb") as packed:
            try:
                stream = pa.CompressedInputStream(packed, self.compression)
                while block := len(stream.read(_HEAD)):
                    size += block
                    require_modest_expansion(size, packed.tell(), self.shown, "unpack it first")
            except (OSError, pa.ArrowException):
                raise InputError(
                    f"{self.shown}: is not readable as {self.compression}; it is cut short or "
                    "damaged, so fetch or write it again"
                ) from None
        return size

    def _settle_encoding(self, given: str | None) -> str:
        """The option serves every file of a run, so a file that shows its own outranks it."""
        with self._bytes() as file:
            start = file.read(4)
        for marks, encoding in _BYTE_ORDER_MARKS.items():
            if start.startswith(marks):
                return encoding
        if not given or (name := codecs.lookup(given).name).startswith("utf-8"):
            return "utf-8"
        if not self._is_utf8(if_ascii=name.startswith(("utf-16", "utf-32"))):
            return given
        self.notes = (f"{self.shown}: is valid UTF-8, so it was not read as {given}",)
        return "utf-8"

    def _is_utf8(self, *, if_ascii: bool) -> bool:
        decoder, only_ascii = codecs.getincrementaldecoder("utf-8")(), True
        with self._bytes() as file:
            try:
                while block := file.read(_HEAD):
                    only_ascii &= block.isascii()
                    if "\0" in decoder.decode(block) and if_ascii:
                        return False
                decoder.decode(b"", final=True)
            except UnicodeError:
                return False
        return if_ascii or not only_ascii

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with self._bytes() as file, io.TextIOWrapper(file, encoding, newline="") as text:
                yield text
        except UnicodeError:
            line = self._first_bad_line()
            raise InputError(
                f"{self.shown}: line {line} is not {self.encoding}; {_ADVICE}"
            ) from None

    def _first_bad_line(self) -> int:
        decoder, number = codecs.getincrementaldecoder(self.encoding)(), 1
        with self._bytes() as file:
            for part in iter(partial(file.readline, _HEAD), b""):
                try:
                    number += decoder.decode(part).count("\n")
                except UnicodeError:
                    break
        return number

    def read(self) -> str:
        with self._open() as text:
            return text.read()

    def lines(self) -> Iterator[str]:
        """With their ends, which are CR, LF or both."""
        label, count, done = f"reading {self.shown}", 0, 0
        with self._open() as text:
            try:
                # Not readlines(), which would hold a line of any length.
                while block := text.read(_HEAD):
                    rest = text.readline(MOST_CHARACTERS)
                    # Two characters show whether `rest` starts a line, and cost no copy of it.
                    lines = io.StringIO(block + rest[:2], "").readlines()
                    lines[-1] += rest[2:]
                    count, done = count + len(lines), done + len(block) + len(rest)
                    if len(lines[-1]) >= MOST_CHARACTERS:
                        raise too_long(self.shown, count)
                    report(label, min(done, self.size - 1), self.size)
                    yield from lines
            finally:
                report(label, self.size, self.size)


def _is_garbled(head: str) -> bool:
    """Whether all that is not ASCII is like `Ã©` for `é`, which real text never is by chance."""
    if head.isascii() or not re.search(r"[\xc2-\xf4][^\0-\x7f]", head):
        return False
    for encoding in ("cp1252", "latin-1"):
        with suppress(UnicodeError):
            return not codecs.utf_8_decode(head.encode(encoding))[0].isascii()
    return False


def in_batches(items: Iterable[T], weigh: Callable[[T], tuple[int, int]]) -> Iterator[list[T]]:
    """Lists that each make one piece. `weigh` gives an item's characters and cells."""
    batch: list[T] = []
    size, most_rows, most_bytes = 0, _frame.PIECE_ROWS, 2 * _frame.PIECE_BYTES
    for item in items:
        batch.append(item)
        characters, cells = weigh(item)
        size += characters + cells * _PYTHON_OVERHEAD
        if size >= most_bytes or len(batch) >= most_rows:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
