"""Stage 2, and the gates of later stages: what the core asks of Great Expectations.

The core is handed an `Expectations`, and so never imports the library.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

from splitgate.checks.equal import NORMALIZED
from splitgate.checks.history import HISTORY, pairs_to_check
from splitgate.checks.protocol import Check
from splitgate.checks.registry import kind_named, required
from splitgate.competition.problems import SubmissionProblem
from splitgate.keys.rows import SPLITS
from splitgate.pipeline.state import Run


@dataclass(frozen=True)
class Expectations:
    """What Great Expectations adds. The verdicts are the core's, and it only confirms them."""

    check_inputs: Callable[[Run], Run]
    confirm_overlap: Callable[[Run, Sequence[Check], list[str]], None]
    confirm_submission: Callable[[Run, Sequence[SubmissionProblem], list[str]], None]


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
