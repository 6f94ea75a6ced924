"""An audit as Markdown, short enough for the summary page of a CI job."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from splitgate.cli.outcomes import CAVEAT, SHOWN, Outcome, outcomes
from splitgate.releases.markdown import block, code, codes, document, table
from splitgate.results import figure, visible

if TYPE_CHECKING:
    from splitgate.api.audit import AuditResult
    from splitgate.scoring.scores import Impact


def audit_report(subject: str, result: AuditResult) -> str:
    found, steps = outcomes(result), ", ".join(result.policy["normalize"]) or "none"
    checks = (
        [_name(o), "**failed**" if o.status == "failed" else o.status, o.check.rows] for o in found
    )
    remarks = [str(o.check) for o in found if o.check.detail] + list(result.notes)
    return document(
        [
            f"## splitgate audit: {result.verdict}",
            f"{code(subject)}: {_counts(result)}",
            table(["check", "result", "rows"], checks),
            *_matches(found),
            *_impact(result.impact),
            *_notes(remarks),
            f"Key: {codes(result.policy['key'])}. Normalization: {steps}. {CAVEAT}",
        ]
    )


def error_report(subject: str, message: str) -> str:
    heading = "## splitgate audit: error"
    return document([heading, f"{code(subject)}: there is no verdict.", block(message)])


def _counts(result: AuditResult) -> str:
    test = f"**{result.matched_test_rows} of {result.test_rows}** test rows"
    if not result.holdout_rows:
        return f"{test} have a blocking match among {result.train_rows} train rows."
    return (
        f"{test} and **{result.matched_holdout_rows} of {result.holdout_rows}** holdout rows have "
        f"a blocking match in an earlier split. Train has {result.train_rows} rows."
    )


def _name(outcome: Outcome) -> str:
    check = outcome.check
    return check.kind + (f" on {code(check.column)}" if check.column else "") + outcome.between


def _matches(found: Sequence[Outcome]) -> Iterator[str]:
    for outcome in (outcome for outcome in found if outcome.matches):
        yield f"### {_name(outcome)}: {len(outcome.matches)} of {outcome.check.rows} row(s)"
        yield table(
            [*(f"{split} row" for split in reversed(outcome.check.pair)), "match"],
            ([m.test, m.train, m.kind + ", label conflict" * m.conflicts] for m in outcome.matches),
        )


def _impact(impact: Impact | None) -> Iterator[str]:
    if impact:
        yield f"### {impact.model} on test"
        yield table(
            ["metric", "test rows", "count", "score", "95% interval"],
            (
                [
                    *(s.metric, s.subset, s.rows, figure(s.score)),
                    " to ".join(map(figure, s.interval or ())),
                ]
                for s in impact.scores
            ),
        )


def _notes(notes: Sequence[str]) -> Iterator[str]:
    if notes:
        more = [f"and {len(notes) - SHOWN} more"] * (len(notes) > SHOWN)
        yield "### Notes"
        yield block("\n".join(map(visible, [*notes[:SHOWN], *more])))
