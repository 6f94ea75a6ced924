"""Fingerprints: 128 fast bits for each key, equal whenever the keys' encodings are.

They group rows and find candidates. They are never stored in a release, and a match that
blocks one is confirmed against the encoding.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from splitgate.engine.arrays import Floats, Mask, leading_words, one_array, raw_values, valid
from splitgate.engine.compile import Kernel, pays_to_compile
from splitgate.engine.hashing import Words, hash_bytes, mix
from splitgate.inputs.cells import all_fit_floats, is_text
from splitgate.keys.encoding import (
    BLANK,
    WORDS,
    Steps,
    as_stored,
    encode_cells,
    end_to_end,
    folded_text,
)
from splitgate.keys.rules import ColumnRule

Pair = tuple[Words, Words]

FINGERPRINT = pa.binary(16)

# A number's first word is its value, and its second says how to read that. A null is (0, 0).
_INTEGER, _FLOAT, _TIME = 1, 2, 3
_SECONDS_PER_CELL = 5e-8
_ENTRIES_PER_ROW = 2  # of a dictionary that is quicker to fold than the cells
_KEPT_BYTES = 2**13, 2**21  # of one that is slow to fold, and small enough to keep
_ODD = np.uint64(0xD1342543DE82EF95)  # so that cells in another order give another result
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def fingerprint_rows(table: pa.Table, rules: Sequence[ColumnRule], steps: Steps) -> pa.Array:
    """One for each row, over the rules' columns; null where all of them are blank."""
    rows = len(table)
    blank: Mask | None = np.ones(rows, bool)  # None once no row is
    low, high = np.zeros((2, rows), np.uint64)
    cells = _words_by_column(table, rules, steps)
    for position, (rule, (first, second, is_blank)) in enumerate(zip(rules, cells, strict=True)):
        if blank is not None and not (blank := blank & is_blank).any():
            blank = None
        if not position and rule.kind == "text":  # well mixed already
            low[:], high[:] = first, second
        elif not pays_to_compile(rows * _SECONDS_PER_CELL):
            low, high = _absorbed(low, high, first, second)
        elif len(second) == 1:
            _ABSORB_ALIKE.compiled(low, high, _in_full(first, rows), second[0])
        else:
            _ABSORB.compiled(low, high, _in_full(first, rows), _in_full(second, rows))
    words = np.stack([low, high], axis=1)
    present = None if blank is None else pa.py_buffer(np.packbits(~blank, bitorder="little"))
    return pa.Array.from_buffers(FINGERPRINT, len(table), [present, pa.py_buffer(words)])


def _words_by_column(
    table: pa.Table, rules: Sequence[ColumnRule], steps: Steps
) -> Iterator[tuple[Words, Words, Mask]]:
    for cells, rule, count in end_to_end(table, rules):
        found = _cell_words(cells, rule, steps)
        if count == 1:
            yield found
        else:
            parts: Any = (np.broadcast_to(part, len(cells)).reshape(count, -1) for part in found)
            yield from zip(*parts, strict=True)


def first_words(fingerprints: pa.ChunkedArray) -> Words:
    """64 bits of each, to order rows by their contents. A blank row comes last."""
    words = leading_words(one_array(fingerprints))
    return np.where(valid(fingerprints), words, ~np.uint64(0))


