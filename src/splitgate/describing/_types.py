"""What both descriptions ask of a column and its Arrow type."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from splitgate.tables._parallel import LANGUAGES
from splitgate.tables._type_names import type_name

_BATCH_ROWS = 1024
# Nothing but its words tells {"width": 1, "height": 2} from {"ann": 1, "bob": 2}.
_FIELD_WORDS = (
    "id idx index key value name type kind class label tag category score weight rank count "
    "total number size length width height depth area box bbox x y z w h start end offset span "
    "min max mean median std low high text content body title subject description summary note "
    "comment question answer prompt response reply choice option context passage sentence token "
    "word input output source target role from to speaker turn message author user customer "
    "first last full path bytes file url link format array sampling rate duration image audio "
    "date time timestamp year month day hour created updated at is has language lang code "
    "version status level model tool call function argument parameter meta metadata data info "
    "item entity address street city state region country zip lat lon lng latitude longitude "
    "price amount currency quantity unit age gender email phone rating reason"
)
_PLAIN_WORDS = {*_FIELD_WORDS.split(), *(f"{word}s" for word in _FIELD_WORDS.split())}


def stored(kind: pa.DataType) -> pa.DataType:
    """The type of the values, without a dictionary or an extension around it."""
    if isinstance(kind, pa.BaseExtensionType):
        return stored(kind.storage_type)
    return stored(kind.value_type) if types.is_dictionary(kind) else kind


def is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def keyed_by_data(parts: Sequence[Path]) -> set[str]:
    """The columns whose structs have a field that may be named by data, such as a user's name.

    A record's own fields have usual names, and are filled in most records.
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
    return {p[0] for p in records if 2 * filled[p] <= records[p] or not _is_plain(p[-1])}


def _is_plain(name: str) -> bool:
    words = re.split(r"[_ ]", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    return name in LANGUAGES.split() or _PLAIN_WORDS.issuperset(words)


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
