"""Encode keys so that equal values give equal bytes. This defines what equal means.

A key is each of its cells in turn. A cell is a type letter, its length and its bytes, so no two
keys share an encoding.
"""

from __future__ import annotations

import datetime as dt
import hashlib
import math
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby, islice
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Floats, Indices, one_array
from splitgate.engine.hashing import Words
from splitgate.inputs.cells import as_timestamps, fits_a_float, is_text, parse_number, plain
from splitgate.inputs.dates import ISO_DATE, parse_times, split_times
from splitgate.inputs.numerals import split_numbers
from splitgate.keys.fold import fold
from splitgate.keys.identifiers import identifiers, item_sets
from splitgate.keys.normalize import normalizer
from splitgate.keys.rules import ColumnRule
from splitgate.policy import DEFAULT_STEPS

KEY_ENCODING = "splitgate-key-1"
# In place of steps, for ids. Group values have a rule that says how they are normalized.
TRIM = ("trim",)

WORDS = ColumnRule("", "text", empty_is_null=True)  # of the stray cells among numbers or dates

Steps = tuple[str, ...]
Normalize = Callable[[str], str]

_JOINED_CELLS = 2**15
_FEW_CELLS = 200  # which Python encodes in the time that Arrow takes to start
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_NARROW_FLOATS = {16: "<e", 32: "<f"}
_TRUTHS = {"true": "1", "false": "0"}
_ISO_DATE = re.compile(ISO_DATE)
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


def _cell(letter: bytes, payload: bytes) -> bytes:
    return b"%b%d:%b" % (letter, len(payload), payload)


_NULL = _cell(b"n", b"")
_EMPTY = _cell(b"s", b"")
BLANK = frozenset({_NULL, _EMPTY, _cell(b"l", b""), _cell(b"b", b"")})


def encode_keys(table: pa.Table, rules: Sequence[ColumnRule], steps: Steps) -> pa.Array:
    return _joined(*encode_columns(table, rules, steps))


def encode_columns(table: pa.Table, rules: Sequence[ColumnRule], steps: Steps) -> list[pa.Array]:
    rows, columns = len(table), list[pa.Array]()
    for cells, rule, count in end_to_end(table, rules):
        encoded = _encode_column(cells, rule, steps)
        columns += (encoded.slice(place * rows, rows) for place in range(count))
    return columns


def end_to_end(
    table: pa.Table, rules: Sequence[ColumnRule]
) -> Iterator[tuple[pa.ChunkedArray, ColumnRule, int]]:
    """Short neighbours of numbers or texts as one, if they are alike; and how many they are.

    In a wide table, a call for each column would cost far more than its cells do.
    """
    most = max(1, _JOINED_CELLS // len(table)) if len(table) else 1
    columns = [(table[rule.name], rule) for rule in rules]
    for _, alike in groupby(columns, lambda own: (own[0].type, own[1].reading)):
        while some := list(islice(alike, most)):
            cells, rule = some[0]
            is_joined = rule.kind in ("number", "text") and not pa.types.is_dictionary(cells.type)
            if len(some) == 1 or not is_joined:
                yield from ((own, its, 1) for own, its in some)
            else:
                whole = pa.concat_arrays([chunk for own, _ in some for chunk in own.chunks])
                yield pa.chunked_array([whole]), rule, len(some)


def _encode_column(column: pa.ChunkedArray, rule: ColumnRule, steps: Steps) -> pa.Array:
    """What `encode_cells` gives, by Arrow for the usual types."""
    if rule.kind in ("text", "identifier"):
        letter, cells = b"s", folded_text(column, rule, steps)
    elif pa.types.is_integer(column.type) and rule.float_bits == 64:
        letter, cells = b"i", one_array(column.cast(pa.large_string()))
    elif pa.types.is_float64(column.type) and rule.float_bits == 64 and len(column) > _FEW_CELLS:
        return _encode_floats(one_array(column), rule, steps)
    else:
        values, words = as_stored(column, rule)
        encoded = pa.array(encode_cells(values, rule, steps), pa.large_binary())
        if words is None:
            return encoded
        return pc.if_else(one_array(words.is_valid()), _encode_column(words, WORDS, steps), encoded)
    return _cells(letter, cells)


def _encode_floats(cells: pa.Array, rule: ColumnRule, steps: Steps) -> pa.Array:
    floats = cells.to_numpy(zero_copy_only=False)
    is_fraction = np.floor(floats) < floats
    spelled = pa.array(map(float.hex, floats[is_fraction].tolist()), pa.large_string())
    others = cells.filter(~is_fraction).dictionary_encode("encode")
    distinct = encode_cells(pa.chunked_array([others.dictionary]), rule, steps)
    parts = _cells(b"d", spelled), pa.array(distinct, pa.large_binary()).take(others.indices)
    order = np.argsort(~is_fraction, kind="stable")
    return pa.concat_arrays(parts).take(np.argsort(order))


def _cells(letter: bytes, payloads: pa.Array) -> pa.Array:
    lengths = pc.binary_length(payloads).cast(pa.large_string())
    return _joined(letter, lengths, b":", payloads).fill_null(_NULL)


def _joined(*parts: bytes | pa.Array) -> pa.Array:
    kind = pa.large_binary()
    given = (pa.scalar(p, kind) if isinstance(p, bytes) else p for p in (*parts, b""))
    return pc.binary_join_element_wise(*(p if p.type == kind else p.cast(kind) for p in given))


def folded_text(column: pa.ChunkedArray, rule: ColumnRule, steps: Steps) -> pa.Array:
    if rule.kind == "identifier":
        spell = item_sets if rule.lists else identifiers
        return spell(column, marks_are_null=rule.marks_are_null)
    if isinstance(column.type, pa.BaseExtensionType):
        texts = pa.array([c and str(c) for c in column.to_pylist()], pa.large_string())
    else:
        texts = one_array(plain(column).cast(pa.large_string()))
    steps = DEFAULT_STEPS if rule is WORDS and steps == TRIM else steps
    texts = pc.utf8_trim(texts, _SPACES) if steps == TRIM else fold(texts, steps)
    if rule.empty_is_null and pc.min(pc.binary_length(texts)).as_py() == 0:
        return pc.if_else(pc.equal(texts, ""), None, texts)
    return texts


def digest_contents(table: pa.Table) -> Words:
    """Digest whole rows as they are, to settle ties that the key cannot."""
    # As counts of ticks, because Python's own dates end at the year 9999.
    columns = [
        _encode_times(as_timestamps(c)) if pa.types.is_temporal(c.type) else c.to_pylist()
        for c in table.columns
    ]
    rows = (dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True))
    digests = b"".join(hashlib.sha256(_Encoder(str).encode(row)).digest()[:8] for row in rows)
    return np.frombuffer(digests, "<u8")


