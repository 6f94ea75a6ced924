"""Give the columns of text files the types that their values have, for storing and for models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from splitgate._errors import require_choice
from splitgate.engine._column import Column
from splitgate.engine._twins import count_distinct
from splitgate.tables import _cells
from splitgate.tables._columns import Columns, Task
from splitgate.tables._input import Input
from splitgate.tables._stack import concatenate

_MANY_CLASSES = 20
_TOO_MANY_CLASSES = 100_000


def settle_task(given: Task | None, found: Input, label: str | None) -> tuple[Task, list[str]]:
    """By default labels are classes, unless they are numbers with fractions or few repeats."""
    if given:
        require_choice("task", given, get_args(Task))
        return given, []
    if label is None:
        return "classification", []
    labels = numbers = 0
    fractional, distinct = False, set[str]()
    for filled, numeric, has_fraction, values in found.table[label].each(_survey):
        labels, numbers, fractional = labels + filled, numbers + numeric, fractional or has_fraction
        distinct.update(values.to_pylist() if len(distinct) <= _TOO_MANY_CLASSES else ())
    varied = len(distinct) > max(_MANY_CLASSES, min(labels / 2, _TOO_MANY_CLASSES))
    if 2 * numbers > labels and (fractional or varied):
        return "regression", [f"'{label}' holds quantities, so the task is taken to be regression"]
    return "classification", []


def _survey(column: pa.ChunkedArray) -> tuple[int, int, bool, pa.Array]:
    """How many labels and numbers there are, whether one has a fraction, and which they are."""
    counted = pc.value_counts(_cells.as_text(column).drop_null())
    numeric = counted.filter(_cells.number_mask(counted.field("values")))
    labels, numbers = (pc.sum(part.field("counts")).as_py() or 0 for part in (counted, numeric))
    values = numeric.field("values")
    return labels, numbers, _cells.holds_a_fraction(values), values


def assign_types(
    inputs: Sequence[Input], columns: Columns, task: Task
) -> tuple[list[Input], list[str]]:
    """Convert a text column only in all inputs at once, and only if no value would change.

    It takes the type that another input gives the column. With no such input, a column of
    numbers becomes numeric, unless it holds ids, classes or group values.
    """
    names = (columns.id, columns.label if task == "classification" else None, *columns.group)
    tables, notes = {found.name: found.table for found in inputs}, []
    for name in dict.fromkeys(name for found in inputs for name in found.table.column_names):
        holders = [found for found in inputs if name in found.table.column_names]
        texts = [found for found in holders if _cells.is_text(found.table[name].type)]
        typed = [f for f in holders if f not in texts and f.table[name].null_count < len(f.table)]
        kind = typed[0].table[name].view(_cells.plain).type if typed else None
        if not texts or (kind and _cells.is_text(kind)):
            continue
        converted = None
        if all(name in found.untyped for found in texts) and (kind or name not in names):
            converted = _convert([found.table[name] for found in texts], kind, name == columns.id)
        for found, column in zip(texts, converted or (), strict=False):
            tables[found.name] = tables[found.name].with_column(name, column)
        if kind and not converted:
            notes.append(
                f"column '{name}' is {kind} in {typed[0].origin} but text in {texts[0].origin}; "
                "where their rows are stored together, it is text"
            )
    return [replace(found, table=tables[found.name]) for found in inputs], notes


def _convert(
    columns: list[Column], kind: pa.DataType | None, keep_spelling: bool
) -> list[Column] | None:
    cells = Column.joined([column.view(_cells.plain) for column in columns])
    if kind is None and not _cells.holds_numbers(cells):
        return None
    parse = partial(_parse_or_raise, kind, keep_spelling, not _cells.holds_integers(cells))
    try:
        values = concatenate(cells.map_pieces(parse))
    except pa.ArrowException:
        return None
    converted, pieces = [], iter(values.pieces)
    for column in columns:
        own = Column(values.type, islice(pieces, len(column.pieces)))
        # No program writes both 1.1 and 1.10 for one number, so those are versions or codes.
        if kind is None and count_distinct(own) < count_distinct(column.view(_spelling)):
            return None
        converted.append(own)
    return converted


def _spelling(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(_cells.as_text(cells))


def _parse_or_raise(
    kind: pa.DataType | None, keep_spelling: bool, fractions: bool, cells: pa.ChunkedArray
) -> pa.ChunkedArray:
    values = _parse(cells, kind, fractions)
    if values is None or (
        keep_spelling and not _cells.as_text(values).equals(_cells.as_text(cells))
    ):
        raise pa.ArrowInvalid("a value would change")
    return values


def _parse(
    cells: pa.ChunkedArray, kind: pa.DataType | None, fractions: bool
) -> pa.ChunkedArray | None:
    if kind is None or pa.types.is_integer(kind) or pa.types.is_floating(kind):
        is_numeric = _cells.first_misfit(cells) is None
        return _cells.as_numbers(cells, fractions=fractions) if is_numeric else None
    if pa.types.is_boolean(kind) or pa.types.is_decimal(kind) or pa.types.is_temporal(kind):
        return _spelling(cells).cast(kind)
    return None
