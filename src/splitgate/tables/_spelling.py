"""Give a column one name in all the files of a run, however each of them spells it."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from splitgate.engine._frame import Frame
from splitgate.tables._cells import as_text, holds_numbers, is_numeric, is_text
from splitgate.tables._input import Input, Parsed

T = TypeVar("T", Input, Parsed)

_COMPARED_ROWS = 100


def gist(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).lstrip("\ufeff").casefold().split())


def name_alike(tables: Sequence[T], shown: Sequence[str], wanted: Sequence[str]) -> list[T]:
    """Spell each name as the user does, or else as the first table that has it."""
    known = dict.fromkeys(wanted)
    result: list[T] = []
    for table, origin in zip(tables, shown, strict=True):
        result.append(_respelled(table, origin, known))
        known |= dict.fromkeys((*result[-1].table.columns, *result[-1].unread))
    named = [(t, origin) for t, origin in zip(result, shown, strict=True) if not t.headerless]
    if not named:
        return [
            _beside(t, origin, result[0], shown[0]) for t, origin in zip(result, shown, strict=True)
        ]
    if wanted and all(name.isdecimal() for name in wanted):
        return result
    return [_borrow(t, origin, *named[0]) for t, origin in zip(result, shown, strict=True)]


def _respelled(table: T, shown: str, known: dict[str, None]) -> T:
    if not (names := _respellings(dict.fromkeys((*table.table.columns, *table.unread)), known)):
        return table
    old, new = next(iter(names.items()))
    more = f", and {len(names) - 1} more likewise" if len(names) > 1 else ""
    return _renamed(table, names, f"{shown}: read the column '{old}' as '{new}'{more}")


def _respellings(own: dict[str, None], known: dict[str, None]) -> dict[str, str]:
    """Only where there is one way to pair the names: `x` and `X` may be two columns."""
    missing = [name for name in known if name not in own]
    spare = [name for name in own if name not in known] if missing else []
    pairs: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, names in enumerate((spare, missing)):
        for name in names:
            pairs[gist(name)][side].append(name)
    return {old[0]: new[0] for old, new in pairs.values() if len(old) == len(new) == 1}


def _beside(table: T, shown: str, first: T, first_shown: str) -> T:
    """With no header anywhere, a missing or an extra column shifts those after it."""
    width, expected = len(table.table.columns), len(first.table.columns)
    if width == expected:
        return table
    note = (
        f"{shown}: has {width} column(s) and {first_shown} has {expected}; they are paired by "
        "position, so the same number must mean the same column in both"
    )
    return replace(table, notes=(*table.notes, note))


def _borrow(table: T, shown: str, lender: T, lender_shown: str) -> T:
    """A file with no header takes another's names, if numbers and texts are in like places."""
    if not table.headerless or lender.unread or lender.doubtful_names:
        return table
    if _numeric_places(table.table) != _numeric_places(lender.table):
        return table
    if len({_longest_place(table.table), _longest_place(lender.table)} - {None}) > 1:
        return table
    names = dict(zip(table.table.columns, lender.table.columns, strict=True))
    note = f"{shown}: took its columns to be those of {lender_shown}, in the same order"
    return _renamed(table, names, note)


def _numeric_places(table: Frame) -> list[bool]:
    return [
        holds_numbers(as_text(cells)) if is_text(cells.type) else is_numeric(cells.type)
        for cells in table.head(_COMPARED_ROWS).columns
    ]


def _longest_place(table: Frame) -> int | None:
    """Of the column whose texts are far longer than any other's, as a text's are beside a class."""
    sizes = [
        sum(len(cell or "") for cell in cells.to_pylist()) if is_text(cells.type) else 0
        for cells in table.head(_COMPARED_ROWS).columns
    ]
    return sizes.index(max(sizes)) if max(sizes) > 3 * sorted([0, *sizes])[-2] else None


def _renamed(table: T, names: dict[str, str], note: str) -> T:
    return replace(
        table,
        table=Frame({names.get(name, name): cells for name, cells in table.table.columns.items()}),
        untyped=frozenset(names.get(name, name) for name in table.untyped),
        unread=tuple(names.get(name, name) for name in table.unread),
        notes=(*table.notes, note),
        class_names={names.get(name, name): own for name, own in table.class_names.items()},
    )
