"""Fingerprints: 128 fast bits for each key, equal whenever the keys' encodings are.

They group rows and find candidates. They are never stored in a release, and a match that
blocks one is confirmed against the encoding.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from splitgate.engine._arrays import Mask, one_array, raw_values, valid
from splitgate.engine._hashing import Words, hash_bytes, mix
from splitgate.keys._encoding import BLANK, Steps, as_stored, encode_cells, folded_text
from splitgate.keys._rules import ColumnRule
from splitgate.tables._cells import is_text

FINGERPRINT = pa.binary(16)

# A number's first word is its value, and its second says how to read that. A null is (0, 0).
_INTEGER, _FLOAT, _TIME = 1, 2, 3
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def fingerprint_rows(table: pa.Table, rules: Sequence[ColumnRule], steps: Steps) -> pa.Array:
    """One for each row, over the rules' columns; null where all of them are blank."""
    blank = np.ones(len(table), bool)
    words = np.zeros((len(table), 2), np.uint64)
    for position, rule in enumerate(rules):
        cells, is_blank = _cell_words(table[rule.name], rule, steps)
        blank &= is_blank
        if not position and rule.kind == "text":  # well mixed already
            words = np.ascontiguousarray(cells)
            continue
        words[:, 1] = mix(words[:, 1] ^ cells[:, 1]) + mix(words[:, 0] ^ cells[:, 0])
        words[:, 0] = mix(words[:, 0] ^ cells[:, 0] ^ words[:, 1]) + cells[:, 0]
    present = pa.py_buffer(np.packbits(~blank, bitorder="little")) if blank.any() else None
    return pa.Array.from_buffers(FINGERPRINT, len(table), [present, pa.py_buffer(words)])


def first_words(fingerprints: pa.ChunkedArray) -> Words:
    """64 bits of each, to order rows by their contents. A blank row comes last."""
    words = raw_values(one_array(fingerprints), "2<u8").reshape(-1, 2)[:, 0]
    return np.where(valid(fingerprints), words, ~np.uint64(0))


def _cell_words(column: pa.ChunkedArray, rule: ColumnRule, steps: Steps) -> tuple[Words, Mask]:
    """Two words for each cell, and which cells are blank."""
    if column.null_count == len(column):
        return np.zeros((len(column), 2), np.uint64), np.ones(len(column), bool)
    if rule.kind == "text":
        texts = folded_text(column, rule, steps)
        ends = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, texts.offset * 8)
        words, null = hash_bytes(texts), ~valid(texts)
        words[null] = 0
        return words, null | (ends[1:] == ends[:-1])
    column = as_stored(column, rule)
    if rule.kind == "number":
        words = _number_words(column, rule, steps)
    elif pa.types.is_temporal(column.type):
        words = _time_words(one_array(column))
    else:
        encoded = encode_cells(column, rule, steps)
        blank = np.fromiter((cell in BLANK for cell in encoded), bool, len(encoded))
        words = hash_bytes(pa.array(encoded, pa.large_binary()))
        words[np.fromiter((cell[:1] == b"n" for cell in encoded), bool, len(encoded))] = 0
        return words, blank
    words[~valid(column)] = 0
    return words, words[:, 1] == 0


def _pair(first: Words, second: Words | int) -> Words:
    words = np.empty((2, len(first)), np.uint64).T
    words[:, 0], words[:, 1] = first, second
    return words


def _time_words(times: pa.Array) -> Words:
    ticks = raw_values(times, f"i{times.type.byte_width}").astype(np.int64)
    seconds, rest = np.divmod(ticks, _TICKS[times.type.unit])
    nanoseconds = rest * (10**9 // _TICKS[times.type.unit])
    return _pair(seconds.view(np.uint64), nanoseconds.view(np.uint64) + _TIME)


def _number_words(column: pa.ChunkedArray, rule: ColumnRule, steps: Steps) -> Words:
    """Arrow reads the usual types. Whatever it might round goes through the encoding."""
    kind = column.type
    with suppress(pa.ArrowInvalid):
        if rule.float_bits == 64 and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
            return _pair(raw_values(one_array(column.cast(pa.int64())), np.uint64), _INTEGER)
        if rule.float_bits > 16 and (pa.types.is_floating(kind) or is_text(kind)):
            floats = raw_values(one_array(column.cast(pa.float64())), np.float64)
            if not is_text(kind) or not (np.abs(floats) >= 2**53).any():
                return _float_words(floats, rule.float_bits)
    encoded = encode_cells(column, rule, steps)
    distinct = {cell: _encoded_words(cell) for cell in set(encoded)}
    return np.array([distinct[cell] for cell in encoded], np.uint64)


def _float_words(floats: np.ndarray, bits: int) -> Words:
    with np.errstate(over="ignore", invalid="ignore"):
        if bits == 32:
            narrow = floats.astype(np.float32)
            floats = np.where(np.isinf(narrow), floats, narrow)
        whole = (np.trunc(floats) == floats) & (floats >= -(2.0**63)) & (floats < 2.0**63)
        value = np.where(whole, floats.astype(np.int64), floats.view(np.int64))
    words = _pair(value.view(np.uint64), _FLOAT - whole.astype(np.uint64))
    words[np.isnan(floats)] = 0
    return words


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
