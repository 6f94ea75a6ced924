"""The results of commands on tables and releases, as lines for a person."""

from __future__ import annotations

import json
import os
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

from splitgate.results import figure

if TYPE_CHECKING:
    from splitgate import (
        AuditResult,
        DiffResult,
        LogResult,
        ReleaseResult,
        SplitResult,
        VerifyResult,
    )
    from splitgate.api.releases import LogEntry
    from splitgate.checks.overlap import Reason, RowMatch
    from splitgate.checks.protocol import Check
    from splitgate.releases.diff import ColumnChange, ReleaseScore
    from splitgate.scoring.scores import CandidateScore, Impact

Place = tuple[str, int | None]
Texts = Mapping[Place, str]

_WIDTH = 96


def _match(later: Place, earlier: Place, why: Reason, texts: Texts) -> Iterator[str]:
    from splitgate.checks.registry import kind_named

    remarks = []
    if not kind_named(why.kind).implied:
        score = "" if why.similarity is None else f" {why.similarity:.2f}"
        remarks.append(f"{why.kind}{score}{f' on {why.column}' if why.column else ''}")
    remarks += [f"differs in a {mark}" for mark in why.differs_in]
    remarks += ["label conflict"] if why.conflicts else []
    verb = "MATCH" if why.action == "block" else "REPORT"
    said = f" ({', '.join(remarks)})" if remarks else ""
    row = "" if earlier[1] is None else f"[{earlier[1]}]"
    yield f"{verb} {later[0]}[{later[1]}] -> {earlier[0]}{row}{said}"
    yield from (f"  {place[0]:<7} {texts[place]}" for place in (later, earlier) if place in texts)
    if why.steps and later in texts:
        yield f"  equal after {', '.join(why.steps)}"


def _file_names(ids: Mapping[Place, str | None]) -> Texts:
    """The ids that name images or clips, since nobody can open a row's number."""
    from splitgate.inputs.names import medium_named

    return {place: id for place, id in ids.items() if id and medium_named(id)}


def _id(match: Reason) -> Iterator[str]:
    if match.id:
        yield f"  id {match.id}"


def waived(rows: int) -> Iterator[str]:
    if rows:
        yield f"waived: {rows} row(s) have only matches that a waiver covers"


def _row_matches(matches: Iterable[RowMatch], texts: Texts) -> Iterator[str]:
    for m in matches:
        later, earlier = (m.split, m.row), (m.earlier_split, m.earlier_row)
        shown = texts or _file_names({later: m.row_id, earlier: m.earlier_id})
        yield from _match(later, earlier, m, shown)
        yield from _id(m)


def _findings(checks: Iterable[Check], impact: Impact | None) -> Iterator[str]:
    yield from (f"REPORT {check}" for check in checks if check.rows and check.action == "report")
    if impact:
        yield f"{impact.model} on test before any repair, with 95% intervals:"
        for s in impact.scores:
            score = "-" if s.score is None else figures(s.score, s.interval)
            yield f"  {s.metric:<9} {s.subset:<7}{s.rows:>8} rows  {score}"


def audit(result: AuditResult, texts: Texts, *, ids: bool = False) -> Iterator[str]:
    from splitgate.checks.registry import kind_named

    for m in (*result.matches, *(m for m in result.reported if not kind_named(m.kind).quiet)):
        later, earlier = (m.split, m.test), (m.earlier_split, m.train)
        shown = texts or _file_names({later: m.test_id, earlier: m.train_id})
        yield from _match(later, earlier, m, shown)
        yield from _id(m) if ids else ()
    yield from _findings(result.checks, result.impact)
    yield from waived(result.waived)
    yield result.summary


def split(result: SplitResult) -> Iterator[str]:
    yield from _groups(result.groups)
    yield from waived(result.waived)
    for name, folder in result.splits.items():
        yield f"{name:<10}{folder.rows:>9} rows  {short(folder.path or '')}"
    yield from _folds(result.fold_rows)


def _folds(rows: Sequence[int]) -> Iterator[str]:
    if rows:
        yield f"folds of train: {', '.join(map(str, rows))} rows"


def verify(result: VerifyResult, folder: str) -> Iterator[str]:
    for problem in result.problems:
        yield f"DAMAGED {problem}"
    if result.ok:
        yield f"ok: {folder} matches its manifest, and its splits have no match under its policy"


