"""Group the rows, check for overlap and repair it, then carve the holdout."""

from __future__ import annotations

from splitgate.checks.overlap import Overlap, chance_notes, cleared_by, count_repeats, find_overlap
from splitgate.checks.registry import checkers
from splitgate.keys.rows import (
    Rows,
    join_rows,
    join_with_clashes,
)
from splitgate.pipeline.carving import collapse, set_aside, split_pool, split_train
from splitgate.pipeline.checking import (
    find_cheap_overlap,
    find_history,
    record_checks,
    record_impact,
    record_repair,
)
from splitgate.pipeline.history import lineage_broken
from splitgate.pipeline.state import Run
from splitgate.releases.moves import count_moved, drop_moved
from splitgate.splitting.group_report import report_groups
from splitgate.splitting.groups import group_rows
from splitgate.splitting.repair import drop_from_train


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
        return split_pool(run, splits[0], "group", groups)
    del groups
    if run.spec.resplits:
        return run
    # A ready-made test or holdout is used as given.
    run, train = collapse(run, splits[0], splits[1:], "group")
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
        kept, aside = drop_from_train(kept, run.comparison, overlap)
        if emptied := [rows.name for rows in kept if not len(rows)]:
            problem = f"{emptied[0]}: every row matches another split, so none would be left"
            run = run.blocked_by([problem])
        elif not (run := set_aside(run, [*moved, *aside], "overlap")).problems:
            run = run.keep(*kept[:-1])
    else:
        return record_checks(run, "overlap", overlap)
    if run.problems:
        return record_checks(run, "overlap", overlap)
    record_repair(run, overlap + moves)
    cleared = set() if run.spec.resplits else cleared_by(overlap.checks)
    return record_checks(run, "overlap", find_cheap_overlap(run, cleared))


def carve_holdout(run: Run) -> Run:
    before = run.splits
    if "holdout" not in before:
        run = split_train(run)
    waiting = any(checker.slow for checker in checkers(run.comparison))
    if run.splits == before and not waiting:  # they have been through every check
        again = ("rows", "overlap", "reported_rows", "label_conflicts", "controls_passed", "checks")
        return run.counted("holdout", {name: run.counts["overlap"][name] for name in again})
    cleared = cleared_by(run.results.checks)
    if "holdout" not in before:  # its rows were compared with test as train's
        cleared |= {(kind, on, "holdout", to) for kind, on, side, to in cleared if side == "train"}
    overlap = find_overlap(run.load_all(), run.comparison, inputs=False, cleared=cleared)
    return record_checks(run, "holdout", overlap)


def _resplit(run: Run, splits: list[Rows]) -> Run:
    """Once a lineage's test is carved, its inputs are a pool like any other."""
    pool, clashes = join_with_clashes("pool", splits)
    notes = [
        f"column '{name}' differs in type between the inputs, so it is now text" for name in clashes
    ]
    if run.ledgers and run.lineage.test_is_carved:
        return split_pool(run, pool, "overlap").counted("overlap", {}, notes)
    notes.insert(0, "the data was split anew, so scores are not comparable with earlier ones")
    run = split_pool(run, pool, "overlap", anew=True)
    if not run.problems and (moved := count_moved(find_history(run))):
        raise lineage_broken(run, f"a resplit would move {moved} published row(s) to another side")
    return run.counted("overlap", {}, notes, scores_comparable=False)
