"""Read strings, records or rows: a JSON array is parsed whole, and JSON Lines stream."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs.input import Parsed, ReadOptions, require_few_columns, too_deep
from splitgate.inputs.maps import EMAIL_ADDRESS, is_datum, json_type
from splitgate.inputs.spelling import gist
from splitgate.inputs.stack import stack
from splitgate.inputs.storage import fits_a_float, require_readable
from splitgate.inputs.text import TextFile, in_batches

Batches = Callable[[], Iterable[list[Any]]]

_CHARACTERS_PER_CELL = 20  # a guess, which only sizes the batches
_SPARSE_CELLS, _SPARSEST = 20_000_000, 100  # past so many cells, one in so many must be given
_FILLER = "\0"  # a column that keeps the rows of a batch whose records are all empty


@dataclass(frozen=True)
class _Digits:
    """A number that a float would change. Its column is kept as text."""

    text: str


def _number(text: str) -> float | _Digits:
    return float(text) if fits_a_float(text) else _Digits(text)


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
            cause = error.msg
            if text.startswith(("//", "/*", "#"), error.pos):
                cause = "JSON has no comments; delete it"
            elif text.startswith(("}", "]"), error.pos) and text[: error.pos].rstrip()[-1:] == ",":
                cause = "delete the comma before the closing bracket"
            raise InputError(
                f"{shown}: invalid JSON at line {line or error.lineno}, column {error.colno}: "
                f"{cause}"
            ) from None
        except InputError:
            raise
        except ValueError:
            raise InputError(f"{shown}: a number has thousands of digits; quote it") from None

    def from_lines() -> Iterator[list[Any]]:
        numbered = ((text, n) for n, text in enumerate(file.lines(), start=1) if text.strip())
        for batch in in_batches(numbered, lambda i: (len(i[0]), len(i[0]) // _CHARACTERS_PER_CELL)):
            yield [decode(text.rstrip("\r\n"), number) for text, number in batch]

    decoder = json.JSONDecoder(object_pairs_hook=unique_fields, parse_float=_number)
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
        from splitgate.inputs.grid import Grid

        grid = Grid(shown, "item", "give every row the same length")
        return grid.read(_rows(batches(), shown), options, {"format": format})
    if not isinstance(first, dict):
        return Parsed(Frame.joined(list(_texts(batches(), shown))), {"format": format})
    mixed: dict[str, None] = {}
    spellings: dict[str, str] = {}
    while True:
        # A field can turn out to be mixed after some of its cells were stored with a type.
        known, frames = len(mixed), list(_records(batches(), shown, mixed, spellings))
        table, clashes = stack(frames)
        if not spellings and (spellings := _spellings(table, shown, options)):
            mixed.clear()
            continue
        # Parquet cannot store a record with no fields.
        clashes += [
            name for name, column in table.columns.items() if "struct<>" in str(column.type)
        ]
        mixed |= dict.fromkeys(clashes)
        if len(mixed) == known or (len(frames) == 1 and not clashes):
            break
    _require_one_name(table, shown, options)
    notes = [
        f"{shown}: field '{name}' has no single type that holds it, so it is read as text"
        for name in mixed
        if not is_datum(name)
    ]
    doubt = None
    if format == "jsonl" and len(table) == 1 and _could_hold_rows(first, options):
        doubt = (
            f"{shown}: is one record whose fields may hold the rows; write one row a line, as "
            "pandas does with orient='records', lines=True, or put [ ] around it if it is one row"
        )
    table = table.select(name for name in table.column_names if name != _FILLER)
    return Parsed(table, {"format": format}, frozenset(mixed), tuple(notes), doubt=doubt)


def _spellings(table: Frame, shown: str, options: ReadOptions) -> dict[str, str]:
    """`Text` becomes `text`, unless a record gives both or the user named both."""
    alike = defaultdict(list)
    for name in table.columns:
        alike[gist(name)].append(name)
    spellings: dict[str, str] = {}
    for folded, names in alike.items():
        named = {name for name in options.names or ["text"] if gist(name) == folded}
        if len(names) == 1 or len(named) > 1:
            continue
        given = {name: table[name].gather(_are_given, bool) for name in names}
        counts = np.sum(list(given.values()), axis=0)
        chosen = next((name for name in names if name in named), names[0])
        if counts.max() < 2:
            spellings |= {name: chosen for name in names if name != chosen}
        elif named and (missed := (counts > 0) & ~given[chosen]).any():
            other = next(name for name in names if given[name][missed.argmax()])
            raise InputError(
                f"{shown}: item {missed.argmax()} has '{other}' in place of '{chosen}', and item "
                f"{counts.argmax()} has both; spell the field one way, or rename one of the two"
            )
    return spellings


def _require_one_name(table: Frame, shown: str, options: ReadOptions) -> None:
    """A record with the key under another name would have a blank key, and match nothing."""
    key, *_ = options.names or ["text"]
    name = next((name for name in table.columns if gist(name) == gist(key)), None)
    if name is None or not 0 < table[name].null_count < len(table):
        return
    keyed = table[name].gather(_are_given, bool)
    for other, column in table.columns.items():
        may_be_it = column.type == table[name].type and other not in options.names
        if may_be_it and column.null_count >= keyed.sum() and not is_datum(other):
            given = column.gather(_are_given, bool)
            if given.any() and not (given & keyed).any():
                raise InputError(
                    f"{shown}: item {given.argmax()} has '{other}' in place of '{name}'; give the "
                    "field one name, or name both with --key (columns.key)"
                )


def _are_given(cells: pa.ChunkedArray) -> Any:
    return ~np.asarray(cells.is_null(nan_is_null=True))


def _could_hold_rows(record: dict[str, Any], options: ReadOptions) -> bool:
    wanted = set(map(gist, options.names or ["text"]))
    fields = [value for name, value in record.items() if gist(name) in wanted] or record.values()
    return any(isinstance(f, list | dict) and len(f) > 1 and not _is_chat(f) for f in fields)


def _is_chat(field: Any) -> bool:
    return all(isinstance(turn, dict) and turn.keys() & {"role", "from"} for turn in field)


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


def _records(
    batches: Iterable[list[Any]], shown: str, mixed: dict[str, None], spellings: dict[str, str]
) -> Iterator[Frame]:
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
        if any(map(EMAIL_ADDRESS.fullmatch, names)):
            raise InputError(
                f"{shown}: its fields are named by e-mail addresses, which a release would list "
                "as columns; put the addresses in a field, or the object that they key"
            )
        if spellings:
            names = {spellings.get(name, name): None for name in names}
            items = [
                {spellings.get(name, name): cell for name, cell in item.items() if _given(cell)}
                for item in items
            ]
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


def _given(cell: Any) -> bool:
    return cell is not None and cell == cell  # pandas writes a missing string as NaN


def _typed_column(cells: list[Any]) -> pa.Array | None:
    try:
        kind = json_type(cells)
        return pa.array(cells, pa.large_string() if kind == pa.string() else kind)
    except (pa.ArrowException, OverflowError):
        return None


def _spelled(cell: Any) -> str | None:
    return (cell if isinstance(cell, str) else _as_json(cell)) if _given(cell) else None


def _as_json(cell: Any) -> str:
    if isinstance(cell, _Digits):
        return cell.text
    try:
        return json.dumps(cell, ensure_ascii=False, sort_keys=True)
    except TypeError:  # it holds _Digits, and json has no way to write them bare
        if isinstance(cell, list):
            return f"[{', '.join(map(_as_json, cell))}]"
        return "{" + ", ".join(f"{_as_json(k)}: {_as_json(cell[k])}" for k in sorted(cell)) + "}"
