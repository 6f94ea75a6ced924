"""Every text of a table, plain or nested, as one array in reading order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from splitgate.engine.arrays import Mask, as_arrow, one_array, raw_values, valid
from splitgate.engine.hashing import Places
from splitgate.inputs.cells import is_list, is_text

Path = tuple[str, ...]  # a column, and then the fields of records

USER, ASSISTANT, SYSTEM = 1, 2, 3  # who speaks a text, if its record says
_SPEAKERS = {USER: "user|human", ASSISTANT: "assistant|gpt|model|bot", SYSTEM: "system|developer"}
# With one word for a value, these say what a part of a chat is, and are no part of its text.
TAG_FIELDS = ("role", "from", "speaker", "type")


@dataclass(frozen=True)
class Texts:
    """By row, then by column, then as lists and records have them. Nulls are left out."""

    values: pa.Array  # large_string
    row: Places
    field: Places  # into `paths`
    speaker: NDArray[np.uint8]
    paths: list[Path]
    rows: int

    def __len__(self) -> int:
        return len(self.row)

    @property
    def column(self) -> Places:
        numbers = {path[0]: number for number, path in enumerate(self.paths)}
        return np.array([numbers[path[0]] for path in self.paths], np.int64)[self.field]

    @property
    def firsts(self) -> Places:
        """Each row's first text, and then the number of texts."""
        return np.searchsorted(self.row, np.arange(self.rows + 1))

    def take(self, which: Places) -> Texts:
        arrays = self.row[which], self.field[which], self.speaker[which]
        return Texts(self.values.take(as_arrow(which)), *arrays, self.paths, self.rows)


def texts_of(table: pa.Table | pa.RecordBatch, *, as_key: bool = False) -> Texts:
    """`as_key` reads numbers too, and fields by name, so that any storage gives the same texts."""
    reader = _Reader(as_key)
    columns = zip(table.column_names, table.columns, strict=True)
    found = _merged([reader.read(_whole(column), (name,)) for name, column in columns])
    leaves = reader.leaves or [text_array([])]
    values = leaves[0] if len(leaves) == 1 else pa.concat_arrays(leaves)
    if not np.array_equal(found.place, np.arange(len(values))):
        values = values.take(as_arrow(found.place))
    field = np.repeat(np.arange(len(leaves)), [len(leaf) for leaf in leaves])[found.place]
    return Texts(values, found.parent, field, found.speaker, reader.paths, table.num_rows)


def text_array(texts: Sequence[str | None]) -> pa.Array:
    return pa.array(texts, pa.large_string())


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return one_array(column.cast(pa.large_string()) if is_text(column.type) else column)


class _Found(NamedTuple):
    """The texts under an array, in order."""

    parent: Places  # the element of the array that holds each
    place: Places  # among all the leaves, end to end
    speaker: NDArray[np.uint8]

    def pick(self, which: Mask | Places) -> _Found:
        return _Found(self.parent[which], self.place[which], self.speaker[which])


_NOTHING = _Found(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.uint8))


def _merged(parts: Sequence[_Found]) -> _Found:
    joined = _Found(*map(np.concatenate, zip(_NOTHING, *parts, strict=True)))
    return joined.pick(np.argsort(joined.parent, kind="stable"))


