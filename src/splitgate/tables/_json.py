"""Read JSON arrays of strings or records, and JSON Lines."""

from __future__ import annotations

import json
from typing import Any

import pyarrow as pa

from splitgate._errors import InputError
from splitgate.tables._input import Parsed


def read_json(text: str, shown: str, *, lines: bool) -> Parsed:
    def unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            raise InputError(f"{shown}: a record gives the same field twice; keep one")
        return record

    decoder = json.JSONDecoder(object_pairs_hook=unique_fields)
    try:
        items, lines = _decode(text, shown, decoder, lines)
        if not isinstance(items, list) or not items:
            raise InputError(f"{shown}: expected a nonempty list of strings or of records")
        read_as: dict[str, str | bool] = {"format": "jsonl" if lines else "json"}
        if isinstance(items[0], dict):
            return _records(items, shown, read_as)
        for row, item in enumerate(items):
            if not isinstance(item, str) or not item.strip():
                raise InputError(f"{shown}: expected nonempty strings, but item {row} is not one")
        return Parsed(pa.table({"text": pa.array(items, pa.large_string())}), read_as)
    except RecursionError:
        raise InputError(f"{shown}: the JSON is nested too deeply to read") from None
    except UnicodeEncodeError:
        raise InputError(
            f"{shown}: a string holds half of a surrogate pair (\\ud800 to \\udfff); remove it"
        ) from None


def _decode(text: str, shown: str, decoder: json.JSONDecoder, lines: bool) -> tuple[Any, bool]:
    items, number = [], 0
    try:
        if not lines:
            try:
                return decoder.decode(text), False
            except json.JSONDecodeError as error:
                # Several tools write JSON Lines under the name .json.
                if error.msg != "Extra data" or not text.lstrip().startswith("{"):
                    raise
        # Not splitlines: U+2028 and its like are legal inside a JSON string.
        for number, line in enumerate(text.split("\n"), start=1):  # noqa: B007
            if line.strip():
                items.append(decoder.decode(line))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{shown}: invalid JSON at line {number or error.lineno}, column {error.colno}: "
            f"{error.msg}"
        ) from None
    return items, True


def _records(items: list[Any], shown: str, read_as: dict[str, str | bool]) -> Parsed:
    names: dict[str, Any] = {}
    for row, item in enumerate(items):
        if not isinstance(item, dict):
            raise InputError(
                f"{shown}: expected nonempty strings or records throughout, "
                f"but item 0 is a record and item {row} is not"
            )
        names.update(item)
    columns, mixed = {}, []
    for name in names:
        cells = [item.get(name) for item in items]
        column = _typed_column(cells)
        if column is None:
            mixed.append(name)
            column = pa.array([_spelled(cell) for cell in cells], pa.large_string())
        columns[name] = column
    notes = (f"{shown}: field '{name}' has no single type, so it is read as text" for name in mixed)
    return Parsed(pa.table(columns), read_as, frozenset(mixed), tuple(notes))


def _typed_column(cells: list[Any]) -> pa.Array | None:
    kinds = {type(cell) for cell in cells} - {type(None)}
    if kinds == {str}:
        return pa.array(cells, pa.large_string())
    if len(kinds) > 1 and kinds != {int, float}:
        return None
    try:
        column = pa.array(cells)
    except (pa.ArrowException, OverflowError):
        return None
    # Parquet cannot store a record with no fields.
    return None if "struct<>" in str(column.type) else column


def _spelled(cell: Any) -> str | None:
    if cell is None or cell != cell:  # pandas writes a missing string as NaN
        return None
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, sort_keys=True)
