"""Each command's result as lines for a person."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from splitgate._records import figure

if TYPE_CHECKING:
    from splitgate import AuditResult, ReleaseResult, SplitResult, VerifyResult
    from splitgate.scoring._scores import CandidateScore

Place = tuple[str, int]
Texts = Mapping[Place, str]

_REPAIRS = (
    "To repair the overlap, set policy.repair in the spec to one of:",
    "  drop-from-train  keep test intact, and set aside the train and holdout rows that match",
    "  resplit          split everything anew; needs a labelled test, and scores will not be",
    "                   comparable with earlier ones",
)


def _match(
    later: Place, earlier: Place, column: str | None, labels_agree: bool | None, texts: Texts
) -> Iterator[str]:
    remark = f" (same {column})" if column else " (label conflict)" if labels_agree is False else ""
    yield f"MATCH {later[0]}[{later[1]}] -> {earlier[0]}[{earlier[1]}]{remark}"
    for place in (later, earlier):
        if place in texts:
            yield f"  {place[0]:<7} {texts[place]}"


def audit(result: AuditResult, texts: Texts) -> Iterator[str]:
    for m in result.matches:
        yield from _match(("test", m.test), ("train", m.train), m.column, m.labels_agree, texts)
    yield f"overlap={result.matched_test_rows}/{result.test_rows} test rows"


def split(result: SplitResult) -> Iterator[str]:
    yield _groups(result.groups)
    for name, folder in result.splits.items():
        yield f"{name:<8}{folder.rows:>9} rows  {_short(folder.path)}"


def verify(result: VerifyResult, folder: str) -> Iterator[str]:
    for problem in result.problems:
        yield f"DAMAGED {problem}"
    if result.ok:
        yield f"ok: {folder} matches its manifest, and its splits have no match under its policy"


def release(result: ReleaseResult, texts: Texts) -> Iterator[str]:
    if result.status == "blocked":
        yield from _blocked(result, texts)
        return
    yield f"{result.status.upper()} {result.name} v{result.version}: {_short(result.path)}"
    yield "rows: " + ", ".join(f"{name} {part.rows}" for name, part in result.splits.items())
    yield _groups(result.stages["group"])
    before = result.stages["overlap"]["before_repair"]
    repaired = f" ({before} before the repair)" if before else ""
    yield f"overlap={result.overlap}{repaired}: no match under this policy; not proof of no leak"
    if result.candidates:
        yield f"{result.metric} on the holdout, with 95% intervals:"
        width = max(len(candidate.name) for candidate in result.candidates)
        for candidate in result.candidates:
            mark = "*" if candidate.name == result.chosen else " "
            yield f"{mark} {candidate.name:<{width}}  {_score(candidate)}"
    if result.lead:
        yield from result.lead.splitlines()
    if result.test_score:
        yield f"{result.metric} of {result.chosen} on test: {_score(result.test_score)}"
    if result.chosen:
        yield f"submission.csv is valid: {result.stages['submission']['rows']} rows"


def _blocked(result: ReleaseResult, texts: Texts) -> Iterator[str]:
    yield f"BLOCKED {result.name}: nothing was published"
    yield from (f"- {problem}" for problem in result.problems)
    for m in result.matches:
        places = (m.split, m.row), (m.earlier_split, m.earlier_row)
        yield from _match(*places, m.column, m.labels_agree, texts)
    if result.overlap:
        if more := result.overlap - len(result.matches):
            yield f"... and {more} more, in the evidence's matches.csv"
        if result.stages["overlap"]["repair"] == "none":
            yield from _REPAIRS
    yield f"evidence: {_short(result.path)}"


def _groups(report: Mapping[str, Any]) -> str:
    largest = report["largest_groups"][0]["rows"] if report["largest_groups"] else 1
    return (
        f"groups: {report['groups']}, the largest of {largest} row(s); "
        f"{report['duplicate_rows']} duplicate row(s), "
        f"{report['conflicting_keys']} label conflict(s)"
    )


def _score(candidate: CandidateScore) -> str:
    if candidate.score is None:
        return "failed"
    parts = [figure(candidate.score)]
    if candidate.interval:
        parts.append("({} to {})".format(*map(figure, candidate.interval)))
    if candidate.points is not None:
        parts.append(f"{candidate.points:.1f} points")
    return "  ".join([*parts, *candidate.warnings])


def _short(path: Path) -> str:
    here = Path.cwd()
    return os.fspath(path.relative_to(here) if path.is_relative_to(here) else path)
