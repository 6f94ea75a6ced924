"""Numbers as people write them: with decimal commas, thousands marks, units or stray words."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Mask, valid
from splitgate.engine.batches import Batch, as_mask
from splitgate.engine.frame import Column
from splitgate.inputs.cells import (
    GROUPED_NUMBER,
    THOUSANDS_MARKS,
    any_match,
    as_text,
    first_misfit,
    holds_numbers,
    is_missing,
    is_text,
    matches,
    number_mask,
    plain,
    ungrouped,
)
from splitgate.inputs.input import Input

PADDED = r"^\s*[+-]?0\d{1,300}(\.\d*)?\s*$"
_TRUTH = r"(?i)^\s*(true|false)\s*$"
_PROSE = r"(\S+\s+){3}\S"
_NO_NUMBER = r"(?i)^\s*(nan)?\s*$"
_FEW_NOTES, _PROSE_ROWS = 3, 100
_GAPS = THOUSANDS_MARKS.replace(",", "")
_STRAY = r"\D*|(?i:#div/0!)"  # a missing value, or the title of a row of totals
_NUMBER_LIKE = rf"^([-+\d.,{_GAPS}eE\s]*|\s*({_STRAY})\s*)$"
_LARGE, _THOUSANDTHS = r"^\s*-?[1-9]\d{3,}(\.\d*)?\s*$", r"^\s*-?\d+\.\d\d\d*[1-9]\s*$"
_LOOKED_AT = 1000
_AMOUNT = r"[-+]?\d[\d.,]*"
_WITH_UNIT = rf"^\s*([-+]?\p{{Sc}} ?{_AMOUNT}|{_AMOUNT}(\p{{Zs}}?[%\p{{Sc}}]| \pL{{1,3}}))?\s*$"

# A number that is not plain: with a unit, or with marks or spaces between its digits.
AMOUNT = rf"{_WITH_UNIT}|^\s*-?\d{{1,3}}([ ,.{_GAPS}]\d\d\d)+([.,]\d+)?\s*$|^\s*-?\d+,\d+\s*$"


class Census(NamedTuple):
    """How many cells of a text column are of each sort."""

    numbers: int = 0
    missing: int = 0  # with a mark such as NA, and not empty
    words: int = 0  # the rest, of which the next two are parts
    amounts: int = 0  # with a unit, or with separators that could not be read
    prose: int = 0
    # Among the numbers:
    padded: int = 0  # with leading zeros
    grouped: int = 0  # with marks between thousands
    unusual: int = 0  # true and false, and those with other digits or signs than ASCII's

    @classmethod
    def of(cls, column: Column) -> Census:
        return column.ask(_count_each) or cls(*map(sum, zip(*column.each(_count), strict=True)))

    @classmethod
    def of_sorts(cls, usual: int, *others: int) -> Census:
        tidied, padded, grouped, truths, words, missing, amounts, prose = others
        numbers, unusual = usual + tidied + padded + grouped + truths, tidied + truths
        return cls(numbers, missing, words - missing, amounts, prose, padded, grouped, unusual)

    @property
    def is_numeric(self) -> bool:
        return self.numbers >= max(self.words, 1) and not self.is_prose

    @property
    def is_prose(self) -> bool:
        """Beside a few notes or totals. Near and contained checks need its words."""
        return self.prose > max(_FEW_NOTES, (self.numbers + self.words) / 10)


def _count(cells: pa.ChunkedArray) -> Census:
    cells = cells.drop_null()
    is_number = number_mask(cells)
    fitting = cells.filter(is_number)
    others = cells.filter(pc.invert(is_number)) if len(fitting) else cells
    numbers = len(fitting) - _sum(matches(fitting, _NO_NUMBER))
    if not len(others):
        return Census(numbers)
    is_wordy = len(others) > _LOOKED_AT > numbers
    if is_wordy and 2 * _sum(matches(others[:_PROSE_ROWS], _PROSE)) > _PROSE_ROWS:
        return Census(numbers, words=len(others), prose=len(others))  # which saves the passes
    return Census.of_sorts(numbers, *map(_sum, _sorts(others)))


def _count_each(batch: Batch) -> list[Census | None]:
    is_number = as_mask(number_mask(batch.values))
    is_other = valid(batch.values) & ~is_number
    numbers = batch.count(is_number & ~as_mask(matches(batch.values, _NO_NUMBER)))
    counts = []
    for sort in _sorts(batch.values.filter(is_other)):
        marked = is_other.copy()
        marked[is_other] = as_mask(sort)
        counts.append(batch.count(marked))
    censuses = (Census.of_sorts(*own) for own in np.array([numbers, *counts]).T.tolist())
    # Much prose is only estimated, and must be so here too.
    return [None if c.prose > _PROSE_ROWS // 2 else c for c in censuses]


def _sorts(others: pa.ChunkedArray) -> tuple[pa.ChunkedArray, ...]:
    """Which of the cells that are no plain number are of each sort, as `of_sorts` takes them."""
    others = _with_plain_digits(others)
    tidied = number_mask(others)
    padded, grouped, truths = (
        pc.and_not(matches(others, p), tidied) for p in (PADDED, f"^{GROUPED_NUMBER}$", _TRUTH)
    )
    words = pc.invert(reduce(pc.or_, (tidied, padded, grouped, truths)))
    found = is_missing(others), matches(others, AMOUNT), matches(others, _PROSE)
    return tidied, padded, grouped, truths, words, *(pc.and_(words, own) for own in found)


def _sum(mask: pa.ChunkedArray) -> int:
    return int(pc.sum(mask, min_count=0).as_py())


def _with_plain_digits(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A number may have full-width digits, a typographer's minus or an invisible character."""
    if pc.all(pc.ascii_is_printable(cells), min_count=0).as_py():
        return cells
    tidy = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), r"\p{Cf}", "")
    tidy = pc.utf8_trim_whitespace(pc.replace_substring(tidy, "\u2212", "-"))
    return pc.if_else(pc.or_(number_mask(tidy), matches(tidy, PADDED)), tidy, cells)