def as_stored(
    column: pa.ChunkedArray, rule: ColumnRule
) -> tuple[pa.ChunkedArray, pa.ChunkedArray | None]:
    """The column in a plain type, with times as counts of ticks; and its stray words, if any."""
    column, words = plain(column), None
    if rule.kind in ("time", "zoned time") and is_text(column.type):
        if rule.revision > 1:
            column, words = split_times(column)
        return parse_times(column, zoned=rule.kind == "zoned time", order=rule.date_order), words
    if rule.kind == "number" and is_text(column.type) and rule.revision > 1:
        return split_numbers(column, padded=rule.lost_zeros)
    return as_timestamps(column), None


def encode_cells(column: pa.ChunkedArray, rule: ColumnRule, steps: Steps) -> list[bytes]:
    """One cell at a time, for a column from `as_stored`."""
    if pa.types.is_temporal(column.type):
        return _encode_times(column)
    cells = column.to_pylist()
    if rule.kind == "number" and is_text(column.type):
        cells = [parse_number(_TRUTHS.get((c or "").strip().lower(), c or "")) for c in cells]
        if rule.revision == 1:
            cells = [float(cell) if isinstance(cell, Decimal) else cell for cell in cells]
    encoded = list(map(_encoder(rule, steps).encode, cells))
    return (
        [_NULL if cell == _EMPTY else cell for cell in encoded] if rule.empty_is_null else encoded
    )


def _encode_times(column: pa.ChunkedArray) -> list[bytes]:
    scale = _NANOSECONDS[column.type.unit]
    ticks = column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64()).to_pylist()
    return [_NULL if tick is None else _cell(b"t", b"%d" % (tick * scale)) for tick in ticks]


def hollow_cells(
    column: pa.ChunkedArray, rule: ColumnRule, steps: Steps
) -> tuple[pa.Array, Floats, Indices]:
    """Lists and records without their numbers; those numbers; and how many each cell had."""
    encoder, numbers, cells, ends = _encoder(rule, steps), list[float](), [], [0]
    encoder.numbers = numbers
    for cell in plain(column).to_pylist():
        cells.append(_cell(b"h", encoder.encode(cell)))
        ends.append(len(numbers))
    return pa.array(cells, pa.large_binary()), np.array(numbers, np.float64), np.diff(ends)


