"""Stream JSON Lines, a JSON array, or the list in a JSON object. Rows may have any shape."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from splitgate.corpus.blocks import Block, Cells, Places, TextReader, block_bytes, without
from splitgate.corpus.texts import is_sentence, is_textless
from splitgate.engine.arrays import Mask, one_array, valid
from splitgate.errors import InputError
from splitgate.inputs.input import MOST_CHARACTERS, too_long
from splitgate.inputs.json import Decoder, key_of_rows, under
from splitgate.inputs.maps import is_datum
from splitgate.inputs.storage import require_readable
from splitgate.inputs.text import TextFile

_SAMPLED_ROWS = 32
_MOST_FIELDS = 62  # in all, at any depth; more are likely to be data
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_LONGEST_CUT = 32  # characters of a number or a word that the end of a chunk may have cut short


class JsonLines(TextReader):
    def __init__(self, text: TextFile, notes: tuple[str, ...]) -> None:
        super().__init__(text, {"format": "jsonl"}, notes)

    def blocks(self) -> Iterator[Block]:
        for data, edges, line in self.whole_lines():
            lines = _Lines(self, data, edges, line)
            yield Block(lines.cells, lines.kept)


@dataclass
class _Lines:
    """Arrow parses them if it can, and is sure to give each row's texts in the row's own order."""

    reader: TextReader
    data: memoryview
    edges: Places
    line: int

    def kept(self, keep: Mask) -> bytes | memoryview:
        return without(self.data, self.starts[~keep], self.ends[~keep])

    def cells(self) -> Cells:
        with suppress(pa.ArrowException, ValueError, RecursionError):
            if self._find_records() and (table := self._as_table()) is not None:
                return table
        decode, rows, spans, start = Decoder(self.reader.file.shown).decode, [], [], 0
        for number, line in enumerate(bytes(self.data).splitlines(keepends=True), self.line):
            if (text := self.reader.decoded(line)).strip():
                rows.append(decode(text.rstrip("\r\n"), number))
                spans.append((start, start + len(line)))
            start += len(line)
        self.starts, self.ends = np.array(spans, np.int64).reshape(-1, 2).T
        return rows

    def _find_records(self) -> bool:
        """Whether every line is empty or in braces. Arrow itself pays no heed to lines."""
        codes, starts, ends = np.frombuffer(self.data, np.uint8), self.edges[:-1], self.edges[1:]
        lasts = ends - 1
        for end in b"\n\r":
            lasts = lasts - ((codes[lasts] == end) & (lasts >= starts))
        filled = lasts >= starts
        self.starts, self.ends = starts[filled], ends[filled]
        braced = (codes[self.starts] == ord("{")) & (codes[lasts[filled]] == ord("}"))
        return bool(len(braced) and braced.all())

    def _record(self, row: int) -> memoryview:
        return self.data[self.starts[row] : self.ends[row]]

    def _as_table(self) -> pa.Table | None:
        count = len(self.starts)
        sampled = np.unique(np.linspace(0, count - 1, _SAMPLED_ROWS).astype(int)).tolist()
        sample = _parsed(b"\n".join(map(self._record, sampled)), None)
        if not len(sample.schema) or not _are_names(sample.schema):
            return None
        require_readable(sample.schema, "")
        # Left to infer, Arrow makes a column of every new key, and a time of any text like one.
        kind = _as_text(pa.struct(sample.schema))
        if len(table := _parsed(self.data, pa.schema(kind))) != count:
            return None
        rows = {*sampled, *_one_of_each_shape(table)}
        in_order = (_follows(json.loads(bytes(self._record(row))), kind) for row in rows)
        return table if all(in_order) else None


def _parsed(data: bytes | memoryview, schema: pa.Schema | None) -> pa.Table:
    return pyarrow.json.read_json(
        pa.BufferReader(pa.py_buffer(data)),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error" if schema else "infer"),
    )


def _names(kind: Any) -> Iterator[str]:
    if isinstance(kind, pa.ListType):
        yield from _names(kind.value_type)
    elif isinstance(kind, pa.StructType | pa.Schema):
        for field in kind:
            yield field.name
            yield from _names(field.type)


def _are_names(kind: Any) -> bool:
    names = list(_names(kind))
    return len(names) <= _MOST_FIELDS and not any(is_sentence(n) or is_datum(n) for n in names)


def _as_text(kind: pa.DataType) -> pa.DataType:
    """With text for the times, and for what is always null."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_as_text(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_as_text(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) or pa.types.is_null(kind) else kind


