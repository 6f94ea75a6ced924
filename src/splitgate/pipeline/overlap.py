"""Stage 4: look for matches, repair them if the spec asks, and record what is left."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice

import numpy as np

from splitgate.checks.history import count_moved, find_moves
from splitgate.checks.overlap import (
    Cleared,
    Overlap,
    RowMatch,
    chance_notes,
    cleared_by,
    count_repeats,
    find_outside_overlap,
    find_overlap,
)
from splitgate.checks.registry import examine_columns
from splitgate.keys.rows import (
    Rows,
    join_rows,
    join_with_clashes,
)
from splitgate.pipeline.carving import set_aside, split_pool
from splitgate.pipeline.lineage import lineage_broken
from splitgate.pipeline.state import Run
from splitgate.policy import Action
from splitgate.releases.counts import (
    CheckCounts,
    ImpactCounts,
    MatchCounts,
    OverlapCounts,
    RepeatCounts,
    counts_of,
)
from splitgate.releases.parts import MATCH_LIST, write_match_list
from splitgate.report.release import MOST_MATCHES
from splitgate.scoring.impact import measure_impact
from splitgate.splitting.repair import drop_from_train

_MATCHES_SHOWN = 20


def check_overlap(run: Run) -> Run:
    """Check the splits against each other and against what is outside them, and make any repair.

    The checks that are left on the run's record are those after the repair.
    """
    splits, repair = run.load_all(), run.spec.policy.repair
    within = _find_within(run)
    outside = Overlap((), 0) if run.spec.resplits else _find_outside(run)
    repeats, found = count_repeats(splits[0]), (within + outside).rows
    counts = OverlapCounts(
        repair=repair, before_repair=found, train_repeats=counts_of(RepeatCounts, repeats)
    )
    equal_keys = next(f for f in within.findings if f.check.pair == ("train", "test"))
    run = _record_impact(run.counted("overlap", counts, chance_notes(equal_keys, repeats)), within)
    if run.spec.resplits:
        run = _resplit(run, splits)
    elif repair == "drop-from-train" and found:
        run = _drop_from_train(run, splits, within, outside)
    else:
        return record_checks(run, "overlap", within)
    if run.problems:
        return record_checks(run, "overlap", within)
    before = within + outside
    repaired = tuple(islice(before.matches("block"), MOST_MATCHES))
    run.keep_details(repaired=repaired, checks_before_repair=before.checks)
    cleared = set() if run.spec.resplits else cleared_by(within.checks)
    return record_checks(run, "overlap", _find_within(run, cleared))


def _find_within(run: Run, cleared: Collection[Cleared] = ()) -> Overlap:
    """Compare the splits with each other. Slow checks never block, so they wait for the holdout."""
    splits = run.load_all()
    return find_overlap(splits, run.comparison, lambda c: not c.slow, inputs=False, cleared=cleared)


def _find_outside(run: Run) -> Overlap:
    return find_outside_overlap(run.load_all(), run.comparison, run.outside)


def _drop_from_train(run: Run, splits: list[Rows], within: Overlap, outside: Overlap) -> Run:
    """Set aside the matched rows of every split but the last, which is never touched."""
    kept, aside = [], []
    for rows in splits[:-1]:
        gone = np.zeros(len(rows), bool)
        for finding in (f for f in outside.blocking if f.later.name == rows.name):
            matched = np.zeros(len(rows), bool)
            matched[finding.found.matched] = True
            aside.append(rows.set_aside(matched & ~gone, finding.checker.why_set_aside(finding))[1])
            gone |= matched
        kept.append(rows.pick(~gone))
    kept, overlapping = drop_from_train([*kept, splits[-1]], run.comparison, within)
    if emptied := [rows.name for rows in kept if not len(rows)]:
        problem = f"{emptied[0]}: every row matches another split, so none would be left"
        return run.blocked_by([problem])
    run = set_aside(run, [*aside, *overlapping], "overlap")
    return run if run.problems else run.keep(*kept[:-1])


def _resplit(run: Run, splits: list[Rows]) -> Run:
    """Split the inputs as one pool: anew, unless the lineage has carved its test before."""
    pool, clashes = join_with_clashes("pool", splits)
    notes = [
        f"column '{name}' differs in type between the inputs, so it is now text" for name in clashes
    ]
    if run.ledgers and run.lineage.test_is_carved:
        return split_pool(run, pool, "overlap").counted("overlap", {}, notes)
    notes.insert(0, "the data was split anew, so scores are not comparable with earlier ones")
    run = split_pool(run, pool, "overlap", anew=True)
    if not run.problems and (moved := _count_moved(run)):
        raise lineage_broken(run, f"a resplit would move {moved} published row(s) to another side")
    return run.counted("overlap", {}, notes, scores_comparable=False)


def _count_moved(run: Run) -> int:
    return count_moved(find_moves(run.load_all(), run.comparison, run.outside))


def record_checks(run: Run, stage: str, overlap: Overlap) -> Run:
    """Add the outside and column checks to `overlap`, record them all, and list the matches."""
    splits, tallied = run.load_all(), Counter[str]()
    overlap += _find_outside(run)
    shown: dict[str, list[RowMatch]] = {"matches": [], "reported": []}

    def listed(action: Action, name: str) -> Iterator[RowMatch]:
        for match in overlap.matches(action):
            tallied.update({name: 1, f"conflicting {name}": match.conflicts})
            if tallied[name] <= MOST_MATCHES:
                shown[name].append(match)
            yield match

    matches = chain(listed("block", "matches"), listed("report", "reported"))
    write_match_list(run.workdir / MATCH_LIST, matches)
    if not tallied:
        (run.workdir / MATCH_LIST).unlink()
    of_columns = examine_columns(
        splits, run.comparison, run.types, run.task, run.results.labels.name_of
    )
    checks = [*overlap.checks, *of_columns]
    counts: MatchCounts = {
        "rows": {rows.name: len(rows) for rows in splits},
        "overlap": overlap.rows,
        "reported_rows": tallied["reported"],
        "label_conflicts": tallied["conflicting matches"],
        "controls_passed": overlap.controls,
        "checks": [counts_of(CheckCounts, check) for check in checks],
    }
    blocking, reported = map(tuple, shown.values())
    run.keep_details(blocking=blocking, reported=reported, reported_rows=tallied["reported"])
    first = {name: kept[:_MATCHES_SHOWN] for name, kept in shown.items()}
    return run.counted(stage, counts, overlap.notes(), overlap=overlap.rows, checks=checks, **first)


def _record_impact(run: Run, overlap: Overlap) -> Run:
    """Measure how much the matched rows raise a score on test, if the spec asks."""
    if not run.spec.impact:
        return run
    *earlier, test = splits = run.load_all()
    if not overlap.rows or not test.labelled:
        cause = "test has no labels" if overlap.rows else "no match blocks"
        return run.counted("overlap", {}, [f"the impact was not measured, because {cause}"])
    train, leaked = join_rows("train", earlier), overlap.matched(test)
    trial, most = run.trial(splits), run.spec.scoring.max_rows
    impact, notes = measure_impact(train, test, leaked, run.comparison, trial, most)
    counts = OverlapCounts(impact=counts_of(ImpactCounts, impact) if impact else None)
    return run.counted("overlap", counts, notes, impact=impact)
