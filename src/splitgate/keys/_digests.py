"""Encode keys so that equal values give equal bytes, and hash them.

A digest is the first 128 bits of SHA-256 over the encoding's name and each cell in turn.
A cell is a type letter, its length and its bytes, so no two keys share an encoding.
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

import pyarrow as pa

from splitgate.keys._dates import parse_times
from splitgate.keys._rules import ColumnRule
from splitgate.tables._cells import is_text, parse_number, plain

KEY_ENCODING = "splitgate-key-1"
DIGEST = pa.binary(16)

Normalize = Callable[[str], str]

_BATCH_ROWS = 16_384
_BATCH_BYTES = 8 * 2**20
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_NARROW_FLOATS = {16: "<e", 32: "<f"}
_TRUTHS = {"true": "1", "false": "0"}


def _cell(letter: bytes, payload: bytes) -> bytes:
    return b"%b%d:%b" % (letter, len(payload), payload)


_NULL = _cell(b"n", b"")
_EMPTY = _cell(b"s", b"")
_BLANK = frozenset({_NULL, _EMPTY, _cell(b"l", b""), _cell(b"b", b"")})


def digest_rows(
    table: pa.Table, rules: Sequence[ColumnRule], normalize: Normalize
) -> pa.ChunkedArray:
    """One digest a row over the rules' columns; null where all of them are blank."""
    prefix = KEY_ENCODING.encode()
    chunks = []
    table = table.select([rule.name for rule in rules])
    step = max(1, min(_BATCH_ROWS, len(table) * _BATCH_BYTES // (table.nbytes + 1)))
    for start in range(0, len(table), step):
        batch = table.slice(start, step)
        columns = [_encode_column(batch[rule.name], rule, normalize) for rule in rules]
        digests = [
            None if _BLANK.issuperset(row) else hashlib.sha256(prefix + b"".join(row)).digest()[:16]
            for row in zip(*columns, strict=True)
        ]
        chunks.append(pa.array(digests, DIGEST))
    return pa.chunked_array(chunks, DIGEST)


def digest_contents(table: pa.Table) -> list[bytes]:
    """Digest whole rows as they are, to settle ties that the key cannot."""
    # As counts of ticks, because Python's own dates end at the year 9999.
    columns = [
        _encode_times(c) if pa.types.is_temporal(c.type) else c.to_pylist() for c in table.columns
    ]
    rows = (dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True))
    return [hashlib.sha256(_encode(row, str, 64)).digest()[:16] for row in rows]


def _encode_column(column: pa.ChunkedArray, rule: ColumnRule, normalize: Normalize) -> list[bytes]:
    column = plain(column)
    if column.null_count == len(column):
        return [_NULL] * len(column)
    if rule.kind in ("time", "zoned time") and is_text(column.type):
        column = parse_times(column, zoned=rule.kind == "zoned time")
    if pa.types.is_temporal(column.type):
        return _encode_times(column)
    if rule.kind == "text" and not isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(pa.large_string())
    cells = column.to_pylist()
    if rule.kind == "number" and is_text(column.type):
        cells = [parse_number(_TRUTHS.get((c or "").strip().lower(), c or "")) for c in cells]
    encoded = [_encode(cell, normalize, rule.float_bits) for cell in cells]
    return (
        [_NULL if cell == _EMPTY else cell for cell in encoded] if rule.empty_is_null else encoded
    )


def _encode_times(column: pa.ChunkedArray) -> list[bytes]:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"), safe=False)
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
