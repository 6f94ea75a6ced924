"""Carve test out of a pool and the holdout out of train, and keep count of what is set aside."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from splitgate._errors import BlockedError
from splitgate.keys._rows import (
    PINNED,
    QUARANTINE,
    SPLITS,
    Rows,
    join_rows,
    side_bit,
)
from splitgate.lineage._record import moment
from splitgate.splitting._carve import Carver, rows_for
from splitgate.splitting._groups import Groups, group_rows
from splitgate.splitting._pins import pins_of
from splitgate.splitting._repair import collapse_duplicates
from splitgate.stages._pinning import pin_to_history
from splitgate.stages._run import Run

_TEST_SHARE = 0.2
_HOLDOUT_SHARE = 0.1


def holdout_size(run: Run) -> float:
    size = run.spec.split.holdout
    return (run.rows_in("holdout") or _HOLDOUT_SHARE) if size is None else size


def split_pool(
    run: Run, whole: Rows, stage: str, groups: Groups | None = None, *, anew: bool = False
) -> Run:
    if run.ledgers and not anew:
        run, whole, groups = _pin(run, whole, groups, SPLITS, stage)
        if run.problems:
            return run
    run, pool = collapse(run, whole, [], stage)
    if groups is None or pool is not whole:
        groups = group_rows(pool, run.comparison)
    target = rows_for(run.spec.split.test or run.rows_in("test") or _TEST_SHARE, len(pool))
    return _carve(replace(run, pool_rows=len(pool)), groups, "test", target, stage)


def split_train(run: Run) -> Run:
    """Even with a size of 0, rows that were published in the holdout stay there."""
    size, train, groups = holdout_size(run), run.load("train"), None
    target = rows_for(size, run.pool_rows or len(train)) if size else 0
    if run.ledgers and not train.facts[PINNED].has_values:
        run, train, groups = _pin(run, train, None, ("train", "holdout"), "holdout")
        if run.problems:
            return run
        run = run.keep(train)
    if not size and not (pins_of(train) == side_bit("holdout")).any():
        return run
    return _carve(run, groups or group_rows(train, run.comparison), "holdout", target, "holdout")


def _pin(
    run: Run, rows: Rows, groups: Groups | None, among: Sequence[str], stage: str
) -> tuple[Run, Rows, Groups | None]:
    """Returns the groups too, unless rows have left them."""
    groups = groups or group_rows(rows, run.comparison)
    rows, aside = pin_to_history(run, groups, among)
    run = run.counted(stage, {"pinned_rows": len(rows) - rows.facts[PINNED].null_count})
    if not aside:
        return run, rows, replace(groups, rows=rows)
    notes = [
        f"{len(part)} row(s) were set aside ({part.facts['reason'].head(1)[0]})" for part in aside
    ]
    run = set_aside(run, aside, stage).counted(stage, {}, notes)
    if not len(rows) and not run.problems:
        run = run.blocked_by([f"{rows.name}: every row would be set aside"])
    return run, rows, None


def _carve(run: Run, groups: Groups, name: str, target: int, stage: str) -> Run:
    """Carving test divides a pool, and so replaces every split that there was."""
    run = run.counted(stage, {f"wanted_{name}_rows": target})
    to_come = 1 if name == "test" and holdout_size(run) else 0
    try:
        carver = Carver(run.comparison, run.task, run.spec.split.seed, run.lineage.cuts)
        carved = carver.carve(groups, name, target, splits_to_come=to_come)
    except BlockedError as error:
        return run.blocked_by([str(error)])
    if carved.cut is not None:
        run = replace(
            run, lineage=replace(run.lineage, cuts={**run.lineage.cuts, name: carved.cut})
        )
    if time := run.comparison.time:
        run = run.counted(stage, {f"{name}_starts": moment(run.lineage.cuts[name], time)})
    if carved.aside:
        run = set_aside(run, carved.aside, stage)
    replaced = ("pool", *SPLITS) if name == "test" else ()
    return run.keep(carved.train, carved.part, instead_of=replaced).counted(stage, {}, carved.notes)


def collapse(run: Run, rows: Rows, later: list[Rows], stage: str) -> tuple[Run, Rows]:
    if run.spec.policy.duplicates != "collapse":
        return run, rows
    kept, copies = collapse_duplicates(rows, later, run.comparison)
    return set_aside(run, [copies], stage), kept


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
    return run.blocked_by([problem])
