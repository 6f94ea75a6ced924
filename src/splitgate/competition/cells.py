"""Read the text of predictions and answers: numbers, marks of 0 or 1, and spaced lists."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Floats, Mask

DECIMAL = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_LARGEST = 1e100  # past this, a sum of squares could overflow
_SLACK = 0.01  # that any row of probabilities may be off by
_DECIMALS = (4, 3, 2)

BRACKETED = r"(?s)^\s*[\[({].*[\])}]\s*$"
NOT_SPACED = rf"{BRACKETED}|[,;|]"


def numbers_in(cells: pa.ChunkedArray) -> Floats:
    """NaN for a cell that is not a finite decimal number."""
    try:
        cast = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        cells = pc.ascii_trim_whitespace(cells)
        cast = pc.if_else(matching(f"^{DECIMAL}$", cells), cells, None).cast(pa.float64())
    numbers = np.asarray(cast)
    return np.where(np.abs(numbers) <= _LARGEST, numbers, np.nan)


def marks_in(cells: pa.ChunkedArray) -> Floats:
    """0 or 1, also for false or true, and NaN for anything else."""
    words = pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), pa.array(["false", "true"]))
    numbers = np.fmax(numbers_in(cells), np.asarray(words.cast(pa.float64())))
    return np.where((numbers == 0) | (numbers == 1), numbers, np.nan)


def matching(pattern: str, cells: pa.ChunkedArray) -> Mask:
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False), bool)


def lists_in(cells: pa.ChunkedArray) -> list[list[str]]:
    return [cell.split() if cell else [] for cell in cells.to_pylist()]


def items_in(cells: pa.ChunkedArray) -> set[str]:
    return {item for items in lists_in(cells.unique()) for item in items}


def has_other_items(classes: Sequence[str], cells: pa.ChunkedArray) -> Mask:
    known = set(classes)
    return np.array([not known.issuperset(items) for items in lists_in(cells)], bool)


def miss_one(columns: Iterable[Floats], rows: int) -> Mask:
    """The rows whose sum is further from 1 than rounding explains. Not those with a NaN."""
    total, above_zero, width = np.zeros(rows), np.zeros(rows, np.int32), 0
    rounded = {places: np.ones(rows, bool) for places in _DECIMALS}
    for numbers in columns:
        total, above_zero, width = total + numbers, above_zero + (numbers > 0), width + 1
        for places, so_far in rounded.items():
            so_far &= np.abs(numbers - numbers.round(places)) < 1e-12
    half = np.zeros(rows)
    for places, so_far in rounded.items():
        half[so_far] = 0.5 * 10.0**-places
    # A cell of 0 was not rounded up.
    explained = half * np.where(total > 1, above_zero, width)
    return np.asarray(np.abs(total - 1) > np.maximum(explained, _SLACK) + 1e-9)
