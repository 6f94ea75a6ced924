"""The check for a copy whose numbers or times were rounded when it was saved.

Two roundings of one value need not round to each other, so no hash can find these. The join pairs
blocks of rows whose other cells are equal, and splits the blocks one number at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.pairs import pairs_sharing
from splitgate.checks.protocol import Checker, Control, Kind, Links, Matches, RowPairs, plant
from splitgate.engine.arrays import Indices, Mask, as_arrow, one_array, positions, valid
from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import first_equal
from splitgate.keys.comparison import Comparison
from splitgate.keys.encoding import TRIM, Steps, hollow_cells
from splitgate.keys.fingerprints import cell_numbers, fingerprint_rows
from splitgate.keys.parts import numbers_apart
from splitgate.keys.precision import Grid, needs_search
from splitgate.keys.rows import KEY, Rows
from splitgate.keys.rules import REVISION, ColumnRule

_REST = "rest"
_MANY_COLUMNS = 20
_NEIGHBOURS = np.arange(-3, 3)  # one narrow float has several spellings


class _Side(NamedTuple):
    """Every row of a block matches every row of that block on the other side, so far."""

    rows: Indices
    blocks: Indices

    def where(self, kept: Mask) -> _Side:
        return _Side(self.rows[kept], self.blocks[kept])


@dataclass(frozen=True)
class RoundedValues(Checker):
    attribute: str = KEY
    rules: tuple[ColumnRule, ...] = ()  # of the columns that the attribute is made from

    @property
    def _rules(self) -> list[ColumnRule]:
        return [rule for rule in self.rules if rule.grids]

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        ours, theirs = self._join(earlier, later)
        leaking, partners = np.zeros(len(earlier), bool), np.full(len(later), len(earlier))
        leaking[ours.rows] = True
        np.minimum.at(partners, theirs.rows - len(earlier), _firsts(ours)[theirs.blocks])
        matched = positions(partners < len(earlier))
        own, other = map(self.count_comparable, (earlier, later))
        return Matches(matched, partners[matched].astype(np.int32), leaking, (own, other))

    def count_comparable(self, rows: Rows) -> int:
        return len(rows) - rows.attributes[self.attribute].null_count

    def matching_pairs(self, earlier: Rows, later: Rows) -> Iterator[RowPairs]:
        ours, theirs = self._join(earlier, later)
        return pairs_sharing(ours, (theirs.rows - len(earlier), theirs.blocks))

    def links(self, rows: Rows) -> Links:
        ours, theirs = self._join(rows)
        starts = np.concatenate([_firsts(ours)[theirs.blocks], _firsts(theirs)[ours.blocks]])
        ends = np.concatenate([theirs.rows, ours.rows])
        if self.attribute == KEY:  # equal keys have links of their own
            keys = rows.codes(KEY)
            starts, ends = keys[starts], keys[ends]
        pairs = np.unique(np.sort([starts, ends], axis=0), axis=1)
        return Links.of(self.column or self.kind, *pairs[:, pairs[0] != pairs[1]])

    def _join(self, *splits: Rows) -> tuple[_Side, _Side]:
        """Join two splits, whose rows are numbered end to end, or one split with itself."""
        key, steps = self.rules, self.comparison.policy.normalize if self.attribute == KEY else TRIM
        names = [rule.name for rule in key]
        parts = Frame.joined(
            [rows.cells.select(names).map(partial(_take_apart, key, steps)) for rows in splits]
        )
        blocks = first_equal(parts[_REST])
        rows = positions(
            np.concatenate([own.attributes[self.attribute].gather(valid, bool) for own in splits])
        )
        everything = _Side(rows, blocks[rows])
        sides = everything, everything
        if len(splits) > 1:
            sides = (
                everything.where(rows < len(splits[0])),
                everything.where(rows >= len(splits[0])),
            )
        for place, rule in enumerate(self._rules):
            sides = _paired(*sides)
            if len(sides[0].rows):
                sides = _split_by_column(sides, parts[str(place)], rule.grids)
        return _paired(*sides)

    def controls(self, rows: Rows) -> Iterator[Control]:
        for rule in self._rules:
            is_time = rule.grids[0].unit == "microseconds"
            fine = np.array([1_700_000_081_234_567.0 if is_time else np.pi])
            coarse = [rule.grids[0].nearest(value)[0] for value in (fine, fine * 3)]
            planted = (_as_cells(rule, values) for values in (fine, coarse))
            own = self
            if len(self._rules) > _MANY_COLUMNS:  # else the work would be their square
                own = replace(self, comparison=replace(self.comparison, key=(rule,)), rules=(rule,))
            earlier, later = (plant(own.comparison, {rule.name: cells}) for cells in planted)
            yield Control("a rounded copy, and another number", earlier, later, (0,), own)


class RoundedParts(RoundedValues):
    """Under `policy.match`, a rounded number may also stand in another place of the key."""

    def _join(self, *splits: Rows) -> tuple[_Side, _Side]:
        in_place = super()._join(*splits)
        grids = {g: None for rule in self.rules for g in rule.grids if g.unit != "microseconds"}
        owners, entries = zip(*map(self._entries, splits), strict=True)
        if not grids or not all(map(len, owners)):
            return in_place
        rules = (
            ColumnRule("rest", "bytes", empty_is_null=False),
            ColumnRule("numbers", "nested", False, revision=REVISION, grids=tuple(grids)),
        )
        moved = RoundedValues(self.comparison, self.kind, self.action, rules=rules)._join(*entries)
        rows = np.concatenate([owners[0], *(own + len(splits[0]) for own in owners[1:])])
        first = max(side.blocks.max(initial=-1) for side in in_place) + 1
        ours, theirs = (
            _Side(np.append(old.rows, rows[new.rows]), np.append(old.blocks, new.blocks + first))
            for old, new in zip(in_place, moved, strict=True)
        )
        return ours, theirs

    def _entries(self, rows: Rows) -> tuple[Indices, Rows]:
        cells = rows.cells.select(rule.name for rule in self.rules)
        pieces = list(cells.each(partial(numbers_apart, self.rules, self.comparison.policy)))
        owners = [own + start for (own, _), start in zip(pieces, cells.any.starts, strict=False)]
        entries = Frame.of(pa.concat_tables([table for _, table in pieces]))
        return np.concatenate(owners), Rows(rows.name, entries, Frame({KEY: entries["rest"]}))


def _as_cells(rule: ColumnRule, values: Any) -> Any:
    if rule.kind in ("time", "zoned time"):
        return pa.array(list(map(int, values)), pa.timestamp("us"))
    return [[value] for value in values] if rule.kind == "nested" else list(values)


def _take_apart(key: tuple[ColumnRule, ...], steps: Steps, table: pa.Table) -> pa.Table:
    """A fingerprint of what must be equal, and for each rounded column, each row's numbers."""
    rest, rules, numbers = {}, [], dict[str, pa.Array]()
    for rule in key:
        rest[rule.name] = table[rule.name]
        if rule.grids:
            wide = replace(rule, float_bits=64)
            if rule.kind == "nested":
                hollow, values, sizes = hollow_cells(table[rule.name], wide, steps)
                lost = np.zeros(len(values))
            else:
                hollow, values, lost = cell_numbers(table[rule.name], wide, steps)
                sizes = np.ones(len(table), np.int64)
            pairs = pa.StructArray.from_arrays([values, lost], ["value", "lost"])
            ends = as_arrow(np.concatenate([[0], np.cumsum(sizes)]))
            numbers[str(len(numbers))] = pa.LargeListArray.from_arrays(ends, pairs)
            rest[rule.name], rule = hollow, ColumnRule(rule.name, "bytes", empty_is_null=False)
        rules.append(rule)
    return pa.table({_REST: fingerprint_rows(pa.table(rest), rules, steps), **numbers})


