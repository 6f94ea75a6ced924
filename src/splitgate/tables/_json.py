"""Read strings, records or rows: a JSON array is parsed whole, and JSON Lines stream."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from splitgate._errors import InputError
from splitgate.engine._frame import Frame
from splitgate.tables._input import Parsed, ReadOptions
from splitgate.tables._limits import require_few_columns, too_deep
from splitgate.tables._stack import stack
from splitgate.tables._storage import require_readable
from splitgate.tables._text import TextFile, in_batches

Batches = Callable[[], Iterable[list[Any]]]

_CHARACTERS_PER_CELL = 20  # a guess, which only sizes the batches
_SPARSE_CELLS, _SPARSEST = 20_000_000, 100  # past so many cells, one in so many must be given
_FILLER = "\0"  # a column that keeps the rows of a batch whose records are all empty


def read_json(file: TextFile, options: ReadOptions, *, lines: bool) -> Parsed:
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
        except InputError:
            raise
        except ValueError:
            raise InputError(f"{shown}: a number has thousands of digits; quote it") from None

    def from_lines() -> Iterator[list[Any]]:
        numbered = ((text, n) for n, text in enumerate(file.lines(), start=1) if text.strip())
        for batch in in_batches(numbered, lambda i: (len(i[0]), len(i[0]) // _CHARACTERS_PER_CELL)):
            yield [decode(text.rstrip("\r\n"), number) for text, number in batch]

    decoder = json.JSONDecoder(object_pairs_hook=unique_fields)
    try:
        if (lines and not file.head.lstrip().startswith("[")) or _holds_lines(file):
            return _parse(from_lines, shown, "jsonl", options)
        items = decode(file.read())
        batches = [items] if isinstance(items, list) and items else []
        return _parse(lambda: batches, shown, "json", options)
    except RecursionError:
        raise too_deep(shown) from None
    except UnicodeEncodeError:
        raise InputError(
            f"{shown}: a string holds half of a surrogate pair (\\ud800 to \\udfff); remove it"
        ) from None


def _holds_lines(file: TextFile) -> bool:
    """Several tools write JSON Lines under the name .json."""
    first, _, rest = file.head.lstrip().partition("\n")
    if not rest.strip():  # a record may be longer than the head; an array has only that line
        if not first.startswith("{"):
            return False
        filled = filter(str.strip, file.lines())
        first, rest = next(filled), next(filled, "")
    try:
        json.loads(first)
    except ValueError:
        return False
    return bool(rest)


def _parse(batches: Batches, shown: str, format: str, options: ReadOptions) -> Parsed:
    first = next(chain.from_iterable(batches()), ())
    if first == ():
        raise InputError(f"{shown}: expected a nonempty list of strings, records or rows")
    if isinstance(first, list):
        from splitgate.tables._grid import Grid

        grid = Grid(shown, "item", "give every row the same length")
        return grid.read(_rows(batches(), shown), options, {"format": format})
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
    notes = [f"{shown}: field '{name}' has no single type, so it is read as text" for name in mixed]
    if format == "jsonl" and len(table) == 1 and any(map(_could_hold_rows, first.values())):
        notes.append(
            f"{shown}: is one record, so it was read as one row; if its fields hold the rows, "
            "write one a line, as pandas does with orient='records', lines=True"
        )
    table = table.select(name for name in table.column_names if name != _FILLER)
    return Parsed(table, {"format": format}, frozenset(mixed), tuple(notes))


def _could_hold_rows(field: Any) -> bool:
    return isinstance(field, list | dict) and len(field) > 1


def _rows(batches: Iterable[list[Any]], shown: str) -> Iterator[tuple[int, list[str]]]:
    for row, item in enumerate(chain.from_iterable(batches)):
        if not isinstance(item, list):
            raise InputError(f"{shown}: item 0 is a row and item {row} is not; make it a list")
        yield row, [_spelled(cell) or "" for cell in item]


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
    start, seen = 0, set[str]()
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
        seen.update(names)
        require_few_columns(len(seen), shown)
        if len(names) * len(items) > max(_SPARSE_CELLS, _SPARSEST * sum(map(len, items))):
            raise InputError(
                f"{shown}: its records share almost none of their {len(names)} fields, so they "
                "make no table; give them the same fields"
            )
        columns = {} if names else {_FILLER: pa.nulls(len(items))}
        for name in names:
            cells = [item.get(name) for item in items]
            if name in mixed or (column := _typed_column(cells)) is None:
                mixed[name] = None
                column = pa.array([_spelled(cell) for cell in cells], pa.large_string())
            columns[name] = column
        require_readable((table := pa.table(columns)).schema, shown)
        yield Frame.of(table)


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
