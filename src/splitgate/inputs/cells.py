"""What a column's cells mean as text and as numbers."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from splitgate.engine.arrays import Mask
from splitgate.engine.batches import Batch, as_mask
from splitgate.engine.frame import Column

Cells: TypeAlias = "pa.ChunkedArray | Column"
FieldPath = tuple[str, ...]  # the names of fields, in lower case

_DIGITS = r"((0|[1-9][0-9]{0,300})(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]{1,3})?"
_NUMBER = rf"(?i)^\s*([+-]?({_DIGITS}|inf|infinity|nan))?\s*$"
INTEGER = r"^\s*(-?[0-9]+)?\s*$"
_WHOLE = re.compile(r"([+-]?[0-9]+)(\.0*)?")
# Not the plain space: `101 204 305` is more often a list, or a telephone number.
THOUSANDS_MARKS = ",'\u2019\u00a0\u202f\u2009"
GROUPED_NUMBER = rf"\s*-?[1-9][0-9]?[0-9]?([{THOUSANDS_MARKS}][0-9]{{3}})+(\.[0-9]+)?\s*"
QUOTED = r"'(?:[^'\\]|\\.)*'" + r'|"(?:[^"\\]|\\.)*"'
_ITEM = rf"(np\.\w+\()?({QUOTED})\)?"
# As pandas and JSON put a list into one cell of a text file, and Python a tuple or a set.
SPELLED_LIST = (
    rf"^\s*(\[(\s*({_ITEM}|[^\s,'\"\[\]][^,'\"\[\]]*)\s*,?)*\s*\]"
    rf"|[({{](\s*{_ITEM}\s*,?)+\s*[)}}])\s*$"
)
# The one list of how people write a missing value. Among numbers and dates, these compare as one.
MISSING_MARKS = (
    *("", "?", "-", "--", ".", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "\\n"),
    *("#n/a", "#na", "#div/0!", "#null!", "#num!", "#value!"),
)
EXACT_DIGITS = 15  # a float64 holds any decimal of this many digits


def is_text(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    )


def is_numeric(kind: pa.DataType) -> bool:
    types = pa.types
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null)
    return any(test(kind) for test in tests)


def is_list(kind: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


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


def plain_view(column: Column) -> Column:
    """The column itself if `plain` would leave it as it is, so that it stays in its batch."""
    kind = column.type
    is_stored_otherwise = types.is_dictionary(kind) or types.is_float16(kind) or is_text(kind)
    return column.view(plain) if is_stored_otherwise and kind != pa.large_string() else column


def matches(column: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    """Which cells of a text column fit `pattern`. Nulls stay null."""
    # RE2 unrolls this bound on every call, which takes longer than searching a short column.
    if ",300}" in pattern and (pc.max(pc.binary_length(column)).as_py() or 0) <= 300:
        pattern = pattern.replace(",300}", ",}")
    return pc.match_substring_regex(column, pattern)


def is_missing(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Which cells of a text column are empty, or a mark such as NA."""
    return matches(column, rf"(?i)^\s*({'|'.join(map(re.escape, MISSING_MARKS))})\s*$")


