"""Cut rows in two at a point in time."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from splitgate._errors import BlockedError
from splitgate.engine._arrays import blocks, look_up
from splitgate.keys._rows import TIME, Indices, Rows
from splitgate.keys._times import TimeRule
from splitgate.splitting._groups import Groups


def cut_by_time(
    rows: Rows, groups: Groups, name: str, target: int, rule: TimeRule
) -> tuple[Rows, Rows, list[Rows]]:
    """Return train, about `target` of the latest rows, and the rows that fit on neither side."""
    cut = _choose_cut(rows, target)
    if cut is None:
        raise BlockedError(f"{name}: every row has the same '{rule.name}', so there is no cut")
    sides = rows.facts[TIME].gather(partial(_side, cut, rule.gap), np.int8)
    late, early = sides > 0, sides < 0
    has_late, has_early = np.zeros((2, groups.count), bool)
    for block in blocks(len(rows)):
        own = groups.of_row[block]
        has_late[own[late[block]]] = has_early[own[early[block]]] = True
    straddles = (late | early) & look_up(has_late & has_early, groups.of_row)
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


def _choose_cut(rows: Rows, target: int) -> float | None:
    """The time from which nearest to `target` rows are left, with some rows before it."""
    times = rows.facts[TIME].gather(np.asarray, np.float64)
    times.sort()
    ideal = len(times) - target
    around = (int(np.searchsorted(times, times[ideal], side)) for side in ("left", "right"))
    cuts = [before for before in around if 0 < before < len(times)]
    return float(times[min(cuts, key=lambda before: abs(before - ideal))]) if cuts else None


def _side(cut: float, gap: float, chunk: pa.ChunkedArray) -> Indices:
    times = np.asarray(chunk)
    return np.asarray((times >= cut).astype(np.int8) - (times + gap < cut))