def release(result: ReleaseResult, texts: Texts) -> Iterator[str]:
    from splitgate.api.dry_run import DryRunResult

    if not isinstance(result, DryRunResult):
        yield from _release(result, texts, written=True)
        return
    yield from _release(result, texts, written=False)
    if result.changes:
        yield from diff(result.changes)
    yield "this was a dry run: nothing was written to the store, and nobody was notified"


def _release(result: ReleaseResult, texts: Texts, *, written: bool) -> Iterator[str]:
    from splitgate.releases.counts import scored_on

    if result.status == "blocked":
        yield from _blocked(result, texts, written=written)
        return
    status = f"{'' if written else 'WOULD BE '}{result.status.upper()}"
    yield f"{status} {result.name} v{result.version}: {short(result.path)}"
    yield "rows: " + ", ".join(f"{name} {part.rows}" for name, part in result.splits.items())
    if marked := result.stages["expectations"].get("set_aside_so_far"):
        yield f"set aside by the spec's steps: {marked} row(s)"
    if erased := result.stages["ingest"].get("erased_rows"):
        yield f"left out: {erased} erased row(s)"
    yield from _folds(result.stages["holdout"].get("fold_rows", ()))
    if result.windows:
        yield "windows: " + ", ".join(f"{name} {own}" for name, own in result.windows.items())
    yield from _groups(result.stages["group"])
    yield from _benchmarks(result, "set aside")
    before = result.stages["overlap"]["before_repair"]
    repaired = f" ({before} before the repair)" if before else ""
    yield f"overlap={result.overlap}{repaired}: no match under this policy; not proof of no leak"
    yield from waived(result.waived)
    yield from _findings(result.checks, result.impact)
    yield from _row_matches(result.reported if texts else (), texts)
    if result.candidates:
        yield f"{result.metric} on {scored_on(result.stages)}, with 95% intervals:"
        width = max(len(candidate.name) for candidate in result.candidates)
        for candidate in result.candidates:
            mark = "*" if candidate.name == result.chosen else " "
            yield f"{mark} {candidate.name:<{width}}  {_score(candidate)}"
            yield from _other_scores(candidate, " " * (width + 4))
    if result.lead:
        yield from result.lead.splitlines()
    if result.test_score:
        yield f"{result.metric} of {result.chosen} on test: {_score(result.test_score)}"
        yield from _other_scores(result.test_score, "  ")
    if result.test_score and result.version != 1 and result.scores_comparable is False:
        yield "this score is not comparable with the last release's; `splitgate diff` says why"
    if result.chosen and "test" in result.splits:
        yield f"submission.csv is valid: {result.stages['submission']['rows']} rows"
    if result.status == "published" and written:
        yield f"report: {short(result.path)}/report.html"


def _benchmarks(result: ReleaseResult, where: str) -> Iterator[str]:
    for found in result.stages.get("overlap", {}).get("benchmarks", ()):
        rows = f", in {found['matched_rows']} row(s) {where}" * bool(found["matched_rows"])
        items = f"{found['matched_items']} of {found['items']} items found"
        yield f"benchmark {found['name']}: {items}{rows}"


def _blocked(result: ReleaseResult, texts: Texts, *, written: bool) -> Iterator[str]:
    from splitgate.report.advice import overlap_advice

    yield f"{'' if written else 'WOULD BE '}BLOCKED {result.name}: nothing was published"
    yield from (f"- {problem}" for problem in result.problems)
    yield from _benchmarks(result, "of the data")
    yield from _row_matches(result.matches, texts)
    if result.overlap:
        if more := result.overlap - len(result.matches):
            yield f"... and {more} more" + ", in the evidence's matches.csv" * written
        if advice := overlap_advice(result.checks, result.stages["overlap"]["repair"]):
            yield from textwrap.wrap(advice.text, _WIDTH)
            for name, effect in advice.choices.items():
                yield from textwrap.wrap(
                    f"  {name:<17}{effect}", _WIDTH, subsequent_indent=" " * 19
                )
        yield "For a false alarm: splitgate review, or splitgate waive --match ID --reason WHY"
    yield from waived(result.waived)
    yield from _findings(result.checks, result.impact)
    if written:
        yield f"evidence: {short(result.path)}/report.html"


def _groups(report: Mapping[str, Any]) -> Iterator[str]:
    largest: dict[str, Any] = next(iter(report["largest_groups"]), {"rows": 1, "chain": []})
    yield (
        f"groups: {report['groups']}, the largest of {largest['rows']} row(s); "
        f"{report['duplicate_rows']} duplicate row(s), "
        f"{report['conflicting_keys']} label conflict(s)"
    )
    chain = largest["chain"]
    # A group of plain copies, or of one customer, needs no explaining.
    if len(chain) > 1 and any(link["similarity"] or link["by"] != chain[0]["by"] for link in chain):
        yield f"  chained as {chain[0]['start']} {' '.join(map(_link, chain))}"


