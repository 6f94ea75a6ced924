"""The repairs that set rows aside."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from splitgate.engine._arrays import look_up
from splitgate.keys._comparison import Comparison
from splitgate.keys._rows import FORMER_GROUP, Rows
from splitgate.leaks._overlap import blocks, find_overlap
from splitgate.splitting._copies import Copies
from splitgate.splitting._groups import group_rows


def collapse_duplicates(
    rows: Rows, later: Sequence[Rows], comparison: Comparison
) -> tuple[Rows, Rows]:
    """Return the rows that stay and the rows set aside.

    A row that matches a `later` split stays, so that collapsing never hides overlap.
    """
    sound = np.ones(len(rows), bool)
    for other in later:
        for finding in find_overlap([rows, other], comparison, blocks, inputs=False).findings:
            sound &= ~finding.found.leaking
    surplus, former = np.zeros(len(rows), bool), np.full(len(rows), -1, np.int32)
    if len(candidates := rows.pick(sound)):
        groups = group_rows(candidates, comparison)
        surplus[sound] = leaving = Copies.of(groups).surplus()
        thinned = np.zeros(groups.count, bool)
        thinned[groups.of_row[leaving]] = True
        former[sound] = np.where(look_up(thinned, groups.of_row), groups.of_row, -1)
    ties = rows.facts.any.beside(lambda span: pa.array(former[span], mask=former[span] < 0))
    rows = rows.with_fact(FORMER_GROUP, ties)
    return rows.set_aside(surplus, "duplicate: another row has this key and label")


def drop_from_train(splits: list[Rows], comparison: Comparison) -> tuple[list[Rows], list[Rows]]:
    """Set aside every row that matches a later split. The last split is never touched.

    Later splits are mended first, so that no train row goes for a holdout row that goes too.
    """
    kept, aside = list(splits), []
    for position in reversed(range(len(kept) - 1)):
        for later in reversed(kept[position + 1 :]):
            rows = kept[position]
            if not len(rows) or not len(later):
                continue
            gone = np.zeros(len(rows), bool)
            for finding in find_overlap([rows, later], comparison, blocks, inputs=False).findings:
                leaking = finding.found.leaking
                kind, shared = finding.checker.kind, finding.checker.column or "key"
                reason = f"overlap: {kind} match with {later.name} on {shared}"
                aside.append(rows.set_aside(leaking & ~gone, reason)[1])
                gone |= leaking
            kept[position] = rows.pick(~gone)
    return kept, aside
