"""Give the columns of text files the types that their values have, for storing and for models."""

from __future__ import annotations

import math
import re
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import as_arrow, one_array, valid
from splitgate.engine.batches import Batch, as_mask
from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import count_distinct
from splitgate.errors import require_choice
from splitgate.inputs.cells import (
    INTEGER,
    any_match,
    as_numbers,
    as_text,
    decimal_widths,
    finite_number,
    first_misfit,
    holds_a_fraction,
    holds_integers,
    holds_numbers,
    is_text,
    matches,
    number_mask,
    plain,
    plain_view,
    type_name,
    ungrouped,
)
from splitgate.inputs.columns import Columns, Task
from splitgate.inputs.input import Input
from splitgate.inputs.schema import Schema, Survey
from splitgate.inputs.stack import concatenate

_MANY_CLASSES, _TOO_MANY_CLASSES = 20, 100_000
_SPARSE_CLASSES = 100  # more classes than this are numbered from 0 or 1, without many gaps
_QUANTITY = (
    r"\w*prices?|msrp|cost|amount|salary|wage|income|revenue|sales|rent|fare|charges?"
    r"|age|count|weight"
)
_CLASS = r"id|class|category|code|zip"
_CODE = r"version|ver|release|code|icd\d*|section|chapter"
_EXPONENT_CODE = r"^\s*\d+(E\d+|e\d\d+)\s*$|^\s*\d\d+e\d\s*$"  # 12E3, and not 1e5 or 1.2E+04


def settle_task(given: Task | None, found: Input, label: str | None) -> tuple[Task, list[str]]:
    """By default labels are classes, unless they are numbers that measure something."""
    if given:
        require_choice("task", given, get_args(Task))
        return given, []
    if label is None:
        return "classification", []
    labels = numbers = 0
    fractional, counts = False, Counter[str]()
    for filled, numeric, has_fraction, values in found.table[label].each(_survey):
        labels, numbers, fractional = labels + filled, numbers + numeric, fractional or has_fraction
        counts.update(values if len(counts) <= _TOO_MANY_CLASSES else {})
    if 2 * numbers > labels and (fractional or _are_quantities(label, counts, labels)):
        return "regression", [f"'{label}' holds quantities, so the task is taken to be regression"]
    return "classification", []


def _are_quantities(name: str, counts: Counter[str], labels: int) -> bool:
    """Of whole numbers. Prices seldom repeat, are round, or leave gaps."""
    if len(counts) <= _MANY_CLASSES:
        return False
    if len(counts) > min(labels / 2, _TOO_MANY_CLASSES):
        return True
    if _is_named(name, _CLASS) or _is_named(name, _QUANTITY):
        return not _is_named(name, _CLASS)
    values = list(filter(math.isfinite, map(finite_number, counts)))
    low, high = min(values, default=0), max(values, default=0)
    are_round = all(value % 50 == 0 for value in values)
    return are_round or (len(counts) > _SPARSE_CLASSES and (low > 1 or high > 2 * len(counts)))


