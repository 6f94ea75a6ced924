"""The gate for no overlap, and how a gate turns its suite's outcome into a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import pandas as pd

from splitgate._errors import SplitgateError
from splitgate.expectations._custom import ExpectSplitsToShareNothing
from splitgate.expectations._suites import Outcome, validate
from splitgate.keys._rows import SPLITS
from splitgate.leaks._finding import Check
from splitgate.lineage._moves import HISTORY, pairs_to_check
from splitgate.stages._run import Run


def _name(pair: Sequence[str], kind: str, column: str | None) -> str:
    """Target leakage is one check, however many columns it finds."""
    return kind if kind == "target" else f"{kind} {column} {' '.join(pair)}"


def _required(run: Run) -> list[str]:
    """From the spec, not from the core, so that a check that the core skipped cannot pass."""
    columns, policy = run.spec.columns, run.spec.policy
    kinds = [
        ("normalized", None),
        *((kind, None) for kind in ("near", "contained") if getattr(policy, kind)),
        *(("group", column) for column in columns.group),
        *((kind, column) for kind in ("id", "time") if (column := getattr(columns, kind))),
        *([("target", None)] if columns.label else []),
    ]
    names = [name for name in SPLITS if name in run.splits]
    past = pairs_to_check(names) if run.lineage.first_version else []
    return [
        *(_name(pair, *kind) for pair in combinations(names, 2) for kind in kinds),
        *(_name(pair, HISTORY, column) for pair in past for column in (None, *columns.group)),
    ]


def expect_no_overlap(run: Run) -> Run:
    checks = [Check(**check) for check in run.results.get("checks", ())]
    frame = pd.DataFrame(
        {
            "name": _name(check.pair, check.kind, check.column),
            "action": check.action,
            "rows": check.rows,
            # Rows with no customer share none, but rows with no key prove nothing.
            "ran": check.kind != "normalized" or min(check.compared) > 0,
        }
        for check in checks
    )
    (outcome,) = validate([ExpectSplitsToShareNothing(required=_required(run))], frame)
    found = [str(check) for check in checks if check.rows and check.action == "block"]
    return gate(run, "the overlap check", outcome, found)


def gate(run: Run, subject: str, outcome: Outcome, found: list[str]) -> Run:
    if outcome.fault or outcome.passed == bool(found):
        raise SplitgateError(
            f"{run.spec.name}: {subject} did not run in full, so there is no verdict; "
            "this is a fault in splitgate, please report it"
        )
    return run.blocked_by(found)
