"""A fast 128-bit hash of byte strings. It is not cryptographic, so matches are confirmed."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Words = NDArray[np.uint64]

_STEP = np.uint64(0x9E3779B97F4A7C15)


def mix(word: Any) -> Any:
    """The finalizer of SplitMix64, for one word or an array of them."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def hash_bytes(values: pa.Array) -> Words:
    """Two words for each value of a large_string or large_binary array. Nulls' are arbitrary."""
    cells = [cell or b"" for cell in values.cast(pa.large_binary()).to_pylist()]
    lengths = np.fromiter(map(len, cells), np.int64, len(cells))
    counts = lengths // 8 + 1
    words = np.frombuffer(b"".join(cell + bytes(8 - len(cell) % 8) for cell in cells), "<u8")
    starts = np.cumsum(counts) - counts
    places = (np.arange(len(words)) - np.repeat(starts, counts) + 1).astype(np.uint64)
    first = mix(words + places * _STEP)
    sums = np.add.reduceat(np.stack([first, mix(first)], axis=1), starts)
    hashed: Words = mix(sums + lengths.astype(np.uint64)[:, None])
    return hashed
