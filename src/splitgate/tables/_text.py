"""A text file that is read as a stream, as often as its parser needs."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO, TypeVar

from splitgate._errors import InputError
from splitgate.engine import _frame
from splitgate.engine._progress import report
from splitgate.tables._files import FoundFile

T = TypeVar("T")

_HEAD = 1_000_000
_ADVICE = "save it as UTF-8, or set its encoding (--encoding, data.encoding)"
_PYTHON_OVERHEAD = 60  # bytes for each cell, while it is a Python object


class TextFile:
    def __init__(self, file: FoundFile, start: bytes, encoding: str | None) -> None:
        # A byte order mark outranks the option, which serves every file of a run.
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            encoding = "utf-16"
        elif start.startswith(codecs.BOM_UTF8) or not encoding:
            encoding = "utf-8"
        self.path, self.shown, self.encoding = file.path, file.shown, encoding
        try:
            with self._open("") as text:
                self.head = text.read(_HEAD)
        except LookupError:
            raise InputError(f"{self.shown}: '{encoding}' is not a known encoding") from None
        if "\0" in self.head[:4]:
            raise InputError(
                f"{self.shown}: is binary, or UTF-16 with no byte order mark; {_ADVICE}"
            )

    @contextmanager
    def _open(self, newline: str) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self.encoding, newline=newline) as text:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
        except UnicodeError:
            line = self._first_bad_line()
            raise InputError(
                f"{self.shown}: line {line} is not {self.encoding}; {_ADVICE}"
            ) from None

    def _first_bad_line(self) -> int:
        decoder, number = codecs.getincrementaldecoder(self.encoding)(), 1
        with self.path.open("rb") as file:
            for number, line in enumerate(file, start=1):  # noqa: B007
                try:
                    decoder.decode(line)
                except UnicodeError:
                    break
        return number

    def read(self) -> str:
        with self._open("") as text:
            return text.read()

    def lines(self, newline: str = "") -> Iterator[str]:
        """With their ends, which are CR, LF or both unless `newline` names one."""
        size, label = self.path.stat().st_size, f"reading {self.shown}"
        with self._open(newline) as text:
            try:
                while lines := text.readlines(_HEAD):
                    report(label, min(text.buffer.tell(), size - 1), size)
                    yield from lines
            finally:
                report(label, size, size)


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
