"""The page of a release or of a blocked run."""

from __future__ import annotations

import base64
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from splitgate.checks.benchmarks import SharedSpan
from splitgate.checks.overlap import RowMatch
from splitgate.checks.protocol import Check
from splitgate.checks.registry import kind_named, unchecked
from splitgate.releases.counts import scored_on
from splitgate.releases.diff import RowChanges, ShareShift, share_shifts, why_not_comparable
from splitgate.releases.manifest import BlockedManifest, ReleaseManifest, RunManifest, StoredInput
from splitgate.report import charts
from splitgate.report.advice import overlap_advice
from splitgate.report.charts import BLUE, GREY, RED, TEAL, Estimate, row_flow
from splitgate.report.marking import Span, marked, passage, unmarked
from splitgate.report.mistakes import Confusion, Residuals
from splitgate.report.page import REPORT, write_page
from splitgate.scoring.metrics import DEFAULT_METRICS
from splitgate.scoring.scores import CandidateScore, SubsetScore
from splitgate.spec import SpecChange, spec_changes

MOST_MATCHES = 1000  # of each list

Place = tuple[str, int | None]  # an input, and a row number in it

_CLASSES_DRAWN = 12
_SHIFTS_SHOWN = 10
_SUBSET_COLOURS = {"all": BLUE, "leaked": RED, "clean": TEAL}


@dataclass(frozen=True)
class ReportDetails:
    """What the page shows beyond the manifest."""

    blocking: tuple[RowMatch, ...] = ()
    reported: tuple[RowMatch, ...] = ()
    reported_rows: int = 0
    repaired: tuple[RowMatch, ...] = ()
    checks_before_repair: tuple[Check, ...] = ()
    cells: dict[Place, dict[str, str]] | None = None  # of matched rows, only with --show-text
    pictures: dict[Place, dict[str, bytes]] = field(default_factory=dict)  # likewise, as JPEG
    spans: dict[RowMatch, SharedSpan | None] = field(default_factory=dict)  # with benchmarks' items
    sources: dict[str, dict[str, int]] = field(default_factory=dict)  # of each split's rows
    classes: dict[str, dict[str, int]] = field(default_factory=dict)
    mistakes: tuple[str, Confusion | Residuals] | None = None  # with the split they were made on
    previous: ReleaseManifest | None = None
    row_changes: dict[str, RowChanges] = field(default_factory=dict)

    @property
    def matches(self) -> tuple[RowMatch, ...]:
        return self.blocking + self.repaired + self.reported


def write_release_report(folder: Path, record: RunManifest, details: ReportDetails) -> Path:
    """Write report.html. `record` is the manifest to be, which will hold this page's hash."""
    checks = list(record.checks)
    overlap = record.stages.get("overlap", {})
    sizes = record.stages.get("group", {}).get("group_sizes")
    return write_page(
        folder / REPORT,
        "release.html",
        run=record,
        details=details,
        problems=record.problems if isinstance(record, BlockedManifest) else (),
        advice=overlap_advice(checks, overlap.get("repair", "none")),
        before_repair=overlap.get("before_repair", 0) if details.checks_before_repair else 0,
        findings=[check for check in checks if check.rows and check.action == "report"],
        benchmarks=overlap.get("benchmarks", ()),
        matrix=_matrix(checks),
        matrix_before=_matrix(details.checks_before_repair),
        column_checks=[(c, kind) for c in checks if (kind := kind_named(c.kind)).of_columns],
        unchecked=unchecked(checks),
        matches=list_matches(details, record.spec["columns"]["key"]),
        flow_chart=row_flow(details.sources),
        sizes_chart=sizes and charts.group_sizes(sizes),
        classes=_classes(details, tagged=bool(record.comparison.tags)),
        scored_on=scored_on(record.stages),
        candidates_chart=_candidates_chart(record),
        mistakes=_mistakes(details),
        impact_chart=_impact_chart(record),
        changes=_changes(record, details),
    )


class CellPair(NamedTuple):
    column: str
    later: list[Span]
    earlier: list[Span] | None  # None for a row of an earlier release


class ListedMatch(NamedTuple):
    match: RowMatch
    outcome: str
    cells: list[CellPair]
    pictures: Sequence[list[str]] = ()  # for each column of images, those of the two rows in base64


class _Table(NamedTuple):
    pairs: tuple[tuple[str, ...], ...]
    rows: list[list[Check]]


class _Classes(NamedTuple):
    names: list[str]
    drawn: int
    chart: str


class _Mistakes(NamedTuple):
    split: str
    confusion: Confusion | None
    chart: str


class _Changes(NamedTuple):
    inputs: dict[str, tuple[int, int]]  # the rows before and after, of each input that changed
    spec: tuple[SpecChange, ...]
    shifts: list[ShareShift]
    not_comparable: list[str]