def _absorbed(low: Any, high: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """A row's two words after one more cell, for one row or an array of them."""
    low = mix(low * _ODD + first)
    return mix(high * _ODD + second) + low, low


def _in_full(words: Words, rows: int) -> Words:
    """Contiguous and read-only, so that one compiled loop takes several rows at a time."""
    full = np.ascontiguousarray(words).view() if len(words) == rows else words.repeat(rows)
    full.flags.writeable = False
    return full


def _absorb(low: Words, high: Words, first: Words, second: Words) -> None:
    for row in range(len(low)):
        low[row], high[row] = _absorbed(low[row], high[row], first[row], second[row])


def _absorb_alike(low: Words, high: Words, first: Words, second: np.uint64) -> None:
    for row in range(len(low)):
        low[row], high[row] = _absorbed(low[row], high[row], first[row], second)


_ABSORB = Kernel(_absorb, _absorbed, mix)
_ABSORB_ALIKE = Kernel(_absorb_alike, _absorbed, mix)


def _cell_words(
    column: pa.ChunkedArray, rule: ColumnRule, steps: Steps
) -> tuple[Words, Words, Mask]:
    """Two words for each cell, and which cells are blank. An array of one serves every cell."""
    if column.null_count == len(column):
        return _constant(0), _constant(0), np.ones(1, bool)
    is_coded = rule.kind in ("text", "identifier") and pa.types.is_dictionary(column.type)
    if is_coded and len((coded := one_array(column)).dictionary) < _ENTRIES_PER_ROW * len(column):
        values = pa.concat_arrays([coded.dictionary, pa.nulls(1, coded.type.value_type)])
        codes = coded.indices.cast(pa.int64())
        codes = raw_values(
            codes.fill_null(len(values) - 1) if codes.null_count else codes, np.int64
        )
        is_kept = _KEPT_BYTES[0] < values.nbytes < _KEPT_BYTES[1]
        first, second, blank = (_kept_words if is_kept else _entry_words)(
            _Dictionary(values), rule, steps
        )
        has_blanks = coded.null_count or blank[:-1].any()
        return first.take(codes), second.take(codes), blank.take(codes) if has_blanks else blank[:1]
    if rule.kind in ("text", "identifier"):
        texts = folded_text(column, rule, steps)
        ends = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, texts.offset * 8)
        return _without_nulls(texts, *hash_bytes(texts).T, ends[1:] == ends[:-1])
    values, strays = as_stored(column, rule)
    found = _value_words(values, rule, steps)
    if strays is None:
        return found
    pairs = zip(_cell_words(strays, WORDS, steps), found, strict=True)
    first, second, blank = (np.where(valid(strays), *pair) for pair in pairs)
    return first, second, blank


@dataclass(frozen=True)
class _Dictionary:
    """Equal to another with the same entries."""

    entries: pa.Array

    def __hash__(self) -> int:
        return len(self.entries)


def _entry_words(dictionary: _Dictionary, rule: ColumnRule, steps: Steps) -> tuple[Any, ...]:
    found = _cell_words(pa.chunked_array([dictionary.entries]), rule, steps)
    return tuple(np.broadcast_to(part, len(dictionary.entries)).copy() for part in found)


# Every piece of a row group of Parquet comes with the group's whole dictionary.
_kept_words = lru_cache(maxsize=16)(_entry_words)


def _value_words(
    column: pa.ChunkedArray, rule: ColumnRule, steps: Steps
) -> tuple[Words, Words, Mask]:
    if pa.types.is_temporal(column.type):
        return _without_nulls(column, *_time_words(one_array(column)), np.zeros(1, bool))
    if rule.kind == "number":
        first, second = _number_words(column, rule, steps)
        return _without_nulls(column, first, second, second == 0)
    cells = encode_cells(column, rule, steps)
    blank = np.fromiter((cell in BLANK for cell in cells), bool, len(cells))
    filled = pa.array([None if cell[:1] == b"n" else cell for cell in cells], pa.large_binary())
    return _without_nulls(filled, *hash_bytes(filled).T, blank)


def _without_nulls(column: pa.Array, *found: Any) -> tuple[Words, Words, Mask]:
    first, second, blank = found
    if column.null_count:
        filled = valid(column)
        return first * filled, second * filled, blank | ~filled
    return first, second, blank


