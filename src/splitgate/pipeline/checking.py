"""Run a release's leak checks, and put what they find on its record."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, combinations, islice

from splitgate.checks.equal import NORMALIZED
from splitgate.checks.overlap import Cleared, Overlap, RowMatch, find_overlap
from splitgate.checks.protocol import Check
from splitgate.checks.registry import examine_columns, kind_named, required
from splitgate.keys.rows import SPLITS, join_rows
from splitgate.pipeline.ingest import labels_of
from splitgate.pipeline.state import Run
from splitgate.policy import Action
from splitgate.releases.moves import HISTORY, find_moves, pairs_to_check
from splitgate.releases.parts import MATCH_LIST, write_match_list
from splitgate.report.exhibits import MOST_MATCHES
from splitgate.scoring.impact import measure_impact

_MATCHES_SHOWN = 20


def find_cheap_overlap(run: Run, cleared: Collection[Cleared] = ()) -> Overlap:
    """Slow checks never block, so they wait for the final splits."""
    splits = run.load_all()
    return find_overlap(splits, run.comparison, lambda c: not c.slow, inputs=False, cleared=cleared)


def find_history(run: Run) -> Overlap:
    return find_moves(run.load_all(), run.load_ledgers(), run.comparison)


def required_checks(run: Run) -> list[str]:
    """From the spec, not from what ran, so that a check that was skipped cannot pass."""
    columns, splits = run.spec.columns, [name for name in SPLITS if name in run.splits]
    within = list(required(run.spec.policy, columns))
    past = pairs_to_check(splits) if run.lineage.first_version else []
    return [
        *(_name(pair, *check) for pair in combinations(splits, 2) for check in within),
        *(_name(pair, HISTORY, column) for pair in past for column in (None, *columns.group)),
    ]


def check_name(check: Check) -> str:
    """As `required_checks` has it."""
    return _name(check.pair, check.kind, check.column)


def _name(pair: Sequence[str], kind: str, column: str | None) -> str:
    """A check of columns is one check, however many it finds."""
    return kind if kind_named(kind).of_columns else f"{kind} {column} {' '.join(pair)}"


def has_run(check: Check) -> bool:
    """Rows with no customer share none, but rows with no key prove nothing."""
    return check.kind != NORMALIZED.name or min(check.compared) > 0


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
    run.exhibit(blocking=blocking, reported=reported, reported_rows=tallied["reported"])
    first = {name: kept[:_MATCHES_SHOWN] for name, kept in shown.items()}
    return run.counted(stage, counts, overlap.notes(), overlap=overlap.rows, checks=checks, **first)


def record_repair(run: Run, found: Overlap) -> None:
    """Of what a repair has just taken away."""
    matches = tuple(islice(found.matches("block"), MOST_MATCHES))
    run.exhibit(repaired=matches, checks_before_repair=found.checks)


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