def _is_named(name: str, words: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", name).lower()
    return bool(re.search(rf"\b({words})\b", spaced))


def _survey(column: pa.ChunkedArray) -> tuple[int, int, bool, dict[str, int]]:
    """How many labels and numbers there are, whether one has a fraction, and which they are."""
    counted = pc.value_counts(ungrouped(column).drop_null())
    numeric = counted.filter(number_mask(counted.field("values")))
    labels, numbers = (pc.sum(part.field("counts")).as_py() or 0 for part in (counted, numeric))
    values, counts = numeric.flatten()
    tally = dict(zip(values.to_pylist(), counts.to_pylist(), strict=True))
    return labels, numbers, holds_a_fraction(values), tally


def assign_types(schema: Schema, columns: Columns, task: Task) -> tuple[Schema, list[str]]:
    """Convert a text column only in all inputs at once, and only if no value would change.

    It takes the type that another input gives the column. With no such input, a column of
    numbers becomes numeric, unless it holds ids, classes or group values.
    """
    names: tuple[str | None, ...]
    names = (columns.id, columns.label if task == "classification" else None, *columns.group)
    names += columns.key if columns.key_function else ()  # it is given stored cells again
    inputs = schema.inputs
    tables, notes = {found.name: dict(found.table.columns) for found in inputs}, []
    for name in dict.fromkeys(name for found in inputs for name in found.table.column_names):
        field = schema[name]
        holders = field.inputs
        texts = [found for found in holders if is_text(found.table[name].type)]
        typed = [f for f in holders if f not in texts and f.table[name].null_count < len(f.table)]
        kind = plain_view(typed[0].table[name]).type if typed else None
        if not texts or (kind and is_text(kind)):
            continue
        converted = None
        if all(name in found.untyped for found in texts) and (kind or name not in names):
            own = [found.table[name] for found in texts]
            if name == columns.label and task == "regression":
                own = [column.view(ungrouped) for column in own]
                if kind or holds_numbers(Column.joined(own)):
                    converted = _convert(own, kind, keep_spelling=False)
                converted = converted or own
            elif kind or (
                field.holds_only_numbers
                and not any(_holds_codes(name, survey) for survey in field.texts.values())
            ):
                converted = _convert(own, kind, keep_spelling=name == columns.id)
        for found, column in zip(texts, converted or (), strict=False):
            tables[found.name][name] = column
        if kind and not converted:
            notes.append(
                f"column '{name}' is {type_name(kind)} in {typed[0].origin} but text in "
                f"{texts[0].origin}; where their rows are stored together, it is text"
            )
    return schema.over([replace(found, table=Frame(tables[found.name])) for found in inputs]), notes


def _holds_codes(name: str, survey: Survey) -> bool:
    """Whether cells that could be numbers are written as no program writes a number."""
    column = survey.cells
    if any_match(column, _EXPONENT_CODE):
        return True
    if not any_match(column, r"\.\d\d?0\s*$"):
        return False
    # A last zero is a format's, as in 3.10 beside 2.70, or else it means something.
    widths = decimal_widths(column)
    if (len(widths) > 1 and max(widths) <= 3) or _is_named(name, _CODE):
        return True
    is_few = widths == {2} and count_distinct(column) <= _MANY_CLASSES
    minors = column.counts if is_few else {}
    return any(re.fullmatch(r"[1-9]\d*\.10", v) and f"{v[:-1]}1" in minors for v in minors)


def _convert(
    columns: list[Column], kind: pa.DataType | None, keep_spelling: bool
) -> list[Column] | None:
    fractions = not all(holds_integers(plain_view(column)) for column in columns)
    if kind is None and not keep_spelling:
        parsed = [column.ask(_parse_each, fractions, once=True) for column in columns]
        if len(arrays := [own for own in parsed if own is not None]) == len(columns):
            return [
                column.beside(own.__getitem__) for column, own in zip(columns, arrays, strict=True)
            ]
    cells = Column.joined(list(map(plain_view, columns)))
    parse = partial(_parse_or_raise, kind, keep_spelling, fractions)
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


def _parse_each(batch: Batch, fractions: bool) -> list[pa.Array | None]:
    """The numbers of the columns that `_convert` would leave whole."""
    fits = number_mask(batch.values)
    fits = fits if fractions else pc.and_(fits, matches(batch.values, INTEGER))
    is_taken = batch.count(valid(batch.values) & ~as_mask(fits)) == 0
    is_used = np.zeros(len(batch.values), bool)
    is_used[batch.codes[is_taken]] = True
    numbers = as_numbers(pc.if_else(is_used, batch.values, None), fractions=fractions)
    if numbers is None:
        return [None] * len(is_taken)
    distinct = Batch(numbers, batch.codes).through(plain).count_distinct()
    is_taken &= distinct == batch.through(_spelling).count_distinct()
    values = one_array(numbers)
    return [
        values.take(as_arrow(own)) if taken else None
        for own, taken in zip(batch.codes, is_taken, strict=True)
    ]


def _spelling(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(as_text(cells))


def _parse_or_raise(
    kind: pa.DataType | None, keep_spelling: bool, fractions: bool, cells: pa.ChunkedArray
) -> pa.ChunkedArray:
    values = _parse(cells, kind, fractions)
    if values is None or (keep_spelling and not as_text(values).equals(as_text(cells))):
        raise pa.ArrowInvalid("a value would change")
    return values


def _parse(
    cells: pa.ChunkedArray, kind: pa.DataType | None, fractions: bool
) -> pa.ChunkedArray | None:
    if kind is None or pa.types.is_integer(kind) or pa.types.is_floating(kind):
        is_numeric = first_misfit(cells) is None
        return as_numbers(cells, fractions=fractions) if is_numeric else None
    if pa.types.is_boolean(kind) or pa.types.is_decimal(kind) or pa.types.is_temporal(kind):
        return _spelling(cells).cast(kind)
    return None
