"""Stage 3: tie together the rows that must stay on one side, and split a pool."""

from __future__ import annotations

from splitgate.keys.rows import Rows, join_rows
from splitgate.pipeline.benchmarks import matched_rows
from splitgate.pipeline.carving import collapse, split_pool
from splitgate.pipeline.state import Run
from splitgate.releases.counts import GroupCounts, counts_of
from splitgate.splitting.group_report import report_groups
from splitgate.splitting.groups import Groups, group_rows


def group(run: Run) -> Run:
    """Group and count the rows. Carve test out of a pool, or collapse copies in a given train."""
    splits = run.load_all()
    groups = group_rows(join_rows("all", splits), run.comparison)
    report = report_groups(groups)
    notes = []
    if report.conflicting_keys:
        rows = ", ".join(report.label_conflicts[0].first_rows)
        notes.append(f"{report.conflicting_keys} key(s) have conflicting labels, such as {rows}")
    run = run.counted("group", counts_of(GroupCounts, report), notes).having_used(groups.waivers)
    if run.spec.is_pool:
        return _split_clean_rows(run, splits[0], groups)
    groups.free_links()
    del groups
    if run.spec.resplits:
        return run
    # A ready-made test or holdout is used as given.
    run, train = collapse(run, splits[0], splits[1:], "group")
    return run if train is splits[0] else run.keep(train)


def _split_clean_rows(run: Run, pool: Rows, groups: Groups) -> Run:
    """Rows that hold a benchmark's item get no side: they stay in the pool for the overlap stage.

    So they count toward no size, tie no rows together, and are never collapsed out of sight.
    """
    matched = matched_rows(run, pool)
    if not matched.any():
        return split_pool(run, pool, "group", groups)
    if matched.all():
        return run.blocked_by([f"{pool.name}: every row holds an item of a benchmark"])
    run = split_pool(run, pool.pick(~matched), "group")
    return run if run.problems else run.keep(pool.pick(matched, "pool"))