def list_matches(details: ReportDetails, key: Sequence[str]) -> list[ListedMatch]:
    """The matches that a page lists, with their cells side by side if those were asked for."""
    lists = {
        "blocks": details.blocking,
        "before the repair": details.repaired,
        "reported": details.reported,
    }
    return [
        ListedMatch(match, outcome, list(_cells(match, details, key)), _pictures(match, details))
        for outcome, matches in lists.items()
        for match in matches
    ]


def _pictures(match: RowMatch, details: ReportDetails) -> list[list[str]]:
    later = details.pictures.get((match.split, match.row), {})
    earlier = details.pictures.get((match.earlier_split, match.earlier_row), {})
    return [
        [base64.b64encode(own[column]).decode() for own in (later, earlier) if column in own]
        for column in later
    ]


def _cells(match: RowMatch, details: ReportDetails, key: Sequence[str]) -> Iterator[CellPair]:
    if span := details.spans.get(match):
        yield CellPair("", passage(*span[:3]), passage(*span[3:]))
        return
    if details.cells is None or (match.split, match.row) not in details.cells:
        return
    later = details.cells[match.split, match.row]
    earlier = details.cells.get((match.earlier_split, match.earlier_row))
    for column in dict.fromkeys(filter(None, [match.column, *key])):
        if earlier is None:
            yield CellPair(column, unmarked(later[column]), None)
        elif kind_named(match.kind).alike or column == match.column:
            yield CellPair(column, *marked(later[column], earlier[column]))
        else:
            yield CellPair(column, unmarked(later[column]), unmarked(earlier[column]))


def _matrix(checks: Sequence[Check]) -> list[_Table]:
    """Tables of kinds by pairs of splits. Kinds that compare other pairs get their own."""
    rows: dict[tuple[str, str | None, str], dict[tuple[str, ...], Check]] = {}
    for check in (check for check in checks if not kind_named(check.kind).of_columns):
        rows.setdefault((check.kind, check.column, check.action), {})[tuple(check.pair)] = check
    tables: dict[tuple[tuple[str, ...], ...], list[list[Check]]] = {}
    for row in rows.values():
        tables.setdefault(tuple(row), []).append(list(row.values()))
    return [_Table(pairs, kinds) for pairs, kinds in tables.items()]


def _classes(details: ReportDetails, *, tagged: bool) -> _Classes | None:
    if not any((counts := details.classes).values()):
        return None
    rows = {s: sum((details.sources if tagged else counts)[s].values()) for s in counts}
    totals = sum(map(Counter, counts.values()), Counter[str]())
    names = sorted(totals, key=lambda name: (-totals[name], name))
    half = _CLASSES_DRAWN // 2
    drawn = names if len(names) <= _CLASSES_DRAWN else names[:half] + names[-half:]
    shares = {
        split: [own.get(name, 0) / (rows[split] or 1) for name in drawn]
        for split, own in counts.items()
    }
    return _Classes(names, len(drawn), charts.class_shares(shares, drawn))


def _estimates(
    scores: Mapping[str, CandidateScore | SubsetScore], colours: Mapping[str, str]
) -> list[Estimate]:
    return [
        Estimate(name, own.score, own.interval, colours.get(name, GREY))
        for name, own in scores.items()
        if own.score is not None and math.isfinite(own.score)
    ]


def _candidates_chart(record: RunManifest) -> str | None:
    colours = {record.chosen: BLUE} if record.chosen else {}
    rows = _estimates({score.name: score for score in record.candidates}, colours)
    return (
        charts.estimates(rows, f"{record.metric} on {scored_on(record.stages)}") if rows else None
    )


def _impact_chart(record: RunManifest) -> str:
    if not record.impact:
        return ""
    scores = record.impact.scores
    named = None if record.metric_function else record.spec["metric"]["name"]
    metric = named or DEFAULT_METRICS[record.task]
    rows = _estimates({s.subset: s for s in scores if s.metric == metric}, _SUBSET_COLOURS)
    return charts.estimates(rows, f"{metric} on test") if rows else ""


def _mistakes(details: ReportDetails) -> _Mistakes | None:
    if not details.mistakes:
        return None
    split, counted = details.mistakes
    if isinstance(counted, Confusion):
        return _Mistakes(split, counted, charts.confusion_matrix(counted))
    return _Mistakes(split, None, charts.residual_plot(counted))


def _changes(record: RunManifest, details: ReportDetails) -> _Changes | None:
    if not (old := details.previous):
        return None
    test = details.row_changes.get("test")
    shifts = [s for s in share_shifts(old, record) if s.is_visible]
    inputs = {
        name: (_rows(old.inputs.get(name, [])), _rows(files))
        for name, files in record.inputs.items()
        if _hashes(files) != _hashes(old.inputs.get(name, []))
    }
    reasons = why_not_comparable(test, old, record) if test else []
    return _Changes(inputs, spec_changes(old.spec, record.spec), shifts[:_SHIFTS_SHOWN], reasons)


def _rows(files: Sequence[StoredInput]) -> int:
    return sum(file.rows or 0 for file in files)


def _hashes(files: Sequence[StoredInput]) -> list[str]:
    return sorted(file.sha256 for file in files)
