"""`log` and `diff` as lines for a person."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import astuple
from typing import TYPE_CHECKING

from splitgate.cli.summaries import short
from splitgate.results import figure

if TYPE_CHECKING:
    from splitgate import DiffResult, LogResult
    from splitgate.api.releases import LogEntry

_TITLES = ("before", "after", "added", "removed", "relabelled", "moved in")
_SHIFTS_SHOWN = 10


def log(result: LogResult) -> Iterator[str]:
    if not result.runs:
        yield "there is no release and no blocked run yet"
    for run in result.runs:
        when = (run.created or "").replace("T", " ")[:16]
        what = f"{run.name} v{run.version}" if run.version else run.name
        yield f"{when:<16}  {run.status.upper():<9}  {what}  {'; '.join(_remarks(run))}"
        if run.status == "blocked":
            yield f"{'':<16}  evidence: {short(run.path)}"


def _remarks(run: LogEntry) -> Iterator[str]:
    yield from run.problems
    if run.rows:
        yield ", ".join(f"{name} {rows}" for name, rows in run.rows.items())
    if run.test_score is not None:
        yield f"{run.metric} {figure(run.test_score)} on test"
    if run.version and run.version > 1 and run.scores_comparable is False:
        yield "not comparable with the one before"
    if run.version and run.version > 1 and run.lineage == run.version:
        yield "new lineage"


def diff(result: DiffResult) -> Iterator[str]:
    lineage = "one lineage" if result.same_lineage else "two lineages, so rows may change sides"
    yield "v{} -> v{}: ".format(*result.versions) + lineage
    yield f"{'':<10}" + "".join(f"{title:>12}" for title in _TITLES)
    for name, changes in result.splits.items():
        yield f"{name:<10}" + "".join(f"{count:>12}" for count in astuple(changes))
    for change in result.policy_changes:
        old, new = (json.dumps(v, ensure_ascii=False) for v in (change.before, change.after))
        yield f"{change.key}: {old} -> {new}"
    shifts = [s for s in result.class_shifts if s.is_visible]
    for shift in shifts[:_SHIFTS_SHOWN]:
        yield f"share of '{shift.label}' in {shift.split}: {shift.before:.1%} -> {shift.after:.1%}"
    if len(shifts) > _SHIFTS_SHOWN:
        yield f"... and {len(shifts) - _SHIFTS_SHOWN} smaller shifts, which --json lists"
    if result.scores_comparable:
        yield "test scores are comparable: test has the same keys and labels"
    else:
        yield f"test scores are not comparable: {'; '.join(result.reasons)}"
