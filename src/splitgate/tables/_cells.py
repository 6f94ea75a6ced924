"""What a column's cells mean as text and as numbers."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from functools import partial
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine._column import Column, Transform

Cells: TypeAlias = "pa.ChunkedArray | Column"

_DIGITS = r"((0|[1-9][0-9]{0,300})(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]{1,3})?"
_NUMBER = rf"(?i)^\s*([+-]?({_DIGITS}|inf|infinity|nan))?\s*$"
_WHOLE = re.compile(r"([+-]?[0-9]+)(\.0*)?")
# How people write a missing value. Only the checks and models that guess treat these as one.
MISSING_MARKS = ("", "?", "-", "na", "n/a", "nan", "null", "none")
_EXACT_DIGITS = 15  # a float64 holds any decimal of this many digits


def is_text(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    )


def is_numeric(kind: pa.DataType) -> bool:
    types = pa.types
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null)
    return any(test(kind) for test in tests)


def plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Undo the storage types that change nothing about the values."""
    if pa.types.is_dictionary(column.type):
        values = column.type.value_type
        # Decoded, a small dictionary can pass the 2 GB that `string` holds.
        wide = pa.large_string() if is_text(values) else values
        return plain(column.cast(pa.dictionary(pa.int64(), wide)).cast(wide))
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    return column.cast(pa.large_string()) if is_text(column.type) else column


def matches(column: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    """Which cells of a text column fit `pattern`. Nulls stay null."""
    return pc.match_substring_regex(column, pattern)


def _misfits(column: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.invert(matches(column, pattern))


def _first(column: Cells, test: Transform) -> int | None:
    if isinstance(column, Column):
        # Most searches end on the first row, which saves starting on the others.
        return 0 if _first(column.head(1), test) == 0 else column.first(test)
    row: int = pc.index(test(column), True).as_py()
    return None if row < 0 else row


def first_misfit(column: Cells, pattern: str = _NUMBER) -> int | None:
    """The first row of a text column that is neither empty nor a number (or `pattern`)."""
    return _first(column, partial(_misfits, pattern=pattern))


def any_match(column: Cells, pattern: str) -> bool:
    return _first(column, partial(matches, pattern=pattern)) is not None


def number_mask(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return matches(column, _NUMBER)


def holds_numbers(column: Cells) -> bool:
    """Whether a text column has a digit, and nothing but numbers and empty cells."""
    return first_misfit(column) is None and any_match(column, "[0-9]")


def holds_a_fraction(numbers: Cells) -> bool:
    return any_match(numbers, r"\.[0-9]*[1-9]|e-")


def holds_integers(column: Cells) -> bool:
    return first_misfit(column, r"^\s*(-?[0-9]+)?\s*$") is None


def parse_number(text: str) -> int | float | None:
    """Whole numbers stay exact at any size; an empty cell is None."""
    text = text.strip()
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    return float(text) if text else None


def finite_number(text: str) -> float:
    """NaN for anything else."""
    try:
        number = float(text)
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def as_numbers(column: pa.ChunkedArray, *, fractions: bool = False) -> pa.ChunkedArray | None:
    """Convert a text column of numbers, or return None if that would change a value.

    `fractions` says that the column is a piece of one that is not all integers.
    """
    cells = pc.ascii_trim_whitespace(column)
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if pc.any(pc.starts_with(cells, "+")).as_py():  # phone numbers
        return None
    if not fractions and holds_integers(cells):
        try:
            return cells.cast(pa.int64())
        except pa.ArrowInvalid:
            return None
    doubtful = pc.or_(
        pc.greater(pc.binary_length(cells), _EXACT_DIGITS), matches(cells, "(?i)e.?[0-9]{3}")
    )
    if all(map(_fits_a_float, cells.filter(doubtful).to_pylist())):
        return cells.cast(pa.float64())
    return None


def _fits_a_float(text: str) -> bool:
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1]) == float(text)
    written = Decimal(text)
    rounded = f"{float(text):.{len(written.as_tuple().digits) - 1}e}"
    return written in (Decimal(repr(float(text))), Decimal(rounded))


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spell ids and labels as a CSV file would, 7.0 as `7`. Blank cells and NaN become null."""
    column = plain(column)
    if pa.types.is_boolean(column.type):
        column = pc.if_else(column, "True", "False")
    elif pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        whole = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False)
        column = pc.coalesce(whole.cast(pa.large_string()), column.cast(pa.large_string()))
    elif isinstance(column.type, pa.UuidType):
        column = pa.chunked_array([[c and str(c) for c in column.to_pylist()]], pa.large_string())
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowInvalid:  # bytes that are not UTF-8
        text = pa.chunked_array([list(map(_spelled_bytes, column.to_pylist()))], pa.large_string())
    return pc.if_else(pc.equal(pc.utf8_trim_whitespace(text), ""), None, text)


def _spelled_bytes(cell: bytes | None) -> str | None:
    """Each cell by itself, so that its spelling never depends on its neighbours."""
    try:
        return None if cell is None else cell.decode()
    except UnicodeDecodeError:
        return None if cell is None else cell.hex()