def without_missing(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A text column with a null for each mark such as NA."""
    return pc.if_else(is_missing(column), None, column)


def _misfits(column: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.invert(matches(column, pattern))


def _first(column: Cells, test: Callable[..., Any], pattern: str) -> int | None:
    if isinstance(column, Column):
        return column.search(test, pattern)
    row: int = pc.index(test(column, pattern), True).as_py()
    return None if row < 0 else row


def first_misfit(column: Cells, pattern: str = _NUMBER) -> int | None:
    """The first row of a text column that is neither empty nor a number (or `pattern`)."""
    return _first(column, _misfits, pattern)


def any_match(column: Cells, pattern: str) -> bool:
    return _first(column, matches, pattern) is not None


def number_mask(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return matches(column, _NUMBER)


def holds_numbers(column: Cells) -> bool:
    """Whether a text column has a digit, and nothing but numbers and empty cells."""
    return first_misfit(column) is None and any_match(column, "[0-9]")


def holds_a_fraction(numbers: Cells) -> bool:
    return any_match(numbers, r"\.[0-9]*[1-9]|e-")


def decimal_widths(column: Column) -> set[int]:
    """How many digits the cells of a text column have after their point."""
    if (widths := column.ask(_decimal_widths)) is not None:
        return widths
    return set().union(*column.each(_decimal_widths_of_piece))


def _decimal_widths_of_piece(cells: pa.ChunkedArray) -> set[int]:
    return _decimal_widths(Batch.of(cells))[0]


def _decimal_widths(batch: Batch) -> list[set[int]]:
    fractions = pc.struct_field(pc.extract_regex(batch.values, r"\.(?P<digits>\d+)"), 0)
    widths = batch.spread(pc.binary_length(fractions).fill_null(0))
    return [{*np.flatnonzero(np.bincount(own)).tolist()} - {0} for own in widths]


def holds_integers(column: Cells) -> bool:
    return first_misfit(column, INTEGER) is None


def parse_number(text: str) -> int | Decimal | None:
    """Exactly, at any size. An empty cell is None."""
    text = text.strip()
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    return Decimal(text) if text else None


def finite_number(text: str) -> float:
    """NaN for anything else."""
    try:
        number = float(text)
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def as_timestamps(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Dates become timestamps, and any other column stays as it is."""
    return column.cast(pa.timestamp("s"), safe=False) if types.is_date(column.type) else column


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
    floats = cells.cast(pa.float64())
    return floats if all_fit_floats(cells, floats) else None


def all_fit_floats(numerals: pa.ChunkedArray, floats: pa.ChunkedArray) -> bool:
    """Whether the floats that were parsed from these lost no digit."""
    return all(map(fits_a_float, numerals.filter(may_lose_digits(numerals, floats)).to_pylist()))


def may_lose_digits(numerals: pa.ChunkedArray, floats: pa.ChunkedArray) -> Mask:
    """Which are long, and not the shortest spelling of their float."""
    long = pc.or_(
        pc.greater(pc.binary_length(numerals), EXACT_DIGITS), matches(numerals, "(?i)e.?[0-9]{3}")
    )
    if (doubtful := np.array(as_mask(long))).any():
        numerals = numerals.filter(long)
        is_shortest = pc.and_(
            pc.equal(floats.filter(long).cast(numerals.type), numerals), matches(numerals, r"\.")
        )
        doubtful[doubtful] = ~as_mask(is_shortest)
    return doubtful


def fits_a_float(text: str) -> bool:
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


def ungrouped(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """As text, with `7,101,250` as `7101250`."""
    cells = as_text(column)
    bare = pc.replace_substring_regex(cells, f"[{THOUSANDS_MARKS}]", "")
    return pc.if_else(matches(cells, f"^{GROUPED_NUMBER}$"), bare, cells)


def _spelled_bytes(cell: bytes | None) -> str | None:
    """Each cell by itself, so that its spelling never depends on its neighbours."""
    try:
        return None if cell is None else cell.decode()
    except UnicodeDecodeError:
        return None if cell is None else cell.hex()


def leaf_types(stored: pa.DataType) -> Iterator[pa.DataType]:
    """The types of the single values that a type holds."""
    if pa.types.is_dictionary(stored):
        yield from leaf_types(stored.value_type)
    elif pa.types.is_nested(stored):
        for number in range(stored.num_fields):
            yield from leaf_types(stored.field(number).type)
    elif not pa.types.is_null(stored):
        yield stored


def leaves(cells: pa.Array, path: FieldPath = ()) -> Iterator[tuple[FieldPath, pa.Array]]:
    """The single values in lists and records, by field."""
    if types.is_dictionary(cells.type):
        yield from leaves(cells.dictionary_decode(), path)
    elif types.is_struct(cells.type):
        for field, values in zip(cells.type, cells.flatten(), strict=True):
            yield from leaves(values, (*path, field.name.casefold()))
    elif types.is_map(cells.type):
        yield from leaves(cells.items, (*path, ""))
    elif types.is_nested(cells.type) and not types.is_union(cells.type):
        yield from leaves(cells.flatten(), path)
    else:
        yield path, cells


def joined_values(cell: object, order: Callable[[str], str] = str) -> str:
    """A list or record as one text. Its fields come in this `order` of their names."""
    if isinstance(cell, dict):
        cell = [cell[name] for name in sorted(cell, key=order)]
    if isinstance(cell, list | tuple):
        return " ".join(joined_values(item, order) for item in cell)
    return "" if cell is None else str(cell)


def type_name(kind: pa.DataType) -> str:
    """As Arrow writes it, but `list<struct>` with no name of a field, which can be data."""
    if isinstance(kind, pa.BaseExtensionType) and types.is_nested(kind.storage_type):
        return type_name(kind.storage_type)
    if types.is_dictionary(kind) and types.is_nested(kind.value_type):
        return type_name(kind.value_type)
    if not types.is_nested(kind):
        return str(kind)
    if types.is_map(kind):
        return f"map<{type_name(kind.key_type)}, {type_name(kind.item_type)}>"
    if types.is_struct(kind) or types.is_union(kind):
        return "struct" if types.is_struct(kind) else "union"
    return f"list<{type_name(kind.value_type)}>"
