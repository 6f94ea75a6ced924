"""Encode keys so that equal values give equal bytes. This defines what equal means.

A key is each of its cells in turn. A cell is a type letter, its length and its bytes, so no two
keys share an encoding.
"""

from __future__ import annotations

import datetime as dt
import hashlib
import math
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine._arrays import one_array
from splitgate.engine._hashing import Words
from splitgate.keys._dates import parse_times
from splitgate.keys._fold import fold
from splitgate.keys._normalize import normalizer
from splitgate.keys._rules import ColumnRule
from splitgate.tables._cells import is_text, parse_number, plain

KEY_ENCODING = "splitgate-key-1"
# In place of steps, for identifiers such as group values, some of which differ only in case.
TRIM = ("trim",)

Steps = tuple[str, ...]
Normalize = Callable[[str], str]

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_NARROW_FLOATS = {16: "<e", 32: "<f"}
_TRUTHS = {"true": "1", "false": "0"}


def _cell(letter: bytes, payload: bytes) -> bytes:
    return b"%b%d:%b" % (letter, len(payload), payload)


_NULL = _cell(b"n", b"")
_EMPTY = _cell(b"s", b"")
BLANK = frozenset({_NULL, _EMPTY, _cell(b"l", b""), _cell(b"b", b"")})


def encode_keys(table: pa.Table, rules: Sequence[ColumnRule], steps: Steps) -> pa.Array:
    return _joined(*(_encode_column(table[rule.name], rule, steps) for rule in rules))


def _encode_column(column: pa.ChunkedArray, rule: ColumnRule, steps: Steps) -> pa.Array:
    """What `encode_cells` gives, by Arrow for the usual types."""
    if rule.kind == "text":
        letter, cells = b"s", folded_text(column, rule, steps)
    elif pa.types.is_integer(column.type) and rule.float_bits == 64:
        letter, cells = b"i", one_array(column.cast(pa.large_string()))
    else:
        return pa.array(encode_cells(as_stored(column, rule), rule, steps), pa.large_binary())
    lengths = pc.binary_length(cells).cast(pa.large_string())
    return _joined(letter, lengths, b":", cells).fill_null(_NULL)


def _joined(*parts: bytes | pa.Array) -> pa.Array:
    kind = pa.large_binary()
    cast = (pa.scalar(p, kind) if isinstance(p, bytes) else p.cast(kind) for p in (*parts, b""))
    return pc.binary_join_element_wise(*cast)


def folded_text(column: pa.ChunkedArray, rule: ColumnRule, steps: Steps) -> pa.Array:
    if isinstance(column.type, pa.BaseExtensionType):
        texts = pa.array([c and str(c) for c in column.to_pylist()], pa.large_string())
    else:
        texts = one_array(plain(column).cast(pa.large_string()))
    texts = pc.utf8_trim(texts, _SPACES) if steps == TRIM else fold(texts, steps)
    if rule.empty_is_null and pc.min(pc.binary_length(texts)).as_py() == 0:
        return pc.if_else(pc.equal(texts, ""), None, texts)
    return texts


def digest_contents(table: pa.Table) -> Words:
    """Digest whole rows as they are, to settle ties that the key cannot."""
    # As counts of ticks, because Python's own dates end at the year 9999.
    columns = [
        _encode_times(_ticking(c)) if pa.types.is_temporal(c.type) else c.to_pylist()
        for c in table.columns
    ]
    rows = (dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True))
    digests = b"".join(hashlib.sha256(_encode(row, str, 64)).digest()[:8] for row in rows)
    return np.frombuffer(digests, "<u8")


def as_stored(column: pa.ChunkedArray, rule: ColumnRule) -> pa.ChunkedArray:
    """The column in a plain type, with every kind of time as a count of ticks."""
    column = plain(column)
    if rule.kind in ("time", "zoned time") and is_text(column.type):
        return parse_times(column, zoned=rule.kind == "zoned time", order=rule.date_order)
    return _ticking(column)


def _ticking(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(pa.timestamp("s"), safe=False) if pa.types.is_date(column.type) else column


def encode_cells(column: pa.ChunkedArray, rule: ColumnRule, steps: Steps) -> list[bytes]:
    """One cell at a time, for a column from `as_stored`."""
    if pa.types.is_temporal(column.type):
        return _encode_times(column)
    normalize = str.strip if steps == TRIM else normalizer(steps)
    cells = column.to_pylist()
    if rule.kind == "number" and is_text(column.type):
        cells = [parse_number(_TRUTHS.get((c or "").strip().lower(), c or "")) for c in cells]
    encoded = [_encode(cell, normalize, rule.float_bits) for cell in cells]
    return (
        [_NULL if cell == _EMPTY else cell for cell in encoded] if rule.empty_is_null else encoded
    )


def _encode_times(column: pa.ChunkedArray) -> list[bytes]:
    scale = _NANOSECONDS[column.type.unit]
    ticks = column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64()).to_pylist()
    return [_NULL if tick is None else _cell(b"t", b"%d" % (tick * scale)) for tick in ticks]


def _encode(value: Any, normalize: Normalize, bits: int) -> bytes:
    if isinstance(value, str | UUID):
        return _cell(b"s", normalize(str(value)).encode())
    if value is None:
        return _NULL
    if isinstance(value, int | float | Decimal):
        return _encode_number(value, bits)
    if isinstance(value, bytes):
        return _cell(b"b", value)
    if isinstance(value, dict):
        # A null field and an absent one are the same, since Arrow adds the absent ones.
        fields = ((name, _encode(item, normalize, bits)) for name, item in sorted(value.items()))
        parts = [_cell(b"f", name.encode()) + item for name, item in fields if item != _NULL]
        return _cell(b"r", b"".join(parts)) if parts else _NULL
    if isinstance(value, list | tuple):
        items = [_encode(item, normalize, bits) for item in value]
        is_map = isinstance(value, list) and bool(value) and isinstance(value[0], tuple)
        return _cell(b"l", b"".join(sorted(items) if is_map else items))
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC)
    return _cell(b"o", str(value).encode())


def _encode_number(value: int | float | Decimal, bits: int) -> bytes:
    if layout := _NARROW_FLOATS.get(bits):
        with suppress(OverflowError):
            (value,) = struct.unpack(layout, struct.pack(layout, float(value)))
    if not isinstance(value, int):
        if math.isnan(value):
            return _NULL
        if math.isinf(value) or value != int(value):
            return _cell(b"d", float(value).hex().encode())
    return _cell(b"i", b"%d" % int(value))
