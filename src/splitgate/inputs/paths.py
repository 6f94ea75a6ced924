"""Column paths, which reach into records and lists: `messages[role=user].content`.

`.name` takes a field of a record, or of every record in a list. `[name=value]` keeps the records
that have this value, and `[0]` or `[-1]` one item of a list. A path that passes through a whole
list gives a list, and any other gives one value a row.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Indices, Mask, one_array, valid
from splitgate.errors import InputError, about
from splitgate.inputs.cells import as_text, is_list, is_text, plain
from splitgate.inputs.maps import is_datum
from splitgate.inputs.spelling import gist

_BRACKET = re.compile(
    r"""\[\s*(?:(?P<place>-?\d{1,9})|\*?
    |(?P<name>[^=\]]+?)\s*==?\s*(?P<quote>["']?)(?P<value>.*?)(?P=quote))\s*\]""",
    re.VERBOSE,
)
_PYTHON_RECORD = re.compile(r"\s*\[?\s*\{\s*'[^']*'\s*:")
_STEP = re.compile(r"[.\[]")
_LISTED_PATHS = 20


def column_of(path: str, columns: Collection[str]) -> str | None:
    """The column that a path starts in. One with that very name wins, and then the longest."""
    ends = [len(path), *(at for at in range(len(path) - 1, 0, -1) if path[at] in ".[")]
    for start in (path[:end] for end in ends):
        if start in columns:
            return start
        if len(alike := [name for name in columns if gist(name) == gist(start)]) == 1:
            return alike[0]
    return None


def with_roots(names: Iterable[str]) -> tuple[str, ...]:
    """Each name, and then the column that it starts in if it is a path."""
    starts = ((name, _STEP.split(name)[0]) for name in names)
    return tuple(dict.fromkeys(name for pair in starts for name in pair if name))


def is_path(name: str) -> bool:
    return bool(_STEP.search(name))


def lies_in(path: str, outer: str, pieces: Iterable[pa.Table]) -> bool:
    """Whether any value at `path` is part of one at `outer`. `pieces` have a column of each."""
    inner, fields = (gist(_BRACKET.sub("", name)).split(".") for name in (path, outer))
    if inner[: len(fields)] != fields or _select_apart(path, outer):
        return False
    if "[" not in outer:
        return True
    # Only the rows show whether [role=user] and [-1] keep the same record.
    return any(
        value is not None and str(value) in map(str, _leaves(cell))
        for rows in pieces
        for value, cell in zip(rows[path].to_pylist(), rows[outer].to_pylist(), strict=True)
    )


def _select_apart(one: str, other: str) -> bool:
    """Whether they part at brackets that no record fits both of, as [role=a] and [role=b]."""
    for a, b in zip(_BRACKET.finditer(gist(one)), _BRACKET.finditer(gist(other)), strict=False):
        if a.string[: a.start()] != b.string[: b.start()]:
            break
        if a["name"] and a["name"] == b["name"] and a["value"] != b["value"]:
            return True
        if a["place"] and b["place"] and int(a["place"]) != int(b["place"]):
            return (int(a["place"]) < 0) == (int(b["place"]) < 0)
    return False


def _leaves(cell: Any) -> list[Any]:
    cell = _decoded(cell) if isinstance(cell, str) else cell
    parts = cell.values() if isinstance(cell, dict) else cell
    nested = isinstance(cell, dict | list | tuple)
    return [leaf for part in parts for leaf in _leaves(part)] if nested else [cell]


def follow(path: str, table: pa.Table) -> pa.ChunkedArray | None:
    """The cells at `path`, null where a row has none. None if the table's types lack the path.

    The result's type depends on the table's types alone, so it is the same for every piece.
    """
    if (column := column_of(path, table.column_names)) is None:
        return None
    rest = _after(column, path)
    if not rest:
        return table[column]
    found: _Found | None = _Found(_bare(table[column]), np.arange(len(table)))
    with about(f"'{path}'"):
        while found and rest:
            found, rest = _step(found, rest)
    return found and pa.chunked_array([found.by_row(len(table))])


def paths_in(schema: Iterable[pa.Field]) -> list[str]:
    """The path of every value. Fields whose names may be data are left out."""
    return [path for field in schema for path in _paths_under(field.name, field.type)]


def no_such_path(origin: str, path: str, schema: Iterable[pa.Field]) -> InputError:
    return InputError(
        f"{origin}: the path '{path}' finds nothing; those that exist are {listed(path, schema)}"
    )


def fields_of(rows: pa.Table) -> list[pa.Field]:
    """The columns' types, with the records that a text column spells as JSON."""
    fields = []
    for field, cells in zip(rows.schema, rows.columns, strict=True):
        kind = field.type
        if is_text(kind):
            with suppress(InputError, pa.ArrowException):
                kind = pa.array(list(map(_decoded, cells.drop_null().to_pylist()))).type
        fields.append(field.with_type(kind))
    return fields


def listed(path: str, schema: Iterable[pa.Field]) -> str:
    """The paths that exist, for one who asked for `path`."""
    known = [name for name in paths_in(schema) if not is_datum(name)]
    # Those that start alike go first, since only so many are listed.
    known.sort(key=lambda name: column_of(path, [name.split(".")[0]]) is None)
    more = f" and {len(known) - _LISTED_PATHS} more" * (len(known) > _LISTED_PATHS)
    return ", ".join(known[:_LISTED_PATHS]) + more


def _paths_under(path: str, kind: pa.DataType) -> Iterator[str]:
    if is_list(kind):
        yield from _paths_under(path, kind.value_type)
    elif pa.types.is_struct(kind) and not any(is_datum(field.name) for field in kind):
        for field in kind:
            yield from _paths_under(f"{path}.{field.name}", field.type)
    else:
        yield path


def _after(name: str, path: str) -> str:
    """What follows `name`, which starts the path in some spelling."""
    ends = (at for at in range(len(path), 0, -1) if path[at : at + 1] in ("", ".", "["))
    return next(path[at:] for at in ends if gist(path[:at]) == gist(name))


@dataclass(frozen=True)
class _Found:
    """The values that a path has reached so far, in the order of their rows."""

    values: pa.Array
    rows: Indices
    several: bool = False  # a row may have more than one

    def where(self, keep: Mask) -> _Found:
        return replace(self, values=self.values.filter(pa.array(keep)), rows=self.rows[keep])

    def items(self) -> tuple[_Found, Indices]:
        """The items of its lists, and the list that each is from."""
        lists = np.repeat(
            np.arange(len(self.rows)), np.asarray(pc.list_value_length(self.values).fill_null(0))
        )
        return _Found(_bare(self.values.flatten()), self.rows[lists], several=True), lists

    def by_row(self, count: int) -> pa.Array:
        found = self
        while found.several and is_list(found.values.type):
            found = found.items()[0]
        found = found.where(valid(found.values))
        counts = np.bincount(found.rows, minlength=count)
        offsets, empty = np.concatenate([[0], np.cumsum(counts)]), counts == 0
        if not found.several:
            return found.values.take(pa.array(offsets[:-1], mask=empty))
        return pa.LargeListArray.from_arrays(offsets, found.values, mask=pa.array(empty))


def _bare(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    array = one_array(plain(pa.chunked_array(values if hasattr(values, "chunks") else [values])))
    return _bare(array.storage) if isinstance(array, pa.ExtensionArray) else array


def _step(found: _Found, rest: str) -> tuple[_Found | None, str]:
    if rest[0] == ".":
        return _field(found, rest[1:])
    if not (bracket := _BRACKET.match(rest)) or rest[bracket.end() :][:1] not in ("", ".", "["):
        raise InputError("brackets hold a filter, such as [role=user], or a place, such as [0]")
    rest = rest[bracket.end() :]
    if bracket["place"]:
        return _item(found, int(bracket["place"])), rest
    records = _records(found)
    if not bracket["name"]:
        return records, rest
    # Numbered as rows, so that a field inside the record leads back to it.
    tested: _Found | None = _Found(records.values, np.arange(len(records.rows)))
    name = f".{bracket['name']}"
    while tested and name:
        tested, name = _step(tested, name)
    while tested and is_list(tested.values.type):
        tested = tested.items()[0]
    if not tested or pa.types.is_nested(tested.values.type):
        return None, rest
    spelled = one_array(as_text(pa.chunked_array([tested.values]))).dictionary_encode()
    equal = [gist(text) == gist(bracket["value"]) for text in spelled.dictionary.to_pylist()]
    keep = np.zeros(len(records.rows), bool)
    keep[tested.rows[np.array([*equal, False])[np.asarray(spelled.indices.fill_null(-1))]]] = True
    return records.where(keep), rest


def _item(found: _Found, place: int) -> _Found | None:
    """After a filter or a field of a list, the place is among what a row has left."""
    if is_text(found.values.type) and not found.several:
        found = _records(found)
    if is_list(found.values.type):
        items, lists = found.items()
        several = found.several
    elif found.several:
        items, lists, several = found, found.rows, False
    else:
        return None
    edge = np.searchsorted(lists, lists, "right" if place < 0 else "left")
    return replace(items.where(np.arange(len(lists)) - edge == place), several=several)


def _records(found: _Found) -> _Found:
    """With its lists opened, down to what is in them."""
    while is_list(found.values.type):
        found = found.items()[0]
    if not is_text(found.values.type):
        return found
    return _spelled([_items_in(_decoded(text)) for text in found.values.to_pylist()], found)


def _field(found: _Found, rest: str) -> tuple[_Found | None, str]:
    found = _records(found)
    values, kind = found.values, found.values.type
    if pa.types.is_struct(kind):
        names = [field.name for field in kind]
        if (name := column_of(rest, names)) is None:
            return None, ""
        return replace(found, values=_bare(pc.struct_field(values, [name]))), _after(name, rest)
    name = _STEP.split(rest)[0]
    if pa.types.is_map(kind):
        entries = pa.large_list(pa.struct([("key", kind.key_type), ("value", kind.item_type)]))
        kept, _ = _step(replace(found, values=values.cast(entries)), f"[key={name}]")
        kept = kept and _field(kept, "value")[0]
        return kept if found.several or not kept else _item(kept, 0), rest[len(name) :]
    if is_text(kind):
        records = map(_decoded, values.to_pylist())
        cells = [_values_named(name, record) for record in records]
        return _spelled(cells, found), rest[len(name) :]
    return None, ""


# A CSV file holds its records as JSON, and so does a JSON column whose rows differ in type.


def _decoded(text: str | None) -> Any:
    if text is None or not text.lstrip().startswith(("[", "{")):
        return text
    try:
        return json.loads(text, parse_float=str, parse_int=str)
    except (ValueError, RecursionError):
        if _PYTHON_RECORD.match(text):
            raise InputError(
                "its records are written as Python prints them; save them as JSON Lines or Parquet"
            ) from None
        return text


def _items_in(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [inner for item in value for inner in _items_in(item)]
    return [value]


def _values_named(name: str, record: Any) -> list[Any]:
    if not isinstance(record, dict):
        return []
    own = [name] if name in record else [key for key in record if gist(key) == gist(name)]
    return _items_in([record[key] for key in own])


def _spelled(cells: list[list[Any]], found: _Found) -> _Found:
    texts = [
        item if item is None or isinstance(item, str) else json.dumps(item, ensure_ascii=False)
        for cell in cells
        for item in cell
    ]
    rows = np.repeat(found.rows, np.fromiter(map(len, cells), np.int64, len(cells)))
    return _Found(pa.array(texts, pa.large_string()), rows, several=True)
