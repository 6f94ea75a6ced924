"""Read a sample or answers, with the general reader's leniency, and find its id column."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyarrow import csv as arrow_csv

from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs.cells import as_text
from splitgate.inputs.input import Input, ReadOptions
from splitgate.inputs.memory import with_index
from splitgate.inputs.read import Source, read_input
from splitgate.inputs.spelling import gist, name_alike

_TIDY_NAME = re.compile(r"\w([\w .-]*\w)?")
ID_NAME = re.compile(r"([ _.-]id|Id|ID)$")
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_SEEN_ROWS = 100

_BLOCK_BYTES = 2**21


def read_reference(name: str, source: Source, wanted: Sequence[str] = ()) -> Input:
    """Columns are spelled as the first of `wanted` that they resemble."""
    names = tuple({gist(column): column for column in reversed(wanted)}.values())
    found = _read_tidy(name, source) or read_input(
        name, with_index(source), ReadOptions(names=names)
    )
    return name_alike([found], [found.origin], names)[0]


def _read_tidy(name: str, source: Source) -> Input | None:
    """Most files are plain and full, and need none of the reader's care."""
    if not isinstance(source, str | os.PathLike):
        return None
    with suppress(OSError, UnicodeError):
        if (path := Path(source)).suffix != ".csv" or not path.is_file():
            return None
        with path.open(encoding="utf-8-sig") as file:
            header, below = file.readline().rstrip("\n").split(","), file.readline()
        places = {title: at for at, title in enumerate(header) if _TIDY_NAME.fullmatch(title)}
        if len(header) < 2 or len(places) < len(header) or not below.strip():
            return None
        if pieces := plain_pieces(path, ",", places, len(header)):
            table = Frame.joined(pieces)
            if not any(column.null_count for column in table.columns.values()):
                return Input(name, os.fspath(source), table, untyped=frozenset(places))
    return None


def require_header(found: Input, id_column: str | None) -> None:
    """A row that was taken for the header would be lost, and the submission blamed for it."""

    def is_like_its_cells(name: str) -> bool:
        cells = found.table[name].head(_SEEN_ROWS).drop_null().to_pylist()
        return _NUMBER.sub("0", name) in {_NUMBER.sub("0", str(cell)) for cell in cells}

    names = found.table.column_names
    if id_column not in names and all(n in found.untyped and is_like_its_cells(n) for n in names):
        raise InputError(f"{found.origin}: its first line looks like a row; add a header above it")


def id_column_among(table: Frame, given: str | None, label: str | None = None) -> str:
    """The given one if it is there, else one named like an id, else the first but for the label."""

    def is_like_an_id(name: str) -> bool:
        if not ID_NAME.search(name) or pa.types.is_nested(table[name].type):
            return False
        cells = as_text(table[name].head(_SEEN_ROWS))
        return 2 * len(cells.unique()) > len(cells)  # a `class_id` repeats

    others = [name for name in table.columns if name != label] or table.column_names
    return min(others, key=lambda n: (n != given, n.casefold() != "id", not is_like_an_id(n)))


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
