"""Run a release's leak checks, and put what they find on its record."""

from __future__ import annotations

from splitgate.keys._rows import join_rows
from splitgate.leaks._overlap import Overlap, find_overlap
from splitgate.leaks._target import find_target_leaks
from splitgate.scoring._impact import measure_impact
from splitgate.stages._run import Run
from splitgate.store._match_list import MATCH_LIST, write_match_list

_MATCHES_SHOWN = 20


def find_cheap_overlap(run: Run) -> Overlap:
    """Embeddings are slow and never block, so they wait for the final splits."""
    return find_overlap(run.load_all(), run.comparison, lambda check: check.kind != "semantic")


def record_checks(run: Run, stage: str, overlap: Overlap) -> Run:
    splits, (matches, reported) = run.load_all(), overlap.matches()
    (run.workdir / MATCH_LIST).unlink(missing_ok=True)
    if matches or reported:
        write_match_list(run.workdir / MATCH_LIST, [*matches, *reported])
    checks = [*overlap.checks, *find_target_leaks(splits, run.comparison, run.task)]
    counts = {
        "rows": {rows.name: len(rows) for rows in splits},
        "overlap": overlap.rows,
        "reported_rows": len(reported),
        "label_conflicts": sum(match.conflicts for match in matches),
        "controls_passed": overlap.controls,
        "checks": checks,
    }
    shown = {"matches": matches[:_MATCHES_SHOWN], "reported": reported[:_MATCHES_SHOWN]}
    return run.counted(stage, counts, overlap.notes(), overlap=overlap.rows, checks=checks, **shown)


def record_impact(run: Run, overlap: Overlap) -> Run:
    """Measured before any repair."""
    if not run.spec.impact:
        return run
    *earlier, test = splits = run.load_all()
    if not overlap.rows or not test.labelled:
        cause = "test has no labels" if overlap.rows else "no match blocks"
        return run.counted("overlap", {}, [f"the impact was not measured, because {cause}"])
    train, leaked = join_rows("train", earlier), overlap.matched(test)
    impact, notes = measure_impact(train, test, leaked, run.comparison, run.trial(splits))
    return run.counted("overlap", {"impact": impact}, notes, impact=impact)
