"""Read strings, records or rows: a JSON array is parsed whole, and JSON Lines stream."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs.input import Parsed, ReadAs, ReadOptions, require_few_columns, too_deep
from splitgate.inputs.maps import EMAIL_ADDRESS, is_datum, json_type
from splitgate.inputs.regular import Regular, is_settled, parse_records, read_regular
from splitgate.inputs.spelling import gist
from splitgate.inputs.stack import stack
from splitgate.inputs.storage import fits_a_float, require_readable
from splitgate.inputs.text import TextFile, in_batches

Batches = Callable[[int], Iterable[list[Any]]]  # from this line on

_CHARACTERS_PER_CELL = 20  # a guess, which only sizes the batches
_SPARSE_CELLS, _SPARSEST = 20_000_000, 100  # past so many cells, one in so many must be given
_SAMPLED_LINES, _SAMPLED_CHARACTERS = 1000, 2**20  # that show Arrow the fields
_LISTED_KEYS = 10  # more are likely to be data
_SPEAKERS = ("system", "developer", "user", "human", "assistant", "gpt")
_FILLER = "\0"  # a column that keeps the rows of a batch whose records are all empty


@dataclass(frozen=True)
class _Digits:
    """A number that a float would change. Its column is kept as text."""

    text: str


def _number(text: str) -> float | _Digits:
    return float(text) if fits_a_float(text) else _Digits(text)


class Decoder:
    """Decodes the JSON of one file, and says what is wrong with it."""

    def __init__(self, shown: str) -> None:
        self.shown = shown
        self.json = json.JSONDecoder(object_pairs_hook=self._unique_fields, parse_float=_number)

    def _unique_fields(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            raise self.repeated_field()
        return record

    def repeated_field(self) -> InputError:
        return InputError(f"{self.shown}: a record gives the same field twice; keep one")

    def decode(self, text: str, line: int = 1) -> Any:
        """`line` is the one that the text starts on."""
        try:
            return self.json.decode(text)
        except (ValueError, RecursionError) as error:
            raise self.explained(error, line) from None

    def explained(self, error: Exception, line: int, column: int = 1) -> InputError:
        if isinstance(error, InputError):
            return error
        if isinstance(error, RecursionError):
            return too_deep(self.shown)
        if not isinstance(error, json.JSONDecodeError):
            return InputError(f"{self.shown}: a number has thousands of digits; quote it")
        text, cause = error.doc, error.msg
        if text.startswith(("//", "/*", "#"), error.pos):
            cause = "JSON has no comments; delete it"
        elif text.startswith(("}", "]"), error.pos) and text[: error.pos].rstrip()[-1:] == ",":
            cause = "delete the comma before the closing bracket"
        return InputError(
            f"{self.shown}: invalid JSON at line {line + error.lineno - 1}, column "
            f"{error.colno + (column - 1) * (error.lineno == 1)}: {cause}"
        )


def read_json(file: TextFile, options: ReadOptions, suffix: str) -> Parsed:
    shown, decode = file.shown, Decoder(file.shown).decode

    def from_lines(line: int) -> Iterator[list[Any]]:
        lines = islice(enumerate(file.lines(), start=1), line - 1, None)
        numbered = ((text, n) for n, text in lines if text.strip())
        for batch in in_batches(numbered, lambda i: (len(i[0]), len(i[0]) // _CHARACTERS_PER_CELL)):
            yield [decode(text.rstrip("\r\n"), number) for text, number in batch]

    try:
        if is_json_lines(file, suffix):
            sample = list(_first_items(file))
            return _parse(sample, from_lines, shown, "jsonl", options, _regular(file, sample))
        items = decode(file.read())
        key = key_of_rows(file, items)
        items = items if key is None else items[key]
        items = items if isinstance(items, list) else []
        parsed = _parse(items, lambda _: [items], shown, "json", options, Regular(1))
        return parsed if key is None else replace(parsed, read_as=parsed.read_as | under(key))
    except RecursionError:
        raise too_deep(shown) from None
    except UnicodeEncodeError:
        raise InputError(
            f"{shown}: a string holds half of a surrogate pair (\\ud800 to \\udfff); remove it"
        ) from None


def _first_items(file: TextFile) -> Iterator[Any]:
    decode, size = Decoder(file.shown).decode, 0
    lines = ((text, n) for n, text in enumerate(file.lines(), start=1) if text.strip())
    for text, number in islice(lines, _SAMPLED_LINES):
        yield decode(text.rstrip("\r\n"), number)
        if (size := size + len(text)) > _SAMPLED_CHARACTERS:
            return


def _regular(file: TextFile, sample: list[Any]) -> Regular:
    """The records that Arrow can read, with the fields and types of the first ones."""
    mixed: dict[str, None] = {}
    if set(map(type, sample)) != {dict}:
        return Regular(1)
    schema = next(_records([sample], file.shown, mixed, {})).schema
    if mixed or _FILLER in schema.names or not all(map(is_settled, schema.types)):
        return Regular(1)
    return read_regular(file, 1, partial(parse_records, schema), {n: n for n in schema.names})


def key_of_rows(file: TextFile, whole: Any) -> str | None:
    """The field of a file's one object whose list holds the rows, if any does.

    Lists of plain values beside it are taken to describe the rows, as BIG-bench's keywords do.
    """
    fields = whole.items() if isinstance(whole, dict) else ()
    lists = {name: value for name, value in fields if isinstance(value, list)}
    if (named := file.file.sheet) is not None:
        if named not in lists:
            raise InputError(f"{file.shown}: has no such list; its lists are {_listed(lists)}")
        return named
    if len(lists) == 1 == len(fields) and not _are_turns(*lists.values()):
        return str(*lists)
    rivals = [name for name, value in lists.items() if _are_records(value)]
    if len(rivals) == 1:
        own = lists[rivals[0]][0].keys()
        rivals += (name for name, value in fields if _holds_records_like(own, value))
    if len(rivals) > 1:
        example = next((name for name in rivals if not is_datum(name)), "NAME")
        raise InputError(
            f"{file.shown}: has records under {_listed(rivals)}; name the list that holds the "
            f"rows, as in '{file.shown}#{example}'"
        )
    return rivals[0] if rivals else None


def under(key: str) -> ReadAs:
    """How a file was read, when its rows are under this key."""
    return {} if is_datum(key) else {"list": key}


def _are_records(items: Any) -> bool:
    return isinstance(items, list) and dict in map(type, items[:1]) and not _are_turns(items)


def _holds_records_like(fields: Set[str], value: Any) -> bool:
    """Whether more rows may lie deeper, in an object beside their list."""
    return isinstance(value, dict) and any(
        not fields.isdisjoint(inner[0])
        if _are_records(inner)
        else _holds_records_like(fields, inner)
        for inner in value.values()
    )


def _listed(keys: Collection[str]) -> str:
    if len(keys) > _LISTED_KEYS or any(map(is_datum, keys)):
        return f"{len(keys)} keys"
    return " and ".join(f"'{key}'" for key in keys) or "none"


def is_json_lines(file: TextFile, suffix: str) -> bool:
    if suffix in (".jsonl", ".ndjson") and not file.head.lstrip().startswith("["):
        return True
    return not file.file.sheet and _holds_lines(file)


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
    except (ValueError, RecursionError):
        return False
    return bool(rest)


def _parse(
    sample: list[Any],
    batches: Batches,
    shown: str,
    format: str,
    options: ReadOptions,
    regular: Regular,
) -> Parsed:
    if not sample:
        raise InputError(f"{shown}: expected a nonempty list of strings, records or rows")
    if isinstance(first := sample[0], list):
        from splitgate.inputs.grid import Grid

        grid = Grid(shown, "item", "give every row the same length")
        return grid.read(_rows(batches(1), shown), options, {"format": format})
    if not isinstance(first, dict):
        return Parsed(Frame.joined(list(_texts(batches(1), shown))), {"format": format})
    mixed: dict[str, None] = {}
    spellings: dict[str, str] = {}
    while True:
        # A field can turn out to be mixed after some of its cells were stored with a type.
        known, frames, regular, line = len(mixed), regular.frames, Regular(1), regular.line
        rest = _records(
            batches(line) if line else (), shown, mixed, spellings, sum(map(len, frames))
        )
        table, clashes = stack(frames := [*frames, *map(Frame.of, rest)])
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


def _are_turns(items: list[Any]) -> bool:
    """Of one chat. Staff have a `role` too, and letters a `from`."""
    return bool(items) and all(
        isinstance(turn, dict) and turn.get("role", turn.get("from")) in _SPEAKERS
        for turn in items[:1]
    )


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
    batches: Iterable[list[Any]],
    shown: str,
    mixed: dict[str, None],
    spellings: dict[str, str],
    start: int = 0,
) -> Iterator[pa.Table]:
    """Adds to `mixed` the fields that it finds to have no single type."""
    seen = set[str]()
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
        yield table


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
