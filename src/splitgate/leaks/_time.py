"""Time: rows that are not later than every row of an earlier split, by more than the gap."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from splitgate.keys._rows import TIME, Rows
from splitgate.keys._times import TimeRule
from splitgate.leaks._controls import plant
from splitgate.leaks._finding import Checker, Control, Matches


@dataclass(frozen=True, kw_only=True)
class OutOfOrder(Checker):
    rule: TimeRule

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        # A row with no time cannot be shown to be in order.
        ours = np.asarray(pc.fill_null(earlier.facts[TIME], np.inf)) + self.rule.gap
        theirs = np.asarray(pc.fill_null(later.facts[TIME], -np.inf))
        first = np.searchsorted(np.maximum.accumulate(ours), theirs)
        matched = np.flatnonzero(first < len(ours))
        leaking = np.flatnonzero(ours >= theirs.min())
        return Matches(matched, first[matched], leaking, (len(ours), len(theirs)))

    def controls(self, rows: Rows) -> Iterator[Control]:
        last = ["2001-01-01T12:00+00:00"] if self.rule.dates else [1.0]
        times = [1.0, 2 * self.rule.gap + 2]
        same_and_later = (
            ["2001-01-01T14:00+02:00", "9001-01-01T00:00Z"] if self.rule.dates else times
        )
        earlier, later = (
            plant(self.comparison, {self.rule.name: t}) for t in (last, same_and_later)
        )
        yield Control("the same instant, and a later one", earlier, later, (0,))