def _split_by_column(
    sides: tuple[_Side, _Side], column: Column, grids: tuple[Grid, ...]
) -> tuple[_Side, _Side]:
    """The rows of a block have equally many numbers, since the rest of their cells is equal."""
    alive = np.zeros(len(column), bool)
    alive[sides[0].rows] = alive[sides[1].rows] = True
    lists = one_array(column.filter(alive).load())
    values, lost = (np.asarray(field) for field in lists.flatten().flatten())
    sizes, starts = np.zeros((2, len(column)), np.int64)
    sizes[alive] = pc.list_value_length(lists)
    starts[alive] = np.cumsum(sizes[alive]) - sizes[alive]
    for place in range(sizes.max()):
        rows = np.concatenate([side.rows for side in sides])
        if not (has := sizes[rows] > place).any():
            break
        at = np.where(has, starts[rows] + place, 0)
        distinct, codes = np.unique(
            np.where(has, values[at] + 1j * lost[at], 0), return_inverse=True
        )
        own, other = np.split(codes, [len(sides[0].rows)])
        sides = _paired(*_split(sides, own, other, _coarser(distinct, grids), len(distinct)))
    return sides


@np.errstate(all="ignore")
def _coarser(distinct: Any, grids: tuple[Grid, ...]) -> tuple[Indices, Indices]:
    """Pairs of a value and a coarser one that may be a rounding of the same number.

    The values are in order. Their imaginary part tells apart those that are one float.
    """
    values, is_whole = distinct.real, distinct.imag == 0
    low, high = values.copy(), values.copy()
    members = [positions(grid.holds(values) & is_whole) for grid in grids]
    for grid, on in zip(grids, members, strict=True):
        starts, ends = grid.spans(values[on])
        low[on], high[on] = np.fmin(low[on], starts), np.fmax(high[on], ends)
    widths, slack = high - low, 2 * np.spacing(np.abs(values))
    is_time, found = grids[0].unit == "microseconds", [np.empty(0, np.int64)]
    for on in filter(len, members):
        places = np.searchsorted(values[on], values)
        for offset in _NEIGHBOURS:
            other = on[np.clip(places + offset, 0, len(on) - 1)]
            shared = np.minimum(high, high[other]) - np.maximum(low, low[other])
            if is_time:
                is_late_enough = values - low[other] + distinct.imag / 1000 >= 0
                meet = is_late_enough & (values <= high[other]) & (widths < widths[other])
            else:
                # Neighbours on a grid only touch, but an exact value may lie just where they do.
                meet = np.where(
                    widths > 2 * slack, shared > slack + widths / 1000, shared >= -slack
                )
            fine = positions(meet)
            other = other[fine]
            rank, theirs = (widths[at] + is_whole[at] * slack[at] for at in (fine, other))
            is_finer = (rank < theirs) | ((rank == theirs) & (fine < other))
            found.append(fine[is_finer].astype(np.int64) * len(values) + other[is_finer])
    fine, coarse = np.divmod(np.unique(np.concatenate(found)), len(values))
    return fine, coarse


