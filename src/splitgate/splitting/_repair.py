"""The repairs that set rows aside."""

from __future__ import annotations

import numpy as np

from splitgate.keys._comparison import Comparison
from splitgate.keys._rows import Rows
from splitgate.leaks._overlap import find_overlap
from splitgate.splitting._groups import surplus_copies


def collapse_duplicates(rows: Rows) -> tuple[Rows, Rows]:
    """Return the rows that stay and the rows set aside."""
    return rows.set_aside(surplus_copies(rows), "duplicate: another row has this key and label")


def drop_from_train(splits: list[Rows], comparison: Comparison) -> tuple[list[Rows], list[Rows]]:
    """Set aside every row that matches a later split. The last split is never touched.

    Later splits are mended first, so that no train row goes for a holdout row that goes too.
    """
    kept, aside = list(splits), []
    for position in reversed(range(len(kept) - 1)):
        for later in reversed(kept[position + 1 :]):
            rows = kept[position]
            if not len(rows):
                break
            gone = np.zeros(len(rows), bool)
            for finding in find_overlap([rows, later], comparison).blocking:
                leaking = np.zeros(len(rows), bool)
                leaking[finding.leaking] = True
                shared = finding.column or "key"
                reason = f"overlap: {finding.kind} match with {later.name} on {shared}"
                aside.append(rows.set_aside(leaking & ~gone, reason)[1])
                gone |= leaking
            kept[position] = rows.pick(~gone)
    return kept, aside
