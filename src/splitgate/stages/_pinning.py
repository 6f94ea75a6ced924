"""Before a split is carved, pin its rows to the sides that the lineage has given them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from splitgate.keys._rows import KEY, Rows, Sides, side_bit
from splitgate.lineage._ledger import entry_of, like
from splitgate.lineage._moves import binding_ties
from splitgate.splitting._by_time import sides_by_time
from splitgate.splitting._groups import Groups, group_rows
from splitgate.splitting._pins import pin_rows
from splitgate.stages._run import Run


def pin_to_history(run: Run, groups: Groups, among: Sequence[str]) -> tuple[Rows, list[Rows]]:
    """Return the rows that stay, and those set aside. They are to be divided `among` these."""
    claims, aside, ledgers = dict[str, Sides](), list[Rows](), run.load_ledgers()
    if time := run.comparison.time:
        sides, aside = sides_by_time(groups.rows, run.lineage.cuts, time.gap)
        if not sides.any():
            return groups.rows.pick(sides > 0), aside
        if aside:
            groups = group_rows(groups.rows.pick(sides > 0), run.comparison)
        claims[f"its time, by {time.name}"] = sides[sides > 0]

    def published_on(fact: str) -> Sides:
        sides = ledgers[fact].sides(groups.rows.facts[entry_of(fact)])
        return sides & np.uint8(sum(map(side_bit, among)))

    keys = published_on(KEY)
    for tie in binding_ties(run.comparison):
        for fact, by in ((tie.fact, "by"), (like(tie.fact), "by a match in")):
            if fact in ledgers:
                claims[f"an earlier release, {by} {tie.column or KEY}"] = published_on(fact)
    # An id that does not bind still keeps an edited row where it was.
    hints = published_on("id") if run.comparison.id else np.zeros_like(keys)
    rows, bridges = pin_rows(groups, run.comparison, claims, keys > 0, hints)
    return rows, [*aside, *bridges]
