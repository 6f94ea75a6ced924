"""The rule by which each compared column is read, given what the schema says it is."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import one_array
from splitgate.engine.frame import Column
from splitgate.errors import InputError
from splitgate.inputs.cells import (
    SPELLED_LIST,
    FieldPath,
    any_match,
    as_text,
    as_timestamps,
    holds_a_fraction,
    is_list,
    is_numeric,
    is_text,
    leaf_types,
    leaves,
    matches,
    type_name,
)
from splitgate.inputs.dates import (
    ISO_DATE,
    parse_times,
    proven_order,
    spelled_unevenly,
    split_times,
)
from splitgate.inputs.derived import is_canonical, is_decoded
from splitgate.inputs.input import Cells, DateOrder, Input
from splitgate.inputs.numerals import PADDED
from splitgate.inputs.schema import Field, Storage, storage_of
from splitgate.keys.precision import (
    Grid,
    lost_their_zeros,
    number_grids,
    require_unrounded_ids,
    require_unrounded_integers,
    time_grids,
)

Kind = Literal["text", "number", "time", "zoned time", "bytes", "nested", "duration", "identifier"]

# Of what equal means. A release is verified under the revision that it records, or else the first.
REVISION = 2

_TIMES: tuple[Kind, ...] = ("time", "zoned time")
_LOOKED_AT = 1000
_ALIKE = ({"dates", "dates as text"}, {"text", "dates as text"}, {"text", "times of day"})


@dataclass(frozen=True)
class ColumnRule:
    name: str
    kind: Kind
    empty_is_null: bool  # a text file cannot tell the two apart
    float_bits: int = 64  # of the narrowest input, which never had the others' last digits
    date_order: DateOrder | None = None  # of times that are text like 03/04/2025
    revision: int = 1
    grids: tuple[Grid, ...] = ()  # that some input was rounded to
    lost_zeros: bool = False  # some input dropped leading zeros, so 007 is 7
    lists: bool = False  # an identifier's cell stands for each of its items
    marks_are_null: bool = False  # NA is no identifier among numbers, but is Namibia among words

    @property
    def reading(self) -> dict[str, object]:
        """What is equal in the rules of columns that are read alike."""
        return vars(self) | {"name": ""}


def decoded_rule(name: str) -> ColumnRule:
    """For the digests of decoded images or clips, which no step normalizes."""
    return ColumnRule(name, "bytes", empty_is_null=True, revision=REVISION)


def settle_key(field: Field) -> tuple[ColumnRule, list[str]]:
    """Return the rule for a column of the key, and notes on anything that was assumed."""
    name = field.name
    if is_decoded(name):
        return decoded_rule(name), []
    if is_canonical(name) and not field.is_nested:  # text, even where it looks like a number
        return ColumnRule(name, "text", empty_is_null=True, revision=REVISION), []
    typed = {own.storage: f for f, own in field.filled.items() if name not in f.untyped}
    rule, notes = ColumnRule(name, "text", field.is_untyped, revision=REVISION), list[str]()
    if typed.keys() <= {"number", "text"} and _compare_as_numbers(field):
        rule = _of_numbers(rule, field.cells)
    elif typed.keys() - {"text"}:
        rule, notes = _of_typed(rule, field, typed)
    if rule.kind == "text" and not field.is_bare:
        kind, order, notes = _text_or_time(field)
        rule = replace(rule, kind=kind, date_order=order)
    leaves = [leaf for own in field.surveys.values() for leaf in leaf_types(own.stored.type)]
    bits = min((leaf.bit_width for leaf in leaves if pa.types.is_floating(leaf)), default=64)
    return replace(rule, float_bits=bits, grids=_grids(rule, field.cells)), notes


def settle_group(field: Field) -> tuple[ColumnRule, list[str]]:
    """Like `settle_key`, for a column whose values tie rows together."""
    if is_decoded(field.name):
        return settle_key(field)
    cells, texts = field.cells, field.texts.values()
    lists = any(is_list(column.type) for _, column in cells) or any(
        any_match(own.cells, SPELLED_LIST) for own in texts
    )
    kinds = {own.storage for own in field.filled.values()}
    if not lists and (kinds - {"text", "number", "bytes"} or any(s.date_spellings for s in texts)):
        rule, notes = settle_key(field)
        if rule.kind != "text":
            return rule, notes
    if cells:
        require_unrounded_ids(field.name, cells)
    numeric = "number" in kinds or any(own.census.is_numeric for own in texts)
    if numeric and not lists and any(holds_a_fraction(c.view(as_text)) for _, c in cells):
        with suppress(InputError):  # such as the coordinates of a site, which a writer may round
            if (rule := settle_key(field)[0]).grids:
                return replace(rule, lost_zeros=True), []
    rule = ColumnRule(field.name, "identifier", True, revision=REVISION)
    return replace(rule, lists=lists, marks_are_null=numeric), []


def _compare_as_numbers(field: Field) -> bool:
    """Whether some input holds numbers, and every other one may. A few words change nothing."""
    if not (numeric := field.numbers_in):
        return False
    counts = {found: own.census for found, own in field.texts.items()}
    has_plain = numeric not in counts or any(
        c.is_numeric and not c.amounts for c in counts.values()
    )
    for found, own in counts.items():
        if has_plain and own.amounts > min(1, own.numbers):
            cause = "its numbers have a unit or a currency, or marks that cannot be read"
            raise _clash(field.name, found, cause, numeric, "number")
    return not any(own.is_prose or (own.words and not own.numbers) for own in counts.values())


def _of_numbers(rule: ColumnRule, cells: Cells) -> ColumnRule:
    require_unrounded_integers(rule.name, cells)
    typed = next((found for found, column in cells if is_numeric(column.type)), None)
    rows = (
        (found, column.search(matches, PADDED)) for found, column in cells if is_text(column.type)
    )
    padded = next(((found, row) for found, row in rows if row is not None), None)
    lost_zeros = bool(padded) and lost_their_zeros(cells)
    if padded and typed and not lost_zeros:
        raise _clash(rule.name, padded[0], f"row {padded[1]} has leading zeros", typed, "number")
    return replace(rule, kind="number", lost_zeros=lost_zeros)


def _of_typed(
    rule: ColumnRule, field: Field, typed: dict[Storage, Input]
) -> tuple[ColumnRule, list[str]]:
    """JSON has no type for dates, and old Parquet writers stored text as bytes."""
    kind = min(typed, key=lambda k: (k not in _TIMES, k != "text"))
    cells, holder, order, notes = field.cells, typed[kind], None, list[str]()
    if kind == "bytes" and all(_readable_as(column, "text") for _, column in cells):
        kind = "text"
    if kind in _TIMES:
        order, notes = field.date_order
    for found, column in cells:
        if not _readable_as(column, kind, order):
            cause = f"it holds {'text' if is_text(column.type) else type_name(column.type)}"
            raise _clash(rule.name, found, cause, holder, kind)
    if kind == "nested":
        _require_like_fields(rule.name, cells)
    return replace(rule, kind=kind, date_order=order), notes


def _grids(rule: ColumnRule, cells: Cells) -> tuple[Grid, ...]:
    if rule.kind in _TIMES:
        return time_grids(cells, partial(_timestamps, rule.kind, rule.date_order))
    return number_grids(cells) if rule.kind in ("number", "nested") else ()


def _timestamps(kind: Kind, order: DateOrder | None, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if is_text(cells.type):
        return parse_times(split_times(cells)[0], zoned=kind == "zoned time", order=order)
    return as_timestamps(cells)


def _text_or_time(field: Field) -> tuple[Kind, DateOrder | None, list[str]]:
    """Dates in one spelling compare as text. In two, that would pass any check."""
    name, cells = field.name, field.cells
    spellings = [own.date_spellings for own in field.filled.values()]
    dated = next((found for found, own in field.filled.items() if own.date_spellings), None)
    for found, own in field.texts.items():
        if dated and own.census.is_numeric:  # a spreadsheet's days
            raise _clash(name, found, "it holds numbers", dated, "time")
    if not dated or not all(spellings):
        return "text", None, []
    holders, columns = [found for found, _ in cells], [column for _, column in cells]
    proven_order(name, holders)
    if len(set().union(*spellings)) == 1 and not spelled_unevenly(columns):
        return "text", None, []
    order, notes = field.date_order
    for kind in _TIMES:
        if all(_readable_as(column, kind, order) for column in columns):
            return kind, order, notes
    for found, spelling in zip(holders, spellings, strict=True):
        if spelling.isdisjoint(spellings[0]):
            raise InputError(
                f"{found.origin}: the dates in column '{name}' are spelled differently from those "
                f"of {holders[0].origin}, so none could match; write both the same way"
            )
    raise InputError(
        f"{holders[0].origin}: column '{name}' has dates in several spellings, and not all of them "
        "can be read, so equal dates could differ; write them all one way, best as 2025-03-04"
    )


def _readable_as(column: Column, kind: Kind, order: DateOrder | None = None) -> bool:
    own = storage_of(column.type)
    if (own, kind) not in (("text", "time"), ("text", "zoned time"), ("bytes", "text")):
        return own == kind
    return (kind == "text" or any_match(column, r"\d")) and all(
        column.each(partial(_parses, kind, order))
    )


def _parses(kind: Kind, order: DateOrder | None, cells: pa.ChunkedArray) -> bool:
    try:
        if kind == "text":
            cells.cast(pa.large_string())
        else:
            _timestamps(kind, order, cells)
    except pa.ArrowException:
        return False
    return True


def _clash(name: str, found: Input, cause: str, other: Input, kind: Kind) -> InputError:
    return InputError(
        f"{found.origin}: column '{name}' cannot be compared with the {kind} column of "
        f"{other.origin}: {cause}; give the column one type in both"
    )


def _require_like_fields(name: str, cells: Cells) -> None:
    """Refuse lists and records whose fields could never equal those of another input.

    The messages name no field, since the keys of a JSON object can be data.
    """
    _require_usual_years(name, cells)
    held = [(found, _sorts(column.head(_LOOKED_AT))) for found, column in cells]
    for position, (found, own) in enumerate(held):
        for other, theirs in held[:position]:
            pairs = [(own[path], theirs[path]) for path in sorted(own.keys() & theirs.keys())]
            anywhere = [set[str]().union(*sorts.values()) for sorts in (own, theirs)]
            for ours, others in [*pairs, anywhere]:
                if ours and others and not any(_alike(a, b) for a in ours for b in others):
                    raise InputError(
                        f"{found.origin}: column '{name}' cannot be compared with that of "
                        f"{other.origin}: its items hold {min(ours)} where those hold "
                        f"{min(others)}; give the column one type in both"
                    )
    _require_bytes_or_paths(name, cells)


def _alike(one: str, other: str) -> bool:
    return one == other or {one, other} in _ALIKE


def _sorts(cells: pa.ChunkedArray) -> dict[FieldPath, set[str]]:
    found: dict[FieldPath, set[str]] = {}
    for path, leaf in leaves(one_array(cells)):
        if leaf.null_count < len(leaf):
            found.setdefault(path, set()).add(_sort(leaf))
    return found


def _sort(leaf: pa.Array) -> str:
    kind, types = leaf.type, pa.types
    if is_text(kind):
        return "dates as text" if pc.any(matches(leaf, ISO_DATE)).as_py() else "text"
    if isinstance(kind, pa.UuidType | pa.JsonType):
        return "text"
    if types.is_timestamp(kind) or types.is_date(kind):
        return "dates"
    if types.is_temporal(kind):
        return "times of day" if types.is_time(kind) else "durations"
    return "numbers" if is_numeric(kind) else "bytes"


def _require_bytes_or_paths(name: str, cells: Cells) -> None:
    """Hugging Face's `{bytes, path}` holds a file, or only says where one is."""
    held = {
        which: found
        for found, column in cells
        if any(_is_file(path) for path, _ in leaves(pa.nulls(0, column.type)))
        for which in set[bool]().union(*column.each(_has_bytes))
    }
    if len(held) > 1:
        raise InputError(
            f"{held[False].origin}: column '{name}' has files that are only a path, which cannot "
            f"be compared with the bytes in {held[True].origin}; embed every file's bytes"
        )


def _is_file(path: FieldPath) -> bool:
    return path[-1:] == ("bytes",)


def _has_bytes(cells: pa.ChunkedArray) -> set[bool]:
    fields, found = dict(leaves(one_array(cells))), set()
    for path in filter(_is_file, fields):
        if (paths := fields.get((*path[:-1], "path"))) is not None:
            has = fields[path].is_valid()
            found |= set(pc.unique(has.filter(pc.or_(has, paths.is_valid()))).to_pylist())
    return found


def _require_usual_years(name: str, cells: Cells) -> None:
    """Lists and records compare as Python's values, whose dates have an end."""
    for found, column in cells:
        has_times = any(map(pa.types.is_temporal, leaf_types(column.type)))
        if has_times and not all(column.each(_unpacks)):
            raise InputError(
                f"{found.origin}: column '{name}' holds a time outside the years 1 to 9999 in a "
                "list or record; store it as a number, or leave the column out of the key"
            )


def _unpacks(cells: pa.ChunkedArray) -> bool:
    try:
        cells.to_pylist()
    except OverflowError:
        return False
    return True
