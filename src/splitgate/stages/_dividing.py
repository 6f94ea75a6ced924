"""Stages 3 to 5: group, check for overlap and repair it, then carve the holdout."""

from __future__ import annotations

from collections.abc import Sequence

from splitgate._errors import BlockedError
from splitgate.keys._rows import QUARANTINE, SPLITS, Rows, join_rows
from splitgate.leaks._overlap import Overlap, find_overlap
from splitgate.splitting._carve import carve, rows_for
from splitgate.splitting._groups import report_groups
from splitgate.splitting._repair import collapse_duplicates, drop_from_train
from splitgate.stages._run import Run
from splitgate.store._match_list import MATCH_LIST, write_match_list

_TEST_SHARE = 0.2
_HOLDOUT_SHARE = 0.1
_MATCHES_SHOWN = 20


def group(run: Run) -> Run:
    splits = run.load_all()
    report = report_groups(join_rows("all", splits))
    notes = []
    if report.conflicting_keys:
        rows = ", ".join(report.label_conflicts[0].first_rows)
        notes.append(f"{report.conflicting_keys} key(s) have conflicting labels, such as {rows}")
    run = run.counted("group", report, notes)
    if run.spec.data.pool:
        return _split_pool(run, splits[0], "group")
    if run.spec.resplits:
        return run
    # A ready-made test or holdout is used as given.
    run, train = _collapse(run, splits[0], splits[1:], "group")
    return run if train is splits[0] else run.keep(train)


def check_overlap(run: Run) -> Run:
    splits = run.load_all()
    overlap = find_overlap(splits, run.comparison)
    run = run.counted("overlap", {"repair": run.spec.policy.repair, "before_repair": overlap.rows})
    if run.spec.resplits:
        run = _split_pool(run, join_rows("pool", splits), "overlap")
        note = "the data was split anew, so scores are not comparable with earlier ones"
        run = run.counted("overlap", {}, [note], scores_comparable=False)
    elif run.spec.policy.repair == "drop-from-train" and overlap.rows:
        kept, aside = drop_from_train(splits, run.comparison)
        for rows in kept:
            if not len(rows):
                problem = f"{rows.name}: every row matches a later split, so none would be left"
                return _record(run, "overlap", overlap).blocked_by([problem])
        run = _set_aside(run.keep(*kept[:-1]), aside, "overlap")
        if run.problems:
            return _record(run, "overlap", overlap)
    else:
        return _record(run, "overlap", overlap)
    return _record(run, "overlap", find_overlap(run.load_all(), run.comparison))


def carve_holdout(run: Run) -> Run:
    size = _holdout_size(run)
    if "holdout" not in run.splits and size:
        train = run.load("train")
        from_pool = run.spec.data.pool or run.spec.resplits
        target = rows_for(size, len(train) + (len(run.load("test")) if from_pool else 0))
        run = _carve(run, train, "holdout", target, "holdout")
    return _record(run, "holdout", find_overlap(run.load_all(), run.comparison))


def _holdout_size(run: Run) -> float:
    size = run.spec.split.holdout
    return (run.rows_in("holdout") or _HOLDOUT_SHARE) if size is None else size


def _split_pool(run: Run, pool: Rows, stage: str) -> Run:
    run, pool = _collapse(run, pool, [], stage)
    target = rows_for(run.spec.split.test or run.rows_in("test") or _TEST_SHARE, len(pool))
    return _carve(run, pool, "test", target, stage)


def _carve(run: Run, rows: Rows, name: str, target: int, stage: str) -> Run:
    """Carving test divides a pool, and so replaces every split that there was."""
    run = run.counted(stage, {f"wanted_{name}_rows": target})
    to_come = 1 if name == "test" and _holdout_size(run) else 0
    try:
        carved = carve(rows, name, target, run.task, run.spec.split.seed, splits_to_come=to_come)
    except BlockedError as error:
        return run.blocked_by([str(error)])
    replaced = ("pool", *SPLITS) if name == "test" else ()
    return run.keep(carved.train, carved.part, instead_of=replaced).counted(stage, {}, carved.notes)


def _collapse(run: Run, rows: Rows, later: list[Rows], stage: str) -> tuple[Run, Rows]:
    if run.spec.policy.duplicates != "collapse":
        return run, rows
    kept, copies = collapse_duplicates(rows, later, run.comparison)
    return _set_aside(run, [copies], stage), kept


def _set_aside(run: Run, leaving: Sequence[Rows], stage: str) -> Run:
    quarantine = join_rows(QUARANTINE, [*run.load_all([QUARANTINE]), *leaving])
    run = run.keep(quarantine).counted(stage, {"set_aside": sum(map(len, leaving))})
    limit, total = run.spec.policy.max_set_aside, run.rows_in()
    if len(quarantine) / total <= limit:
        return run
    problem = (
        f"{len(quarantine)} of {total} rows ({len(quarantine) / total:.1%}) would be set aside, "
        f"more than policy.max_set_aside ({limit:g}); mend the data or raise the limit"
    )
    return run.blocked_by([problem])


def _record(run: Run, stage: str, overlap: Overlap) -> Run:
    matches = overlap.matches()
    if matches:
        write_match_list(run.workdir / MATCH_LIST, matches)
    counts = {
        "rows": {rows.name: len(rows) for rows in run.load_all()},
        "overlap": overlap.rows,
        "label_conflicts": sum(match.conflicts for match in matches),
        "controls_passed": overlap.controls,
        "checks": overlap.checks,
    }
    results = {"overlap": overlap.rows, "checks": overlap.checks}
    return run.counted(stage, counts, overlap.notes(), **results, matches=matches[:_MATCHES_SHOWN])
