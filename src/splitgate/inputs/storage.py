"""Bring Arrow's rarer types to ones whose rows can be picked, joined and written as Parquet."""

from __future__ import annotations

import json
from decimal import Decimal, InvalidOperation
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from splitgate.inputs.input import MOST_LEVELS, ClassNames, require_distinct, too_deep


def require_readable(schema: pa.Schema, shown: str) -> list[str]:
    """Returns the names of the columns."""
    level = schema.types
    for _ in range(MOST_LEVELS + 1):
        level = [child for kind in level for child in _children(kind)]
    if level:
        raise too_deep(shown)
    return require_distinct(schema.names, shown)


def features_of(schema: pa.Schema) -> dict[str, Any]:
    """What Hugging Face records of each column."""
    try:
        return {**json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]}
    except (LookupError, ValueError, TypeError, RecursionError):
        return {}


def holds_codes(kind: pa.DataType) -> bool:
    """Numbers, or lists of them."""
    kind = kind.value_type if types.is_list(kind) or types.is_large_list(kind) else kind
    return bool(types.is_integer(kind) or types.is_floating(kind))


def class_names_of(schema: pa.Schema) -> ClassNames:
    """The names of each ClassLabel column, as Hugging Face records them beside its codes."""
    # The record outlives a column that is dropped, or whose codes are replaced by the names.
    coded = {f.name for f in schema if holds_codes(f.type)}
    recorded = features_of(schema).items()
    features = {name: own.get("feature", own) for name, own in recorded if isinstance(own, dict)}
    return {
        name: tuple(map(str, feature["names"]))
        for name, feature in features.items()
        if name in coded and isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        if isinstance(feature.get("names"), list) and feature["names"]
    }


def fits_a_float(number: str) -> bool:
    """Whether the nearest float, written to as many digits, is this number again."""
    if (len(number) < 16 and "e" not in number.lower()) or repr(value := float(number)) == number:
        return True
    try:
        written = Decimal(number)
    except InvalidOperation:  # an exponent of 20 digits
        return False
    rounded = f"{value:.{len(written.as_tuple().digits) - 1}e}"
    return written in (Decimal(repr(value)), Decimal(rounded))


def _children(kind: pa.DataType) -> list[pa.DataType]:
    if types.is_dictionary(kind):
        return [kind.value_type]
    return [kind.field(n).type for n in range(kind.num_fields)]


def takeable(table: pa.Table) -> pa.Table:
    """Store a table so that any of its rows can be picked, and brought together."""
    # Rebuilding drops pandas' record of an index, which would be wrong for a subset of the rows.
    return pa.Table.from_arrays(list(map(_stored, table.columns)), names=table.column_names)


def _stored(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if _has_no_parquet_type(kind):
        cells = [None if cell is None else str(cell) for cell in column.to_pylist()]
        return pa.chunked_array([cells], pa.large_string())
    if (wide := _widened(kind)) == kind:
        return column
    # Arrow's cast of a list view takes its offsets to be in order, which they need not be.
    if "list_view" not in str(kind):
        try:
            return (pc.run_end_decode(column) if types.is_run_end_encoded(kind) else column).cast(
                wide
            )
        except pa.ArrowNotImplementedError:
            pass
    return pa.chunked_array([pa.array(column.to_pylist(), wide)])


def _has_no_parquet_type(kind: pa.DataType) -> bool:
    if types.is_union(kind) or types.is_interval(kind):
        return True
    return any(map(_has_no_parquet_type, _children(kind)))


def _widened(kind: pa.DataType) -> pa.DataType:
    if types.is_dictionary(kind):
        index = pa.int32() if kind.index_type.bit_width < 32 else kind.index_type
        return pa.dictionary(index, _widened(kind.value_type), kind.ordered)
    if types.is_string_view(kind):
        return pa.large_string()
    if types.is_binary_view(kind):
        return pa.large_binary()
    if types.is_run_end_encoded(kind):
        return _widened(kind.value_type)
    own = [kind.field(n) for n in range(kind.num_fields)]
    fields = [field.with_type(_widened(field.type)) for field in own]
    if fields == own and not (types.is_list_view(kind) or types.is_large_list_view(kind)):
        return kind
    if types.is_struct(kind):
        return pa.struct(fields)
    if types.is_map(kind):
        return pa.map_(*fields[0].type)
    if types.is_fixed_size_list(kind):
        return pa.list_(fields[0], kind.list_size)
    return pa.large_list(fields[0])
