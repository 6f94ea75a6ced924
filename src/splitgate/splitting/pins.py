"""Pin rows to the side that their history or their time claims for them.

A group takes the side of its claimed rows. Where it has claims from two sides, the published
rows stay, each side spreads from its rows one match at a time, and a row that two sides reach
is set aside. Whole waves move together, so the order of the rows decides nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.protocol import Checker
from splitgate.checks.waivers import unwaived_matches
from splitgate.engine.arrays import blocks, look_up, positions
from splitgate.keys.comparison import Comparison
from splitgate.keys.rows import PINNED, SPLITS, TIES, Indices, Mask, Rows, Sides, side_bit
from splitgate.splitting.groups import Groups, tying_checkers

Claims = Mapping[str, Sides]  # by what makes them, as a message would name it

_IS_MIXED = np.array([bits.bit_count() > 1 for bits in range(8)])
_UNKNOWN = -1  # a partner that cannot be named


def pin_rows(
    groups: Groups, comparison: Comparison, claims: Claims, published: Mask, hints: Sides
) -> tuple[Rows, list[Rows]]:
    """Return the rows that stay, with PINNED, and those that would tie two sides together.

    A hint places a group that nothing claims.
    """
    own = reduce(np.bitwise_or, claims.values())
    sides = _of_groups(groups, own)
    torn = look_up(_IS_MIXED, sides)
    tangle = _Tangle(groups.rows.pick(torn), comparison, {by: c[torn] for by, c in claims.items()})
    if torn.any():
        sides[torn] = tangle.resolve(published[torn])
    free = sides == 0
    hinted = _of_groups(groups, np.where(free & ~look_up(_IS_MIXED, hints), hints, np.uint8(0)))
    # The earliest side, so that test never gains a row that a model may have been fitted on.
    sides[free] = (hinted & -hinted)[free]
    pins = groups.rows.attributes.any.beside(lambda at: pa.array(sides[at], mask=sides[at] == 0))
    rows = groups.rows.with_attribute(PINNED, pins)
    mixed = (bits for bits in np.flatnonzero(_IS_MIXED).tolist() if (tangle.reach == bits).any())
    return rows.pick(~look_up(_IS_MIXED, sides)), [tangle.bridges(bits) for bits in mixed]


def pins_of(rows: Rows) -> Sides:
    """0 for a row that is free."""
    return rows.attributes[PINNED].gather(partial(pc.fill_null, fill_value=0), np.uint8)


def _of_groups(groups: Groups, sides: Sides) -> Sides:
    """For each row, the sides of all the rows in its group."""
    united = np.zeros(groups.count, np.uint8)
    for block in blocks(len(sides)):
        np.bitwise_or.at(united, groups.of_row[block], sides[block])
    return look_up(united, groups.of_row)


class _Tangle:
    """The rows of the groups that two sides claim."""

    def __init__(self, rows: Rows, comparison: Comparison, claims: Claims) -> None:
        self.rows, self.claims, self.checkers = rows, claims, tying_checkers(rows, comparison)
        self.reach = reduce(np.bitwise_or, claims.values()).copy()
        # For each side, a row of it that each row matches, and the number of the check.
        self.partner = np.full((len(SPLITS), len(rows)), _UNKNOWN, np.int32)
        self.checker = np.full((len(SPLITS), len(rows)), _UNKNOWN, np.int8)

    def resolve(self, published: Mask) -> Sides:
        """One side for each row, none for a row that is cut off, or several for a bridge."""
        wave = published & self._has_one_side()
        # An edit or a stricter policy can tie published rows together. Test stays intact.
        for side in reversed(SPLITS[1:]):
            there = wave & (self.reach == side_bit(side))
            self._spread(side, there, wave & (self.reach < side_bit(side)))
        waiting, wave = ~wave, wave & self._has_one_side()
        while True:
            self._spread_all(wave, waiting)
            wave = waiting & self._has_one_side()
            waiting &= self.reach == 0
            if not wave.any():
                return self.reach
            self._spread_all(wave, wave)
            wave &= self._has_one_side()

    def _has_one_side(self) -> Mask:
        return np.asarray((self.reach > 0) & ~look_up(_IS_MIXED, self.reach))

    def _spread_all(self, sources: Mask, targets: Mask) -> None:
        by_side = [sources & (self.reach == side_bit(side)) for side in SPLITS]
        for side, there in zip(SPLITS, by_side, strict=True):
            self._spread(side, there, targets & ~there)

    def _spread(self, side: str, sources: Mask, targets: Mask) -> None:
        if not sources.any() or not targets.any():
            return
        ours, theirs, at = positions(sources), positions(targets), SPLITS.index(side)
        pair = self.rows.pick(sources), self.rows.pick(targets)
        for number, checker in reversed(list(enumerate(self.checkers))):  # the strongest stays
            matched, partners = matches_of(checker, *pair)
            self.reach[theirs[matched]] |= side_bit(side)
            self.partner[at, theirs[matched]] = np.where(partners < 0, _UNKNOWN, ours[partners])
            self.checker[at, theirs[matched]] = number

    def bridges(self, bits: int) -> Rows:
        *others, last = (side for side in SPLITS if bits & side_bit(side))
        which = self.reach == bits
        reason = f"bridge: it would tie {', '.join(others)} and {last} together"
        rows = self.rows.set_aside(which, reason)[1]
        ties = rows.attributes.any.beside(partial(self._ties, [*others, last], positions(which)))
        return rows.with_attribute(TIES, ties)

    def _ties(self, sides: list[str], bridges: Indices, span: slice) -> pa.Array:
        by_side = zip(*(self._ties_to(side, bridges[span]) for side in sides), strict=True)
        return pa.array(map("; ".join, by_side), pa.large_string())

    def _ties_to(self, side: str, rows: Indices) -> list[str]:
        partners, numbers = (a[SPLITS.index(side), rows] for a in (self.partner, self.checker))
        places = self.rows.attributes.select(["source", "row", "id"]).take(np.maximum(partners, 0))
        ties = []
        for row, partner, number, place in zip(
            rows, partners, numbers, places.to_pylist(), strict=True
        ):
            if number == _UNKNOWN:
                how = next(by for by, sides in self.claims.items() if sides[row] & side_bit(side))
            else:
                named = f"{place['source']}[{place['row']}]"
                named += f" (id {place['id']})" if place["id"] else ""
                by = self.checkers[number].tied_by
                how = f"{'a row' if partner == _UNKNOWN else named} by {by}"
            ties.append(f"{side}: {how}")
        return ties


def matches_of(checker: Checker, sources: Rows, targets: Rows) -> tuple[Indices, Indices]:
    """The targets that match a source, whichever split comes first, and a source for each."""
    found = unwaived_matches(checker, sources, targets)
    if checker.symmetric:
        return found.matched, found.partners
    back = unwaived_matches(checker, targets, sources)
    partner, matches = np.full(len(targets), _UNKNOWN, np.int32), back.leaking
    partner[back.partners], partner[found.matched] = back.matched, found.partners
    matches[found.matched] = True
    return positions(matches), partner[matches]
