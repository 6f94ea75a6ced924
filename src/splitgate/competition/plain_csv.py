"""The quick way to read a CSV file that has no quotes and rows of one width."""

from __future__ import annotations

import os
from codecs import BOM_UTF8
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyarrow import csv as arrow_csv

from splitgate.engine.frame import Frame
from splitgate.inputs.cells import as_text

_BLOCK_BYTES = 2**21


def text_piece(columns: Mapping[str, pa.Array]) -> Frame:
    """A blank cell becomes null."""
    return Frame.whole(pa.table({name: as_text(cells) for name, cells in columns.items()}))


def plain_pieces(path: Path, delimiter: str, places: Mapping[str, int], width: int) -> list[Frame]:
    """The columns at `places`, below the first line. No pieces if the file is not plain."""
    with path.open("rb") as file:
        # Arrow would take a leading blank line for the header, and pass over a stray quote.
        if file.read(4).removeprefix(BOM_UTF8)[:1] in b"\r\n":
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
