"""Stage 5: carve the holdout out of train, give train its folds, and check the final splits."""

from __future__ import annotations

from splitgate.checks.overlap import cleared_by, find_overlap
from splitgate.checks.registry import checkers
from splitgate.pipeline.carving import split_train
from splitgate.pipeline.folds import fold_train
from splitgate.pipeline.overlap import (
    record_checks,
)
from splitgate.pipeline.state import Run
from splitgate.releases.counts import MatchCounts, counts_of


def carve_holdout(run: Run) -> Run:
    """Carve the holdout unless there is one, and run the checks that these splits have not had."""
    before = run.splits
    if "holdout" not in before:
        run = split_train(run)
    run = fold_train(run)
    waiting = any(checker.slow for checker in checkers(run.comparison))
    if run.splits == before and not waiting:  # they have been through every check
        return run.counted("holdout", counts_of(MatchCounts, run.counts["overlap"]))
    cleared = cleared_by(run.results.checks)
    if "holdout" not in before:  # its rows were compared with test as train's
        cleared |= {(kind, on, "holdout", to) for kind, on, side, to in cleared if side == "train"}
    overlap = find_overlap(run.load_all(), run.comparison, inputs=False, cleared=cleared)
    return record_checks(run, "holdout", overlap)