def _split(
    sides: tuple[_Side, _Side],
    own: Indices,
    other: Indices,
    pairs: tuple[Indices, Indices],
    count: int,
) -> tuple[_Side, _Side]:
    """A value leads two new blocks: its rows against its own and the finer values' on the other
    side, and the finer values' rows against its own. So each pair of rows stays in one block."""
    (ours, our_leads), (theirs, their_leads) = (_expand(codes, *pairs) for codes in (own, other))
    whole = [np.arange(len(side.rows)) for side in sides]
    plans = (
        [(whole[0], 2 * own), (ours, 2 * our_leads + 1)],
        [(whole[1], 2 * other), (whole[1], 2 * other + 1), (theirs, 2 * their_leads)],
    )
    rows, keys = [], []
    for side, plan in zip(sides, plans, strict=True):
        entries, leads = map(np.concatenate, zip(*plan, strict=True))
        rows.append(side.rows[entries])
        keys.append(side.blocks[entries].astype(np.int64) * (2 * count) + leads)
    blocks = np.split(np.unique(np.concatenate(keys), return_inverse=True)[1], [len(rows[0])])
    return _Side(rows[0], blocks[0]), _Side(rows[1], blocks[1])


def _expand(codes: Indices, fine: Indices, coarse: Indices) -> tuple[Indices, Indices]:
    """Each entry once for each value that is coarser than its own, and that value."""
    starts = np.searchsorted(fine, codes)
    sizes = np.searchsorted(fine, codes, "right") - starts
    entries = np.repeat(np.arange(len(codes)), sizes)
    return entries, coarse[np.arange(len(entries)) + (starts - np.cumsum(sizes) + sizes)[entries]]


def _paired(ours: _Side, theirs: _Side) -> tuple[_Side, _Side]:
    """The blocks without those that one side lacks, or that only pair a row with itself."""
    count = max(side.blocks.max(initial=-1) for side in (ours, theirs)) + 1
    own, other = (np.bincount(side.blocks, minlength=count) for side in (ours, theirs))
    is_lone = (own == 1) & (other == 1) & (_firsts(ours, count) == _firsts(theirs, count))
    kept = (own > 0) & (other > 0) & ~is_lone
    return ours.where(kept[ours.blocks]), theirs.where(kept[theirs.blocks])


def _firsts(side: _Side, count: int = 0) -> Indices:
    """The lowest row of each block."""
    firsts = np.full(count or side.blocks.max(initial=-1) + 1, np.iinfo(np.int32).max, np.int32)
    np.minimum.at(firsts, side.blocks, side.rows.astype(np.int32))
    return firsts


def _checkers(comparison: Comparison) -> Iterator[Checker]:
    if any(needs_search(rule.grids, rule.float_bits) for rule in comparison.key):
        search = RoundedValues if comparison.policy.match == "all" else RoundedParts
        yield search(comparison, ROUNDED.name, "block", None, KEY, comparison.key)


# The data calls for it, not the spec.
ROUNDED = Kind("rounded", _checkers, required=lambda _: (), alike=True, same_example=True)