def cell_numbers(
    column: pa.ChunkedArray, rule: ColumnRule, steps: Steps
) -> tuple[pa.Array, Floats, Floats]:
    """Take a column of numbers or times apart.

    Returns bytes that tell the other cells apart, each number or count of microseconds as a
    float, and a figure that differs between cells that need more digits than that float has.
    """
    first, second, _ = (np.broadcast_to(p, len(column)) for p in _cell_words(column, rule, steps))
    if rule.kind == "number":
        cells = as_stored(column, rule)[0]
        cells = cells.cast(pa.large_string()) if pa.types.is_decimal(cells.type) else cells
        values = np.asarray(cells.cast(pa.float64(), safe=False)) + 0.0
        own_first, own_second = _float_words(values, 64)
        is_longer = (first != own_first) | (second != own_second)
        lost = np.where(is_longer, mix(first) >> np.uint64(12), 0).astype(np.float64)
    else:
        nanoseconds = second.astype(np.float64) - _TIME
        values = first.view(np.int64) * 1e6 + nanoseconds // 1000
        values[(nanoseconds < 0) | (nanoseconds >= 1e9) | (np.abs(values) > 2**52)] = np.nan
        lost = nanoseconds % 1000
    is_number = np.isfinite(values)
    rest = np.where(is_number[:, None], np.uint64(1), np.stack([first, second], axis=1))
    others = pa.Array.from_buffers(FINGERPRINT, len(column), [None, pa.py_buffer(rest)])
    return others, np.where(is_number, values, 0), np.where(is_number, lost, 0)


def _constant(word: int) -> Words:
    return np.full(1, word, np.uint64)


def _time_words(times: pa.Array) -> Pair:
    ticks = raw_values(times, f"i{times.type.byte_width}").astype(np.int64)
    seconds, rest = np.divmod(ticks, _TICKS[times.type.unit])
    nanoseconds = rest * (10**9 // _TICKS[times.type.unit])
    return seconds.view(np.uint64), (nanoseconds + _TIME).view(np.uint64)


def _number_words(column: pa.ChunkedArray, rule: ColumnRule, steps: Steps) -> Pair:
    """Arrow reads the usual types. Whatever it might round goes through the encoding."""
    kind = column.type
    with suppress(pa.ArrowInvalid):
        whole = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
        if rule.float_bits == 64 and whole:
            return raw_values(one_array(column.cast(pa.int64())), np.uint64), _constant(_INTEGER)
        if rule.float_bits > 16 and (pa.types.is_floating(kind) or is_text(kind)):
            floats = raw_values(one_array(parsed := column.cast(pa.float64())), np.float64)
            if not is_text(kind) or (
                not (np.abs(floats) >= 2**53).any()
                and (rule.revision == 1 or all_fit_floats(column, parsed))
            ):
                return _float_words(floats, rule.float_bits)
    encoded = encode_cells(column, rule, steps)
    distinct = {cell: _encoded_words(cell) for cell in set(encoded)}
    first, second = np.array([distinct[cell] for cell in encoded], np.uint64).T
    return first, second


def _float_words(floats: np.ndarray, bits: int) -> Pair:
    with np.errstate(over="ignore", invalid="ignore"):
        if bits == 32:
            narrow = floats.astype(np.float32)
            floats = np.where(np.isinf(narrow), floats, narrow)
        special = np.flatnonzero(~(np.floor(floats) < floats))  # whole, infinite or NaN
        if len(special) == len(floats) and (np.abs(floats) < 2.0**63).all():
            return floats.astype(np.int64).view(np.uint64), _constant(_INTEGER)
        first, second = floats.view(np.uint64), _constant(_FLOAT)
        if len(special):
            few, first, second = floats[special], first.copy(), second.repeat(len(floats))
            whole = (few >= -(2.0**63)) & (few < 2.0**63)
            first[special[whole]] = few[whole].astype(np.int64).view(np.uint64)
            second[special[whole]] = _INTEGER
            first[special[np.isnan(few)]] = second[special[np.isnan(few)]] = 0
    return first, second


def _encoded_words(cell: bytes) -> tuple[int, int]:
    letter, value = cell[:1], cell.partition(b":")[2]
    if letter == b"n":
        return 0, 0
    if letter == b"i" and -(2**63) <= int(value) < 2**63:
        return int(value) % 2**64, _INTEGER
    with suppress(OverflowError):
        if letter == b"d" or (letter == b"i" and float(int(value)) == int(value)):
            number = float.fromhex(value.decode()) if letter == b"d" else float(int(value))
            return int(np.float64(number).view(np.uint64)), _FLOAT
    first, second = hash_bytes(pa.array([cell], pa.large_binary()))[0].tolist()
    return first, second
