"""Cut rows in two at a point in time."""

from __future__ import annotations

import numpy as np

from splitgate._errors import BlockedError
from splitgate.keys._rows import TIME, Rows
from splitgate.keys._times import TimeRule
from splitgate.splitting._groups import Groups


def cut_by_time(
    rows: Rows, groups: Groups, name: str, target: int, rule: TimeRule
) -> tuple[Rows, Rows, list[Rows]]:
    """Return train, about `target` of the latest rows, and the rows that fit on neither side."""
    times = np.asarray(rows.facts[TIME])
    distinct, before = np.unique(np.sort(times), return_index=True)
    if len(distinct) == 1:
        raise BlockedError(f"{name}: every row has the same '{rule.name}', so there is no cut")
    cut = distinct[1 + np.argmin(np.abs(len(rows) - before[1:] - target))]
    late, early = times >= cut, times + rule.gap < cut
    straddles = (late | early) & np.isin(
        groups.of_row, np.intersect1d(groups.of_row[late], groups.of_row[early])
    )
    aside = [
        rows.set_aside(~late & ~early, f"time: in the gap before {name}")[1],
        rows.set_aside(straddles, f"time: its group straddles the cut before {name}")[1],
    ]
    train, part = rows.pick(early & ~straddles, "train"), rows.pick(late & ~straddles, name)
    for side in (train, part):
        if not len(side):
            raise BlockedError(
                f"{name}: cutting by '{rule.name}' leaves {side.name} empty, because "
                f"{len(aside[0])} rows fall in the gap and {len(aside[1])} are in groups that "
                "straddle the cut; shorten the gap, or split by time or by group but not both"
            )
    return train, part, aside