def split_numbers(
    cells: pa.ChunkedArray, *, padded: bool
) -> tuple[pa.ChunkedArray, pa.ChunkedArray | None]:
    """The numbers, plainly spelled, and the words if there are any. A missing cell is neither."""
    cells = pc.utf8_trim_whitespace(cells)
    is_number = pc.and_(number_mask(cells), pc.not_equal(cells, ""))
    if pc.all(is_number, min_count=0).as_py():
        return cells, None
    cells = ungrouped(_with_plain_digits(cells))
    for word, digit in (("true", "1"), ("false", "0")):
        cells = pc.if_else(pc.equal(pc.ascii_lower(cells), word), digit, cells)
    cells = pc.if_else(is_missing(cells), None, cells)
    is_number = pc.or_(number_mask(cells), matches(cells, PADDED)) if padded else number_mask(cells)
    words = pc.if_else(is_number, None, cells)
    return pc.if_else(is_number, cells, None), words if words.null_count < len(words) else None


class _Style(NamedTuple):
    thousands: str
    decimal: str

    def fits(self, column: Column) -> bool:
        whole = rf"0|[1-9]\d*|[1-9]\d?\d?([{self.thousands}{_GAPS}]\d\d\d)+"
        number = rf"-?({whole})([{self.decimal}]\d+)?([eE][+-]?\d+)?"
        pattern = rf"^\s*({number}|{_STRAY})?\s*$"
        return first_misfit(column, pattern) is None and _is_mostly_digits(column)


_POINT, _COMMA = _Style(",", "."), _Style(".", ",")


def read_separators(inputs: Sequence[Input], verbatim: Collection[str]) -> list[Input]:
    """A column is converted in all the inputs that need it or in none: else no row would match."""
    result = {found.name: found for found in inputs}
    marked = {found.name: _marked_columns(found) for found in inputs}
    commas = _with_decimal_commas(inputs, marked)
    names = {n for f in inputs for n in (_texts(f) if _has_semicolons(f) else marked[f.name])}
    for name in sorted(names.difference(verbatim)):
        holders = [found for found in inputs if name in found.table.columns]
        styles = {
            found.name: _style(found, name, holders)
            for found in holders
            if name in marked[found.name]
            # Beside decimal commas, 1.234 is over a thousand.
            or (found.name in commas and name in _texts(found) and _COMMA.fits(found.table[name]))
        }
        styles |= _shown_by_others(name, holders, styles)
        unconverted = (f.table[name] for f in holders if not styles.get(f.name))
        if any(is_text(c.type) and any_match(c, rf"\d[,{_GAPS}]\d") for c in unconverted):
            continue
        if _may_be_lists(name, holders, styles):
            continue
        for split, style in styles.items():
            if style:
                result[split] = _converted(result[split], name, style)
    return list(result.values())


def _may_be_lists(name: str, holders: Sequence[Input], styles: dict[str, _Style | None]) -> bool:
    """`7,101,250` stays as it is unless the column shows elsewhere that it holds numbers.

    It compares as a number all the same.
    """
    pattern = rf"^\s*([1-9]\d?\d?(,\d\d\d)*|0|{_STRAY})\s*$"
    return _COMMA not in styles.values() and all(
        name in _texts(found) and first_misfit(found.table[name], pattern) is None
        for found in holders
    )


def _has_semicolons(found: Input) -> bool:
    return any(how.get("delimiter") == ";" for how in found.read_as)


def _texts(found: Input) -> set[str]:
    return {name for name in found.untyped if is_text(found.table[name].type)}


def _marked_columns(found: Input) -> set[str]:
    return {name for name in _texts(found) if _is_marked(found.table[name])}


def _is_marked(column: Column) -> bool:
    """The first cells rule out most text, and a quick search the plain numbers."""
    if not column.siblings and not _is_mostly_digits(column):
        return False
    fits = column.search(_has_marks) is not None and first_misfit(column, _NUMBER_LIKE) is None
    return fits and _is_mostly_digits(column)


