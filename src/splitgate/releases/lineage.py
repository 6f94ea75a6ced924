"""Lineage: the releases across which no row changed sides, and the changes that would end one."""

from __future__ import annotations

import datetime as dt
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.frame import Column, Frame
from splitgate.errors import InputError
from splitgate.inputs.cells import (
    MISSING_MARKS,
    any_match,
    as_text,
    is_text,
    leaf_types,
    matches,
    plain,
)
from splitgate.inputs.dates import DATE, TWO_WAYS, date_spellings, proven_order
from splitgate.inputs.derived import source_of, with_source
from splitgate.inputs.input import Input
from splitgate.inputs.numerals import has_units
from splitgate.keys.digests import DIGEST_ENCODING, Tie
from splitgate.keys.rows import KEY, Rows, group_tie
from splitgate.keys.rules import REVISION, ColumnRule, Kind
from splitgate.keys.times import TimeRule
from splitgate.policy import DEFAULT_STEPS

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
    """How a key or group column spells its dates and numbers.

    A new spelling would give every old value a new digest. So it is the sign that the published
    rows must be read back, and reconciled with the new ones or refused.
    """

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
        """The spelling without the aspects that this rule sees through."""
        if rule.kind == "number":
            ways = {aspect: ways for aspect, ways in self.ways.items() if aspect != "missing"}
            return Spelling(ways) if rule.lost_zeros else replace(self, ways=ways)
        return self if rule.kind in ("text", "identifier") else Spelling()

    def followed_by(self, now: Spelling) -> Spelling:
        fewest = min(filter(None, (self.fewest_digits, now.fewest_digits)), default=None)
        return Spelling(self.ways | now.ways, fewest, max(self.padded_to, now.padded_to))


Spellings = Mapping[str, Spelling]  # by column


def spellings_of(splits: Sequence[Rows], ties: Sequence[Tie]) -> dict[str, Spelling]:
    return spellings_in([rows.cells for rows in splits], ties)


