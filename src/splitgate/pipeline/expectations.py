"""Stage 2, and the gates of later stages: what the core asks of Great Expectations.

The core is handed an `Expectations`, and so never imports the library.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
    """Name the checks that the spec calls for, so that one that was skipped cannot pass."""
    splits = [name for name in SPLITS if name in run.splits]
    wanted = required(run.comparison.policy, run.spec.columns, splits, run.outside)
    return [_name(*check) for check in wanted]


def check_name(check: Check) -> str:
    """The name that `required_checks` gives this check."""
    return _name(check.pair, check.kind, check.column)


def _name(pair: Sequence[str], kind: str, column: str | None) -> str:
    # A check of columns is one check, however many it finds.
    return kind if kind_named(kind).of_columns else f"{kind} {column} {' '.join(pair)}"


def has_run(check: Check) -> bool:
    """Whether the check compared the rows that its kind needs in order to prove anything."""
    return not kind_named(check.kind).must_compare or min(check.compared) > 0
