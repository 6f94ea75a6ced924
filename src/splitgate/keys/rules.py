"""Settle, over all inputs together, how each compared column is to be read."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import pyarrow as pa

from splitgate.engine.frame import Column
from splitgate.errors import InputError
from splitgate.inputs.cells import (
    SPELLED_LIST,
    any_match,
    as_text,
    holds_a_fraction,
    is_list,
    is_numeric,
    is_text,
    matches,
    plain,
    type_name,
)
from splitgate.inputs.input import DateOrder, Input
from splitgate.keys.dates import (
    date_spellings,
    parse_times,
    proven_order,
    settle_order,
    spelled_unevenly,
    split_times,
)
from splitgate.keys.fields import require_like_fields
from splitgate.keys.numerals import (
    PADDED,
    Cells,
    Census,
    lost_their_zeros,
    require_unrounded_ids,
    require_unrounded_integers,
)
from splitgate.keys.precision import Grid, leaf_types, number_grids, time_grids

Kind = Literal["text", "number", "time", "zoned time", "bytes", "nested", "duration", "identifier"]

# Of what equal means. A release is verified under the revision that it records, or else the first.
REVISION = 2

_TIMES: tuple[Kind, ...] = ("time", "zoned time")
_LOOKED_AT = 1000


@dataclass(frozen=True)
class ColumnRule:
    name: str
    kind: Kind
    empty_is_null: bool  # a text file cannot tell the two apart
    float_bits: int = 64  # of the narrowest input, which never had the others' last digits
    date_order: DateOrder | None = None  # of times that are text like 03/04/2025
    revision: int = 1
    grids: tuple[Grid, ...] = ()  # that some input was rounded to
    lost_zeros: bool = False  # some input dropped leading zeros, so 007 is 7
    lists: bool = False  # an identifier's cell stands for each of its items
    marks_are_null: bool = False  # NA is no identifier among numbers, but is Namibia among words


def settle(name: str, inputs: Sequence[Input]) -> tuple[ColumnRule, list[str]]:
    """Return the rule for the key column `name`, and notes on anything that was assumed."""
    cells = _filled(name, inputs)
    untyped = any(name in found.untyped for found in inputs)
    # A bare list of strings is a list of texts, whatever they look like.
    is_bare = not untyped and inputs[0].width == 1 and name == "text"
    typed = {_kind(c.type): found for found, c in cells if name not in found.untyped}
    rule, notes = ColumnRule(name, "text", untyped, revision=REVISION), list[str]()
    if typed.keys() <= {"number", "text"} and _are_numbers(name, cells, is_bare):
        rule = _of_numbers(rule, cells)
    elif typed.keys() - {"text"}:
        rule, notes = _of_typed(rule, cells, typed)
    if rule.kind == "text" and not is_bare:
        kind, order, notes = _text_or_time(name, cells)
        rule = replace(rule, kind=kind, date_order=order)
    leaves = [leaf for found in inputs for leaf in leaf_types(found.table[name].type)]
    bits = min((leaf.bit_width for leaf in leaves if pa.types.is_floating(leaf)), default=64)
    return replace(rule, float_bits=bits, grids=_grids(rule, cells)), notes


def settle_group(name: str, inputs: Sequence[Input]) -> tuple[ColumnRule, list[str]]:
    """Like `settle`, for a column whose values tie rows together."""
    cells = _filled(name, inputs)
    texts = [column for _, column in cells if is_text(column.type)]
    lists = any(is_list(column.type) for _, column in cells) or any(
        any_match(column, SPELLED_LIST) for column in texts
    )
    kinds = {_kind(column.type) for _, column in cells}
    if not lists and (kinds - {"text", "number", "bytes"} or any(map(date_spellings, texts))):
        rule, notes = settle(name, inputs)
        if rule.kind != "text":
            return rule, notes
    if cells:
        require_unrounded_ids(name, cells)
    numeric = "number" in kinds or any(Census.of(column).is_numeric for column in texts)
    if numeric and not lists and any(holds_a_fraction(c.view(as_text)) for _, c in cells):
        with suppress(InputError):  # such as the coordinates of a site, which a writer may round
            if (rule := settle(name, inputs)[0]).grids:
                return replace(rule, lost_zeros=True), []
    rule = ColumnRule(name, "identifier", True, revision=REVISION)
    return replace(rule, lists=lists, marks_are_null=numeric), []


def _filled(name: str, inputs: Sequence[Input]) -> Cells:
    cells = [(found, _plain(found.table[name])) for found in inputs]
    return [(found, column) for found, column in cells if column.has_values]


def _are_numbers(name: str, cells: Cells, is_bare: bool) -> bool:
    """Whether some input holds numbers, and every other one may. A few words change nothing."""
    typed = next((found for found, column in cells if is_numeric(column.type)), None)
    texts = [(found, column) for found, column in cells if is_text(column.type)]
    is_declared = [name not in found.untyped for found, _ in texts]
    tops = (Census.of(column.top(_LOOKED_AT)) for _, column in texts)
    if not typed and all(is_declared) and (is_bare or not any(top.is_numeric for top in tops)):
        return False
    counts = [(found, Census.of(column)) for found, column in texts]
    has_strays = any(own.words or own.missing for _, own in counts)
    # Where a writer said that numerals are text, only a stray word may have made it.
    if not has_strays and any(is_declared) and (typed or all(is_declared)):
        return False
    numeric = typed or next((found for found, own in counts if own.is_numeric), None)
    if not numeric:
        return False
    has_plain = typed or any(own.is_numeric and not own.amounts for _, own in counts)
    for found, own in counts:
        if has_plain and own.amounts > min(1, own.numbers):
            cause = "its numbers have a unit or a currency, or marks that cannot be read"
            raise _clash(name, found, cause, numeric, "number")
    return not any(own.is_prose or (own.words and not own.numbers) for _, own in counts)


def _of_numbers(rule: ColumnRule, cells: Cells) -> ColumnRule:
    require_unrounded_integers(rule.name, cells)
    typed = next((found for found, column in cells if is_numeric(column.type)), None)
    rows = (
        (found, column.first(partial(matches, pattern=PADDED)))
        for found, column in cells
        if is_text(column.type)
    )
    padded = next(((found, row) for found, row in rows if row is not None), None)
    lost_zeros = bool(padded) and lost_their_zeros(cells)
    if padded and typed and not lost_zeros:
        raise _clash(rule.name, padded[0], f"row {padded[1]} has leading zeros", typed, "number")
    return replace(rule, kind="number", lost_zeros=lost_zeros)


def _of_typed(
    rule: ColumnRule, cells: Cells, typed: dict[Kind, Input]
) -> tuple[ColumnRule, list[str]]:
    """JSON has no type for dates, and old Parquet writers stored text as bytes."""
    kind = min(typed, key=lambda k: (k not in _TIMES, k != "text"))
    holder, order, notes = typed[kind], None, list[str]()
    if kind == "bytes" and all(_readable_as(column, "text") for _, column in cells):
        kind = "text"
    if kind in _TIMES:
        order, notes = settle_order(rule.name, [found for found, _ in cells])
    for found, column in cells:
        if not _readable_as(column, kind, order):
            cause = f"it holds {'text' if is_text(column.type) else type_name(column.type)}"
            raise _clash(rule.name, found, cause, holder, kind)
    if kind == "nested":
        require_like_fields(rule.name, cells)
    return replace(rule, kind=kind, date_order=order), notes


def _grids(rule: ColumnRule, cells: Cells) -> tuple[Grid, ...]:
    if rule.kind in _TIMES:
        return time_grids(cells, partial(_timestamps, rule.kind, rule.date_order))
    return number_grids(cells) if rule.kind in ("number", "nested") else ()


def _timestamps(kind: Kind, order: DateOrder | None, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if is_text(cells.type):
        return parse_times(split_times(cells)[0], zoned=kind == "zoned time", order=order)
    return cells.cast(pa.timestamp("s"), safe=False) if pa.types.is_date(cells.type) else cells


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


def _text_or_time(name: str, cells: Cells) -> tuple[Kind, DateOrder | None, list[str]]:
    """Dates in one spelling compare as text. In two, that would pass any check."""
    spellings = [date_spellings(column) for _, column in cells]
    dated = next((found for (found, _), own in zip(cells, spellings, strict=True) if own), None)
    for found, column in cells:
        if dated and is_text(column.type) and Census.of(column).is_numeric:  # a spreadsheet's days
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
    raise InputError(
        f"{holders[0].origin}: column '{name}' has dates in several spellings, and not all of them "
        "can be read, so equal dates could differ; write them all one way, best as 2025-03-04"
    )


def _readable_as(column: Column, kind: Kind, order: DateOrder | None = None) -> bool:
    own = _kind(column.type)
    if (own, kind) not in (("text", "time"), ("text", "zoned time"), ("bytes", "text")):
        return own == kind
    return (kind == "text" or any_match(column, r"\d")) and all(
        column.each(partial(_parses, kind, order))
    )


def _parses(kind: Kind, order: DateOrder | None, cells: pa.ChunkedArray) -> bool:
    try:
        if kind == "text":
            cells.cast(pa.large_string())
        else:
            _timestamps(kind, order, cells)
    except pa.ArrowException:
        return False
    return True


def _clash(name: str, found: Input, cause: str, other: Input, kind: Kind) -> InputError:
    return InputError(
        f"{found.origin}: column '{name}' cannot be compared with the {kind} column of "
        f"{other.origin}: {cause}; give the column one type in both"
    )
