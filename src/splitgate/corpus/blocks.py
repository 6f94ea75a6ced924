"""A file of a corpus is read once, as blocks of rows that can be written back without some."""

from __future__ import annotations

import codecs
import gzip
import hashlib
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine.arrays import Mask
from splitgate.engine.progress import report
from splitgate.engine.runtime import current
from splitgate.errors import InputError
from splitgate.inputs.files import FoundFile
from splitgate.inputs.input import MOST_CHARACTERS, ReadAs, too_long
from splitgate.inputs.text import TextFile

Cells: TypeAlias = "pa.Table | list[Any]"  # or, where rows fit no table, each as Python values
Write = Callable[[Any], object]
Places = NDArray[np.int64]

_BLOCK_BYTES, _ROW_BYTES = 4 * 2**20, 64
_REQUEST_BYTES = 8 * 2**20
_WATCHED_BYTES = 2**26  # a smaller file gets no progress bar of its own
_GZIP_LEVEL = 6  # that of the gzip program; Arrow's 9 takes several times as long
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")


def block_bytes(*, in_python: bool = False) -> int:
    """One emoji makes a Python string four times as large."""
    return min(_BLOCK_BYTES // (4 if in_python else 1), _ROW_BYTES * current().sizes.piece_rows)


def slices(table: pa.Table) -> Iterator[pa.Table]:
    """Each makes a block."""
    step = max(1, len(table) * block_bytes() // (table.nbytes + 1))
    return (table.slice(at, step) for at in range(0, len(table), step))


@dataclass(frozen=True)
class Block:
    cells: Callable[[], Cells] = list  # parses it, on any thread
    kept: Callable[[Mask], Any] = lambda _: b""  # what is written for it, given the rows that stay
    aside: str | None = None  # if the cells are no rows: what they are, and how to deal with them


class Reader(ABC):
    """One pass over one file."""

    unwritable: str | None = None  # what it is, if a copy would not be faithful
    wraps = False  # a text may go on from one row to the next
    doubt: str | None = None  # why its first row may have been taken for a header

    def __init__(self, file: FoundFile, read_as: ReadAs, notes: tuple[str, ...] = ()) -> None:
        self.file, self.read_as, self.notes = file, read_as, notes

    @abstractmethod
    def blocks(self) -> Iterator[Block]: ...

    def writing(self, sink: BinaryIO) -> AbstractContextManager[Write]:
        """Yields what takes the `kept` part of each block in turn."""
        raise self.refusal()

    def refusal(self) -> InputError:
        return InputError(
            f"{self.file.shown}: --out cannot write {self.unwritable} back as it is; save the "
            "corpus as Parquet or JSON records, or list the rows to remove with --matches"
        )

    def sha256(self) -> str:
        """Once the blocks have been read."""
        with self.file.open(_REQUEST_BYTES) as opened:
            return _Hashed(opened, self.file).finished()


class _Hashed(io.BufferedIOBase):
    """Hashes a file as it is read."""

    def __init__(self, opened: BinaryIO, file: FoundFile) -> None:
        self.opened, self.digest, self.place = opened, hashlib.sha256(), 0
        self.label, self.size, self.scratch = f"reading {file.shown}", file.size, current().scratch

    def read(self, size: int | None = -1) -> bytes:
        self.scratch.require_open()
        data = self.opened.read(size or 0)
        self.digest.update(data)
        self.place += len(data)
        if self.size > _WATCHED_BYTES:
            report(self.label, self.place, self.size)
        return data

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.place

    def finished(self) -> str:
        while self.read(_BLOCK_BYTES):
            pass
        return self.digest.hexdigest()


class TextReader(Reader):
    """Its blocks are in UTF-8, and are written back in the file's encoding and compression."""

    def __init__(self, text: TextFile, read_as: ReadAs, notes: tuple[str, ...]) -> None:
        super().__init__(text.file, read_as | text.read_as, notes)
        self.text, self.digest, self.is_copied = text, "", False
        marked = (name for name in _MARKED if text.start.startswith("\ufeff".encode(name)))
        self.codec = next(marked, "")
        self.mark = "\ufeff".encode(self.codec) if self.codec else b""
        self.codec = self.codec or text.encoding

    def sha256(self) -> str:
        return self.digest

    def chunks(self, *, in_python: bool = False) -> Iterator[bytes]:
        """Cut anywhere, and without the byte order mark."""
        with self.file.open(_REQUEST_BYTES) as opened:
            hashed: Any = _Hashed(opened, self.file)
            unpacked = self.text.unpacked(hashed, block_bytes(in_python=in_python))
            own = (c if n else c.removeprefix(self.mark) for n, c in enumerate(unpacked))
            yield from own if self.codec == "utf-8" else self._as_utf8(own)
            self.digest = hashed.finished()

    def _as_utf8(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        decoder, encoder = codecs.getincrementaldecoder(self.codec)(), self._encoder()
        read, written = hashlib.sha256(), hashlib.sha256()
        try:
            for chunk in chunks:
                text = decoder.decode(chunk)
                if self.is_copied:
                    read.update(chunk)
                    written.update(encoder.encode(text))
                yield text.encode()
            decoder.decode(b"", final=True)
        except UnicodeError:
            raise self.text.undecodable() from None
        written.update(encoder.encode("", final=True))
        if self.is_copied and read.digest() != written.digest():
            raise InputError(
                f"{self.file.shown}: {self.codec} has two spellings of one of its characters, so "
                "--out would change a row; save it as UTF-8"
            )

    def _encoder(self) -> codecs.IncrementalEncoder:
        return codecs.getincrementalencoder(self.codec)()

    def decoded(self, data: bytes | memoryview) -> str:
        try:
            return str(data, "utf-8")
        except UnicodeError:
            raise self.text.undecodable() from None

    def whole_lines(self, *, in_python: bool = False) -> Iterator[tuple[memoryview, Places, int]]:
        """Blocks of lines, with where each starts and the last ends, and the first's number."""
        end = b"\n" if "\n" in self.text.head or "\r" not in self.text.head else b"\r"
        rest, line = b"", 1
        for chunk, following in pairwise(chain(self.chunks(in_python=in_python), [None])):
            assert chunk is not None
            data = rest + chunk
            ends = np.flatnonzero(np.frombuffer(chunk, np.uint8) == ord(end)) + len(rest) + 1
            if following is None and data and not data.endswith(end):
                ends = np.append(ends, len(data))
            first = int(ends[0]) if len(ends) else len(data)
            if first >= MOST_CHARACTERS and _characters(data[:first]) >= MOST_CHARACTERS:
                raise too_long(self.file.shown, line)
            if len(ends):
                yield memoryview(data)[: ends[-1]], np.concatenate([[0], ends]), line
            rest, line = data[ends[-1] :] if len(ends) else data, line + len(ends)

    @contextmanager
    def writing(self, sink: BinaryIO) -> Iterator[Write]:
        if self.unwritable:
            raise self.refusal()
        self.is_copied = True
        with ExitStack() as stack:
            out: Any = sink
            if self.text.compression == "gzip":
                out = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, sink, mtime=0))
            elif self.text.compression:
                packing = pa.CompressedOutputStream(KeptOpen(sink), self.text.compression)
                out = stack.enter_context(packing)
            out.write(self.mark)
            if self.codec == "utf-8":
                yield out.write
            else:
                encoder = self._encoder()
                yield lambda data: out.write(encoder.encode(str(data, "utf-8")))
                out.write(encoder.encode("", final=True))


class KeptOpen(io.RawIOBase):
    """Arrow closes what it writes to, even after an error, and that would finish an upload."""

    def __init__(self, sink: BinaryIO) -> None:
        self.sink = sink

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self.sink.write(bytes(data))


def _characters(data: bytes) -> int:
    return len(data.decode(errors="ignore"))


def without(data: memoryview, starts: Places, ends: Places) -> bytes | memoryview:
    """`data` with these spans cut out."""
    if not len(starts):
        return data
    kept = zip([0, *ends.tolist()], [*starts.tolist(), len(data)], strict=True)
    return b"".join(data[start:end] for start, end in kept)
