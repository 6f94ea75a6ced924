"""Decide which test rows are public: whole groups, with each class in proportion."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from splitgate._errors import BlockedError
from splitgate.competition._answers import USAGE, USAGE_GROUP, Answers, usage_column
from splitgate.competition._grader import Grader
from splitgate.engine._arrays import Indices
from splitgate.splitting._carve import rows_for
from splitgate.splitting._draw import choose_rows
from splitgate.splitting._groups import Groups

PUBLIC_SHARE = 0.3
_QUANTILES = 10


def with_usage(
    grader: Grader, groups: Groups, size: float | None, seed: int
) -> tuple[Answers, list[str]]:
    """A usage that the answers already have is kept, unless a size is asked for."""
    answers, notes = grader.answers, []
    if size is None and (public := answers.public) is not None:
        notes.append("the answers have a usage, so it was kept; give --public to draw another")
        if cut := len(np.intersect1d(groups.of_row[public], groups.of_row[~public])):
            notes.append(f"that usage puts {cut} group(s) on both sides")
    else:
        target, rows = rows_for(size or PUBLIC_SHARE, len(groups.of_row)), len(groups.of_row)
        public = np.zeros(rows, bool)
        if target < rows:
            public = choose_rows(groups, _strata(grader, target), target, f"public:{seed}", 1)
        if public.all() or not public.any():
            raise BlockedError(
                f"test: {rows} rows in {groups.count} group(s) cannot be divided into about "
                f"{target} public rows and some private ones; change --public"
            )
        if abs(public.sum() - target) > target // 100:
            notes.append(
                f"{public.sum()} rows are public, not {target}: the nearest found for whole "
                "groups with every class on both sides"
            )
    names = answers.table.column_names
    replaced = (usage_column(names, answers.rules), USAGE_GROUP)
    table = answers.table.drop_columns([name for name in names if name in replaced])
    added = {
        USAGE.title() if USAGE in table.column_names else USAGE: np.where(
            public, "public", "private"
        )
    }
    if groups.count < len(public):
        added[USAGE_GROUP] = groups.of_row
    for name, values in added.items():
        table = table.append_column(name, pa.array(values).cast(pa.large_string()))
    return replace(answers, table=table), notes


def _strata(grader: Grader, target: int) -> Indices:
    """A row's class, or its bin of labels, in the smallest subtask that has it."""
    strata = np.zeros(len(grader.answers.table), np.int64)
    for part in sorted(grader.parts, key=lambda part: -len(part.truth)):
        codes = part.truth
        if not part.target.classes:
            room = min(target, len(strata) - target) * len(codes) // len(strata)
            shares = np.linspace(0, 1, max(1, min(_QUANTILES, room)), endpoint=False)[1:]
            codes = np.searchsorted(np.quantile(codes, shares), codes)
        strata[part.rows] = strata.max() + 1 + codes
    return np.unique(strata, return_inverse=True)[1]
