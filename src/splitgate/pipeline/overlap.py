"""Stage 4: look for matches, repair them if the spec asks, and record what is left."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice

from splitgate.checks.history import count_moved, drop_moved, find_moves
from splitgate.checks.overlap import (
    Cleared,
    Overlap,
    RowMatch,
    chance_notes,
    cleared_by,
    count_repeats,
    find_overlap,
)
from splitgate.checks.registry import examine_columns
from splitgate.keys.rows import (
    Rows,
    join_rows,
    join_with_clashes,
)
from splitgate.pipeline.carving import set_aside, split_pool
from splitgate.pipeline.ingest import labels_of
from splitgate.pipeline.lineage import lineage_broken
from splitgate.pipeline.state import Run
from splitgate.policy import Action
from splitgate.releases.parts import MATCH_LIST, write_match_list
from splitgate.report.release import MOST_MATCHES
from splitgate.scoring.impact import measure_impact
from splitgate.splitting.repair import drop_from_train

_MATCHES_SHOWN = 20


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


def find_cheap_overlap(run: Run, cleared: Collection[Cleared] = ()) -> Overlap:
    """Slow checks never block, so they wait for the final splits."""
    splits = run.load_all()
    return find_overlap(splits, run.comparison, lambda c: not c.slow, inputs=False, cleared=cleared)


def find_history(run: Run) -> Overlap:
    return find_moves(run.load_all(), run.load_ledgers(), run.comparison)


def record_checks(run: Run, stage: str, overlap: Overlap) -> Run:
    """Of `overlap`, which is within the release, and of the history."""
    splits, tallied = run.load_all(), Counter[str]()
    overlap += find_history(run)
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
    of_columns = examine_columns(splits, run.comparison, run.task, labels_of(run).name_of)
    checks = [*overlap.checks, *of_columns]
    counts = {
        "rows": {rows.name: len(rows) for rows in splits},
        "overlap": overlap.rows,
        "reported_rows": tallied["reported"],
        "label_conflicts": tallied["conflicting matches"],
        "controls_passed": overlap.controls,
        "checks": checks,
    }
    blocking, reported = map(tuple, shown.values())
    run.keep_details(blocking=blocking, reported=reported, reported_rows=tallied["reported"])
    first = {name: kept[:_MATCHES_SHOWN] for name, kept in shown.items()}
    return run.counted(stage, counts, overlap.notes(), overlap=overlap.rows, checks=checks, **first)


def record_repair(run: Run, found: Overlap) -> None:
    """Of what a repair has just taken away."""
    matches = tuple(islice(found.matches("block"), MOST_MATCHES))
    run.keep_details(repaired=matches, checks_before_repair=found.checks)


def record_impact(run: Run, overlap: Overlap) -> Run:
    """Measured before any repair."""
    if not run.spec.impact:
        return run
    *earlier, test = splits = run.load_all()
    if not overlap.rows or not test.labelled:
        cause = "test has no labels" if overlap.rows else "no match blocks"
        return run.counted("overlap", {}, [f"the impact was not measured, because {cause}"])
    train, leaked = join_rows("train", earlier), overlap.matched(test)
    trial, most = run.trial(splits), run.spec.scoring.max_rows
    impact, notes = measure_impact(train, test, leaked, run.comparison, trial, most)
    return run.counted("overlap", {"impact": impact}, notes, impact=impact)
