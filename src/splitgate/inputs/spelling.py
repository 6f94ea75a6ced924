"""Give a column one name in all the files of a run, however each of them spells it."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import pyarrow as pa

from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs.cells import MISSING_MARKS, as_text, holds_numbers, is_numeric, is_text
from splitgate.inputs.input import Input, Parsed

T = TypeVar("T", Input, Parsed)

_COMPARED_ROWS = 100
_NUMBER = re.compile(r"\s*[-+]?[0-9.,]+([eE][-+]?[0-9]+)?\s*")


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
        for table, origin in zip(result[1:], shown[1:], strict=True):
            _require_like_places(table.table, origin, result[0].table, shown[0], wanted)
        return result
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


def _require_like_places(
    table: Frame, shown: str, first: Frame, first_shown: str, wanted: Sequence[str]
) -> None:
    """With no header anywhere, columns pair by position, which a moved or missing one upsets."""
    narrow, wide = sorted((_Layout.of(table), _Layout.of(first)), key=lambda one: len(one.numeric))
    spare = len(wide.numeric) - len(narrow.numeric)
    fix = "add a header line to each"
    if narrow.fits(wide, 0, misfits=0 if spare else 1):  # test's labels may be placeholders
        last_is_named = any(
            name.isdecimal() and int(name) >= len(narrow.numeric) for name in wanted
        )
        if last_is_named or not any(narrow.fits(wide, n + 1, misfits=0) for n in range(spare)):
            return
        fix += f", or if only the label is missing, name it: --label {len(wide.numeric) - 1}"
    raise InputError(
        f"{shown}: its {len(table.columns)} column(s) may not be in the places that they have "
        f"among the {len(first.columns)} of {first_shown}, and no header tells; {fix}"
    )


class _Layout(NamedTuple):
    numeric: list[bool | None]  # None for a column with no values
    longest: int | None

    @classmethod
    def of(cls, table: Frame) -> _Layout:
        head = table.head(_COMPARED_ROWS).columns
        return cls(list(map(_is_mostly_numbers, head)), _longest_place(table))

    def fits(self, other: _Layout, shift: int, *, misfits: int) -> bool:
        """Whether these columns could be those of `other` from `shift` on."""
        pairs = zip(self.numeric, other.numeric[shift:], strict=False)
        if sum({*pair} == {True, False} for pair in pairs) > misfits:
            return False
        if self.longest is None or other.longest is None:
            return True
        return self.longest + shift == other.longest or self.numeric[self.longest] is not False


def _is_mostly_numbers(cells: pa.ChunkedArray) -> bool | None:
    if not is_text(cells.type):
        return is_numeric(cells.type)
    texts = [
        text for text in cells.to_pylist() if (text or "").strip().lower() not in MISSING_MARKS
    ]
    return 2 * sum(bool(_NUMBER.fullmatch(text)) for text in texts) >= len(texts) if texts else None


def _borrow(table: T, shown: str, lender: T, lender_shown: str) -> T:
    """A file with no header takes another's names, if numbers and texts are in like places."""
    if not table.headerless or lender.unread or lender.doubtful_names:
        return table
    if _numeric_places(table.table) != _numeric_places(lender.table):
        return table
    if len({_longest_place(table.table), _longest_place(lender.table)} - {None}) > 1:
        return table
    if _have_changed_places(table.table, lender.table):
        return table
    names = dict(zip(table.table.columns, lender.table.columns, strict=True))
    note = f"{shown}: took its columns to be those of {lender_shown}, in the same order"
    return _renamed(table, names, note)


def _have_changed_places(table: Frame, other: Frame) -> bool:
    """Whether a column's texts are those of another column of `other`, and not of its own."""
    ours, theirs = (
        [
            {text for text in cells.to_pylist() if text and not _NUMBER.fullmatch(text)}
            if is_text(cells.type)
            else set()
            for cells in frame.head(_COMPARED_ROWS).columns
        ]
        for frame in (table, other)
    )
    return any(
        texts.isdisjoint(own) and any(10 * len(texts & others) > len(texts) for others in theirs)
        for texts, own in zip(ours, theirs, strict=True)
        if texts
    )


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
