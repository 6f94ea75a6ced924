"""Settle, over all inputs together, how each compared column is to be read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from splitgate._errors import InputError
from splitgate.engine._column import Column
from splitgate.keys._dates import (
    date_spellings,
    parse_times,
    proven_order,
    settle_order,
    spelled_unevenly,
)
from splitgate.tables._cells import (
    first_misfit,
    holds_numbers,
    is_numeric,
    is_text,
    number_mask,
    plain,
)
from splitgate.tables._input import DateOrder, Input
from splitgate.tables._separators import has_units, rounding_notes

Kind = Literal["text", "number", "time", "zoned time", "bytes", "nested", "duration"]
Cells = list[tuple[Input, Column]]

# Of what equal means. A release is verified under the revision that it records, or else the first.
REVISION = 2

_TIMES: tuple[Kind, ...] = ("time", "zoned time")
_TRUTH = r"(?i)^\s*(true|false|0|1)?\s*$"


@dataclass(frozen=True)
class ColumnRule:
    name: str
    kind: Kind
    empty_is_null: bool  # a text file cannot tell the two apart
    float_bits: int = 64  # of the narrowest input, which never had the others' last digits
    date_order: DateOrder | None = None  # of times that are text like 03/04/2025
    revision: int = 1


def settle(name: str, inputs: Sequence[Input]) -> tuple[ColumnRule, list[str]]:
    """Return the rule for column `name`, and notes on anything that was assumed."""
    cells = [(found, _plain(found.table[name])) for found in inputs]
    cells = [(found, column) for found, column in cells if column.has_values]
    untyped = [(found, column) for found, column in cells if name in found.untyped]
    typed = {_kind(column.type): found for found, column in cells if name not in found.untyped}
    kind: Kind
    order, notes = None, list[str]()
    if not typed or (untyped and all(is_text(column.type) for _, column in cells)):
        kind, notes = _text_or_number(name, cells)
    elif typed.keys() <= {"number"}:
        kind = "number"
        has_truths = any(pa.types.is_boolean(column.type) for _, column in cells)
        for found, column in untyped:
            row = first_misfit(column)
            if row is not None and not (has_truths and first_misfit(column, _TRUTH) is None):
                cause = f"row {row} is not a number, or has leading zeros"
                raise _clash(name, found, cause, typed[kind], "number")
    else:
        # JSON has no type for dates, and old Parquet writers stored text as bytes.
        kind = min(typed, key=lambda k: (k not in _TIMES, k != "text"))
        if kind == "bytes" and all(_readable_as(column, "text") for _, column in cells):
            kind = "text"
        if kind in _TIMES:
            order, notes = settle_order(name, inputs)
        for found, column in cells:
            if not _readable_as(column, kind, order):
                cause = f"it holds {'text' if is_text(column.type) else column.type}"
                raise _clash(name, found, cause, typed[kind], kind)
    # A bare list of strings is a list of texts, whatever they look like.
    if kind == "text" and (untyped or inputs[0].width > 1 or name != "text"):
        kind, order, dated = _text_or_time(name, cells)
        notes += dated
    if kind == "nested":
        _require_like_leaves(name, cells)
        _require_usual_years(name, cells)
    leaves = [leaf for found in inputs for leaf in _leaves(found.table[name].type)]
    bits = min((leaf.bit_width for leaf in leaves if pa.types.is_floating(leaf)), default=64)
    if kind == "number" and bits == 64:
        notes += rounding_notes(name, cells)
    empty_is_null = any(name in found.untyped for found in inputs)
    return ColumnRule(name, kind, empty_is_null, bits, order, REVISION), notes


def _plain(column: Column) -> Column:
    return column if is_text(column.type) else column.view(plain)


def _kind(stored: pa.DataType) -> Kind:
    types = pa.types
    if is_text(stored) or isinstance(stored, pa.UuidType | pa.JsonType):
        return "text"
    if is_numeric(stored):
        return "number"
    if types.is_timestamp(stored) or types.is_date(stored):
        return "zoned time" if getattr(stored, "tz", None) else "time"
    if types.is_time(stored) or types.is_duration(stored):
        return "duration"
    if types.is_large_binary(stored) or types.is_binary(stored):
        return "bytes"
    return "bytes" if types.is_fixed_size_binary(stored) else "nested"


def _text_or_number(name: str, cells: Cells) -> tuple[Kind, list[str]]:
    if cells and holds_numbers(Column.joined([column.view(plain) for _, column in cells])):
        return "number", []
    numeric = next((found for found, column in cells if holds_numbers(column)), None)
    if numeric and all(first_misfit(column, _TRUTH) is None for _, column in cells):
        return "number", []
    for found, column in cells:
        if numeric and has_units(column):
            raise _clash(name, found, "its numbers have a unit or a currency", numeric, "number")
    mostly_numbers = any(
        2 * sum(column.each(_count_numbers)) > len(column) - column.null_count
        for _, column in cells
    )
    for found, column in cells if mostly_numbers else ():
        if (row := first_misfit(column)) is not None:
            return "text", [
                f"{found.origin}: row {row} of column '{name}' is not a plain number, so the "
                "column compares as text, where 1 and 1.0 differ"
            ]
    return "text", []


def _count_numbers(cells: pa.ChunkedArray) -> int:
    return int(pc.sum(number_mask(cells), min_count=0).as_py())


def _text_or_time(name: str, cells: Cells) -> tuple[Kind, DateOrder | None, list[str]]:
    """Dates in one spelling compare as text. In two, that would pass any check."""
    spellings = [date_spellings(column) for _, column in cells]
    dated = next((found for (found, _), own in zip(cells, spellings, strict=True) if own), None)
    for found, column in cells:
        if dated and is_text(column.type) and holds_numbers(column):  # a spreadsheet's day counts
            raise _clash(name, found, "it holds numbers", dated, "time")
    if not dated or not all(spellings):
        return "text", None, []
    holders, columns = [found for found, _ in cells], [column for _, column in cells]
    proven_order(name, holders)
    if len(set().union(*spellings)) == 1 and not spelled_unevenly(columns):
        return "text", None, []
    order, notes = settle_order(name, holders)
    for kind in _TIMES:
        if all(_readable_as(column, kind, order) for column in columns):
            return kind, order, notes
    for found, spelling in zip(holders, spellings, strict=True):
        if spelling.isdisjoint(spellings[0]):
            raise InputError(
                f"{found.origin}: the dates in column '{name}' are spelled differently from those "
                f"of {holders[0].origin}, so none could match; write both the same way"
            )
    note = f"{holders[0].origin}: column '{name}' has dates in several spellings, which differ"
    return "text", None, [f"{note} as text; write them all the same way"]


def _readable_as(column: Column, kind: Kind, order: DateOrder | None = None) -> bool:
    own = _kind(column.type)
    if (own, kind) not in (("text", "time"), ("text", "zoned time"), ("bytes", "text")):
        return own == kind
    return all(column.each(partial(_parses, kind, order)))


def _parses(kind: Kind, order: DateOrder | None, cells: pa.ChunkedArray) -> bool:
    try:
        if kind == "text":
            cells.cast(pa.large_string())
        else:
            parse_times(cells, zoned=kind == "zoned time", order=order)
    except pa.ArrowException:
        return False
    return True


def _leaves(stored: pa.DataType) -> list[pa.DataType]:
    """The types of the single values that a type holds."""
    if pa.types.is_dictionary(stored):
        return _leaves(stored.value_type)
    if not pa.types.is_nested(stored):
        return [] if pa.types.is_null(stored) else [stored]
    return [leaf for i in range(stored.num_fields) for leaf in _leaves(stored.field(i).type)]


def _require_like_leaves(name: str, cells: Cells) -> None:
    held = [(found, {_kind(leaf) for leaf in _leaves(column.type)}) for found, column in cells]
    first, expected = held[0]
    for found, kinds in held:
        if kinds and expected and kinds.isdisjoint(expected):
            raise _clash(name, found, f"its items are {min(kinds)}", first, "nested")


def _require_usual_years(name: str, cells: Cells) -> None:
    """Lists and records compare as Python's values, whose dates have an end."""
    for found, column in cells:
        has_times = any(map(pa.types.is_temporal, _leaves(column.type)))
        if has_times and not all(column.each(_unpacks)):
            raise InputError(
                f"{found.origin}: column '{name}' holds a time outside the years 1 to 9999 in a "
                "list or record; store it as a number, or leave the column out of the key"
            )


def _unpacks(cells: pa.ChunkedArray) -> bool:
    try:
        cells.to_pylist()
    except OverflowError:
        return False
    return True


def _clash(name: str, found: Input, cause: str, other: Input, kind: Kind) -> InputError:
    return InputError(
        f"{found.origin}: column '{name}' cannot be compared with the {kind} column of "
        f"{other.origin}: {cause}; give the column one type in both"
    )
