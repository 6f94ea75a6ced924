"""Settle, over all inputs together, how each compared column is to be read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from splitgate._errors import InputError
from splitgate.tables._cells import (
    first_misfit,
    holds_numbers,
    is_numeric,
    is_text,
    number_mask,
    plain,
)
from splitgate.tables._input import Input

Kind = Literal["text", "number", "float32", "time", "zoned time", "bytes", "nested", "duration"]
Cells = list[tuple[Input, pa.ChunkedArray]]

_DATE = (
    r"(?i)^\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}|[a-z]{3,9} \d\d?, \d{4})([T ]\d\d?:\S+( \S+)?)?\s*$"
)
_TRUTH = r"(?i)^\s*(true|false|0|1)?\s*$"


@dataclass(frozen=True)
class ColumnRule:
    name: str
    kind: Kind
    empty_is_null: bool  # a text file cannot tell the two apart


def settle(name: str, inputs: Sequence[Input]) -> tuple[ColumnRule, list[str]]:
    """Return the rule for column `name`, and notes on anything that was assumed."""
    cells = [(found, plain(found.table[name])) for found in inputs]
    cells = [(found, column) for found, column in cells if column.null_count < len(column)]
    untyped = [(found, column) for found, column in cells if name in found.untyped]
    typed = {_kind(column.type): found for found, column in cells if name not in found.untyped}
    kind: Kind
    notes: list[str] = []
    if not typed or (untyped and all(is_text(column.type) for _, column in cells)):
        kind, notes = _text_or_number(name, cells)
    elif typed.keys() <= {"number", "float32"}:
        kind = "float32" if "float32" in typed else "number"
        has_truths = any(pa.types.is_boolean(column.type) for _, column in cells)
        for found, column in untyped:
            row = first_misfit(column)
            if row is not None and not (has_truths and first_misfit(column, _TRUTH) is None):
                cause = f"row {row} is not a number, or has leading zeros"
                raise _clash(name, found, cause, typed[kind], "number")
    else:
        # JSON has no type for dates, and old Parquet writers stored text as bytes.
        kind = min(typed, key=lambda k: (k not in ("time", "zoned time"), k != "text"))
        for found, column in cells:
            if not _readable_as(column, kind):
                cause = f"it holds {'text' if is_text(column.type) else column.type}"
                raise _clash(name, found, cause, typed[kind], kind)
    if kind == "text":
        _require_one_date_spelling(name, cells)
    return ColumnRule(name, kind, any(name in found.untyped for found in inputs)), notes


def _kind(stored: pa.DataType) -> Kind:
    types = pa.types
    if is_text(stored) or isinstance(stored, pa.UuidType | pa.JsonType):
        return "text"
    if types.is_float32(stored):
        return "float32"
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
    chunks = [chunk for _, column in cells for chunk in column.chunks]
    if holds_numbers(pa.chunked_array(chunks, pa.large_string())):
        return "number", []
    mostly_numbers = any(pc.mean(number_mask(column)).as_py() > 0.5 for _, column in cells)
    for found, column in cells if mostly_numbers else ():
        if (row := first_misfit(column)) is not None:
            return "text", [
                f"{found.origin}: row {row} of column '{name}' is not a plain number, so the "
                "column compares as text, where 1 and 1.0 differ"
            ]
    return "text", []


def _require_one_date_spelling(name: str, cells: Cells) -> None:
    """Dates compare as text, so two spellings of them would pass any check."""
    if not all(is_text(c.type) and first_misfit(c[:1], _DATE) is None for _, c in cells):
        return
    if any(first_misfit(column, _DATE) is not None for _, column in cells):
        return
    spellings = []
    for _, column in cells:
        for pattern, mark in (("[a-z]+", "a"), ("[0-9]{4}", "Y"), ("[0-9]+", "n"), (r"\s+", " ")):
            column = pc.replace_substring_regex(
                pc.utf8_trim_whitespace(column), f"(?i){pattern}", mark
            )
        spellings.append(set(pc.unique(column).drop_null().to_pylist()))
    for (found, _), spelling in zip(cells, spellings, strict=True):
        if spelling.isdisjoint(spellings[0]):
            raise InputError(
                f"{found.origin}: the dates in column '{name}' are spelled differently from those "
                f"of {cells[0][0].origin}, so none could match; write both the same way"
            )


def _readable_as(column: pa.ChunkedArray, kind: Kind) -> bool:
    own = _kind(column.type)
    try:
        if own == "text" and kind in ("time", "zoned time"):
            parse_times(column, kind)
        elif own == "bytes" and kind == "text":
            column.cast(pa.large_string())
        else:
            return own == kind
    except pa.ArrowException:
        return False
    return True


def parse_times(column: pa.ChunkedArray, kind: Kind) -> pa.ChunkedArray:
    """Read ISO 8601 text. Arrow refuses a zone where none is expected, and the reverse."""
    cells = pc.utf8_trim_whitespace(column)
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    zone = "UTC" if kind == "zoned time" else None
    try:
        return cells.cast(pa.timestamp("us", zone))
    except pa.ArrowInvalid:
        return cells.cast(pa.timestamp("ns", zone))


def _clash(name: str, found: Input, cause: str, other: Input, kind: Kind) -> InputError:
    return InputError(
        f"{found.origin}: column '{name}' cannot be compared with the {kind} column of "
        f"{other.origin}: {cause}; give the column one type in both"
    )
