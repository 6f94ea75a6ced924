"""Carve test out of a pool and the holdout out of train, and keep count of what is set aside."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from splitgate.checks.history import binding_ties
from splitgate.checks.ledger import entry_of, like
from splitgate.errors import BlockedError
from splitgate.keys.rows import (
    KEY,
    PINNED,
    QUARANTINE,
    SPLITS,
    Rows,
    Sides,
    join_rows,
    side_bit,
)
from splitgate.pipeline.benchmarks import matched_rows
from splitgate.pipeline.state import Run
from splitgate.pipeline.waived_rows import sides_for_waived
from splitgate.releases.lineage import moment
from splitgate.splitting.carve import Carver, sides_by_time
from splitgate.splitting.groups import Groups, group_rows
from splitgate.splitting.pins import pin_rows, pins_of
from splitgate.splitting.repair import collapse_duplicates
from splitgate.splitting.rolling import roll

_TEST_SHARE = 0.2
_HOLDOUT_SHARE = 0.1
_RENUMBERED = 0.01  # the share of old rows whose id may have had another side than their key


def pin_to_history(run: Run, groups: Groups, among: Sequence[str]) -> tuple[Rows, list[Rows]]:
    """Pin rows that are to be divided `among` these splits to the sides that they have had.

    Returns the rows that stay, and those set aside.
    """
    claims, aside, ledgers = dict[str, Sides](), list[Rows](), run.load_ledgers()
    if time := run.comparison.time:
        sides, aside = sides_by_time(groups.rows, run.lineage.cuts, time.gap)
        if not sides.any():
            return groups.rows.pick(sides > 0), aside
        if aside:
            groups = group_rows(groups.rows.pick(sides > 0), run.comparison)
        claims[f"its time, by {time.name}"] = sides[sides > 0]

    def published_on(attribute: str) -> Sides:
        sides = ledgers[attribute].sides(groups.rows.attributes[entry_of(attribute)])
        sides = sides_for_waived(run, groups.rows, attribute, sides)
        return sides & np.uint8(sum(map(side_bit, among)))

    def claimed_by(attribute: str) -> Sides:
        """Where rows age, the past only keeps a row from a later split than it has reached."""
        if not run.rows_age:
            return published_on(attribute)
        earlier = published_on(attribute) & (sides[sides > 0] - np.uint8(1))
        return np.asarray(earlier & -earlier, np.uint8)

    keys = published_on(KEY)
    for tie in binding_ties(run.comparison):
        for attribute, by in ((tie.attribute, "by"), (like(tie.attribute), "by a match in")):
            if attribute in ledgers:
                claims[f"an earlier release, {by} {tie.column or KEY}"] = claimed_by(attribute)
    # An id that does not bind still keeps an edited row where it was.
    hints = published_on("id") if run.comparison.id else np.zeros_like(keys)
    if time and run.comparison.id:  # which would otherwise place it, whatever the hint
        edited = np.where(keys == 0, claimed_by("id"), np.uint8(0))
        if _ids_are_kept(hints, keys, int(np.count_nonzero(edited & ~sides[sides > 0]))):
            claims.setdefault(f"an earlier release, by {run.comparison.id}", edited)
    rows, bridges = pin_rows(groups, run.comparison, claims, keys > 0, hints)
    return rows, [*aside, *bridges]


def _ids_are_kept(by_id: Sides, by_key: Sides, strays: int) -> bool:
    """Whether the `strays` were edited. A renumbering would have hit the old rows too."""
    known = (by_id > 0) & (by_key > 0)
    others = np.count_nonzero(known & (by_id & -by_id != by_key & -by_key))
    return bool(others < strays < known.sum() and others <= _RENUMBERED * known.sum())


def _carver(run: Run) -> Carver:
    """A size that the spec leaves out is that of the input, if there is one."""
    split = run.spec.split
    usual = _HOLDOUT_SHARE if run.spec.wants_holdout else 0
    holdout = (run.rows_in("holdout") or usual) if split.holdout is None else split.holdout
    sizes = {"test": split.test or run.rows_in("test") or _TEST_SHARE, "holdout": holdout}
    return Carver(run.comparison, run.task, split.seed, sizes, run.lineage.cuts, run.rows_age)


def _roll(run: Run, rows: Rows, stage: str) -> tuple[Run, Rows]:
    """Move the cuts forward to these rows. Returns them without any that lie far in the future."""
    rolling, rule, lineage = run.spec.split.rolling, run.comparison.time, run.lineage
    assert rolling
    assert rule
    until = rolling.trust_until
    trusted = rule.given("split.rolling.trust_until", until) if until else None
    try:
        rolled = roll(rows, rule, run.spec.windows, lineage.cuts, lineage.rolled, trusted)
    except BlockedError as error:
        return run.blocked_by([str(error)]), rows
    run = replace(run, lineage=replace(lineage, cuts=rolled.cuts, rolled=rolled.reach))
    run = run.counted(stage, {}, rolled.notes, windows=rolled.windows)
    if not rolled.outliers.any():
        return run, rows
    rows, outliers = rows.set_aside(rolled.outliers, "time: far after all the other rows")
    return set_aside(run, [outliers], stage), rows


def split_pool(
    run: Run, whole: Rows, stage: str, groups: Groups | None = None, *, anew: bool = False
) -> Run:
    if run.rows_age:
        run, regular = _roll(run, whole, stage)
        if run.problems:
            return run
        whole, groups = regular, groups if regular is whole else None
    if run.ledgers and not anew:
        run, whole, groups = _pin(run, whole, groups, SPLITS, stage)
        if run.problems:
            return run
    run, pool = collapse(run, whole, [], stage)
    if groups is None or pool is not whole:
        groups = group_rows(pool, run.comparison)
    return _carve(replace(run, pool_rows=len(pool)), groups, "test", len(pool), stage)


def split_train(run: Run) -> Run:
    """Even with a size of 0, rows that were published in the holdout stay there."""
    size, train, groups = _carver(run).sizes["holdout"], run.load("train"), None
    pool_rows = run.pool_rows or len(train)
    if run.rows_age and not run.results.windows:  # which carving test has set
        run, train = _roll(run, train, "holdout")
        if run.problems:
            return run
    if run.ledgers and not train.attributes[PINNED].has_values:
        run, train, groups = _pin(run, train, None, ("train", "holdout"), "holdout")
        if run.problems:
            return run
        run = run.keep(train)
    if not size and not (pins_of(train) == side_bit("holdout")).any():
        return run
    return _carve(run, groups or group_rows(train, run.comparison), "holdout", pool_rows, "holdout")


def _pin(
    run: Run, rows: Rows, groups: Groups | None, among: Sequence[str], stage: str
) -> tuple[Run, Rows, Groups | None]:
    """Returns the groups too, unless rows have left them."""
    groups = groups or group_rows(rows, run.comparison)
    rows, aside = pin_to_history(run, groups, among)
    run = run.counted(stage, {"pinned_rows": len(rows) - rows.attributes[PINNED].null_count})
    if not aside:
        return run, rows, replace(groups, rows=rows)
    groups.free_links()
    notes = [
        f"{len(part)} row(s) were set aside ({part.attributes['reason'].head(1)[0]})"
        for part in aside
    ]
    run = set_aside(run, aside, stage).counted(stage, {}, notes)
    if not len(rows) and not run.problems:
        run = run.blocked_by([f"{rows.name}: every row would be set aside"])
    return run, rows, None


def _carve(run: Run, groups: Groups, name: str, pool_rows: int, stage: str) -> Run:
    """Carving test divides a pool, and so replaces every split that there was."""
    carver = _carver(run)
    wanted, is_test = carver.target(name, pool_rows), name == "test"
    if not carver.rolling:
        run = run.counted(
            stage, {"wanted_test_rows": wanted} if is_test else {"wanted_holdout_rows": wanted}
        )
    try:
        carved = carver.carve(groups, name, pool_rows)
    except BlockedError as error:
        return run.blocked_by([str(error)])
    groups.free_links()
    if carved.cut is not None:
        run = replace(
            run, lineage=replace(run.lineage, cuts={**run.lineage.cuts, name: carved.cut})
        )
    if time := run.comparison.time:
        start = moment(run.lineage.cuts[name], time)
        run = run.counted(stage, {"test_starts": start} if is_test else {"holdout_starts": start})
    if carved.aside:
        run = set_aside(run, carved.aside, stage)
    replaced = ("pool", *SPLITS) if name == "test" else ()
    return run.keep(carved.train, carved.part, instead_of=replaced).counted(stage, {}, carved.notes)


def collapse(run: Run, rows: Rows, later: list[Rows], stage: str) -> tuple[Run, Rows]:
    if run.spec.policy.duplicates != "collapse":
        return run, rows
    kept, copies = collapse_duplicates(rows, later, run.comparison, matched_rows(run, rows))
    return set_aside(run, [copies], stage), kept


def limit_for(rows: int, total: int) -> float:
    """The lowest `max_set_aside`, in hundredths, that lets so many rows be set aside."""
    return math.ceil(100 * rows / total) / 100


def set_aside(run: Run, leaving: Sequence[Rows], stage: str) -> Run:
    if not any(map(len, leaving)):
        return run
    quarantine = join_rows(QUARANTINE, [*run.load_all([QUARANTINE]), *leaving])
    run = run.keep(quarantine).counted(stage, {"set_aside_so_far": len(quarantine)})
    limit, total = run.spec.policy.max_set_aside, run.rows_in()
    if len(quarantine) / total <= limit:
        return run
    problem = (
        f"{len(quarantine)} of {total} rows ({len(quarantine) / total:.1%}) would be set aside, "
        f"more than policy.max_set_aside ({limit:g}); mend the data or raise the limit"
    )
    if run.spec.benchmarks:  # which a large share of sound data may match
        problem += f": set `max_set_aside: {limit_for(len(quarantine), total):g}` under `policy`"
    return run.blocked_by([problem])
