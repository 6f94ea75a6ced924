"""Columns of images and clips: tell them from other bytes, and decode each file once.

What a decoding gives is kept in derived columns. The checks compare those, and the files' own
bytes are only stored.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from itertools import repeat
from types import ModuleType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.frame import Column, Frame, each_piece
from splitgate.engine.pieces import Piece
from splitgate.engine.processes import in_processes
from splitgate.engine.runtime import current
from splitgate.errors import InputError, UndecodableError
from splitgate.inputs.derived import (
    MEDIUM_OF_FORM,
    decoded_name,
    is_decoded,
    source_of,
    with_derived,
)
from splitgate.inputs.input import Input
from splitgate.inputs.media_files import Files, OnDisk
from splitgate.inputs.names import Medium, medium_named

_STARTS: dict[Medium, bytes] = {
    "image": rb"\x89PNG\r\n|\xff\xd8\xff[\xc0-\xfe]|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF....WEBP"
    rb"|BM....\0{4}|....ftypavi[fs]|\0\0\0\x0cjP  |P[1-6]\s+(#|\d+\s+\d+\s)",
    "audio": rb"(RIFF|RF64)....WAVE|fLaC[\0\x80]|OggS\0|ID3[\2-\4]\0|FORM....AIF[FC]|NIST_1A",
}
_DECODERS: dict[Medium, tuple[str, str]] = {
    "image": ("images", "images"),  # the module, and the extra that it needs
    "audio": ("sound", "audio"),
}
_SNIFFED_ROWS = 3
_MANY_FILES, _SMALL_BYTES = 8000, 50_000  # from which on, processes repay their start
# Forms of an image that are made for a few rows only: to compare two, and to show one.
REDUCED, PREVIEW = "reduced", "preview"
# The size of a summary: a picture's RGB pixels, and a clip's loudness by time and pitch.
PICTURE_SIDE, CLIP_PARTS, CLIP_BANDS = 16, 6, 16


def holds_files(kind: pa.DataType) -> bool:
    """Whether its cells are `{bytes, path}` records."""
    return pa.types.is_struct(kind) and {*kind.names} - {"path"} == {"bytes"}


def _is_binary(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _files_in(cells: pa.Array | pa.ChunkedArray) -> Files:
    if not holds_files(cells.type):
        return zip(cells.to_pylist(), repeat(None))
    fields = dict(zip(cells.type.names, cells.flatten(), strict=True))
    paths = fields["path"].to_pylist() if "path" in fields else repeat(None)
    return zip(fields["bytes"].to_pylist(), paths, strict=False)


def file_bytes(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The bytes of each cell's file, in one type however the column holds them."""
    own = pc.struct_field(cells, "bytes") if holds_files(cells.type) else cells
    return own.cast(pa.large_binary())


def medium_of(cells: Column) -> Medium | None:
    """By how its first files start, or else by their names."""
    holds_bytes = holds_files(cells.type) and _is_binary(cells.type.field("bytes").type)
    if not (holds_bytes or _is_binary(cells.type)) or not len(cells):
        return None
    first = 0 if not cells.head(1).null_count else cells.first(pc.is_valid) or 0
    for row in range(first, min(first + _SNIFFED_ROWS, len(cells))):
        ((data, path),) = _files_in(cells.take(np.array([row])))
        if data is not None and (medium := _medium_starting(data) or medium_named(path or "")):
            return medium
    return None


def _medium_starting(data: bytes) -> Medium | None:
    return next((m for m, start in _STARTS.items() if re.match(start, data, re.DOTALL)), None)


def media_in(inputs: Sequence[Input], names: Iterable[str]) -> dict[str, Medium]:
    """Those of these columns that hold images or clips in any input."""
    media: dict[str, Medium] = {}
    for name in names:
        own = (medium_of(found.table[name]) for found in inputs if name in found.table.columns)
        if not is_decoded(name) and (medium := next(filter(None, own), None)):
            media[name] = medium
    return media


def decoder(medium: Medium) -> ModuleType:
    module, extra = _DECODERS[medium]
    try:
        return import_module(f"{__package__}.{module}")
    except ImportError:
        raise InputError(
            f"reading {medium} files needs an extra: pip install 'splitgate[{extra}]'"
        ) from None


def with_decoded(found: Input, names: Iterable[str]) -> Input:
    """Add those of these derived columns that come from decoding, in one pass over each source."""
    passes: dict[tuple[str, Medium], list[str]] = {}
    for name in dict.fromkeys(filter(is_decoded, names)):
        form, source = name.partition("(")[0], source_of(name)
        if name not in found.table.columns and source in found.table.columns:
            passes.setdefault((source, MEDIUM_OF_FORM[form]), []).append(form)
    for (source, medium), forms in passes.items():
        label = f"decoding {found.name}"
        made = decode_files(found.table[source], found.origin, medium, forms, label)
        for form in forms:
            found = with_derived(found, decoded_name(form, source), made[form])
    return found


def decode_files(
    cells: Column, origin: str, medium: Medium, forms: Sequence[str], label: str | None = None
) -> Frame:
    """A column for each of these forms of the files."""
    decoder(medium)
    starts = zip(cells.pieces, cells.starts.tolist(), strict=False)
    jobs = [(piece.stream, (piece, start)) for piece, start in starts]
    work = partial(_decode_piece, origin, medium, forms)
    # A library decodes a large file without Python's lock, but a small one is mostly Python.
    are_small = len(cells) >= _MANY_FILES and cells.size < _SMALL_BYTES * len(cells)
    with warnings.catch_warnings(), in_processes() if are_small else nullcontext():
        # On every core, however few the rows: one may take a second.
        pieces = each_piece(_read, work, jobs, label, small=False)
        schema = pa.schema(dict.fromkeys(forms, pa.large_binary()))
        return Frame.joined([Frame.whole(pa.table(made, schema)) for made in pieces])


def _read(job: tuple[Piece, int]) -> tuple[Files, int]:
    piece, start = job
    return piece.each_file() if isinstance(piece, OnDisk) else _files_in(piece.read()), start


def _decode_piece(
    origin: str, medium: Medium, forms: Sequence[str], loaded: tuple[Files, int]
) -> dict[str, list[bytes | None]]:
    warnings.filterwarnings("ignore", module=r"PIL\b")  # of metadata, and of its own limit
    decode, scratch = decoder(medium).decode, current().scratch
    rows: list[Mapping[str, bytes | None]] = []
    for row, (data, path) in enumerate(*loaded):
        scratch.require_open()
        try:
            if not isinstance(data, bytes) and (data or path):
                raise UndecodableError("holds no file's bytes; embed those of every file")
            rows.append({} if data is None else decode(data, forms))
        except UndecodableError as error:
            raise InputError(f"{origin}: {path or f'row {row}'}: {error}") from None
    return {form: [row.get(form) for row in rows] for form in forms}


def describe_file(cell: object) -> object:
    """For a person to read: a file's name or size, and any other cell as it is."""
    if isinstance(cell, dict) and cell.keys() - {"path"} == {"bytes"}:
        return cell.get("path") or describe_file(cell["bytes"])
    is_file = isinstance(cell, bytes) and _medium_starting(cell)
    return f"a file of {len(cell):,} bytes" if is_file and isinstance(cell, bytes) else cell