def spellings_in(tables: Sequence[Frame], ties: Sequence[Tie]) -> dict[str, Spelling]:
    return {
        # Beside other columns, a missing value is part of a key.
        rule.name: _spelling([table[rule.name] for table in tables], rule.kind, len(tie.rules) > 1)
        for tie in reversed(ties)
        if tie.attribute != "id"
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
    is_text_group = kind == "identifier" and all(is_text(c.view(plain).type) for c in columns)
    if kind not in ("text", "number") and not is_text_group:
        return Spelling()
    texts = Column.joined([column.view(as_text) for column in columns])
    if shapes := date_spellings(texts):
        return Spelling(_of_dates(texts, shapes))
    if is_text_group:  # whose rule sees through the spellings of a number
        return Spelling()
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
    for leaf in leaf_types(stored):
        yield "items of text" if is_text(leaf) else "items that are not text"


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


@dataclass(frozen=True)
class ColumnChanges:
    """`lineage` in a spec: what became of published columns, where their values cannot show it."""

    renamed: dict[str, str] = field(default_factory=dict, hash=False)  # from the published name
    dropped: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for old, new in self.renamed.items():
            if old in self.dropped:
                raise InputError(f"dropped: '{old}' is under `renamed` too; choose one")
            if [*self.renamed.values()].count(new) > 1:
                raise InputError(f"renamed: two columns cannot both be '{new}' now")

    def since(self, earlier: ColumnChanges, unused: Collection[str]) -> ColumnChanges:
        """The entries that have not been acted on, or a swap would be made at every release.

        One for a column that has just become `unused` always counts.
        """
        pairs = self.renamed.items()
        return ColumnChanges(
            {old: new for old, new in pairs if old in unused or earlier.renamed.get(old) != new},
            tuple(old for old in self.dropped if old in unused or old not in earlier.dropped),
        )


@dataclass(frozen=True)
class Rename:
    until: int  # the last version that had the old name
    was: str | None  # None: what that version has under this name is another column
    now: str


@dataclass(frozen=True)
class Lineage:
    first_version: int | None = None  # None until it is published
    new_lineage: bool = False  # this release was told to forget the earlier ones
    test_is_carved: bool = False
    cuts: dict[str, float] = field(default_factory=dict)  # where each split starts in time
    digest_encoding: str = DIGEST_ENCODING
    newest_unicode: str = field(default_factory=lambda: unicodedata.unidata_version)
    unassigned_in: str | None = None  # the oldest Unicode that lacked a code point of some key
    spellings: dict[str, Spelling] = field(default_factory=dict)  # by column
    renames: tuple[Rename, ...] = ()
    stale_texts: int = 0  # the last version whose canonical texts are not the key function's
    history: dict[str, str] = field(default_factory=dict)  # each ledger's folder, by its attribute
    origin: str | None = None  # the fingerprint of its first release
    former: tuple[Tie, ...] = ()  # rules that made digests whose rows can no longer be read
    rolled: float | None = None  # the end of the last window, if the cuts roll

    def name_in(self, version: int, name: str, later: int | None = None) -> str | None:
        """What a version called the column that the latest, or a `later` one, calls `name`.

        None if the version cannot have it, though it may have another column of that name.
        """
        old: str | None = source_of(name)
        steps = {r.until for r in self.renames if version <= r.until < (later or r.until + 1)}
        for until in sorted(steps, reverse=True):
            step = {r.now: r.was for r in self.renames if r.until == until}
            old = old and step.get(old, None if old in step.values() else old)
        return old and with_source(name, old)

    def seen_here(self, *, unassigned: bool) -> Lineage:
        """Record this Python's Unicode version, and whether it lacks a code point of some key."""
        here = unicodedata.unidata_version
        lacking = [*filter(None, [self.unassigned_in]), *([here] if unassigned else [])]
        return replace(
            self,
            newest_unicode=max(self.newest_unicode, here, key=_numbers),
            unassigned_in=min(lacking, key=_numbers, default=None),
        )

    @property
    def unicode_change(self) -> str | None:
        """Why two of the Unicode versions in use may have normalized a key differently."""
        if self.unassigned_in in (None, self.newest_unicode):
            return None
        return (
            f"keys hold code points that Unicode {self.unassigned_in} had not assigned, and "
            f"Unicode {self.newest_unicode} may normalize them differently"
        )


def moment(cut: float, rule: TimeRule) -> str:
    """A cut as a spec would give it."""
    if not rule.dates:
        return repr(cut).removesuffix(".0")
    try:
        return (dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(microseconds=cut)).isoformat()
    except OverflowError:
        return f"{cut:.0f} microseconds from 1970"


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def renamed(tie: Tie, names: Mapping[str, str]) -> Tie:
    rules = tuple(replace(rule, name=names[rule.name]) for rule in tie.rules)
    attribute = tie.attribute if tie.attribute in (KEY, "id") else group_tie(rules[0].name)
    return replace(tie, attribute=attribute, rules=rules)


def is_renormalized(then: Tie, now: Tie) -> bool:
    """Whether the spec has other steps, as opposed to an upgrade having added to the default."""
    added = {*now.steps} - {*then.steps}
    upgraded = then.rules[0].revision < REVISION and now.steps == DEFAULT_STEPS
    return now.attribute == KEY and bool({*then.steps} - {*now.steps} or (added and not upgraded))


def retypings(then: Tie, now: Tie) -> Iterator[str]:
    """How the columns' types keep the digests of one from equalling those of the other."""
    earlier, upgraded = {rule.name: rule for rule in then.rules}, is_upgraded(then, now)
    for rule in now.rules:
        old, column = (
            earlier[rule.name],
            f"the {'group' if now.column else 'key'} column '{rule.name}'",
        )
        if upgraded and (now.column or {old.kind, rule.kind} == {"text", "number"}):
            continue  # the same cells have another kind under today's rules
        if old.kind != rule.kind:
            yield f"{column} compared as {old.kind} and now as {rule.kind}"
        elif {old.date_order, rule.date_order} == {"dmy", "mdy"}:
            yield f"the day and the month have changed places in {column}"
        elif old.float_bits != rule.float_bits:
            yield f"{column} compared at {old.float_bits} bits and now at {rule.float_bits}"
        elif _readings(old) != _readings(rule):
            yield f"leading zeros, lists or missing values are read another way in {column}"


def _readings(rule: ColumnRule) -> tuple[bool, ...]:
    return rule.lost_zeros, rule.lists, rule.marks_are_null


def is_upgraded(then: Tie, now: Tie) -> bool:
    return (then.steps, then.rules[0].revision) != (now.steps, now.rules[0].revision)
