"""JSON objects whose keys are data, such as addresses, are maps and not records.

As a record, each key would be a field of every row, and would be in every split's schema.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import pyarrow as pa
from pyarrow import types

EMAIL_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.[^@\s]+")

# An address, a URL, a date, a long number or a hexadecimal id.
_DATUM = re.compile(rf"{EMAIL_ADDRESS.pattern}|\w+://.*|\+?\d[\d ./:()-]{{4,}}|[0-9a-f-]{{24,}}")
MANY_FIELDS, _SPARSE = 16, 5  # a record of more fields fills at least one in so many


def is_datum(key: str) -> bool:
    return len(key) < 2000 and bool(_DATUM.fullmatch(key))


def json_type(cells: list[Any]) -> pa.DataType:
    """Raises an ArrowException, here or in the conversion, unless one type holds the cells."""
    cells = [cell for cell in cells if cell is not None]
    kinds = set(map(type, cells))
    if kinds == {list}:
        return pa.list_(json_type([item for cell in cells for item in cell]))
    if kinds == {dict}:
        fields: dict[str, list[Any]] = {}
        for cell in cells:
            for key, value in cell.items():
                fields.setdefault(key, []).append(value)
        if _are_data(fields, cells):
            try:
                return pa.map_(pa.string(), json_type([v for own in fields.values() for v in own]))
            except pa.ArrowInvalid:
                if any(map(is_datum, fields)):  # else a record with many optional fields
                    raise
        return pa.struct({key: json_type(values) for key, values in fields.items()})
    if kinds == {int, float}:
        return pa.float64()
    if len(kinds) > 1 or not kinds <= {str, int, float, bool}:
        raise pa.ArrowInvalid("the cells have no single type")
    return pa.infer_type(cells[:1]) if cells else pa.null()


def _are_data(keys: Collection[str], objects: list[dict[str, Any]]) -> bool:
    usual_size = sum(map(len, objects)) / max(1, sum(map(bool, objects)))
    return len(keys) > max(MANY_FIELDS, _SPARSE * usual_size) or any(map(is_datum, keys))


def with_maps_like(other: pa.DataType, kind: pa.DataType) -> pa.DataType:
    """`kind`, with a map for each record that is a map in `other`."""
    if types.is_struct(kind) and types.is_map(other):
        values = [with_maps_like(other.item_type, field.type) for field in kind]
        schemas = [pa.schema({"value": value}) for value in (other.item_type, *values)]
        merged = pa.unify_schemas(schemas, promote_options="permissive")
        return pa.map_(pa.string(), merged.types[0])
    if types.is_struct(kind) and types.is_struct(other):
        theirs = {field.name: field.type for field in other}
        return pa.struct(
            [f.with_type(with_maps_like(theirs.get(f.name, f.type), f.type)) for f in kind]
        )
    if types.is_map(kind) and types.is_map(other):
        return pa.map_(kind.key_type, with_maps_like(other.item_type, kind.item_type))
    if types.is_list(kind) and (types.is_list(other) or types.is_large_list(other)):
        return pa.list_(with_maps_like(other.value_type, kind.value_type))
    return kind


def as_maps(kind: pa.DataType, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert to a type that `with_maps_like` gave."""
    cells = column.to_pylist(maps_as_pydicts="strict")
    return pa.chunked_array([pa.array(list(map(_without_nulls, cells)), kind)])


def _without_nulls(cell: Any) -> Any:
    """A record has a null for each key that only other rows have."""
    if isinstance(cell, dict):
        return {key: _without_nulls(value) for key, value in cell.items() if value is not None}
    return list(map(_without_nulls, cell)) if isinstance(cell, list) else cell
