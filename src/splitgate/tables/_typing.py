"""Give the columns of text files the types that their values have, for storing and for models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from splitgate._policy import require_choice
from splitgate.tables import _cells
from splitgate.tables._columns import Columns, Task
from splitgate.tables._input import Input

_MANY_CLASSES = 20


def settle_task(given: Task | None, found: Input, label: str | None) -> tuple[Task, list[str]]:
    """By default labels are classes, unless they are numbers with fractions or few repeats."""
    if given:
        require_choice("task", given, get_args(Task))
        return given, []
    if label is None:
        return "classification", []
    labels = _cells.as_text(found.table[label]).drop_null()
    numbers = labels.filter(_cells.number_mask(labels))
    fractional = pc.any(_cells.matches(numbers, r"\.[0-9]*[1-9]|e-")).as_py()
    varied = pc.count_distinct(numbers).as_py() > max(_MANY_CLASSES, len(labels) / 2)
    if 2 * len(numbers) > len(labels) and (fractional or varied):
        return "regression", [f"'{label}' holds quantities, so the task is taken to be regression"]
    return "classification", []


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
        kind = _cells.plain(typed[0].table[name][:0]).type if typed else None
        if not texts or (kind and _cells.is_text(kind)):
            continue
        converted = None
        if all(name in found.untyped for found in texts) and (kind or name not in names):
            converted = _convert([found.table[name] for found in texts], kind, name == columns.id)
        for found, column in zip(texts, converted or (), strict=False):
            table = tables[found.name]
            tables[found.name] = table.set_column(table.column_names.index(name), name, column)
        if kind and not converted:
            notes.append(
                f"column '{name}' is {kind} in {typed[0].origin} but text in {texts[0].origin}; "
                "where their rows are stored together, it is text"
            )
    return [replace(found, table=tables[found.name]) for found in inputs], notes


def _convert(
    columns: list[pa.ChunkedArray], kind: pa.DataType | None, keep_spelling: bool
) -> list[pa.ChunkedArray] | None:
    cells = pa.chunked_array([chunk for c in columns for chunk in _cells.plain(c).chunks])
    if kind is None and not _cells.holds_numbers(cells):
        return None
    if (values := _parse(cells, kind)) is None:
        return None
    if keep_spelling and not _cells.as_text(values).equals(_cells.as_text(cells)):
        return None
    converted = []
    for column in columns:
        own, values = values[: len(column)], values[len(column) :]
        # No program writes both 1.1 and 1.10 for one number, so those are versions or codes.
        spellings = pc.count_distinct(pc.utf8_trim_whitespace(_cells.as_text(column)))
        if kind is None and pc.count_distinct(own).as_py() < spellings.as_py():
            return None
        converted.append(own)
    return converted


def _parse(cells: pa.ChunkedArray, kind: pa.DataType | None) -> pa.ChunkedArray | None:
    if kind is None or pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return _cells.as_numbers(cells) if _cells.first_misfit(cells) is None else None
    if pa.types.is_boolean(kind) or pa.types.is_decimal(kind) or pa.types.is_temporal(kind):
        try:
            return pc.utf8_trim_whitespace(_cells.as_text(cells)).cast(kind)
        except pa.ArrowException:
            return None
    return None
