"""Arrow arrays built from buffers, because `pa.array` imports pandas."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine._hashing import Bytes, Places


def text_array(texts: Sequence[str | None]) -> pa.Array:
    cells = [text.encode() if text else b"" for text in texts]
    valid = np.array([text is not None for text in texts]) if None in texts else None
    return texts_over(b"".join(cells), np.cumsum([0, *map(len, cells)], dtype=np.int64), valid)


def texts_over(data: Bytes | bytes, offsets: Places, valid: NDArray[np.bool_] | None) -> pa.Array:
    """A large_string array that shares `data` and `offsets`."""
    buffers = [None if valid is None else _bits(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def flag_array(flags: NDArray[np.bool_]) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, _bits(flags)])


def _bits(flags: NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
