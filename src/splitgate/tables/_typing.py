"""Give the numeric columns of text files a numeric type, for storing and for models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.tables._cells import (
    as_numbers,
    as_text,
    holds_numbers,
    is_numeric,
    is_text,
    matches,
    number_mask,
)
from splitgate.tables._columns import Columns, Task
from splitgate.tables._input import Input


def infer_task(found: Input, label: str | None) -> tuple[Task, list[str]]:
    """Labels are classes unless most are numbers and some have fractions."""
    if label is not None:
        labels = as_text(found.table[label]).drop_null()
        numbers = labels.filter(number_mask(labels))
        if 2 * len(numbers) > len(labels) and pc.any(matches(numbers, r"\.[0-9]*[1-9]|e-")).as_py():
            return "regression", [f"'{label}' holds fractional numbers, so the task is regression"]
    return "classification", []


def store_numbers(inputs: Sequence[Input], columns: Columns, task: Task) -> list[Input]:
    """Convert a column only if every input that has it agrees, and no value would change.

    Ids, classes and group values stay text.
    """
    keep_text = (columns.id, columns.label if task == "classification" else None, *columns.group)
    tables = {found.name: found.table for found in inputs}
    for name in frozenset().union(*(found.untyped for found in inputs)).difference(keep_text):
        holders = [found for found in inputs if name in found.table.column_names]
        untyped = {found.name: found.table[name] for found in holders if name in found.untyped}
        if not all(is_numeric(f.table[name].type) for f in holders if f.name not in untyped):
            continue
        cells = pa.chunked_array([c for column in untyped.values() for c in column.chunks])
        if not is_text(cells.type) or not holds_numbers(cells):
            continue
        if (numbers := as_numbers(cells)) is None:
            continue
        for input_name, column in untyped.items():
            table = tables[input_name]
            position = table.column_names.index(name)
            tables[input_name] = table.set_column(position, name, numbers.slice(0, len(column)))
            numbers = numbers.slice(len(column))
    return [replace(found, table=tables[found.name]) for found in inputs]