def _link(link: Mapping[str, Any]) -> str:
    score = f" {link['similarity']:.2f}" if link["similarity"] else ""
    return f"-({link['by']}{score})- {link['end']}"


def figures(score: float, interval: tuple[float, float] | None) -> str:
    return figure(score) + ("  ({} to {})".format(*map(figure, interval)) if interval else "")


def _score(candidate: CandidateScore) -> str:
    if candidate.score is None:
        return "failed"
    points = [] if candidate.points is None else [f"{candidate.points:.1f} points"]
    return "  ".join([figures(candidate.score, candidate.interval), *points, *candidate.warnings])


def _other_scores(candidate: CandidateScore, indent: str) -> Iterator[str]:
    for other in candidate.also:
        said = (
            f"none: {other.reason}" if other.score is None else figures(other.score, other.interval)
        )
        yield f"{indent}{other.metric} {said}"


def short(path: Path | str) -> str:
    if isinstance(path, str):
        return path
    here = Path.cwd()
    return os.fspath(path.relative_to(here) if path.is_relative_to(here) else path)


# The history of a store.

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
    if run.status == "erased":
        where = ", ".join(f"{name} {rows}" for name, rows in run.rows.items())
        yield f"{run.erased_rows} row(s){f' ({where})' if where else ''}: {run.reason}"
        return
    if run.rows:
        yield ", ".join(f"{name} {rows}" for name, rows in run.rows.items())
    if run.erased_rows:
        yield f"{run.erased_rows} erased"
    if run.test_score is not None:
        yield f"{run.metric} {figure(run.test_score)} on test"
    if run.version and run.version > 1 and run.scores_comparable is False:
        yield "not comparable with the one before"
    if run.version and run.version > 1 and run.lineage == run.version:
        yield "new lineage"


def _column_change(column: ColumnChange) -> str:
    if column.before and column.after:
        renamed = [f"renamed from '{column.renamed_from}'"] * bool(column.renamed_from)
        retyped = [f"{column.before} -> {column.after}"] * (column.before != column.after)
        change = ", ".join(renamed + retyped)
    else:
        change = "added" if column.after else "removed"
    return f"{change} ({', '.join(column.splits)})"


def _test_score(scored: ReleaseScore | None) -> str:
    if not scored:
        return "none"
    return f"{scored.metric} {figures(scored.score, scored.interval)} by {scored.candidate}"


def diff(result: DiffResult) -> Iterator[str]:
    lineage = "one lineage" if result.same_lineage else "two lineages, so rows may change sides"
    yield "v{} -> v{}: ".format(*result.versions) + lineage
    titles = (*_TITLES, "aged") if any(c.aged for c in result.splits.values()) else _TITLES
    yield f"{'':<10}" + "".join(f"{title:>12}" for title in titles)
    for name, changes in result.splits.items():
        yield f"{name:<10}" + "".join(f"{count:>12}" for count in astuple(changes)[: len(titles)])
    yield from (f"column '{column.name}': {_column_change(column)}" for column in result.columns)
    for own in result.erasures:
        counts = zip((own.before, own.after), result.versions, strict=True)
        rows = ", ".join(f"{count} row(s) erased from v{version}" for count, version in counts)
        yield f"erasure {own.erasure}: {rows}" + f": {own.reason}" * bool(own.reason)
    for change in result.policy_changes:
        old, new = (json.dumps(v, ensure_ascii=False) for v in (change.before, change.after))
        yield f"{change.key}: {old} -> {new}"
    shifts = [s for s in result.class_shifts if s.is_visible]
    for shift in shifts[:_SHIFTS_SHOWN]:
        yield f"share of '{shift.label}' in {shift.split}: {shift.before:.1%} -> {shift.after:.1%}"
    if len(shifts) > _SHIFTS_SHOWN:
        yield f"... and {len(shifts) - _SHIFTS_SHOWN} smaller shifts, which --json lists"
    if any(result.test_scores):
        yield "test score: {} -> {}".format(*map(_test_score, result.test_scores))
    if result.scores_comparable:
        yield "test scores are comparable: test has the same keys and labels"
    else:
        yield f"test scores are not comparable: {'; '.join(result.reasons)}"
