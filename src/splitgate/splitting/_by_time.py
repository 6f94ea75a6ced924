"""Cut rows in two at a point in time."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from splitgate._errors import BlockedError
from splitgate.engine._arrays import blocks, look_up
from splitgate.keys._rows import SPLITS, TIME, Indices, Rows, Sides, side_bit
from splitgate.keys._times import TimeRule
from splitgate.splitting._groups import Groups

_IN_GAP = "time: in the gap before {}"


def cut_by_time(
    groups: Groups, name: str, cut: float, rule: TimeRule
) -> tuple[Rows, Rows, list[Rows]]:
    """Return train, the rows from `cut` on, and the rows that fit on neither side."""
    rows = groups.rows
    sides = rows.facts[TIME].gather(partial(_side, cut, rule.gap), np.int8)
    late, early = sides > 0, sides < 0
    has_late, has_early = np.zeros((2, groups.count), bool)
    for block in blocks(len(rows)):
        own = groups.of_row[block]
        has_late[own[late[block]]] = has_early[own[early[block]]] = True
    straddles = (late | early) & look_up(has_late & has_early, groups.of_row)
    aside = [
        rows.set_aside(~late & ~early, _IN_GAP.format(name))[1],
        rows.set_aside(straddles, f"time: its group straddles the cut before {name}")[1],
    ]
    train, part = rows.pick(early & ~straddles, "train"), rows.pick(late & ~straddles, name)
    for side in (train, part):
        if not len(side):
            raise BlockedError(
                f"{name}: cutting by '{rule.name}' leaves {side.name} empty, because "
                f"{len(aside[0])} rows fall in the gap and {len(aside[1])} are in groups that "
                "straddle the cut; move the cut, shorten the gap, or split by time or by group "
                "but not both"
            )
    return train, part, aside


def sides_by_time(rows: Rows, cuts: Mapping[str, float], gap: float) -> tuple[Sides, list[Rows]]:
    """Each row's side under fixed cuts. Those in a gap have none, and are returned too."""
    sides, aside = np.full(len(rows), side_bit("train"), np.uint8), []
    for name in (name for name in SPLITS if name in cuts):
        side = rows.facts[TIME].gather(partial(_side, cuts[name], gap), np.int8)
        aside.append(rows.set_aside((side == 0) & (sides > 0), _IN_GAP.format(name))[1])
        sides[(side > 0) & (sides > 0)], sides[side == 0] = side_bit(name), 0
    return sides, [part for part in aside if len(part)]


def choose_cut(rows: Rows, name: str, target: int, rule: TimeRule) -> float:
    """The time from which nearest to `target` rows are left, with some rows before it."""
    times = rows.facts[TIME].gather(np.asarray, np.float64)
    times.sort()
    ideal = len(times) - target
    around = (int(np.searchsorted(times, times[ideal], side)) for side in ("left", "right"))
    cuts = [before for before in around if 0 < before < len(times)]
    if not cuts:
        raise BlockedError(f"{name}: every row has the same '{rule.name}', so there is no cut")
    return float(times[min(cuts, key=lambda before: abs(before - ideal))])


def _side(cut: float, gap: float, chunk: pa.ChunkedArray) -> Indices:
    times = np.asarray(chunk)
    return np.asarray((times >= cut).astype(np.int8) - (times + gap < cut))
