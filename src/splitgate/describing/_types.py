"""What both descriptions ask of a column and its Arrow type."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from splitgate.tables._maps import is_datum
from splitgate.tables._type_names import type_name

_BATCH_ROWS = 1024


def stored(kind: pa.DataType) -> pa.DataType:
    """The type of the values, without a dictionary or an extension around it."""
    if isinstance(kind, pa.BaseExtensionType):
        return stored(kind.storage_type)
    return stored(kind.value_type) if types.is_dictionary(kind) else kind


def is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def keyed_by_data(parts: Sequence[Path]) -> set[str]:
    """The columns whose structs have a field that may be named by data, such as a user's name.

    A record's own fields are filled in most records. A key that is data is in few of them.
    """
    records, filled = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
    for part in parts:
        with pq.ParquetFile(part) as file:
            names = [field.name for field in file.schema_arrow if "struct" in type_name(field.type)]
            for batch in file.iter_batches(_BATCH_ROWS, columns=names) if names else ():
                for name in names:
                    for path, held, given in _fields(batch[name], (name,)):
                        records[path] += held
                        filled[path] += given
    return {p[0] for p in records if 2 * filled[p] <= records[p] or is_datum(p[-1])}


def _fields(cells: pa.Array, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], int, int]]:
    """Each field at any depth, how many structs have it, and in how many it is filled."""
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        yield from _fields(cells.storage, path)
    elif types.is_map(kind):
        pairs = cells.cast(pa.list_(kind.field(0))).flatten()
        for side in pairs.flatten():
            yield from _fields(side, path)
    elif types.is_struct(kind):
        for field, values in zip(kind, cells.flatten(), strict=True):
            own = (*path, field.name)
            yield own, len(cells) - cells.null_count, len(values) - values.null_count
            yield from _fields(values, own)
    elif types.is_nested(kind):
        yield from _fields(cells.flatten(), path)
