"""Arrays with an entry for every row, worked on in blocks so that no temporary is as large."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine.runtime import current

Floats = NDArray[np.float64]
Indices = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

_FEW_CATEGORIES = 256
# NumPy reads the spelling "2<u8" with Python's parser, which in 3.11 is not safe in threads.
_TWO_WORDS = np.dtype(("<u8", 2))


def blocks(count: int) -> Iterator[slice]:
    rows = current().sizes.block_rows
    return (slice(at, min(at + rows, count)) for at in range(0, count, rows))


def tally(codes: Indices, size: int) -> Indices:
    """Like np.bincount in a quarter of the memory. Negative codes are not counted."""
    counts = np.zeros(size + 1, np.int32)
    for block in blocks(len(codes)):
        np.add.at(counts, codes[block], np.int32(1))
    return counts[:size]


def look_up(table: NDArray[Any], codes: NDArray[np.integer[Any]]) -> NDArray[Any]:
    """`table[codes]`, without a 64-bit copy of the codes."""
    found = np.empty(len(codes), table.dtype)
    for block in blocks(len(codes)):
        found[block] = table[codes[block]]
    return found


def positions(mask: Mask) -> Indices:
    """Like np.flatnonzero, in 32 bits."""
    found, filled = np.empty(np.count_nonzero(mask), np.int32), 0
    for block in blocks(len(mask)):
        part = np.flatnonzero(mask[block]) + block.start
        found[filled : filled + len(part)] = part
        filled += len(part)
    return found


def as_arrow(numbers: NDArray[Any]) -> pa.Array:
    kind, data = pa.from_numpy_dtype(numbers.dtype), np.ascontiguousarray(numbers)
    return pa.Array.from_buffers(kind, len(data), [None, pa.py_buffer(data)])


def one_array(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(values, pa.ChunkedArray):
        return values
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without the unused entries of a large dictionary, which hold the cells of other rows."""
    if not pa.types.is_dictionary(column.type) or column.type.ordered:
        return column
    chunks = []
    for chunk in column.chunks:
        if len(chunk.dictionary) > _FEW_CATEGORIES:
            codes = chunk.indices.dictionary_encode()
            indices, used = codes.indices.cast(column.type.index_type), codes.dictionary
            chunk = pa.DictionaryArray.from_arrays(indices, chunk.dictionary.take(used))
        chunks.append(chunk)
    return pa.chunked_array(chunks, column.type)


def raw_values(values: pa.Array, dtype: Any) -> NDArray[Any]:
    """A view of an array of fixed width. What it holds for a null is arbitrary."""
    if not len(values):
        return np.empty(0, dtype)
    width = np.dtype(dtype).itemsize
    return np.frombuffer(values.buffers()[1], dtype, len(values), values.offset * width)


def leading_words(fingerprints: pa.Array) -> NDArray[np.uint64]:
    """The first 64 bits of each value of 128, as a view."""
    return raw_values(fingerprints, _TWO_WORDS).reshape(-1, 2)[:, 0]


def valid(values: pa.Array | pa.ChunkedArray) -> Mask:
    if not values.null_count:
        return np.ones(len(values), bool)
    return np.array(values.is_valid(), bool)
