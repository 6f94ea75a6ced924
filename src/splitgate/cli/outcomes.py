"""What each check of an audit came to, for the reports that CI reads."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from splitgate.api.audit import AuditResult, Match
    from splitgate.checks.protocol import Check
from splitgate.checks.registry import kind_named

SHOWN = 20  # matches of a check, or notes
CAVEAT = "A pass means no match under this policy. It is no proof that nothing leaks."


@dataclass(frozen=True)
class Outcome:
    check: Check
    status: Literal["passed", "failed", "reported", "skipped"]
    matches: tuple[Match, ...]  # the first few of those that no stronger check has
    between: str = ""  # names the pair of splits, unless it is train and test


def outcomes(result: AuditResult) -> list[Outcome]:
    listed: dict[tuple[str | None, ...], list[Match]] = {}
    for match in (*result.matches, *result.reported):
        kind = kind_named(match.kind).name
        some = listed.setdefault((kind, match.column, match.earlier_split, match.split), [])
        if len(some) < SHOWN:
            some.append(match)
    return [_outcome(c, tuple(listed.get((c.kind, c.column, *c.pair), ()))) for c in result.checks]


def _outcome(check: Check, matches: tuple[Match, ...]) -> Outcome:
    between = "" if check.pair == ("train", "test") else " between {} and {}".format(*check.pair)
    if check.rows:
        return Outcome(check, "failed" if check.action == "block" else "reported", matches, between)
    # A check that saw no rows is never a pass. One for target leakage can do with train alone.
    saw_rows = check.compared[0] if kind_named(check.kind).of_columns else all(check.compared)
    return Outcome(check, "passed" if saw_rows else "skipped", (), between)
