"""A Bloom filter: it rules out most values as absent from a column, far faster than a join."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from splitgate.engine._arrays import Mask, as_arrow, one_array, raw_values
from splitgate.engine._column import Column, kept_column
from splitgate.engine._compile import Kernel, pays_to_compile
from splitgate.engine._hashing import Words, hash_bytes, mix

# A word for every two to four values lets about one absent value in 300 through.
_FEWEST_WORDS, _MOST_WORDS = 2**10, 2**22
_SECONDS_PER_VALUE = 5e-8


def hashes_of(values: pa.Array | pa.ChunkedArray) -> Words:
    values = one_array(values)
    if pa.types.is_fixed_size_binary(values.type):  # a fingerprint, which is a hash already
        return raw_values(values, "2<u8").reshape(-1, 2)[:, 0]
    if pa.types.is_primitive(values.type):
        hashed: Words = mix(raw_values(values, f"u{values.type.byte_width}").astype(np.uint64))
        return hashed
    return hash_bytes(values)[:, 0]


def _place(hashed: Any, words: int) -> tuple[Any, Any]:
    """A word of the table, and three bits of it. For one hash or an array of them."""
    one, low, step = np.uint64(1), np.uint64(63), np.uint64(6)
    bits = one << (hashed & low) | one << (hashed >> step & low)
    return hashed >> np.uint64(32) & np.uint64(words - 1), bits | one << (
        hashed >> step + step & low
    )


def _sift(hashes: Words, table: Words, passed: Mask) -> None:
    for row in range(len(hashes)):
        word, bits = _place(hashes[row], len(table))
        passed[row] = table[word] & bits == bits


_SIFT = Kernel(_sift, _place)


@dataclass(frozen=True)
class Sieve:
    table: Column  # so that workers read it from the scratch

    @classmethod
    def of(cls, column: Column) -> Sieve:
        size = min(max(2 ** len(column).bit_length() // 4, _FEWEST_WORDS), _MOST_WORDS)
        table = np.zeros(size, np.uint64)
        for hashes in column.each(hashes_of):
            words, bits = _place(hashes, size)
            np.bitwise_or.at(table, words.view(np.int64), bits)
        return cls(kept_column(as_arrow(table)))

    def passes(self, values: pa.Array | pa.ChunkedArray) -> Mask:
        """True for every value that the column has, and for a few others."""
        hashes, table = hashes_of(values), raw_values(self.table.pieces[0].read(), np.uint64)
        if not pays_to_compile(len(hashes) * _SECONDS_PER_VALUE):
            words, bits = _place(hashes, len(table))
            return np.asarray(table[words] & bits == bits)
        passed = np.empty(len(hashes), bool)
        # Both read-only, so that one compiled form serves every caller.
        _SIFT.compiled(
            np.broadcast_to(hashes, len(hashes)), np.broadcast_to(table, len(table)), passed
        )
        return passed
