"""Stages 3 to 5: group, check for overlap and repair it, then carve the holdout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from splitgate._errors import BlockedError
from splitgate.keys._rows import QUARANTINE, SPLITS, Rows, join_rows, join_with_clashes
from splitgate.leaks._overlap import find_overlap
from splitgate.leaks._repeats import chance_notes, count_repeats
from splitgate.splitting._carve import Carver, rows_for
from splitgate.splitting._group_report import report_groups
from splitgate.splitting._groups import Groups, group_rows
from splitgate.splitting._repair import collapse_duplicates, drop_from_train
from splitgate.stages._checking import find_cheap_overlap, record_checks, record_impact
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
    repeats = count_repeats(splits[0])
    counts = {"repair": repair, "before_repair": overlap.rows, "train_repeats": repeats}
    equal_keys = next(f for f in overlap.findings if f.check.pair == ("train", "test"))
    run = run.counted("overlap", counts, chance_notes(equal_keys, repeats))
    run = record_impact(run, overlap)
    if run.spec.resplits:
        run = _resplit(run, splits)
    elif repair == "drop-from-train" and overlap.rows:
        kept, aside = drop_from_train(splits, run.comparison)
        if emptied := [rows.name for rows in kept if not len(rows)]:
            problem = f"{emptied[0]}: every row matches a later split, so none would be left"
            run = run.blocked_by([problem])
        elif not (run := _set_aside(run, aside, "overlap")).problems:
            run = run.keep(*kept[:-1])
    else:
        return record_checks(run, "overlap", overlap)
    return record_checks(run, "overlap", overlap if run.problems else find_cheap_overlap(run))


def carve_holdout(run: Run) -> Run:
    size = _holdout_size(run)
    if "holdout" not in run.splits and size:
        train = run.load("train")
        target = rows_for(size, run.pool_rows or len(train))
        run = _carve(run, group_rows(train, run.comparison), "holdout", target, "holdout")
    elif not run.spec.policy.semantic:  # these very splits have been through every check
        again = ("rows", "overlap", "reported_rows", "label_conflicts", "controls_passed", "checks")
        return run.counted("holdout", {name: run.counts["overlap"][name] for name in again})
    return record_checks(run, "holdout", find_overlap(run.load_all(), run.comparison))


def _resplit(run: Run, splits: list[Rows]) -> Run:
    notes = ["the data was split anew, so scores are not comparable with earlier ones"]
    pool, clashes = join_with_clashes("pool", splits)
    notes += [
        f"column '{name}' differs in type between the inputs, so it is now text" for name in clashes
    ]
    return _split_pool(run, pool, "overlap").counted("overlap", {}, notes, scores_comparable=False)


def _holdout_size(run: Run) -> float:
    size = run.spec.split.holdout
    return (run.rows_in("holdout") or _HOLDOUT_SHARE) if size is None else size


def _split_pool(run: Run, whole: Rows, stage: str, groups: Groups | None = None) -> Run:
    run, pool = _collapse(run, whole, [], stage)
    if groups is None or pool is not whole:
        groups = group_rows(pool, run.comparison)
    target = rows_for(run.spec.split.test or run.rows_in("test") or _TEST_SHARE, len(pool))
    return _carve(replace(run, pool_rows=len(pool)), groups, "test", target, stage)


def _carve(run: Run, groups: Groups, name: str, target: int, stage: str) -> Run:
    """Carving test divides a pool, and so replaces every split that there was."""
    run = run.counted(stage, {f"wanted_{name}_rows": target})
    to_come = 1 if name == "test" and _holdout_size(run) else 0
    try:
        carver = Carver(run.comparison, run.task, run.spec.split.seed)
        carved = carver.carve(groups, name, target, splits_to_come=to_come)
    except BlockedError as error:
        return run.blocked_by([str(error)])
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
