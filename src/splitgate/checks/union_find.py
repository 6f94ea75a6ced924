"""Connected components in place. A row's parent is never a later row, so the lowest is the root."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from splitgate.engine.compile import Kernel

Int32s = NDArray[np.int32]

_SECONDS_PER_EDGE = 1.5e-6
_SECONDS_PER_ROW = 2e-7


def unite(parents: Int32s, starts: Int32s, ends: Int32s) -> None:
    """Join the two rows of each edge. `parents` begins as arange, and may be given again."""
    if len(starts) != len(ends):
        raise ValueError(f"edges have {len(starts)} starts but {len(ends)} ends")
    if len(starts):
        starts, ends = _checked(starts, len(parents)), _checked(ends, len(parents))
        _UNITE.sized(len(starts) * _SECONDS_PER_EDGE)(parents, starts, ends)


def number_components(parents: Int32s) -> int:
    """Replace parents by component numbers, in order of their lowest row. Return how many."""
    return _NUMBER.sized(len(parents) * _SECONDS_PER_ROW)(parents)


def _checked(rows: Int32s, count: int) -> Int32s:
    """Compiled code checks no bounds. Always read-only, so that it is compiled for one type."""
    if rows.min() < 0 or rows.max() >= count:
        raise ValueError(f"edges join rows {rows.min()} to {rows.max()}, of only {count} rows")
    return np.broadcast_to(np.ascontiguousarray(rows, np.int32), rows.shape)


def root_of(parents: Int32s, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return int(row)


def _unite(parents: Int32s, starts: Int32s, ends: Int32s) -> None:
    for edge in range(len(starts)):
        one, other = root_of(parents, starts[edge]), root_of(parents, ends[edge])
        if one < other:
            parents[other] = one
        else:
            parents[one] = other


def _number(parents: Int32s) -> int:
    count = 0
    for row in range(len(parents)):
        parent = parents[row]
        if parent == row:
            parents[row] = count
            count += 1
        else:
            parents[row] = parents[parent]  # an earlier row, so already a component number
    return count


_UNITE = Kernel(_unite, root_of)
_NUMBER = Kernel(_number)