def _has_marks(cells: pa.ChunkedArray) -> pa.ChunkedArray | Mask:
    """Between digits. Plain numbers have no byte of a mark, which is far quicker to see."""
    data = (np.frombuffer(chunk.buffers()[2] or b"", np.int8) for chunk in plain(cells).chunks)
    if all(own.min(initial=127) > ord(",") for own in data):  # bytes beyond ASCII are negative
        return np.zeros(len(cells), bool)
    return matches(cells, rf"\d[,{_GAPS}]\d")


def _is_mostly_digits(column: Column) -> bool:
    first = next(column.chunks())[:_LOOKED_AT]
    first = first.filter(pc.invert(is_missing(first)))
    return 2 * len(first.filter(matches(first, rf"^[-+\d.,{_GAPS}eE\s]+$"))) >= len(first)


def _with_decimal_commas(inputs: Sequence[Input], marked: dict[str, set[str]]) -> set[str]:
    """The semicolon files that have them, and beside those, any that have no decimal point."""
    ours = list(filter(_has_semicolons, inputs))
    shown = {f.name for f in ours if any(_shows(_COMMA, f.table[n]) for n in marked[f.name])}
    return shown and shown | {
        found.name
        for found in ours
        if found.name not in shown
        and not any(
            _shows(_POINT, column) and not _COMMA.fits(column)
            for column in map(found.table.__getitem__, _texts(found))
        )
    }


def _shows(style: _Style, column: Column) -> bool:
    return style.fits(column) and any_match(column, f"[{style.decimal}]")


def _style(found: Input, name: str, holders: Sequence[Input]) -> _Style | None:
    if _has_semicolons(found):
        styles = [_COMMA, _POINT]
    else:
        # Here `1,5` may be a list, unless another input shows that the column holds numbers.
        others = (other.table[name] for other in holders if other is not found)
        is_numeric = any(
            holds_numbers(column) if is_text(column.type) else pa.types.is_floating(column.type)
            for column in others
        )
        styles = [_POINT, _COMMA] if is_numeric or any(map(_has_semicolons, holders)) else [_POINT]
    return next((style for style in styles if style.fits(found.table[name])), None)


def _shown_by_others(
    name: str, holders: Sequence[Input], styles: dict[str, _Style | None]
) -> dict[str, _Style]:
    """`1.234` and `1,234` fit both styles, and a wrong guess in one input would hide its rows."""
    marks = {f: mark for f in holders if name in _texts(f) and (mark := _unclear_mark(f, name))}
    if not marks:
        return {}
    others = [
        found.table[name].view(partial(_plain_numbers, styles.get(found.name) or _POINT))
        for found in holders
        if found not in marks and not pa.types.is_nested(found.table[name].type)
    ]
    is_large, is_fine = (any(any_match(c, sign) for c in others) for sign in (_LARGE, _THOUSANDTHS))
    if is_large == is_fine:  # no sign, so the input that is least in doubt leads
        lead = min(marks, key=lambda found: (marks[found] != ",", not _has_semicolons(found)))
        is_large = marks[lead] == (styles.get(lead.name) or _POINT).thousands
    return {f.name: _POINT if (mark == ",") == is_large else _COMMA for f, mark in marks.items()}


def _unclear_mark(found: Input, name: str) -> str | None:
    """The one mark in a column, if it always has three digits after it."""
    for mark in ",." if _has_semicolons(found) else ",":
        number = rf"-?(\d{{1,3}}|[1-9]\d?\d?[{mark}]\d\d\d)"
        fits = first_misfit(found.table[name], rf"^\s*({number}|{_STRAY})?\s*$") is None
        if fits and any_match(found.table[name], f"[{mark}]"):
            return mark
    return None


def _converted(found: Input, name: str, style: _Style) -> Input:
    column, readings = found.table[name], []
    if style is _COMMA and any_match(column, ","):
        readings.append(f"the commas in column '{name}' as decimal points")
    if any_match(column, f"[{style.thousands}{_GAPS}]"):
        example = f"1{style.thousands}234"
        readings.append(f"column '{name}' as having marks between thousands, so {example} is 1234")
    if not readings:
        return found
    table = found.table.with_column(name, column.view(partial(_plain_numbers, style)))
    notes = (f"{found.origin}: read {reading}" for reading in readings)
    return replace(found, table=table, notes=(*found.notes, *notes))


def _plain_numbers(style: _Style, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = as_text(cells)
    bare = pc.replace_substring_regex(cells, f"[{style.thousands}{_GAPS}]", "")
    return pc.if_else(matches(cells, r"\d"), pc.replace_substring(bare, ",", "."), cells)


def has_units(column: Column) -> bool:
    """Whether every value is like `$5`, `5%` or `5 kg`."""
    if not is_text(column.type) or first_misfit(column, _WITH_UNIT) is not None:
        return False
    return any_match(column, r"\d")