def _encoder(rule: ColumnRule, steps: Steps) -> _Encoder:
    if rule.revision == 1:
        return _Encoder(str.strip if steps == TRIM else normalizer(steps), rule.float_bits)
    return _ContentEncoder(normalizer(DEFAULT_STEPS if steps == TRIM else steps), rule.float_bits)


@dataclass
class _Encoder:
    """Python's values, as the first revision compares them."""

    normalize: Normalize
    bits: int = 64
    numbers: list[float] | None = None  # if set, it takes the numbers, which are not encoded

    def encode(self, value: Any) -> bytes:
        if isinstance(value, str | UUID):
            return self._text(str(value))
        if value is None:
            return _NULL
        if isinstance(value, int | float | Decimal):
            return self._number(value)
        if isinstance(value, bytes):
            return _cell(b"b", value)
        if isinstance(value, dict):
            return self._record(sorted(value.items()))
        return self._list(value) if isinstance(value, list | tuple) else self._other(value)

    def _text(self, text: str) -> bytes:
        return _cell(b"s", self.normalize(text).encode())

    def _record(self, fields: list[tuple[str, Any]]) -> bytes:
        # A null field and an absent one are the same, since Arrow adds the absent ones.
        encoded = ((name, self.encode(item)) for name, item in fields)
        parts = [_cell(b"f", name.encode()) + item for name, item in encoded if item != _NULL]
        return _cell(b"r", b"".join(parts)) if parts else _NULL

    def _list(self, value: Sequence[Any]) -> bytes:
        items = list(map(self.encode, value))
        return _cell(b"l", b"".join(sorted(items) if _is_map(value) else items))

    def _other(self, value: Any) -> bytes:
        if isinstance(value, dt.datetime) and value.tzinfo:
            value = value.astimezone(dt.UTC)
        return _cell(b"o", str(value).encode())

    def _number(self, value: int | float | Decimal) -> bytes:
        if layout := _NARROW_FLOATS.get(self.bits):
            with suppress(OverflowError):
                (value,) = struct.unpack(layout, struct.pack(layout, float(value)))
        if not isinstance(value, int):
            if math.isnan(value):
                return _NULL
            if math.isinf(value) or value != int(value):
                return _cell(b"d", float(value).hex().encode())
        return _cell(b"i", b"%d" % int(value))


def _is_map(value: Sequence[Any]) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], tuple)


class _ContentEncoder(_Encoder):
    """By what they hold, however a format has to store that."""

    def _text(self, text: str) -> bytes:
        if text[4:5] == "-" and _ISO_DATE.match(text):
            with suppress(ValueError):
                return self._other(dt.datetime.fromisoformat(text))
        return super()._text(text)

    def _record(self, fields: list[tuple[Any, Any]]) -> bytes:
        named = [(str(name).casefold(), item) for name, item in fields if item is not None]
        if {name for name, _ in named} - {"path"} == {"bytes"}:  # a file's name is no part of it
            return self.encode(dict(named)["bytes"])
        return super()._record(sorted(named, key=lambda field: field[0]))

    def _list(self, value: Sequence[Any]) -> bytes:
        if all(isinstance(item, dict) and item.keys() == {"key", "value"} for item in value):
            # How Polars and DuckDB give a map. An empty list is null, as an empty map is.
            return self._record([(item["key"], item["value"]) for item in value])
        return self._record(list(value)) if _is_map(value) else super()._list(value)

    def _other(self, value: Any) -> bytes:
        if not isinstance(value, dt.date):
            return super()._text(str(value))
        if not isinstance(value, dt.datetime):
            value = dt.datetime.combine(value, dt.time())
        # JSON writers add and drop a Z as they please, and keep only milliseconds.
        since = value.replace(tzinfo=value.tzinfo or dt.UTC) - _EPOCH
        return _cell(b"t", b"%d" % (since // dt.timedelta(milliseconds=1)))

    def _number(self, value: int | float | Decimal) -> bytes:
        if self.numbers is None and not isinstance(value, Decimal):
            return super()._number(value)
        if isinstance(value, Decimal) and (not value.is_finite() or fits_a_float(str(value))):
            value = float(value)
        is_float = isinstance(value, float) and math.isfinite(value)
        is_small = isinstance(value, int) and abs(value) <= 2**53
        if self.numbers is not None and (is_float or is_small):
            self.numbers.append(float(value))
            return _cell(b"#", b"")
        if isinstance(value, Decimal) and (self.bits == 64 or math.isinf(value)):
            if value != int(value):
                return _cell(b"x", f"{value:f}".rstrip("0").encode())
            return _cell(b"i", b"%d" % int(value))
        return super()._number(value)
