"""A text file as a stream, decoded strictly in the encoding that it or the user states."""

from __future__ import annotations

import codecs
import io
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import PurePath
from typing import BinaryIO, TextIO, TypeVar

import pyarrow as pa

from splitgate.engine.progress import report
from splitgate.engine.runtime import current
from splitgate.errors import InputError
from splitgate.inputs.files import FoundFile
from splitgate.inputs.input import MOST_CHARACTERS, ReadAs, require_modest_expansion, too_long

T = TypeVar("T")

_HEAD = 1_000_000
_ADVICE = "save it as UTF-8, or set its encoding (--encoding, data.encoding), such as cp1252"
_BYTE_ORDER_MARKS = {  # the longer first, since it starts like the shorter
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
    (codecs.BOM_UTF8,): "utf-8",
}
_PYTHON_OVERHEAD = 60  # bytes for each cell, while it is a Python object


class TextFile:
    """With `most_rows`, it is only looked into: a reader stops there, and nothing is measured."""

    needed: Collection[str] | None = None  # the columns that the run will read; None for all

    def __init__(
        self,
        file: FoundFile,
        compression: str | None,
        encoding: str | None,
        most_rows: int | None = None,
    ) -> None:
        self.file, self.shown, self.compression = file, file.shown, compression
        self.most_rows = most_rows
        self.size = self._expanded_size() if compression and not most_rows else file.size
        with self._unpacking(), self._bytes() as opened:
            self.start = start = opened.read(4)
        marked = (name for marks, name in _BYTE_ORDER_MARKS.items() if start.startswith(marks))
        self.encoding = next(marked, None) or _encoding_for(file, encoding or "")

    @cached_property
    def head(self) -> str:
        return self.read(_HEAD)

    @property
    def read_as(self) -> ReadAs:
        packing = {"compression": self.compression} if self.compression else {}
        return {"encoding": self.encoding, **packing}

    def _bytes(self) -> BinaryIO:
        packed = self.file.open()
        if not self.compression:
            return packed
        return io.BufferedReader(pa.CompressedInputStream(packed, self.compression))

    def _expanded_size(self) -> int:
        """Unpack it once and keep nothing, so that a bomb or a cut is found before any parsing."""
        with self.file.open() as packed:
            return sum(map(len, self.unpacked(packed, _HEAD)))

    def unpacked(self, packed: BinaryIO, step: int) -> Iterator[bytes]:
        """The bytes that `packed`, which is this file, stands for."""
        if not self.compression:
            yield from iter(partial(packed.read, step), b"")
            return
        size = 0
        with self._unpacking():
            stream = pa.CompressedInputStream(packed, self.compression)
            while block := stream.read(step):
                size += len(block)
                require_modest_expansion(size, packed.tell(), self.shown, "unpack it first")
                yield block

    @contextmanager
    def _unpacking(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            if getattr(error, "errno", None) or not self.compression:
                raise  # the disk's fault, not the file's
            raise InputError(
                f"{self.shown}: is not readable as {self.compression}; it is cut short or "
                "damaged, so fetch or write it again"
            ) from None

    def byte_lines(self) -> Iterator[bytes]:
        with self._bytes() as file:
            yield from iter(partial(file.readline, MOST_CHARACTERS), b"")

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        codec = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with self._unpacking(), io.TextIOWrapper(self._bytes(), codec, newline="") as text:
                yield text
        except UnicodeError:
            raise self.undecodable() from None

    def undecodable(self) -> InputError:
        line = self._first_bad_line()
        return InputError(f"{self.shown}: line {line} is not {self.encoding}; {_ADVICE}")

    def _first_bad_line(self) -> int:
        decoder, number = codecs.getincrementaldecoder(self.encoding)(), 1
        with suppress(UnicodeError):
            for line in self.byte_lines():
                number += decoder.decode(line).count("\n")
        return number

    def read(self, size: int = -1) -> str:
        with self.open() as text:
            return text.read(size)

    def lines(self) -> Iterator[str]:
        """With their ends, which are CR, LF or both."""
        label, count, done = f"reading {self.shown}", 0, 0
        with self.open() as text:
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


def _encoding_for(file: FoundFile, given: str) -> str:
    """The option is an encoding for every file, or a list such as `old/*.csv=cp1252,utf-16`."""
    for entry in given.split(","):
        pattern, _, name = entry.strip().rpartition("=")
        if name and (not pattern or PurePath(file.shown).match(pattern)):
            try:
                "".encode(name)  # refuses the codecs that are not for text, too
            except (LookupError, ValueError):
                raise InputError(f"{file.shown}: '{name}' is not a known encoding") from None
            return codecs.lookup(name).name.removesuffix("-sig")
    return "utf-8"


def in_batches(items: Iterable[T], weigh: Callable[[T], tuple[int, int]]) -> Iterator[list[T]]:
    """Lists that each make one piece. `weigh` gives an item's characters and cells."""
    batch: list[T] = []
    size, most_rows, most_bytes = 0, current().sizes.piece_rows, 2 * current().sizes.piece_bytes
    for item in items:
        batch.append(item)
        characters, cells = weigh(item)
        size += characters + cells * _PYTHON_OVERHEAD
        if size >= most_bytes or len(batch) >= most_rows:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
