"""Refuse lists and records whose fields could never equal those of another input."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import one_array
from splitgate.errors import InputError
from splitgate.inputs.cells import is_list, is_numeric, is_text, matches
from splitgate.keys.numerals import Cells
from splitgate.keys.precision import leaf_types

Path = tuple[str, ...]  # the names of fields, in lower case

ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
_LOOKED_AT = 1000
_ALIKE = ({"dates", "dates as text"}, {"text", "dates as text"}, {"text", "times of day"})


def require_like_fields(name: str, cells: Cells) -> None:
    """The messages name no field, since the keys of a JSON object can be data."""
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


def _sorts(cells: pa.ChunkedArray) -> dict[Path, set[str]]:
    found: dict[Path, set[str]] = {}
    for path, leaf in _leaves(one_array(cells), ()):
        if leaf.null_count < len(leaf):
            found.setdefault(path, set()).add(_sort(leaf))
    return found


def _leaves(cells: pa.Array, path: Path) -> Iterator[tuple[Path, pa.Array]]:
    if pa.types.is_dictionary(cells.type):
        yield from _leaves(cells.dictionary_decode(), path)
    elif pa.types.is_struct(cells.type):
        for field, values in zip(cells.type, cells.flatten(), strict=True):
            yield from _leaves(values, (*path, field.name.casefold()))
    elif pa.types.is_map(cells.type):
        yield from _leaves(cells.items, (*path, ""))
    elif is_list(cells.type):
        yield from _leaves(cells.flatten(), path)
    else:
        yield path, cells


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
        if any(_is_file(path) for path, _ in _leaves(pa.nulls(0, column.type), ()))
        for which in set[bool]().union(*column.each(_has_bytes))
    }
    if len(held) > 1:
        raise InputError(
            f"{held[False].origin}: column '{name}' has files that are only a path, which cannot "
            f"be compared with the bytes in {held[True].origin}; embed every file's bytes"
        )


def _is_file(path: Path) -> bool:
    return path[-1:] == ("bytes",)


def _has_bytes(cells: pa.ChunkedArray) -> set[bool]:
    leaves, found = dict(_leaves(one_array(cells), ())), set()
    for path in filter(_is_file, leaves):
        if (paths := leaves.get((*path[:-1], "path"))) is not None:
            has = leaves[path].is_valid()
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
