"""Stage 4: look for matches, repair them if the spec asks, and record what is left."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from splitgate.checks.contamination import BENCHMARKS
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
    run_checks,
)
from splitgate.checks.protocol import Finding
from splitgate.checks.registry import examine_columns, outside_checkers
from splitgate.engine.runtime import temporary_scratch
from splitgate.keys.rows import (
    SPLITS,
    Rows,
    join_rows,
    join_with_clashes,
)
from splitgate.pipeline.benchmarks import count_by_benchmark, without_telling_ids
from splitgate.pipeline.carving import limit_for, set_aside, split_pool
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
from splitgate.splitting.repair import drop_from_train

_MATCHES_SHOWN = 20


def check_overlap(run: Run) -> Run:
    """Check the splits against each other and against what is outside them, and make any repair.

    The checks that are left on the run's record are those after the repair.
    """
    run = without_telling_ids(run)
    splits, repair = run.load_all(SPLITS), run.spec.policy.repair
    within = _find_within(run)
    outside = _find_benchmarks(run) if run.spec.resplits else _find_outside(run)
    repeats, found = count_repeats(splits[0]), (within + outside).rows
    if repair == "drop-from-train":
        found -= _counted_twice(splits, within, outside)
    counts = OverlapCounts(
        repair=repair, before_repair=found, train_repeats=counts_of(RepeatCounts, repeats)
    )
    equal_keys = next((f for f in within.findings if f.check.pair == ("train", "test")), None)
    notes = chance_notes(equal_keys, repeats) if equal_keys else []
    run = _record_benchmarks(run.counted("overlap", counts, notes), outside)
    run = run.having_used((within + outside).waivers)
    run = _record_impact(run, within)
    if run.spec.resplits:
        run, splits = _drop_benchmarks(run, splits, outside)
        run = run if run.problems else _resplit(run, splits)
    elif repair == "drop-from-train" and found:
        run = _drop_from_train(run, splits, within, outside)
    elif repair == "resplit" and "pool" in run.splits:
        run = _drop_benchmarks(run, [], outside)[0]
    else:
        return record_checks(run, "overlap", within, outside)
    if run.problems:
        return record_checks(run, "overlap", within)
    before = within + outside
    repaired = tuple(islice(before.matches("block"), MOST_MATCHES))
    run.keep_details(repaired=repaired, checks_before_repair=before.checks)
    cleared = set() if run.spec.resplits else cleared_by(within.checks)
    return record_checks(run, "overlap", _find_within(run, cleared))


def _counted_twice(splits: Sequence[Rows], within: Overlap, outside: Overlap) -> int:
    """The rows that seem to have changed sides only because they leak into a later split.

    Last week's test had the same key, and the leak is already counted by its row in today's test.
    """
    count = 0
    for rows in splits:
        (moved, leaking), counted = np.zeros((2, len(rows)), bool), within.matched(rows)
        for finding in (f for f in outside.blocking if f.later.name == rows.name):
            marked = counted if finding.checker.kind == BENCHMARKS.name else moved
            marked[finding.found.matched] = True
        for finding in (f for f in within.blocking if f.earlier.name == rows.name):
            leaking |= finding.found.leaking
        count += int((moved & leaking & ~counted).sum())
    return count


def _find_within(run: Run, cleared: Collection[Cleared] = ()) -> Overlap:
    """Compare the splits with each other. Slow checks never block, so they wait for the holdout."""
    splits = run.load_all(SPLITS)
    return find_overlap(splits, run.comparison, lambda c: not c.slow, inputs=False, cleared=cleared)


def _find_outside(run: Run) -> Overlap:
    return find_outside_overlap(run.load_all(SPLITS), run.comparison, run.outside)


def _find_benchmarks(run: Run) -> Overlap:
    """Alone, for inputs that are about to lose their sides and so have none to have changed."""
    wanted = outside_checkers(run.comparison, run.outside)
    return run_checks([c for c in wanted if c.kind == BENCHMARKS.name], run.load_all(SPLITS))


def _record_benchmarks(run: Run, outside: Overlap) -> Run:
    if not run.spec.benchmarks:
        return run
    policy, rows, total = run.spec.policy, outside.rows, run.rows_in()
    notes = []
    if policy.repair == "none" and rows / total > policy.max_set_aside:
        notes.append(
            f"{rows / total:.1%} of the rows match, so a repair also needs "
            f"`max_set_aside: {limit_for(rows, total):g}` under `policy`"
        )
    counts = OverlapCounts(benchmarks=list(count_by_benchmark(outside.findings)))
    return run.counted("overlap", counts, notes)


def _without_matches(
    splits: Sequence[Rows], findings: Sequence[Finding]
) -> tuple[list[Rows], list[Rows]]:
    """The splits without the rows that match something outside them, and those rows."""
    kept, aside = [], []
    for rows in splits:
        gone = np.zeros(len(rows), bool)
        for finding in (f for f in findings if f.later.name == rows.name):
            matched = np.zeros(len(rows), bool)
            matched[finding.found.matched] = True
            aside.append(rows.set_aside(matched & ~gone, finding.checker.why_set_aside(finding))[1])
            gone |= matched
        kept.append(rows.pick(~gone))
    return kept, aside


def _drop_benchmarks(run: Run, splits: list[Rows], outside: Overlap) -> tuple[Run, list[Rows]]:
    """For a resplit, which can find no side for a row that holds an item."""
    found = [f for f in outside.blocking if f.checker.kind == BENCHMARKS.name and f.check.rows]
    if not found:
        return run, splits
    kept, aside = _without_matches([*splits, *run.load_all(["pool"])], found)
    if splits and not any(map(len, kept)):
        return run.blocked_by(["every row holds an item of a benchmark"]), splits
    run = set_aside(run, aside, "overlap")
    return run if run.problems else run.keep(instead_of=["pool"]), list(filter(len, kept))


def _drop_from_train(run: Run, splits: list[Rows], within: Overlap, outside: Overlap) -> Run:
    """Set aside the matched rows of every split but test, which is never touched."""
    test = [rows for rows in splits if rows.name == "test"]
    kept, aside = _without_matches(splits[: len(splits) - len(test)], outside.blocking)
    aside += _without_matches(run.load_all(["pool"]), outside.blocking)[1]
    kept, overlapping = drop_from_train([*kept, *test], run.comparison, within)
    if emptied := [rows.name for rows in kept if not len(rows)]:
        others = "another split" + " or a benchmark" * bool(run.spec.benchmarks)
        problem = f"{emptied[0]}: every row matches {others}, so none would be left"
        return run.blocked_by([problem])
    run = set_aside(run, [*aside, *overlapping], "overlap")
    return run if run.problems else run.keep(*kept, instead_of=["pool"])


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


def record_checks(run: Run, stage: str, overlap: Overlap, outside: Overlap | None = None) -> Run:
    """Add the outside and column checks to `overlap`, record them all, and list the matches.

    `outside` is what the outside checks have found in these very splits, if they have run.
    """
    splits, tallied = run.load_all(SPLITS), Counter[str]()
    overlap += outside or _find_outside(run)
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
    with temporary_scratch():
        name_of = run.results.labels.name_of
        of_columns = examine_columns(splits, run.comparison, run.types, run.task, name_of)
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
    run = run.having_used(overlap.waivers).counted(stage, {}, waived=overlap.waived)
    return run.counted(stage, counts, overlap.notes(), overlap=overlap.rows, checks=checks, **first)


def _record_impact(run: Run, overlap: Overlap) -> Run:
    """Measure how much the matched rows raise a score on test, if the spec asks."""
    if not run.spec.impact:
        return run
    *earlier, test = splits = run.load_all(SPLITS)
    if not overlap.rows or not test.labelled:
        cause = "test has no labels" if overlap.rows else "no match blocks"
        return run.counted("overlap", {}, [f"the impact was not measured, because {cause}"])
    train, leaked = join_rows("train", earlier), overlap.matched(test)
    trial, most = run.trial(splits), run.spec.scoring.max_rows
    from splitgate.scoring.impact import measure_impact  # it loads scikit-learn

    impact, notes = measure_impact(train, test, leaked, run.comparison, trial, most)
    counts = OverlapCounts(impact=counts_of(ImpactCounts, impact) if impact else None)
    return run.counted("overlap", counts, notes, impact=impact)
