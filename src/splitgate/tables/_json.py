"""Read JSON arrays of strings or records, which are parsed whole, and JSON Lines, which stream."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from splitgate._errors import InputError
from splitgate.engine._frame import Frame
from splitgate.tables._input import Parsed
from splitgate.tables._stack import stack
from splitgate.tables._text import TextFile, in_batches

Batches = Callable[[], Iterable[list[Any]]]

_CHARACTERS_PER_CELL = 20  # a guess, which only sizes the batches
_FILLER = "\0"  # a column that keeps the rows of a batch whose records are all empty


def read_json(file: TextFile, *, lines: bool) -> Parsed:
    shown = file.shown

    def unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            raise InputError(f"{shown}: a record gives the same field twice; keep one")
        return record

    def decode(text: str, line: int | None = None) -> Any:
        try:
            return decoder.decode(text)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{shown}: invalid JSON at line {line or error.lineno}, column {error.colno}: "
                f"{error.msg}"
            ) from None

    def from_lines() -> Iterator[list[Any]]:
        # Only LF ends a line: U+2028 and its like are legal inside a JSON string.
        numbered = ((text, n) for n, text in enumerate(file.lines("\n"), start=1) if text.strip())
        for batch in in_batches(numbered, lambda i: (len(i[0]), len(i[0]) // _CHARACTERS_PER_CELL)):
            yield [decode(text.rstrip("\n"), number) for text, number in batch]

    decoder = json.JSONDecoder(object_pairs_hook=unique_fields)
    try:
        if lines or _holds_lines(file):
            return _parse(from_lines, shown, "jsonl")
        items = decode(file.read())
        return _parse(lambda: [items] if isinstance(items, list) and items else [], shown, "json")
    except RecursionError:
        raise InputError(f"{shown}: the JSON is nested too deeply to read") from None
    except UnicodeEncodeError:
        raise InputError(
            f"{shown}: a string holds half of a surrogate pair (\\ud800 to \\udfff); remove it"
        ) from None


def _holds_lines(file: TextFile) -> bool:
    """Several tools write JSON Lines under the name .json."""
    if not file.head.lstrip().startswith("{"):
        return False
    filled = filter(str.strip, file.lines("\n"))
    try:
        json.loads(next(filled))
    except json.JSONDecodeError:
        return False
    return any(filled)


def _parse(batches: Batches, shown: str, format: str) -> Parsed:
    first = next(chain.from_iterable(batches()), ())
    if first == ():
        raise InputError(f"{shown}: expected a nonempty list of strings or of records")
    if not isinstance(first, dict):
        return Parsed(Frame.joined(list(_texts(batches(), shown))), {"format": format})
    mixed: dict[str, None] = {}
    while True:
        # A field can turn out to be mixed after some of its cells were stored with a type.
        known, frames = len(mixed), list(_records(batches(), shown, mixed))
        table, clashes = stack(frames)
        # Parquet cannot store a record with no fields.
        clashes += [
            name for name, column in table.columns.items() if "struct<>" in str(column.type)
        ]
        mixed |= dict.fromkeys(clashes)
        if len(mixed) == known or (len(frames) == 1 and not clashes):
            break
    notes = (f"{shown}: field '{name}' has no single type, so it is read as text" for name in mixed)
    table = table.select(name for name in table.column_names if name != _FILLER)
    return Parsed(table, {"format": format}, frozenset(mixed), tuple(notes))


def _texts(batches: Iterable[list[Any]], shown: str) -> Iterator[Frame]:
    start = 0
    for items in batches:
        for row, item in enumerate(items, start):
            if not isinstance(item, str) or not item.strip():
                raise InputError(f"{shown}: expected nonempty strings, but item {row} is not one")
        start += len(items)
        yield Frame.of(pa.table({"text": pa.array(items, pa.large_string())}))


def _records(batches: Iterable[list[Any]], shown: str, mixed: dict[str, None]) -> Iterator[Frame]:
    """Adds to `mixed` the fields that it finds to have no single type."""
    start = 0
    for items in batches:
        names: dict[str, Any] = {}
        for row, item in enumerate(items, start):
            if not isinstance(item, dict):
                raise InputError(
                    f"{shown}: expected nonempty strings or records throughout, "
                    f"but item 0 is a record and item {row} is not"
                )
            names.update(item)
        start += len(items)
        columns = {} if names else {_FILLER: pa.nulls(len(items))}
        for name in names:
            cells = [item.get(name) for item in items]
            if name in mixed or (column := _typed_column(cells)) is None:
                mixed[name] = None
                column = pa.array([_spelled(cell) for cell in cells], pa.large_string())
            columns[name] = column
        yield Frame.of(pa.table(columns))


def _typed_column(cells: list[Any]) -> pa.Array | None:
    kinds = {type(cell) for cell in cells} - {type(None)}
    if kinds == {str}:
        return pa.array(cells, pa.large_string())
    if len(kinds) > 1 and kinds != {int, float}:
        return None
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):
        return None


def _spelled(cell: Any) -> str | None:
    if cell is None or cell != cell:  # pandas writes a missing string as NaN
        return None
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, sort_keys=True)