def _one_of_each_shape(table: pa.Table) -> list[int]:
    """A row for each set of fields that rows have."""
    shapes = np.zeros(len(table), np.int64)
    for column in (column for column in table.columns if column.null_count):
        shapes = 2 * shapes + valid(one_array(column))
    return list(np.unique(shapes, return_index=True)[1].tolist())


def _follows(value: Any, kind: pa.DataType) -> bool:
    """Whether a value's fields are in the order of the type's."""
    if isinstance(value, list):
        return all(_follows(item, kind.value_type) for item in value[:_SAMPLED_ROWS])
    if not isinstance(value, dict):
        return True
    places = [kind.get_field_index(n) for n, v in value.items() if isinstance(v, str | list | dict)]
    return places == sorted(places) and all(_follows(v, kind[n].type) for n, v in value.items())


class JsonDocument(TextReader):
    """One JSON value. An object that has no list of rows is read whole."""

    def __init__(self, text: TextFile, notes: tuple[str, ...]) -> None:
        super().__init__(text, {"format": "json"}, notes)
        self.is_object = text.head.lstrip().startswith("{")
        outline = self._outline() if self.is_object else None
        self.key = key_of_rows(text, outline)
        self.read_as |= {} if self.key is None else under(self.key)
        self.has_written = False

    def _outline(self) -> dict[str, Any]:
        """The object, with only the first item of each of its lists."""
        outline: dict[str, Any] = {}
        cursor = _Cursor(self)
        for name in cursor.fields():
            if name in outline:
                raise cursor.decoder.repeated_field()
            if cursor.peek() == "[":
                outline[name] = []
                for _ in cursor.items():
                    item = cursor.value()
                    outline[name] = outline[name] or [item]
                    cursor.taken()
            else:
                outline[name] = cursor.value()
        return outline

    def blocks(self) -> Iterator[Block]:
        cursor = _Cursor(self)
        if self.key is not None:
            beside = {}
            for name in cursor.fields():
                if name == self.key:
                    yield from self._rows(cursor)
                else:
                    beside[name] = cursor.value()
            advice = "what is beside its list of rows; put that in a row, or remove it"
            yield Block(lambda: [beside], aside=advice)
        elif self.is_object:
            rows = _rows_in(cursor.value())
            yield Block(lambda: rows, partial(self._whole_or_none, cursor.taken()))
        elif cursor.peek() == "[":
            yield from self._rows(cursor)
        else:
            cursor.value()
            raise InputError(f"{self.file.shown}: expected a list of strings, records or rows")
        cursor.expect("", "Extra data")
        yield _verbatim(cursor.taken())

    def _whole_or_none(self, spelling: str, keep: Mask) -> bytes:
        if keep.any() and not keep.all():
            self.unwritable = "JSON whose rows are keyed by id or stored by column"
            raise self.refusal()
        return spelling.encode() if keep.all() else b"[]"

    def _rows(self, cursor: _Cursor) -> Iterator[Block]:
        rows, spellings, size, most = list[Any](), list[str](), 0, block_bytes(in_python=True)
        for number in cursor.items():
            if not number:
                cursor.peek()
                opening = cursor.taken()
                yield _verbatim(opening)
            rows.append(cursor.value())
            # Each row is kept with the comma before it, and the first is given one.
            spellings.append(cursor.taken() if number else f",{cursor.taken()}")
            if (size := size + len(spellings[-1])) >= most:
                yield Block(rows.copy, partial(self._kept, spellings))
                rows, spellings, size = [], [], 0
        yield Block(rows.copy, partial(self._kept, spellings))

    def _kept(self, spellings: list[str], keep: Mask) -> bytes:
        text = "".join(compress(spellings, keep))
        if text and not self.has_written:
            text, self.has_written = text.lstrip(", \t\r\n"), True
        return text.encode()


