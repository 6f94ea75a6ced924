"""Columns of images and clips: tell them from other bytes, and decode each file once.

What a decoding gives is kept in derived columns. The checks compare those, and the files' own
bytes are only stored.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import one_array
from splitgate.engine.frame import Column, Frame, each_piece
from splitgate.engine.pieces import Piece
from splitgate.engine.runtime import current
from splitgate.errors import InputError, UndecodableError
from splitgate.inputs.derived import DECODED, THUMBNAIL, decoded_name, source_of, with_derived
from splitgate.inputs.input import Input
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


def holds_files(kind: pa.DataType) -> bool:
    """Whether its cells are `{bytes, path}` records."""
    return pa.types.is_struct(kind) and {*kind.names} - {"path"} == {"bytes"}


def _is_binary(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def files_in(cells: pa.Array | pa.ChunkedArray) -> Iterable[tuple[bytes | None, str | None]]:
    """The bytes and the name of each cell's file, one at a time."""
    for cell in cells:
        value = cell.as_py()
        yield (value["bytes"], value.get("path")) if isinstance(value, dict) else (value, None)


def medium_of(cells: Column) -> Medium | None:
    """By how its first files start, or else by their names."""
    holds_bytes = holds_files(cells.type) and _is_binary(cells.type.field("bytes").type)
    if not (holds_bytes or _is_binary(cells.type)) or not len(cells):
        return None
    first = 0 if not cells.head(1).null_count else cells.first(pc.is_valid) or 0
    for row in range(first, min(first + _SNIFFED_ROWS, len(cells))):
        ((data, path),) = files_in(cells.take(np.array([row])))
        by_start = (m for m, start in _STARTS.items() if re.match(start, data or b"", re.DOTALL))
        if data is not None and (medium := next(by_start, medium_named(path or ""))):
            return medium
    return None


def media_in(inputs: Sequence[Input], names: Iterable[str]) -> dict[str, Medium]:
    """Those of these columns that hold images or clips in any input."""
    media: dict[str, Medium] = {}
    for name in names:
        own = (medium_of(found.table[name]) for found in inputs if name in found.table.columns)
        if medium := next(filter(None, own), None):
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


@dataclass(frozen=True)
class Decoding:
    """Some columns that are worked out from each file of another."""

    types: dict[str, pa.DataType]
    decode: Callable[[bytes], Sequence[Any]]  # a cell for each of them

    def of(self, cells: Column, origin: str, label: str | None = None) -> Frame:
        """On every core, however few the rows: one may take a second."""
        starts = cells.starts.tolist()
        jobs = [(p.stream, (p, start)) for p, start in zip(cells.pieces, starts, strict=False)]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\b")  # of metadata, and of its own limit
            work = partial(self._of_piece, origin)
            return Frame.joined(list(each_piece(_read, work, jobs, label, small=False)))

    def _of_piece(self, origin: str, loaded: tuple[pa.Array, int]) -> Frame:
        rows: list[Sequence[Any]] = []
        for row, (data, path) in enumerate(files_in(loaded[0]), loaded[1]):
            current().scratch.require_open()
            try:
                if data is None and path is None:
                    rows.append([None] * len(self.types))
                elif isinstance(data, bytes):
                    rows.append(self.decode(data))
                else:
                    raise UndecodableError("holds no file's bytes; embed those of every file")
            except UndecodableError as error:
                raise InputError(f"{origin}: {path or f'row {row}'}: {error}") from None
        columns = zip(self.types.items(), zip(*rows, strict=True), strict=False)
        made = {name: pa.array(cells, kind) for (name, kind), cells in columns}
        return Frame.whole(pa.table(made) if rows else pa.schema(self.types).empty_table())


def _read(job: tuple[Piece, int]) -> tuple[pa.Array, int]:
    return one_array(pa.chunked_array([job[0].read()])), job[1]


def _of_image(with_thumbnail: bool, data: bytes) -> list[bytes]:
    from splitgate.inputs.images import decode_picture, thumbnail

    picture = decode_picture(data)
    return [picture.digest, thumbnail(picture)] if with_thumbnail else [picture.digest]


def _of_clip(data: bytes) -> list[bytes | None]:
    from splitgate.inputs.sound import digest_samples

    return [digest_samples(data)]


def decoded_columns(cells: Column, origin: str, name: str, medium: Medium, thumb: bool) -> Frame:
    """The digest of what each file decodes to, and for images with `thumb` a thumbnail."""
    decoder(medium)
    forms = [DECODED[medium], *[THUMBNAIL] * thumb]
    types = {decoded_name(form, name): pa.large_binary() for form in forms}
    decode = partial(_of_image, thumb) if medium == "image" else _of_clip
    return Decoding(types, decode).of(cells, origin, f"decoding {origin}")


def with_decoded(found: Input, names: Iterable[str]) -> Input:
    """Add those of these derived columns that come from decoding, in one pass over each source."""
    wanted = set(names) - found.table.columns.keys()
    for name in sorted({source_of(name) for name in wanted} & found.table.columns.keys()):
        thumb = decoded_name(THUMBNAIL, name) in wanted
        for medium, form in DECODED.items():
            if decoded_name(form, name) in wanted or (thumb and medium == "image"):
                made = decoded_columns(found.table[name], found.origin, name, medium, thumb)
                for title, column in made.columns.items():
                    found = with_derived(found, title, column)
    return found
