"""A fast 128-bit hash of byte strings. It is not cryptographic, so matches are confirmed."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine.arrays import valid
from splitgate.engine.compile import Kernel, pays_to_compile

Bytes = NDArray[np.uint8]
Places = NDArray[np.int64]
Words = NDArray[np.uint64]

_STEP = np.uint64(0x9E3779B97F4A7C15)


def mix(word: Any) -> Any:
    """The finalizer of SplitMix64, for one word or an array of them."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def _twist(mixed: Any) -> Any:
    """A second word from a mixed one, whose sums tell nothing of the first's."""
    return mixed * (mixed >> np.uint64(32) | mixed << np.uint64(32) | np.uint64(1))


def hash_bytes(values: pa.Array) -> Words:
    """Two words for each value of a large_string or large_binary array. Nulls' are arbitrary."""
    if pays_to_compile(len(values) * 3e-7 + values.nbytes * 4e-9):
        return _hash_checked(*spans_of(values))
    return _hash_with_numpy(values)


def _hash_with_numpy(values: pa.Array) -> Words:
    cells = [cell or b"" for cell in values.cast(pa.large_binary()).to_pylist()]
    lengths = np.fromiter(map(len, cells), np.int64, len(cells))
    counts = lengths // 8 + 1
    words = np.frombuffer(b"".join(cell + bytes(8 - len(cell) % 8) for cell in cells), "<u8")
    starts = np.cumsum(counts) - counts
    places = (np.arange(len(words)) - np.repeat(starts, counts) + 1).astype(np.uint64)
    first = mix(words + places * _STEP)
    sums = np.add.reduceat(np.stack([first, _twist(first)], axis=1), starts)
    hashed: Words = mix(sums + lengths.astype(np.uint64)[:, None])
    return hashed


def hash_spans(data: Bytes, starts: Places, ends: Places) -> Words:
    """What `hash_bytes` gives for each `data[start:end]`. Always compiled."""
    _require_inside(data, starts, ends)
    return _hash_checked(data, starts, ends)


def _hash_checked(data: Bytes, starts: Places, ends: Places) -> Words:
    hashed = np.empty((len(starts), 2), np.uint64)
    _HASH.compiled(word_at_each_byte(data), read_only(starts), read_only(ends), hashed)
    return hashed


def spans_of(values: pa.Array) -> tuple[Bytes, Places, Places]:
    """An array's bytes, uncopied, and where each value starts and ends. A null is empty."""
    if isinstance(values, pa.ChunkedArray):
        values = values.cast(pa.large_binary()).combine_chunks()
    if values.type not in (pa.large_string(), pa.large_binary()):
        values = values.cast(pa.large_binary())
    if not len(values):  # it may have no buffers at all
        return np.frombuffer(b"", np.uint8), read_only(np.empty(0)), read_only(np.empty(0))
    _, offset_buffer, data_buffer = values.buffers()
    data = np.frombuffer(data_buffer or b"", np.uint8)
    data.flags.writeable = False
    offsets = np.frombuffer(offset_buffer, np.int64, len(values) + 1, 8 * values.offset)
    starts, ends = offsets[:-1], offsets[1:]
    if offsets[0] < 0 or offsets[-1] > len(data) or (starts > ends).any():
        raise ValueError(f"spans must run forwards within their {len(data)} bytes")
    if values.null_count:  # Arrow lets a null cover any bytes
        ends = np.where(valid(values), ends, starts)
    return data, read_only(starts), read_only(ends)


def word_at_each_byte(data: Bytes) -> Words:
    """A read-only view whose item `i` is `data[i : i + 8]`, so it has 7 items fewer."""
    if len(data) < 16:  # a view of one item counts as contiguous, and numba would compile again
        data = np.concatenate([data, np.zeros(16, np.uint8)])
    words: Words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    words.flags.writeable = False
    return words


def read_only(places: NDArray[Any]) -> Places:
    """numba compiles once for each mix of read-only and writable arguments."""
    view = np.ascontiguousarray(places, np.int64).view()
    view.flags.writeable = False
    return view


def _require_inside(data: Bytes, starts: Places, ends: Places) -> None:
    """Compiled code checks no bounds."""
    if len(starts) != len(ends) or (
        len(starts) and (starts.min() < 0 or ends.max() > len(data) or (starts > ends).any())
    ):
        raise ValueError(f"spans must run forwards within their {len(data)} bytes")


def _hash_spans(words: Words, starts: Places, ends: Places, hashed: Words) -> None:
    last = len(words) - 1
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        length = np.uint64(end - at)
        place, first_sum, second_sum = _STEP, length, length
        while at + 8 <= end:
            first = mix(words[np.uint64(at)] + place)  # unsigned: no test for a negative index
            first_sum += first
            second_sum += _twist(first)
            place += _STEP
            at += 8
        # The buffer's final bytes are the top of its last word.
        tail = words[np.uint64(min(at, last))] >> np.uint64(8 * max(at - last, 0) & 63)
        first = mix((tail & np.uint64((1 << 8 * (end - at)) - 1)) + place)
        hashed[row, 0] = mix(first_sum + first)
        hashed[row, 1] = mix(second_sum + _twist(first))


_HASH = Kernel(_hash_spans, mix, _twist)
