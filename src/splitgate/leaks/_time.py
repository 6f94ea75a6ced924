"""Time: rows that are not later than every row of an earlier split, by more than the gap."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from splitgate.keys._rows import TIME, Rows
from splitgate.keys._rules import ColumnRule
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
        times: list[Any] = [1.0, 1.0, 2 * self.rule.gap + 2]
        if self.rule.dates:
            times = ["2001-01-01T12:00Z", "2001-01-01T14:00+02:00", "9001-01-01T00:00Z"]
        # The column may be in the key too, whose rule need not accept these spellings.
        alone = replace(self.comparison, key=(ColumnRule("", "text", False),), groups=())
        earlier, later = (plant(alone, {self.rule.name: cells}) for cells in (times[:1], times[1:]))
        yield Control("the same instant, and a later one", earlier, later, (0,))
