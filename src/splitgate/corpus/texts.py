"""The texts of some rows, as a table for the search: all of them, or those at the user's paths."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.corpus.blocks import Cells, Places
from splitgate.engine.arrays import Mask, as_arrow, one_array, valid
from splitgate.errors import about
from splitgate.inputs.cells import is_list, is_text
from splitgate.inputs.input import too_deep
from splitgate.inputs.maps import is_datum, json_type
from splitgate.inputs.paths import column_of, follow
from splitgate.keys import texts as flat

_SPELLED = r"""^\s*(\[\s*)*[\[{]\s*["']"""  # a list or a record that a cell holds as text
_IS_SPELLED = re.compile(_SPELLED, re.ASCII)
_TAG = (
    r"</?(?:[abipsu]|br|em|strong|span|code|pre|div|li|su[bp]|t[dhr]|font|mark|h[1-6]|math|m[ino])"
    r"(?:\s[^<>]*|/)?>"
)
_ENTITY = r"&(?:#[0-9]+|#[xX][0-9a-fA-F]+|[a-zA-Z][a-zA-Z0-9]+);"
_LINK = r"\]\((?:https?:|[/#.])[^()\s]*\)"  # the address of one in Markdown
_BREAK = r"\\\\{0,7}[nrt]"  # each level of quoting doubles the backslashes
_CODE_POINT = r"\\\\{0,7}u[0-9a-fA-F]{4}"
# Apart, since a search skips quickly to a pattern's first character only if there is just one.
_CODED = (_SPELLED, _BREAK, _CODE_POINT, _TAG, _ENTITY, _LINK)
_READING_WORDS = 13
_MOST_NESTED = 64  # fields of a record; more are likely to be data
_TOKEN_FIELDS = ("input_ids", "token_ids", "tokens")
_PROSE = r"\S\s+\S|[^\x00-\x7f]"  # which no id or URL is
_SENTENCE_WORDS, _SENTENCE_BYTES = 4, 48
_REST = "*"  # the column for the rows in which no path finds anything
_READINGS = "**"  # and for what a row's coded texts stand for


@dataclass(frozen=True)
class Texts:
    table: pa.Table  # with a row for each row
    found: frozenset[str] = frozenset()  # the paths that found some text
    unnamed: int = 0  # rows in which no path found anything, and whose other texts stand in


def texts_of(cells: Cells, paths: Sequence[str], shown: str, *, by_field: bool = False) -> Texts:
    """Unless `by_field`, rows that fit no table give one list each, in their own order."""
    try:
        if by_field and isinstance(cells, list):
            records = [_with_named_fields(_as_record(row)) for row in cells]
            if names := dict.fromkeys(name for record in records for name in record):
                cells = _by_field(records, names, paths)
        if paths and len(cells):
            texts = _at_paths(cells, paths, shown)
        elif isinstance(cells, pa.Table):
            texts = Texts(cells)
        else:
            texts = Texts(pa.table({_REST: lists_of_texts(list(map(_columns_of, cells)))}))
        return replace(texts, table=(_as_items if by_field else _with_readings)(texts.table))
    except RecursionError:
        raise too_deep(shown) from None


def is_sentence(key: str) -> bool:
    """Whether a record's key is text, as in an object from questions to answers."""
    return len(key.split()) >= _SENTENCE_WORDS or len(key.encode(errors="replace")) >= (
        _SENTENCE_BYTES // (1 if key.isascii() else 2)
    )


def _as_record(row: Any) -> dict[str, Any]:
    return row if isinstance(row, dict) else {"text": row}


def _is_name(key: str) -> bool:
    return key.isprintable() and not is_sentence(key) and not is_datum(key)


def _with_named_fields(record: dict[str, Any]) -> dict[str, Any]:
    """Keys that are data become cells, so that they are searched for and no note names them."""
    named = {key: cell for key, cell in record.items() if _is_name(key)}
    if len(named) == len(record):
        return record
    others = {key: cell for key, cell in record.items() if key not in named}
    questions = {"(question in a key)": list(filter(is_sentence, others))}
    return named | questions | {"(value of a key)": list(others.values())}


def _columns_of(row: Any) -> Any:
    """As a table has them, where a column named `type` or `role` is text like any other."""
    if not isinstance(row, dict) or not any(map(_is_tag, row, row.values())):
        return row
    return [value if _is_tag(key, value) else {key: value} for key, value in row.items()]


def _is_tag(key: str, value: Any) -> bool:
    is_word = isinstance(value, str) and value.isascii() and value.isalpha()
    return is_word and key.lower() in flat.TAG_FIELDS


class _Leaves:
    """The texts of Python values, each with its speaker, as the search finds them in a table."""

    def __init__(self, *, decodes: bool = False) -> None:
        self.decodes, self.texts, self.speakers = decodes, list[str](), list[str | None]()

    def add(self, value: Any, speaker: str | None = None) -> int:
        """Returns how many texts there are by now."""
        if isinstance(value, str):
            if not (self.decodes and self._add_spelled(value, speaker)):
                self.texts.append(_plain(value) if self.decodes else value)
                self.speakers.append(speaker)
        elif isinstance(value, dict):
            tags = [key for key, inner in value.items() if _is_tag(key, inner)]
            speaker = next((value[key] for key in tags if key.lower() != "type"), speaker)
            for key, inner in value.items():
                if len(key) > 2 * _SENTENCE_WORDS and is_sentence(key):
                    self.add(key, speaker)
                if key not in tags:
                    self.add(inner, speaker)
        elif isinstance(value, list | tuple):
            for inner in value:
                self.add(inner, speaker)
        elif isinstance(value, bytes):
            self.add(value.decode(errors="replace"), speaker)
        return len(self.texts)

    def _add_spelled(self, text: str, speaker: str | None) -> bool:
        if not _IS_SPELLED.match(text):
            return False
        try:
            value = json.loads(text, strict=False)
        except (ValueError, RecursionError):
            return False
        self.add(value, speaker)
        return True

    def as_lists(self, ends: Sequence[int] | Places) -> pa.Array:
        values = _strings(self.texts)
        if any(self.speakers):
            values = pa.StructArray.from_arrays(
                [_strings(self.speakers), values], ["role", "content"]
            )
        return pa.LargeListArray.from_arrays(as_arrow(np.append(0, ends).astype(np.int64)), values)


def _plain(text: str) -> str:
    """Without a quoted string's escapes, HTML's tags and entities, or the addresses of links."""
    text = re.sub(f"{_CODE_POINT}(?:{_CODE_POINT})*", _characters, text)
    for pattern in (_BREAK, _TAG, _LINK):
        text = re.sub(pattern, " ", text)
    return _without_entities(text)


def _without_entities(text: str) -> str:
    return re.sub(_ENTITY, lambda entity: html.unescape(entity[0]), text)


def _characters(escapes: re.Match[str]) -> str:
    units = bytes.fromhex(escapes[0].replace("\\", "").replace("u", ""))
    return units.decode("utf-16-be", errors="replace")


def lists_of_texts(values: Sequence[Any]) -> pa.Array:
    leaves = _Leaves()
    return leaves.as_lists([leaves.add(value) for value in values])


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
            columns[name] = _mixed(cells)
    return pa.table(columns)


def _mixed(cells: list[Any]) -> pa.Array:
    if all(cell is None or isinstance(cell, dict) for cell in cells):
        records = [_with_named_fields(cell or {}) for cell in cells]
        names = dict.fromkeys(name for record in records for name in record)
        if 0 < len(names) <= _MOST_NESTED:
            return one_array(pa.table(_by_field(records, names, ())).to_struct_array())
    return lists_of_texts(cells)


def _field(cells: list[Any]) -> pa.Array:
    if all(cell is None or isinstance(cell, str) for cell in cells):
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
    return any(_holds(leaf, r"\S") for leaf in leaves)


def is_textless(cells: Cells) -> bool:
    """Whether rows hold nothing but numbers, or tokens and ids, as a tokenized corpus does."""
    if not isinstance(cells, pa.Table):
        return all(map(_is_textless_record, map(_as_record, cells)))
    leaves = [list(_text_arrays(column)) for column in cells.columns]
    fields = zip(cells.schema, leaves, strict=True)
    if _are_tokens({field.name: is_list(field.type) and not own for field, own in fields}):
        return not any(_holds(leaf, _PROSE) for own in leaves for leaf in own)
    return not any(leaves) and pa.null() not in cells.schema.types


def _are_tokens(are_numbers: dict[str, bool]) -> bool:
    return "text" not in are_numbers and any(map(are_numbers.get, _TOKEN_FIELDS))


def _is_textless_record(record: dict[str, Any]) -> bool:
    (leaves := _Leaves()).add(_columns_of(record))
    if _are_tokens({n: isinstance(c, list) and int in map(type, c[:1]) for n, c in record.items()}):
        return not any(re.search(_PROSE, text) for text in leaves.texts)
    return not leaves.texts and None not in record.values()


def _holds(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _has_text_in_keys(values: pa.Array) -> bool:
    """The search reads only the values of a map."""
    if pa.types.is_map(values.type):
        keys = values.keys.unique().to_pylist() if is_text(values.type.key_type) else []
        return any(map(is_sentence, keys)) or _has_text_in_keys(values.items)
    if pa.types.is_struct(values.type):
        return any(map(_has_text_in_keys, values.flatten()))
    return is_list(values.type) and _has_text_in_keys(values.flatten())


def _with_readings(table: pa.Table) -> pa.Table:
    """Escapes and markup hide words. What such texts stand for follows the row's own texts."""
    for column in table.columns:
        if "map<" in str(column.type) and any(map(_has_text_in_keys, column.chunks)):
            cells = column.to_pylist()
            table = table.append_column(_READINGS, lists_of_texts(cells))
    leaves = [leaf for column in table.columns for leaf in _text_arrays(column)]
    patterns = [pattern for pattern in _CODED if any(_holds(leaf, pattern) for leaf in leaves)]
    if not patterns:
        return table
    texts, readings = flat.texts_of(table), _Leaves(decodes=True)
    is_coded = [np.array(pc.match_substring_regex(texts.values, pattern)) for pattern in patterns]
    coded = texts.take(np.flatnonzero(np.any(is_coded, axis=0)))
    ends = np.array([0, *map(readings.add, coded.values.to_pylist())])
    return table.append_column(_READINGS, readings.as_lists(ends[coded.firsts[1:]]))


def _as_items(table: pa.Table) -> pa.Table:
    """A benchmark's texts, which rows may hold with or without their markup."""
    texts = flat.texts_of(table)
    readings: list[list[str]] = [[] for _ in range(len(table))]
    is_marked = np.array(pc.match_substring_regex(texts.values, f"{_TAG}|{_ENTITY}|{_LINK}"))
    marked = texts.take(np.flatnonzero(is_marked & (texts.speaker != flat.SYSTEM)))
    for row, text in zip(marked.row.tolist(), marked.values.to_pylist(), strict=True):
        # A short one may be an answer, which its own field would show and this one does not.
        if len((plain := _plain(text)).split()) >= _READING_WORDS:
            readings[row].append(plain)
    for place, column in enumerate(table.columns):
        if is_text(column.type) and any(_holds(leaf, _ENTITY) for leaf in _text_arrays(column)):
            cells = [cell and _without_entities(cell) for cell in column.to_pylist()]
            table = table.set_column(place, table.column_names[place], _strings(cells))
    table = _unpacked(table)
    return table.append_column(_READINGS, lists_of_texts(readings)) if any(readings) else table


def _unpacked(table: pa.Table) -> pa.Table:
    """In a benchmark, a field of JSON gives way to its texts, which keep the field's name."""
    for place, column in enumerate(table.columns):
        if is_text(column.type) and any(_holds(leaf, _SPELLED) for leaf in _text_arrays(column)):
            leaves, ends = _Leaves(), []
            for cell in column.to_pylist():
                before, leaves.decodes = len(leaves.texts), bool(cell and _IS_SPELLED.match(cell))
                leaves.add(cell)
                if leaves.decodes and not any(leaves.speakers[before:]):  # no chat, so keys count
                    leaves.decodes = False
                    leaves.add(None if leaves.texts[before:] == [cell] else cell)
                ends.append(len(leaves.texts))
            table = table.set_column(place, table.column_names[place], leaves.as_lists(ends))
    return table


def _at_paths(cells: Cells, paths: Sequence[str], shown: str) -> Texts:
    table = cells if isinstance(cells, pa.Table) else _named_fields(cells, paths)
    with about(shown):
        followed = {path: follow(path, table) for path in paths}
    columns = {path: column for path, column in followed.items() if column is not None}
    missed: Mask = np.ones(len(cells), bool)
    for column in columns.values():
        missed &= ~valid(one_array(column))
    chosen = pa.table(columns)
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
        named = (key for key in value if _is_name(key))
        return pa.struct({key: _type_of(value[key]) for key in named})
    return _type_of(value[0]) if isinstance(value, list) and value else pa.string()
