"""The results of competition commands as lines for a person."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from splitgate.cli.terminal import show, warn
from splitgate.results import figure

if TYPE_CHECKING:
    import splitgate
    from splitgate.competition.problems import Problem
    from splitgate.scoring.scores import ClassScore


def report(result: Any, lines: Iterable[str], json: bool, notes: Iterable[str] = ()) -> None:
    show(result, json, lines, getattr(result, "notes", notes))
    for warning in getattr(result, "warnings", ()):
        warn(f"WARNING: {warning}")


def _table(*rows: Sequence[object]) -> Iterator[str]:
    def text(cell: object) -> str:
        return figure(cell) if isinstance(cell, float | None) else str(cell)

    cells = [list(map(text, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _problems(title: str, problems: Sequence[Problem]) -> Iterator[str]:
    yield title
    yield from (f"- {problem}" for problem in problems)


def _scored(metric: str, score: float | None, points: float | None) -> str:
    if metric == "points" or score is None:
        return f"{points} points"
    return f"{metric}={figure(score)}" + ("" if points is None else f", {points} points")


def _classes(scores: Sequence[ClassScore]) -> Iterable[str]:
    rows = [(s.name, s.rows, s.precision, s.recall, s.f1) for s in scores]
    return _table(("class", "rows", "precision", "recall", "f1"), *rows) if rows else ()


def check(result: splitgate.CheckResult, file: str) -> Iterable[str]:
    if result.valid:
        return [f"VALID {file}: {result.rows} rows"]
    return _problems(f"INVALID {file}", result.problems)


def score(result: splitgate.ScoreResult, file: str) -> Iterator[str]:
    if not result.valid:
        yield from _problems(f"INVALID {file}: it was not scored", result.problems)
        return
    yield from _classes(result.classes)
    for part in result.subtasks:
        scored = _scored(part.metric, part.score, part.points)
        yield f"{part.name} (weight {part.weight:g}, {part.rows} rows): {scored}"
        yield from (f"  {line}" for line in _classes(part.classes))
    if result.public is not None and result.private is not None:
        yield f"public {figure(result.public)}, private {figure(result.private)}"
    yield f"{_scored(result.metric, result.score, result.points)} on {result.rows} rows"


def pack(result: splitgate.PackResult, out: str) -> Iterator[str]:
    yield f"PACKED {out}: give out public/, and keep private/"
    yield (
        f"rows: train {result.train_rows}; test {result.public_rows} public and "
        f"{result.private_rows} private"
    )
    yield "public/ holds no test label, and the answers score full marks"
    yield f"the sample is valid: {result.metric}={figure(result.sample_score or 0)}"


def rehearsal(result: splitgate.RehearseResult) -> Iterator[str]:
    network = "off" if result.network_enforced else "NOT switched off"
    yield f"ran for {result.seconds:.1f} s of {result.time_limit:g} s, with the network {network}"
    outcomes = {
        "scored": _scored(result.metric, result.score, result.points),
        "timeout": "the command was stopped at the time limit",
        "download_attempt": "the command tried the network, and then failed or wrote no file",
        "failed": f"the command exited with {result.exit_code} in the task's copy (see --keep)",
        "no_file": "the command wrote no submission.csv in its working folder",
        "invalid": "submission.csv would be rejected",
    }
    yield from _problems(f"{result.status.upper()}: {outcomes[result.status]}", result.problems)


def submitted(result: splitgate.SubmitResult) -> Iterable[str]:
    left = f"team {result.team} has {result.remaining} left"
    if result.public is not None:
        gain = "a new best" if result.improved else "no new best"
        return [f"SCORED {result.number}: public {figure(result.public)}, {gain}; {left}"]
    if result.status == "rejected":
        return _problems(f"REJECTED {result.number}: {left}", result.problems)
    cause = "the board is closed" if result.status == "closed" else left
    return [f"{result.status.upper()}: {cause}, so the file was not scored"]


def board(result: splitgate.BoardResult) -> Iterator[str]:
    state = "closed" if result.closed else "open, as a Ladder" if result.ladder else "open"
    yield f"{result.metric}, {result.limit} submission(s) a team; the board is {state}"
    end = None if result.closed else -1
    if result.ranking:
        teams = [(s.rank, s.team, s.spent, s.number, s.public, s.private) for s in result.ranking]
        titles = ("rank", "team", "spent", "selected", "public", "private")
        yield from ("", *_table(*(row[:end] for row in (titles, *teams))))
    entries: list[tuple[Any, ...]] = [
        (s.number, s.team, s.sha256[:12], "rejected" if s.public is None else s.public, s.private)
        for s in (*result.submissions, *result.rejected)
    ]
    if entries:
        rows = [("number", "team", "sha256", "public", "private"), *sorted(entries)]
        yield from ("", *_table(*(row[:end] for row in rows)))


def shakeup(result: splitgate.ShakeupResult) -> Iterator[str]:
    shares = {(win.a, win.b): f"{win.share:.1%}" for win in result.wins}
    if numbers := sorted({win.a for win in result.wins}):
        yield f"how often each row's submission leads each column's, in {result.draws} draws:"
        rows = [(a, *(shares.get((a, b)) for b in numbers)) for a in numbers]
        yield from _table(("", *numbers), *rows)
