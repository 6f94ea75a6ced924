"""Describe a library's error without the cells that it may quote."""

from __future__ import annotations

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.tables._cells import as_text

_MASK = "<redacted>"
_QUOTED = re.compile(r"""(?<!\w)b?['"].*['"]|(?<!\w)b?['"].*|[\[({].*[\])}]|[\[({].*|\S*\d\S*""")
_LONGEST = 300
_FRAGMENT = 12  # this many characters in a row, found inside a cell, count as a quotation


def redact(error: BaseException, columns: Iterable[pa.ChunkedArray]) -> str:
    """The error's type and first line, less anything quoted, numeric or found in `columns`."""
    line = _QUOTED.sub("\0", next(iter(str(error).strip().splitlines()), "")[:_LONGEST])
    hidden = [character == "\0" for character in line]
    for column in columns:
        if pa.types.is_nested(column.type):
            values = pa.array([str(cell) for cell in column.to_pylist()], pa.large_string())
        else:
            values = pc.unique(as_text(column)).drop_null()
        for start, end in _quotations(line, values):
            hidden[start:end] = [True] * (end - start)
    masked = "".join("\0" if hide else c for c, hide in zip(line, hidden, strict=True))
    return f"{type(error).__name__}: {re.sub(chr(0) + '+', _MASK, masked)}".removesuffix(": ")


def _quotations(line: str, values: pa.Array) -> list[tuple[int, int]]:
    short = values.filter(pc.less(pc.utf8_length(values), _FRAGMENT)).to_pylist()
    spans = [
        found.span()
        for value in short
        if value in line
        for found in re.finditer(rf"(?<!\w){re.escape(value)}(?!\w)", line)
    ]
    corpus = "\n".join(values.to_pylist()).lower()
    starts = range(len(line) - _FRAGMENT + 1)
    return spans + [(i, i + _FRAGMENT) for i in starts if line[i : i + _FRAGMENT].lower() in corpus]