class _Reader:
    def __init__(self, as_key: bool) -> None:
        self.as_key = as_key
        self.leaves: list[pa.Array] = []
        self.paths: list[Path] = []

    def read(self, array: pa.Array, path: Path) -> _Found:
        kind, types = array.type, pa.types
        if isinstance(array, pa.ExtensionArray):
            return self.read(array.storage, path)
        if types.is_dictionary(kind):
            return self.read(_whole(array.dictionary).take(array.indices), path)
        if types.is_struct(kind):
            return self._record(array, path)
        if types.is_map(kind):
            return self._map(array, path)
        if is_list(kind) or types.is_list_view(kind) or types.is_large_list_view(kind):
            found = self.read(array.flatten(), path)
            return found._replace(parent=_parents(array)[found.parent]) if len(found[0]) else found
        if types.is_union(kind):
            return self._leaf(text_array([_spelled(cell) for cell in array.to_pylist()]), path)
        if _is_binary(kind):
            return self._leaf(_decoded(array), path)
        if is_text(kind) or (self.as_key and not types.is_null(kind)):
            return self._leaf(array.cast(pa.large_string()), path)
        return _NOTHING

    def _leaf(self, texts: pa.Array, path: Path) -> _Found:
        parent, before = np.flatnonzero(valid(texts)), sum(map(len, self.leaves))
        self.leaves.append(texts)
        self.paths.append(path)
        return _Found(parent, parent + before, np.zeros(len(parent), np.uint8))

    def _record(self, array: pa.StructArray, path: Path) -> _Found:
        fields = list(zip((field.name for field in array.type), array.flatten(), strict=True))
        if self.as_key:
            fields.sort(key=lambda field: field[0].casefold())
        speaker, parts = np.zeros(len(array), np.uint8), []
        for name, values in fields:
            found = self.read(values, (*path, name))
            if name.lower() in TAG_FIELDS and len(found[0]) and not pa.types.is_nested(values.type):
                found = found.pick(~_fits(self.leaves[-1], "[a-z]+")[found.parent])
                speaker = np.maximum(speaker, _speakers(self.leaves[-1]))
            parts.append(found)
        found = _merged(parts)
        return found._replace(speaker=np.maximum(found.speaker, speaker[found.parent]))

    def _map(self, array: pa.MapArray, path: Path) -> _Found:
        lists = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
        (keys, values), parents = lists.flatten().flatten(), _parents(lists)
        keys, found = pc.utf8_lower(keys.cast(pa.large_string())), self.read(values, path)
        if len(found[0]) and not pa.types.is_nested(values.type):
            is_tag = _fits(keys, "|".join(TAG_FIELDS)) & _fits(self.leaves[-1], "[a-z]+")
            speaker = np.zeros(len(array), np.uint8)
            np.maximum.at(speaker, parents[is_tag], _speakers(self.leaves[-1])[is_tag])
            found = found._replace(speaker=speaker[parents[found.parent]])
            found = found.pick(~is_tag[found.parent])
        if self.as_key:
            rank = raw_values(pc.rank(keys), np.uint64)
            found = found.pick(np.lexsort((rank[found.parent], parents[found.parent])))
        return found._replace(parent=parents[found.parent])


def _parents(lists: pa.Array) -> Places:
    """Of each element of `lists.flatten()`."""
    lengths = raw_values(pc.list_value_length(lists).cast(pa.int64()), np.int64)
    return np.repeat(np.arange(len(lists)), np.where(valid(lists), lengths, 0))


def _fits(texts: pa.Array, pattern: str) -> Mask:
    fits = pc.match_substring_regex(texts, f"^({pattern})$", ignore_case=True)
    return (raw_values(fits.cast(pa.uint8()), np.uint8) > 0) & valid(texts)


def _speakers(roles: pa.Array) -> NDArray[np.uint8]:
    speaker = np.zeros(len(roles), np.uint8)
    for code, names in _SPEAKERS.items():
        speaker[_fits(roles, names)] = code
    return speaker


def _is_binary(kind: pa.DataType) -> bool:
    types = pa.types
    tests = types.is_binary, types.is_large_binary, types.is_binary_view, types.is_fixed_size_binary
    return any(test(kind) for test in tests)


def _decoded(array: pa.Array) -> pa.Array:
    """Bytes are text unless they are not UTF-8 and hold a NUL, as an image or a sound does."""
    try:
        return array.cast(pa.large_binary()).cast(pa.large_string())
    except pa.ArrowInvalid:
        return text_array([_spelled(cell) for cell in array.to_pylist()])


def _spelled(cell: object) -> str | None:
    if not isinstance(cell, bytes):
        return None if cell is None else str(cell)
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return None if b"\0" in cell else cell.decode(errors="replace")