def _rows_in(whole: dict[str, Any]) -> list[Any]:
    """Of an object that is keyed by ids or texts, or is a table of pandas. Else it is the row."""
    values, first = list(whole.values()), next(iter(whole.values()), None)
    if is_textless([whole]) and [] in values:  # its list has lost every row
        return []
    if 2 * sum(map(is_sentence, whole)) > len(whole):
        return [{"question": key, "answer": value} for key, value in whole.items()]
    if whole.keys() - {"index"} == {"columns", "data"} and _are(list, values):
        names, cells = whole["columns"], whole["data"]
        if _are(str, names) and _are(list, cells) and {*map(len, cells)} == {len({*names})}:
            return [dict(zip(names, row, strict=False)) for row in cells]
    if _are(list, values) and len({*map(len, values)}) == 1:
        texts = (cell for column in values for cell in column if isinstance(cell, str))
        if any(map(is_sentence, texts)):  # else they may be the words of one text, and their tags
            return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    if _are(dict, values) and first and all(map(str.isdigit, first)):
        numbers = dict.fromkeys(number for column in values for number in column)
        return [{name: column.get(n) for name, column in whole.items()} for n in numbers]
    are_alike = _are(dict, values) and bool(set.intersection(*map(set, values)))
    if len(whole) > 1 and (are_alike or all(map(str.isdigit, whole))):
        return [{key: row} if is_sentence(key) else row for key, row in whole.items()]
    return [whole]


def _are(kind: type, values: Any) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _verbatim(text: str) -> Block:
    return Block(kept=lambda _: text.encode())


class _Cursor:
    """A place in a stream of JSON. It holds the text since the last `taken`."""

    def __init__(self, reader: TextReader) -> None:
        self.reader, self.decoder = reader, Decoder(reader.file.shown)
        self.text, self.mark, self.at = "", 0, 0
        self.line, self.column = 1, 1  # where `text` starts

    @cached_property
    def _chunks(self) -> Iterator[str]:
        return codecs.iterdecode(self.reader.chunks(in_python=True), "utf-8")

    def _more(self) -> bool:
        """At least as much again, so that a long value is not parsed many times."""
        more, wanted = [], len(self.text) - self.at
        try:
            for chunk in self._chunks:
                more.append(chunk)
                if (wanted := wanted - len(chunk)) < 0:
                    break
        except UnicodeError:
            raise self.reader.text.undecodable() from None
        if more:
            lines = self.text.count("\n", 0, self.mark)
            since = self.mark - self.text.rfind("\n", 0, self.mark)
            self.line, self.column = self.line + lines, since + (0 if lines else self.column - 1)
            self.text = "".join([self.text[self.mark :], *more])
            self.at, self.mark = self.at - self.mark, 0
        return bool(more)

    def taken(self) -> str:
        text, self.mark = self.text[self.mark : self.at], self.at
        return text

    def peek(self) -> str:
        """Move to the next character that is no space. At the end, it is empty."""
        while not (found := _NOT_SPACE.search(self.text, self.at)):
            self.at = len(self.text)
            if not self._more():
                return ""
        self.at = found.start()
        return found[0]

    def expect(self, character: str, otherwise: str) -> None:
        if self.peek() != character:
            raise self._explained(json.JSONDecodeError(otherwise, self.text, self.at))
        self.at += len(character)

    def _explained(self, error: Exception) -> InputError:
        return self.decoder.explained(error, self.line, self.column)

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self.decoder.json.raw_decode(self.text, self.at)
                if end < len(self.text) - _LONGEST_CUT or not self._more():
                    self.at = end
                    return value
            except json.JSONDecodeError as error:
                is_cut = error.pos >= len(self.text) - _LONGEST_CUT or "Unterminated" in error.msg
                if is_cut and len(self.text) - self.at >= MOST_CHARACTERS:
                    line = self.line + self.text.count("\n", 0, self.at)
                    raise too_long(self.decoder.shown, line) from None
                if not (is_cut and self._more()):
                    raise self._explained(error) from None
            except InputError:
                raise
            except (ValueError, RecursionError) as error:
                raise self._explained(error) from None

    def items(self, brackets: str = "[]") -> Iterator[int]:
        """Stops before each item, which the caller must read."""
        self.expect(brackets[0], "Expecting value")
        number = 0
        while self.peek() != brackets[1]:
            if number:
                self.expect(",", "Expecting ',' delimiter")
            yield number
            number += 1
        self.at += 1

    def fields(self) -> Iterator[str]:
        for _ in self.items("{}"):
            if self.peek() != '"':
                self.expect('"', "Expecting property name enclosed in double quotes")
            name = self.value()
            self.expect(":", "Expecting ':' delimiter")
            yield name
