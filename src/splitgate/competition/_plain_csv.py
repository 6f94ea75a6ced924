"""The quick way to read a CSV file that has no quotes and rows of one width."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyarrow import csv as arrow_csv

from splitgate.engine._frame import Frame
from splitgate.tables._cells import as_text
from splitgate.tables._input import Input, ReadOptions
from splitgate.tables._read import Source, read_input

_BLOCK_BYTES = 2**21
_TIDY_NAME = re.compile(r"\w([\w .-]*\w)?")


def text_piece(columns: Mapping[str, pa.Array]) -> Frame:
    """A blank cell becomes null."""
    return Frame.whole(pa.table({name: as_text(cells) for name, cells in columns.items()}))


def plain_pieces(path: Path, delimiter: str, places: Mapping[str, int], width: int) -> list[Frame]:
    """The columns at `places`, below the first line. No pieces if the file is not plain."""
    with path.open("rb") as file:
        # Arrow would take a leading blank line for the header, and pass over a stray quote.
        if not file.readline(_BLOCK_BYTES).strip(b"\xef\xbb\xbf\r\n"):
            return []
        file.seek(0)
        if any(b'"' in block for block in iter(partial(file.read, _BLOCK_BYTES), b"")):
            return []
    names = list(map(str, range(width)))
    with suppress(pa.ArrowInvalid), pa.OSFile(os.fspath(path)) as source:
        batches = arrow_csv.open_csv(
            source,
            arrow_csv.ReadOptions(block_size=_BLOCK_BYTES, skip_rows=1, column_names=names),
            arrow_csv.ParseOptions(delimiter=delimiter),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
        return [text_piece({name: batch[at] for name, at in places.items()}) for batch in batches]
    return []


def read_reference(name: str, source: Source) -> Input:
    """Read a sample or answers. Most are plain and full, and need none of the reader's care."""
    if isinstance(source, str | os.PathLike) and (path := Path(source)).suffix == ".csv":
        with suppress(OSError, UnicodeError):
            if path.is_file() and (table := _read_tidy(path)):
                return Input(name, os.fspath(source), table)
    return read_input(name, source, ReadOptions())


def _read_tidy(path: Path) -> Frame | None:
    with path.open(encoding="utf-8-sig") as file:
        header = file.readline().rstrip("\n").split(",")
    places = {name: at for at, name in enumerate(header) if _TIDY_NAME.fullmatch(name)}
    if len(header) < 2 or len(places) < len(header):
        return None
    if not (pieces := plain_pieces(path, ",", places, len(header))):
        return None
    table = Frame.joined(pieces)
    return None if any(column.null_count for column in table.columns.values()) else table
