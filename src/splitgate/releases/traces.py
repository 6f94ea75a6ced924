"""What a row leaves behind once it is filtered out: in types, in templates and in messages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import one_array
from splitgate.engine.frame import Frame
from splitgate.keys.comparison import Comparison
from splitgate.keys.parts import system_prompts
from splitgate.keys.passages import KeyPassages
from splitgate.keys.tokens import text_rules
from splitgate.releases.croissant import struct_fields

ERASED = "[erased]"

FieldPath = tuple[str, ...]  # a column, and the fields that lead into its records


def only_used_values(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Parquet stores a categorical's whole dictionary, with the values of rows that have left."""
    if not pa.types.is_dictionary(cells.type):
        return pa.chunked_array([pa.array(cells.to_pylist(), cells.type)])
    coded = one_array(cells)
    used = pc.unique(coded.indices).drop_null().sort()
    indices = pc.index_in(coded.indices, used).cast(coded.indices.type)
    values, ordered = coded.dictionary.take(used), cells.type.ordered
    return pa.chunked_array([pa.DictionaryArray.from_arrays(indices, values, ordered=ordered)])


def own_fields(erased: Iterable[Frame], kept: Iterable[Frame]) -> frozenset[FieldPath]:
    """The fields that only erased rows fill. The keys of a JSON object may be people's names."""
    own = {path for cells in erased for path in _filled(cells)}
    for cells in kept:
        own -= _filled(cells) if own else set()
    return frozenset(own)


def _filled(cells: Frame) -> set[FieldPath]:
    records = {n: c for n, c in cells.columns.items() if "struct<" in str(c.type)}
    return set().union(*(p for n, c in records.items() for p in c.each(partial(_filled_in, n))))


def _filled_in(name: str, cells: pa.ChunkedArray) -> set[FieldPath]:
    return {path for path, _, given in struct_fields(one_array(cells), (name,)) if given}


def without_traces(
    name: str, fields: Collection[FieldPath], cells: pa.ChunkedArray
) -> pa.ChunkedArray:
    """The same cells of that column, without these fields and without unused categories."""
    if any(path[0] == name for path in fields):
        cells = cells.cast(_without(cells.type, (name,), fields))
    return only_used_values(cells) if "dictionary<" in str(cells.type) else cells


def _without(kind: pa.DataType, path: FieldPath, fields: Collection[FieldPath]) -> pa.DataType:
    if pa.types.is_struct(kind):
        kept = [field for field in kind if (*path, field.name) not in fields]
        inner = [f.with_type(_without(f.type, (*path, f.name), fields)) for f in kept]
        return pa.struct(inner or [(ERASED, pa.null())])  # Parquet has no record without fields
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        item = kind.value_field.with_type(_without(kind.value_type, path, fields))
        return pa.list_(item) if pa.types.is_list(kind) else pa.large_list(item)
    return kind


def own_templates(
    comparison: Comparison, erased: Iterable[Frame], kept: Iterable[Frame]
) -> frozenset[str]:
    """The digests of the templates and system prompts that only erased rows have."""
    if not comparison.stock and not comparison.stock_prompts:
        return frozenset()
    own = {digest for cells in erased for digest in _templates(comparison, cells)}
    for cells in kept:
        own -= _templates(comparison, cells) if own else set()
    return frozenset(own)


def _templates(comparison: Comparison, cells: Frame) -> set[str]:
    names = [rule.name for rule in comparison.key]
    if not len(cells) or not {*names} <= {*cells.columns}:
        return set()
    return set().union(*cells.select(names).each(partial(_templates_in, comparison)))


def _templates_in(comparison: Comparison, table: pa.Table) -> set[str]:
    found, key, policy = set[str](), comparison.key, comparison.policy
    if comparison.stock and policy.contained:
        texts = table.select([rule.name for rule in text_rules(key)])
        found.update(KeyPassages(texts, policy).recorded(comparison.stock)[1])
    if comparison.stock_prompts:
        found |= system_prompts(table, key, policy.normalize) & {*comparison.stock_prompts}
    return found


def without_templates(comparison: Comparison, digests: Collection[str]) -> Comparison:
    return replace(
        comparison,
        stock=tuple(d for d in comparison.stock if d not in digests),
        stock_prompts=tuple(d for d in comparison.stock_prompts if d not in digests),
    )


def own_classes(erased: Sequence[Counter[str]], kept: Sequence[Counter[str]]) -> frozenset[str]:
    return frozenset(set().union(*erased).difference(*kept))


def without_classes(value: Any, classes: Collection[str]) -> Any:
    """Plain JSON, in which no score or message names one of these classes."""
    if isinstance(value, dict):
        if "recall" in value and value.get("name") in classes:  # the scores of one class
            value = value | {"name": ERASED}
        return {key: without_classes(item, classes) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_classes(item, classes) for item in value]
    for name in classes if isinstance(value, str) and "'" in value else ():
        value = value.replace(f"'{name}'", ERASED)
    return value
