"""Name a column's type without its fields: the keys of a JSON object can be data."""

from __future__ import annotations

import pyarrow as pa
from pyarrow import types


def type_name(kind: pa.DataType) -> str:
    """As Arrow writes it, but `struct` or `list<struct>` with no name of a field."""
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
