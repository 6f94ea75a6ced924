"""Stages 3 to 5: group, check for overlap and repair it, then carve the holdout."""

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
    join_with_clashes,
    side_bit,
)
from splitgate.leaks._overlap import Overlap, find_overlap
from splitgate.leaks._repeats import chance_notes, count_repeats
from splitgate.lineage._moves import count_moved, drop_moved
from splitgate.lineage._record import moment
from splitgate.splitting._carve import Carver, rows_for
from splitgate.splitting._group_report import report_groups
from splitgate.splitting._groups import Groups, group_rows
from splitgate.splitting._pins import pins_of
from splitgate.splitting._repair import collapse_duplicates, drop_from_train
from splitgate.stages._checking import (
    find_cheap_overlap,
    find_history,
    record_checks,
    record_impact,
)
from splitgate.stages._lineage import lineage_broken
from splitgate.stages._pinning import pin_to_history
from splitgate.stages._run import Run

_TEST_SHARE = 0.2
_HOLDOUT_SHARE = 0.1


def group(run: Run) -> Run:
    splits = run.load_all()
    groups = group_rows(join_rows("all", splits), run.comparison)
    report = report_groups(groups)
    notes = []
    if report.conflicting_keys:
        rows = ", ".join(report.label_conflicts[0].first_rows)
        notes.append(f"{report.conflicting_keys} key(s) have conflicting labels, such as {rows}")
    run = run.counted("group", report, notes)
    if run.spec.data.pool:
        return _split_pool(run, splits[0], "group", groups)
    del groups
    if run.spec.resplits:
        return run
    # A ready-made test or holdout is used as given.
    run, train = _collapse(run, splits[0], splits[1:], "group")
    return run if train is splits[0] else run.keep(train)


def check_overlap(run: Run) -> Run:
    splits, repair = run.load_all(), run.spec.policy.repair
    overlap = find_cheap_overlap(run)
    moves = Overlap((), 0) if run.spec.resplits else find_history(run)
    repeats, found = count_repeats(splits[0]), (overlap + moves).rows
    counts = {"repair": repair, "before_repair": found, "train_repeats": repeats}
    equal_keys = next(f for f in overlap.findings if f.check.pair == ("train", "test"))
    run = run.counted("overlap", counts, chance_notes(equal_keys, repeats))
    run = record_impact(run, overlap)
    if run.spec.resplits:
        run = _resplit(run, splits)
    elif repair == "drop-from-train" and found:
        kept, moved = drop_moved(splits, moves)
        kept, aside = drop_from_train(kept, run.comparison)
        if emptied := [rows.name for rows in kept if not len(rows)]:
            problem = f"{emptied[0]}: every row matches another split, so none would be left"
            run = run.blocked_by([problem])
        elif not (run := _set_aside(run, [*moved, *aside], "overlap")).problems:
            run = run.keep(*kept[:-1])
    else:
        return record_checks(run, "overlap", overlap)
    return record_checks(run, "overlap", overlap if run.problems else find_cheap_overlap(run))


def carve_holdout(run: Run) -> Run:
    size, before = _holdout_size(run), run.splits
    if "holdout" not in run.splits and (size or run.ledgers):
        train = run.load("train")
        target = rows_for(size, run.pool_rows or len(train)) if size else 0
        groups = None
        if run.ledgers and train.facts[PINNED].null_count == len(train):
            run, train, groups = _pin(run, train, None, ("train", "holdout"), "holdout")
            run = run if run.problems else run.keep(train)
        if not run.problems and (size or (pins_of(train) == side_bit("holdout")).any()):
            groups = groups or group_rows(train, run.comparison)
            run = _carve(run, groups, "holdout", target, "holdout")
    if run.splits == before and not run.spec.policy.semantic:  # they have been through every check
        again = ("rows", "overlap", "reported_rows", "label_conflicts", "controls_passed", "checks")
        return run.counted("holdout", {name: run.counts["overlap"][name] for name in again})
    return record_checks(run, "holdout", find_overlap(run.load_all(), run.comparison))


def _resplit(run: Run, splits: list[Rows]) -> Run:
    """Once a lineage's test is carved, its inputs are a pool like any other."""
    pool, clashes = join_with_clashes("pool", splits)
    notes = [
        f"column '{name}' differs in type between the inputs, so it is now text" for name in clashes
    ]
    if run.ledgers and run.lineage.test_is_carved:
        return _split_pool(run, pool, "overlap").counted("overlap", {}, notes)
    notes.insert(0, "the data was split anew, so scores are not comparable with earlier ones")
    run = _split_pool(run, pool, "overlap", anew=True)
    if not run.problems and (moved := count_moved(find_history(run))):
        raise lineage_broken(run, f"a resplit would move {moved} published row(s) to another side")
    return run.counted("overlap", {}, notes, scores_comparable=False)


def _holdout_size(run: Run) -> float:
    size = run.spec.split.holdout
    return (run.rows_in("holdout") or _HOLDOUT_SHARE) if size is None else size


def _split_pool(
    run: Run, whole: Rows, stage: str, groups: Groups | None = None, *, anew: bool = False
) -> Run:
    if run.ledgers and not anew:
        run, whole, groups = _pin(run, whole, groups, SPLITS, stage)
        if run.problems:
            return run
    run, pool = _collapse(run, whole, [], stage)
    if groups is None or pool is not whole:
        groups = group_rows(pool, run.comparison)
    target = rows_for(run.spec.split.test or run.rows_in("test") or _TEST_SHARE, len(pool))
    return _carve(replace(run, pool_rows=len(pool)), groups, "test", target, stage)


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
    run = _set_aside(run, aside, stage).counted(stage, {}, notes)
    if not len(rows) and not run.problems:
        run = run.blocked_by([f"{rows.name}: every row would be set aside"])
    return run, rows, None


def _carve(run: Run, groups: Groups, name: str, target: int, stage: str) -> Run:
    """Carving test divides a pool, and so replaces every split that there was."""
    run = run.counted(stage, {f"wanted_{name}_rows": target})
    to_come = 1 if name == "test" and _holdout_size(run) else 0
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
        run = _set_aside(run, carved.aside, stage)
    replaced = ("pool", *SPLITS) if name == "test" else ()
    return run.keep(carved.train, carved.part, instead_of=replaced).counted(stage, {}, carved.notes)


def _collapse(run: Run, rows: Rows, later: list[Rows], stage: str) -> tuple[Run, Rows]:
    if run.spec.policy.duplicates != "collapse":
        return run, rows
    kept, copies = collapse_duplicates(rows, later, run.comparison)
    return _set_aside(run, [copies], stage), kept


def _set_aside(run: Run, leaving: Sequence[Rows], stage: str) -> Run:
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
