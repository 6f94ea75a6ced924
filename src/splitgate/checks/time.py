"""Time: rows that are not later than every row of an earlier split, by more than the gap."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from splitgate.checks.protocol import Checker, Control, Kind, Matches, RowPairs, plant
from splitgate.engine.arrays import blocks, positions
from splitgate.keys.comparison import Comparison
from splitgate.keys.rows import TIME, Rows
from splitgate.keys.rules import ColumnRule
from splitgate.keys.times import TimeRule


@dataclass(frozen=True, kw_only=True)
class OutOfOrder(Checker):
    rule: TimeRule

    symmetric = False
    lists_every_pair = False

    @property
    def ties(self) -> bool:
        """Time is no likeness between two rows, and a lineage's cuts keep it in order."""
        return False

    def count_comparable(self, rows: Rows) -> int:
        return len(rows)

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        # A row with no time cannot be shown to be in order.
        theirs = later.attributes[TIME].gather(
            partial(pc.fill_null, fill_value=-np.inf), np.float64
        )
        ours, soonest = earlier.attributes[TIME], theirs.min()
        first, latest, low = np.full(len(later), -1, np.int32), -np.inf, 0
        leaking, order = np.empty(len(earlier), bool), None
        for span, chunk in zip(ours.spans, ours.chunks(), strict=True):
            times = np.asarray(pc.fill_null(chunk, np.inf)) + self.rule.gap
            leaking[span] = times >= soonest
            if leaking[span].any() and times.max() > latest:
                # These are the later rows that no earlier piece has reached, and this one does.
                order = np.argsort(theirs) if order is None else order
                highs = np.maximum.accumulate(times)
                reached = order[low : np.searchsorted(theirs, highs[-1], "right", order)]
                first[reached] = span.start + np.searchsorted(highs, theirs[reached])
                latest, low = highs[-1], low + len(reached)
        matched = positions(first >= 0)
        return Matches(matched, first[matched], leaking, (len(earlier), len(later)))

    def matching_pairs(self, earlier: Rows, later: Rows) -> Iterator[RowPairs]:
        """Each row that is too early, with one row that proves it. No two rows are alike here."""
        found = self.compare(earlier, later)
        for block in blocks(len(found.matched)):
            yield RowPairs(found.partners[block], found.matched[block])

    def controls(self, rows: Rows) -> Iterator[Control]:
        times: list[Any] = [1.0, 1.0, 2 * self.rule.gap + 2]
        if self.rule.dates:
            times = ["2001-01-01T12:00Z", "2001-01-01T14:00+02:00", "9001-01-01T00:00Z"]
        # The column may be in the key too, whose rule need not accept these spellings.
        alone = replace(self.comparison, key=(ColumnRule("", "text", False),), groups=())
        earlier, later = (plant(alone, {self.rule.name: cells}) for cells in (times[:1], times[1:]))
        yield Control("the same instant, and a later one", earlier, later, (0,))


def _checkers(comparison: Comparison) -> Iterator[Checker]:
    if rule := comparison.time:
        action = comparison.policy.time.action
        yield OutOfOrder(comparison, OUT_OF_ORDER.name, action, rule.name, rule=rule)


OUT_OF_ORDER = Kind("time", _checkers, required=lambda columns: filter(None, [columns.time]))
