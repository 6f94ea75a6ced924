"""How a key or group column spells its dates and numbers.

A new spelling would give every old value a new digest. So it is the sign that the published rows
must be read back, and reconciled with the new ones or refused.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from splitgate._errors import InputError
from splitgate.engine._column import Column
from splitgate.engine._frame import Frame
from splitgate.keys._dates import DATE, TWO_WAYS, date_spellings, proven_order
from splitgate.keys._digests import Tie
from splitgate.keys._rows import Rows
from splitgate.keys._rules import ColumnRule, Kind
from splitgate.tables._cells import MISSING_MARKS, any_match, as_text, is_text, matches, plain
from splitgate.tables._input import Input
from splitgate.tables._separators import has_units

Ways = dict[str, tuple[str, ...]]  # by aspect; one that the cells do not show is absent

_LOOKED_AT = 1000
_NUMBER_LIKE = r"^\s*[-+]?[\d.,'’\x{a0}\x{202f}]+\s*$"
_SEPARATED = r"^\s*[-+]?[\d.]+([,'’\x{a0}\x{202f}][\d.]+)+\s*$"
_SEPARATORS = {"commas": ",", "apostrophes": "['’]", "spaces": r"\d[\x{a0}\x{202f}]\d"}
_MARKS = [mark for mark in MISSING_MARKS if mark not in ("", "nan")]  # NaN is digested as a blank
_ENDING = (
    r"(?i):\d\d(?P<fraction>[.,]\d+|)(?: ?[ap]m)? ?(?P<zone>z|utc|gmt|[a-z]{2,3}t|[+-][\d:]+|)\s*$"
)
_TWO_NAMES = {
    "days": ("dates with no leading zeros", "dates with leading zeros"),
    "hours": ("hours with no leading zero", "hours with a leading zero"),
    "months": ("short names of months", "whole names of months"),
}
_ORDERS = {"dmy": "dates with the day first", "mdy": "dates with the month first"}


@dataclass(frozen=True)
class Spelling:
    ways: Ways = field(default_factory=dict)
    fewest_digits: int | None = None  # of a whole number other than 0
    padded_to: int = 0  # the most digits of one that has a leading zero

    def change_to(self, now: Spelling) -> tuple[str, str] | None:
        """What the column held and what it holds, if a value may be spelled anew."""
        for aspect, ways in now.ways.items():
            if {*ways}.isdisjoint(before := self.ways.get(aspect, ways)):
                return " and ".join(before), " and ".join(ways)
        if self.fewest_digits and now.fewest_digits:
            stripped = self.padded_to > max(now.padded_to, now.fewest_digits)
            padded = now.padded_to > max(self.padded_to, self.fewest_digits)
            if stripped or (padded and now.fewest_digits > self.fewest_digits):
                return self._padding, now._padding
        return None

    @property
    def _padding(self) -> str:
        if self.padded_to:
            return f"numbers padded with zeros to {self.padded_to} digits"
        return "numbers with no leading zeros"

    def as_seen_by(self, rule: ColumnRule) -> Spelling:
        """Without the aspects that this rule sees through."""
        if rule.kind == "number":
            ways = {aspect: ways for aspect, ways in self.ways.items() if aspect != "missing"}
            return Spelling(ways) if rule.lost_zeros else replace(self, ways=ways)
        return self if rule.kind == "text" else Spelling()

    def followed_by(self, now: Spelling) -> Spelling:
        fewest = min(filter(None, (self.fewest_digits, now.fewest_digits)), default=None)
        return Spelling(self.ways | now.ways, fewest, max(self.padded_to, now.padded_to))


Spellings = Mapping[str, Spelling]  # by column


def spellings_of(splits: Sequence[Rows], ties: Sequence[Tie]) -> dict[str, Spelling]:
    return {
        # Beside other columns, a missing value is part of a key.
        rule.name: _spelling(
            [rows.cells[rule.name] for rows in splits], rule.kind, len(tie.rules) > 1
        )
        for tie in reversed(ties)
        if tie.fact != "id"
        for rule in tie.rules
    }


def respelled(before: Spellings, now: Spellings) -> Iterator[str]:
    for name, spelling in now.items():
        if change := before.get(name, spelling).change_to(spelling):
            yield f"the column '{name}' held {change[0]}, and now holds {change[1]}"


def carried_on(before: Spellings, now: Spellings) -> dict[str, Spelling]:
    return {name: before.get(name, own).followed_by(own) for name, own in now.items()}


def _spelling(columns: Sequence[Column], kind: Kind, missing_counts: bool) -> Spelling:
    if kind == "nested":
        items = {item for column in columns for item in _items(column.type)}
        return Spelling({"items": tuple(sorted(items))} if items else {})
    if kind == "number" and not any(is_text(column.type) for column in columns):
        return _of_numbers(columns, {"form": ("plain numbers",)}, missing_counts)
    if kind not in ("text", "number"):
        return Spelling()
    texts = Column.joined([column.view(as_text) for column in columns])
    if shapes := date_spellings(texts):
        return Spelling(_of_dates(texts, shapes))
    first = texts.head(_LOOKED_AT).drop_null()
    first = first.filter(pc.invert(pc.is_in(_folded(first), pa.array(_MARKS, first.type))))
    if 2 * len(first.filter(matches(first, _NUMBER_LIKE))) > len(first):
        ways: Ways = {"form": ("plain numbers",)}
        if any_match(texts, _SEPARATED):
            used = (f"{name} in numbers" for name, s in _SEPARATORS.items() if any_match(texts, s))
            ways = {"form": ("numbers with separators",), "separators": tuple(used)}
        return _of_numbers([texts], {k: v for k, v in ways.items() if v}, missing_counts)
    return Spelling({"form": ("numbers with a unit",)} if has_units(texts) else {})


def _items(stored: pa.DataType) -> Iterator[str]:
    if pa.types.is_dictionary(stored):
        yield from _items(stored.value_type)
    elif pa.types.is_nested(stored):
        for number in range(stored.num_fields):
            yield from _items(stored.field(number).type)
    elif not pa.types.is_null(stored):
        yield "items of text" if is_text(stored) else "items that are not text"


def _of_dates(texts: Column, shapes: set[str]) -> Ways:
    # What follows a time may be a word of any script, and cells are private.
    shapes = {re.sub(r"[^\x00-\x7f年月日]+", "a", shape) for shape in shapes}
    ways: Ways = {"form": ("dates like " + " and ".join(sorted(shapes)),)}
    for (aspect, names), patterns in zip(_TWO_NAMES.items(), TWO_WAYS, strict=True):
        ways[aspect] = tuple(n for n, p in zip(names, patterns, strict=True) if any_match(texts, p))
    with suppress(InputError):  # both orders, so neither
        if proof := proven_order("dates", [Input("", "", Frame({"dates": texts}))]):
            ways["order"] = (_ORDERS[proof[0]],)
    ways["ending"] = tuple(sorted(set().union(*texts.each(_endings))))
    return {aspect: found for aspect, found in ways.items() if found}


def _endings(texts: pa.ChunkedArray) -> set[str]:
    found = pc.extract_regex(texts.filter(matches(texts, DATE)), _ENDING).drop_null()
    fraction, zone = found.flatten()
    pairs = pa.table({"length": pc.binary_length(fraction), "zone": pc.utf8_upper(zone)})
    return {
        f"times with {max(pair['length'] - 1, 0)} decimals in {pair['zone'] or 'no zone'}"
        for pair in pairs.group_by(["length", "zone"]).aggregate([]).to_pylist()
    }


def _of_numbers(columns: Sequence[Column], ways: Ways, missing_counts: bool) -> Spelling:
    fewest, padded, missing = [], [0], set[str]()
    for digits, zeros, marks in (found for column in columns for found in column.each(_survey)):
        fewest.append(digits)
        padded.append(zeros)
        missing |= marks
    if missing and missing_counts:
        ways = ways | {"missing": tuple(f"{mark} for missing numbers" for mark in sorted(missing))}
    return Spelling(ways, min(filter(None, fewest), default=None), max(padded))


def _survey(cells: pa.ChunkedArray) -> tuple[int, int, set[str]]:
    """The fewest digits or 0, the most after a leading zero or 0, and the missing values."""
    cells = plain(cells)
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        cells = pc.cast(cells, pa.float64(), safe=False)
        lowest = pc.min(cells.filter(pc.greater_equal(cells, 1))).as_py() or math.inf
        has_blanks = pc.any(pc.is_null(cells, nan_is_null=True)).as_py()
        digits = len(str(int(lowest))) if math.isfinite(lowest) else 0
        return digits, 0, {"blanks"} if has_blanks else set()
    texts = _folded(as_text(cells))
    fewest, padded = (
        most(pc.binary_length(texts.filter(matches(texts, pattern)))).as_py() or 0
        for most, pattern in ((pc.min, r"^0*[1-9]\d*$"), (pc.max, r"^0+[1-9]\d*$"))
    )
    marks = pc.unique(texts.filter(pc.is_in(texts, pa.array([*_MARKS, "nan", None], texts.type))))
    return fewest, padded, {f"'{m}'" if m in _MARKS else "blanks" for m in marks.to_pylist()}


def _folded(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.ascii_lower(pc.utf8_trim_whitespace(texts))
