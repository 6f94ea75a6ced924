"""Stage 5: carve the holdout out of train, and check the final splits."""

from __future__ import annotations

from splitgate.checks.overlap import cleared_by, find_overlap
from splitgate.checks.registry import checkers
from splitgate.pipeline.carving import split_train
from splitgate.pipeline.overlap import (
    record_checks,
)
from splitgate.pipeline.state import Run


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
