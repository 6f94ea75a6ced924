"""The texts of some rows, as a table for the search: all of them, or those at the user's paths."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.corpus.blocks import Cells
from splitgate.engine.arrays import Mask, as_arrow, one_array, valid
from splitgate.errors import InputError
from splitgate.inputs.cells import is_list, is_text
from splitgate.inputs.input import too_deep
from splitgate.inputs.maps import json_type
from splitgate.inputs.paths import column_of, follow

_SPELLED = r"""^\s*(\[\s*)*[\[{]\s*["']"""  # a list or a record that a cell holds as text
_IS_SPELLED = re.compile(_SPELLED, re.ASCII)
_ESCAPE = re.compile(r"\\[nrt]")
_SENTENCE_WORDS, _SENTENCE_BYTES = 4, 48
_REST = "*"  # the column for the rows in which no path finds anything


@dataclass(frozen=True)
class Texts:
    table: pa.Table  # with a row for each row
    found: frozenset[str] = frozenset()  # the paths that found some text
    unnamed: int = 0  # rows in which no path found anything, and whose other texts stand in


def texts_of(cells: Cells, paths: Sequence[str], shown: str, *, by_field: bool = False) -> Texts:
    """Unless `by_field`, rows that fit no table give one list each, in their own order."""
    try:
        if by_field and isinstance(cells, list):
            records = list(map(_as_record, cells))
            if names := dict.fromkeys(name for record in records for name in record):
                cells = _by_field(records, names, paths)
        if paths and len(cells):
            return _at_paths(cells, paths, shown)
        if isinstance(cells, pa.Table):
            return Texts(_unpacked(cells))
        return Texts(pa.table({_REST: lists_of_texts(cells)}))
    except RecursionError:
        raise too_deep(shown) from None


def is_sentence(key: str) -> bool:
    """Whether a record's key is text, as in an object from questions to answers."""
    return len(key.split()) >= _SENTENCE_WORDS or len(key.encode(errors="replace")) >= (
        _SENTENCE_BYTES // (1 if key.isascii() else 2)
    )


def _as_record(row: Any) -> dict[str, Any]:
    return row if isinstance(row, dict) else {"text": row}


def _leaves(value: Any, found: list[str]) -> list[str]:
    if isinstance(value, str):
        found.append(value)
        if _IS_SPELLED.match(value):  # its escapes would hide words
            try:
                _leaves(json.loads(value), found)
            except (ValueError, RecursionError):
                found += [_ESCAPE.sub(" ", value)] * ("\\" in value)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if len(key) > 2 * _SENTENCE_WORDS and is_sentence(key):
                found.append(key)
            _leaves(inner, found)
    elif isinstance(value, list | tuple):
        for inner in value:
            _leaves(inner, found)
    elif isinstance(value, bytes):
        found.append(value.decode(errors="replace"))
    return found


def lists_of_texts(values: Sequence[Any]) -> pa.Array:
    texts: list[str] = []
    offsets = np.array([0, *(len(_leaves(value, texts)) for value in values)], np.int64)
    return pa.LargeListArray.from_arrays(as_arrow(offsets), _strings(texts))


def _strings(texts: Sequence[str | None]) -> pa.Array:
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeError:  # half of a surrogate pair, which text from the web often has
        return pa.array([t and t.encode(errors="replace").decode() for t in texts], "large_string")


def _by_field(records: list[dict[str, Any]], names: Iterable[str], paths: Sequence[str]) -> Cells:
    """Records keep their fields where one type holds them, since those tell an answer apart."""
    columns = {}
    for name in names:
        cells = [record.get(name) for record in records]
        try:
            columns[name] = pa.array(cells, json_type(cells))
        except (pa.ArrowException, OverflowError, UnicodeError):
            if any(column_of(path, [name]) for path in paths):
                return records
            columns[name] = lists_of_texts(cells)
    return pa.table(columns)


def _field(cells: list[Any]) -> pa.Array:
    if all(c is None or (isinstance(c, str) and not _IS_SPELLED.match(c)) for c in cells):
        return _strings(cells)
    return lists_of_texts(cells)


def _leaf_arrays(values: pa.Array) -> Iterator[pa.Array]:
    kind = values.type
    if isinstance(values, pa.ExtensionArray):
        yield from _leaf_arrays(values.storage)
    elif pa.types.is_dictionary(kind):
        yield from _leaf_arrays(values.dictionary)
    elif pa.types.is_struct(kind):
        for child in values.flatten():
            yield from _leaf_arrays(child)
    elif pa.types.is_map(kind):
        yield from _leaf_arrays(values.values)
    elif pa.types.is_nested(kind) and hasattr(values, "flatten"):
        yield from _leaf_arrays(values.flatten())
    elif is_text(kind):
        yield values.cast(pa.large_string()) if pa.types.is_string_view(kind) else values
    elif pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        yield values


def _text_arrays(column: pa.ChunkedArray) -> Iterator[pa.Array]:
    return (leaf for chunk in column.chunks for leaf in _leaf_arrays(chunk))


def has_text(table: pa.Table) -> bool:
    leaves = (leaf for column in table.columns for leaf in _text_arrays(column))
    return any(pc.any(pc.match_substring_regex(leaf, r"\S")).as_py() for leaf in leaves)


def is_textless(cells: Cells) -> bool:
    """Whether rows hold nothing but numbers and the like, as those of a tokenized corpus do."""
    if not isinstance(cells, pa.Table):
        return not any(_leaves(row, []) or None in _as_record(row).values() for row in cells)
    may_be_text = (c.type == pa.null() or any(True for _ in _text_arrays(c)) for c in cells.columns)
    return not any(may_be_text)


def _has_sentence_keys(values: pa.Array) -> bool:
    """Whether a map at any depth has keys that are texts, which the search does not read."""
    kind = values.type
    if pa.types.is_map(kind):
        keys = pc.unique(values.keys).drop_null().to_pylist() if is_text(kind.key_type) else ()
        return any(map(is_sentence, keys)) or _has_sentence_keys(values.items)
    if pa.types.is_struct(kind):
        return any(map(_has_sentence_keys, values.flatten()))
    return is_list(kind) and _has_sentence_keys(values.flatten())


def _unpacked(table: pa.Table) -> pa.Table:
    for place, column in enumerate(table.columns):
        leaves = (leaf for leaf in _text_arrays(column) if is_text(leaf.type))
        is_spelled = any(
            pc.any(pc.match_substring_regex(leaf, _SPELLED)).as_py() for leaf in leaves
        )
        if is_spelled or any(map(_has_sentence_keys, column.chunks)):
            texts = lists_of_texts(column.to_pylist())
            table = table.set_column(place, table.column_names[place], texts)
    return table


def _at_paths(cells: Cells, paths: Sequence[str], shown: str) -> Texts:
    table = cells if isinstance(cells, pa.Table) else _named_fields(cells, paths)
    try:
        followed = {path: follow(path, table) for path in paths}
    except InputError as error:
        raise InputError(f"{shown}: {error}") from None
    columns = {path: column for path, column in followed.items() if column is not None}
    missed: Mask = np.ones(len(cells), bool)
    for column in columns.values():
        missed &= ~valid(one_array(column))
    chosen = _unpacked(pa.table(columns))
    found = frozenset(path for path in columns if has_text(chosen.select([path])))
    if not missed.any():
        return Texts(chosen, found)
    rows = np.flatnonzero(missed)
    if isinstance(cells, pa.Table):
        textual = [n for n, c in enumerate(cells.columns) if any(True for _ in _text_arrays(c))]
        records = cells.select(textual).take(as_arrow(rows)).to_pylist() if textual else []
    else:
        records = [_as_record(cells[row]) for row in rows]
    rest: list[Any] = [None] * len(cells)
    for row, record in zip(rows.tolist(), records, strict=False):
        named = [record.get(column_of(path, record) or "") for path in paths]
        rest[row] = record if all(cell is None for cell in named) else named
    stand_ins = lists_of_texts(rest)
    table = pa.table([*chosen.columns, stand_ins], [*chosen.column_names, _REST])
    return Texts(table, found, int(np.count_nonzero(pc.list_value_length(stand_ins))))


def _named_fields(rows: list[Any], paths: Sequence[str]) -> pa.Table:
    """The fields that the paths start in. Paths can be followed into JSON that is held as text."""
    records = list(map(_as_record, rows))
    names = dict.fromkeys(name for record in records for name in record)
    columns = {}
    for path in sorted(paths, key=lambda path: path not in names):
        if (name := column_of(path, names)) is not None:
            cells = [record.get(name) for record in records]
            if name == path:
                given = pa.array([cell is not None for cell in cells])
                columns[name] = pc.if_else(given, _field(cells), None)
            else:
                columns[name] = _strings(list(map(_spelled, cells)))
    return pa.table(columns)


def _spelled(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    return json.dumps(cell, ensure_ascii=False, default=lambda number: number.text)


def schema_of(cells: Cells) -> pa.Schema:
    """For listing the paths that exist. Of rows that fit no table, the first is described."""
    if isinstance(cells, pa.Table):
        return cells.schema
    return pa.schema(_type_of(_as_record(cells[0])) if cells else [])


def _type_of(value: Any) -> pa.DataType:
    if isinstance(value, dict):
        named = (key for key in value if key.isprintable() and not is_sentence(key))
        return pa.struct({key: _type_of(value[key]) for key in named})
    return _type_of(value[0]) if isinstance(value, list) and value else pa.string()
