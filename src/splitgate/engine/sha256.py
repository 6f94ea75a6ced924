"""SHA-256 of every value of an array.

A call of hashlib costs more than hashing a short value does, and holds the GIL. So short values
are hashed side by side, in loops that the compiler turns into vector instructions.
"""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine.compile import Kernel, pays_to_compile
from splitgate.engine.hashing import Bytes, Places, Words, read_only, spans_of, word_at_each_byte

_SECONDS_PER_VALUE = 6e-7
_MOST_BLOCKS = 4  # of 64 bytes; for longer values hashlib is as fast
_LANES = 64

# FIPS 180-4 takes its constants from the fractions of the roots of the first 64 primes.
_PRIMES = np.array([n for n in range(2, 312) if all(n % d for d in range(2, n))], float)
_INITIAL = (np.sqrt(_PRIMES[:8]) % 1 * 2**32).astype(np.uint32)
_ROUND = (np.cbrt(_PRIMES) % 1 * 2**32).astype(np.uint32)

# A row of the work table holds one word of every lane. After the message schedule come the values
# of the variables a and e in each round, whose three predecessors are b, c, d and f, g, h.
_A, _E, _ROWS = 64, 132, 200


def sha256_each(values: pa.Array) -> Bytes:
    """A row of 32 bytes for each value of a binary array. A null counts as empty."""
    data, starts, ends = spans_of(values)
    hashed, left = np.empty((len(values), 8), ">u4"), np.arange(len(values))
    if pays_to_compile(len(values) * _SECONDS_PER_VALUE):
        blocks = (ends - starts + 8) // 64 + 1
        left = np.flatnonzero(blocks > _MOST_BLOCKS)
        for count in range(1, _MOST_BLOCKS + 1):
            if len(rows := np.flatnonzero(blocks == count)):
                states = np.empty((len(rows), 8), np.uint32)
                spans = read_only(starts[rows]), read_only(ends[rows])
                _HASH.compiled(word_at_each_byte(data), *spans, count, states)
                hashed[rows] = states
    whole, spans_left = data.data, zip(starts[left].tolist(), ends[left].tolist(), strict=True)
    others = b"".join([hashlib.sha256(whole[start:end]).digest() for start, end in spans_left])
    hashed[left] = np.frombuffer(others, ">u4").reshape(-1, 8)
    return hashed.view(np.uint8)


def _rotated(word: Any, bits: int) -> Any:
    return np.uint32(word >> np.uint32(bits) | word << np.uint32(32 - bits))


def _swapped(word: Any) -> Any:
    """A little-endian word of 32 bits as a big-endian one."""
    return np.uint32(_rotated(word, 8) & 0xFF00FF00 | _rotated(word, 24) & 0x00FF00FF)


def _padded(words: Words, at: int, end: int) -> Any:
    """Eight bytes of a value from `at`. One bit follows its end, and then zeros."""
    if at + 8 <= end:
        return words[np.uint64(at)]
    if at > end:
        return np.uint64(0)
    last, bits = len(words) - 1, np.uint64(8 * (end - at))
    # The buffer's final bytes are the top of its last word.
    tail = words[np.uint64(min(at, last))] >> np.uint64(8 * max(at - last, 0) & 63)
    return tail & (np.uint64(1) << bits) - np.uint64(1) | np.uint64(0x80) << bits


def _compress(work: NDArray[np.uint32]) -> None:
    """The 64 rounds, for one block of every lane."""
    for step in range(48):
        w = work[step * _LANES :]
        for lane in range(_LANES):
            x, y = w[_LANES + lane], w[14 * _LANES + lane]
            w[16 * _LANES + lane] = (
                w[lane]
                + (_rotated(x, 7) ^ _rotated(x, 18) ^ x >> np.uint32(3))
                + w[9 * _LANES + lane]
                + (_rotated(y, 17) ^ _rotated(y, 19) ^ y >> np.uint32(10))
            )
    for step in range(64):
        w, constant = work[step * _LANES :], _ROUND[step]
        for lane in range(_LANES):
            i, j = _A * _LANES + lane, _E * _LANES + lane
            d, c, b, a = w[i], w[i + _LANES], w[i + 2 * _LANES], w[i + 3 * _LANES]
            h, g, f, e = w[j], w[j + _LANES], w[j + 2 * _LANES], w[j + 3 * _LANES]
            first = h + (_rotated(e, 6) ^ _rotated(e, 11) ^ _rotated(e, 25))
            first += (g ^ e & (f ^ g)) + constant + w[lane]
            second = (_rotated(a, 2) ^ _rotated(a, 13) ^ _rotated(a, 22)) + (a & b | c & (a | b))
            w[i + 4 * _LANES], w[j + 4 * _LANES] = first + second, first + d


def _sha256(
    words: Words, starts: Places, ends: Places, blocks: int, states: NDArray[np.uint32]
) -> None:
    """For values that all have this many blocks once they are padded."""
    work = np.zeros(_ROWS * _LANES, np.uint32)
    for first in range(0, len(starts), _LANES):
        lanes = min(_LANES, len(starts) - first)
        for block in range(blocks):
            for lane in range(lanes):
                start, end = starts[first + lane], ends[first + lane]
                for pair in range(8):
                    both = _padded(words, start + 64 * block + 8 * pair, end)
                    work[2 * pair * _LANES + lane] = _swapped(np.uint32(both))
                    work[(2 * pair + 1) * _LANES + lane] = _swapped(np.uint32(both >> 32))
                if block == blocks - 1:
                    work[15 * _LANES + lane] = 8 * (end - start)
                for n in range(8):
                    if not block:
                        states[first + lane, n] = _INITIAL[n]
                    work[_row_of(n) * _LANES + lane] = states[first + lane, n]
            _compress(work)
            for lane in range(lanes):
                for n in range(8):
                    states[first + lane, n] += work[(_row_of(n) + 64) * _LANES + lane]


def _row_of(variable: int) -> int:
    """Of a to h, before the first round."""
    return _A + 3 - variable if variable < 4 else _E + 7 - variable


_HASH = Kernel(_sha256, _compress, _padded, _swapped, _rotated, _row_of)
