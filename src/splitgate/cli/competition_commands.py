"""The commands for submissions, tasks and leaderboards, and what they print."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import splitgate
from splitgate.cli.flags import Json, command_group, parse_size
from splitgate.cli.terminal import show, warn
from splitgate.errors import InputError
from splitgate.results import figure

if TYPE_CHECKING:
    from splitgate.competition.problems import SubmissionProblem
    from splitgate.scoring.scores import ClassScore

Sample = Annotated[str, Parameter(help="The sample submission, which gives the columns and ids.")]
Answers = Annotated[str, Parameter(help="A table with an id and the true answer of each row.")]
Release = Annotated[
    str | None, Parameter(help="Warn if the file is unlike this release's chosen candidate.")
]
Ordered = Annotated[bool, Parameter(help="Rows must be in the sample's order.")]
TimeLimit = Annotated[float | None, Parameter(help="The seconds that a rehearsal may take.")]


@dataclass(frozen=True, kw_only=True)
class ScoringFlags:
    metric: str | None = None
    """A name such as f1_macro, roc_auc, map@3 or rmse. An unknown one lists them all."""
    points: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """ZERO:FULL, the scores that earn 0 and 100 points."""
    rules: str | None = None
    """A file with the metric or the subtasks, such as a pack's rules.json."""
    classes: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The valid classes, with commas, if the answers lack some."""
    id: str | None = None
    """The id column of the answers."""
    label: str | None = None
    """The answer column."""

    def arguments(self) -> dict[str, Any]:
        if self.points is None:
            return asdict(self)
        try:
            zero, full = map(float, self.points.split(":"))
        except ValueError:
            raise InputError(
                f"--points: '{self.points}' is not ZERO:FULL, as in 0.4:0.85"
            ) from None
        return asdict(self) | {"points": (zero, full)}


Scoring = Annotated[ScoringFlags, Parameter(name="*")]
NO_SCORING = ScoringFlags()


submission = command_group(
    "submission",
    "Check or score a submission file.\n\n"
    "Example: splitgate submission check submission.csv --sample sample.csv",
)


@submission.command
def check(
    file: str,
    /,
    *,
    sample: Sample,
    classes: Annotated[
        str | None, Parameter(help="The valid classes, with commas.", allow_leading_hyphen=True)
    ] = None,
    numeric: Annotated[bool, Parameter(help="Predictions must be finite numbers.")] = False,
    probability: Annotated[bool, Parameter(help="Predictions must be probabilities.")] = False,
    rules: Annotated[str | None, Parameter(help="Take what is valid from a rules file.")] = None,
    ordered: Ordered = False,
    id: Annotated[str | None, Parameter(help="The sample's id column.")] = None,
    release: Release = None,
    json: Json = False,
) -> int:
    """List every reason why a platform would refuse a file. Exits 1 if there is any.

    Example: splitgate submission check submission.csv --sample sample.csv --classes yes,no
    """
    result = splitgate.check_submission(
        file,
        sample=sample,
        classes=classes,
        numeric=numeric,
        probability=probability,
        rules=rules,
        ordered=ordered,
        id=id,
        release=release,
    )
    _report(result, _check_lines(result, file), json)
    return int(not result.valid)


@submission.command
def score(
    file: str,
    /,
    *,
    answers: Answers,
    flags: Scoring = NO_SCORING,
    sample: Annotated[str | None, Parameter(help="A sample, if its columns differ.")] = None,
    release: Release = None,
    json: Json = False,
) -> int:
    """Join a file to the answers by id, and score it. Exits 1 if it is invalid.

    Example: splitgate submission score submission.csv --answers answers.csv --metric f1_macro
    """
    result = splitgate.score_submission(
        file, answers=answers, sample=sample, release=release, **flags.arguments()
    )
    _report(result, _score_lines(result, file), json)
    return int(not result.valid)


def pack(
    release: str,
    /,
    *,
    out: Annotated[str, Parameter(help="A new or empty folder for public/ and private/.")],
    answers: Annotated[str | None, Parameter(help="The answers, if test has no labels.")] = None,
    public: Annotated[
        str | None, Parameter(help="A fraction of test, or a row count; 0.3 by default.")
    ] = None,
    seed: Annotated[
        int | None,
        Parameter(help="Decides which rows are public; by default a secret one is drawn."),
    ] = None,
    rules: Annotated[str | None, Parameter(help="A file with a metric or subtasks.")] = None,
    time_limit: TimeLimit = None,
    drop: Annotated[list[str] | None, Parameter(help="A column to leave out. Repeatable.")] = None,
    json: Json = False,
) -> int:
    """Turn a release into a task, with public files and private answers.

    Example: splitgate pack releases/tickets/v1 --out task
    """
    result = splitgate.pack(
        release,
        out,
        answers=answers,
        public=None if public is None else parse_size("--public", public),
        seed=seed,
        rules=rules,
        time_limit=time_limit,
        drop=drop,
    )
    _report(result, _pack_lines(result, out), json)
    return 0


def rehearse(
    pack: str,
    /,
    *command: Annotated[str, Parameter(help="After `--`. It must write submission.csv.")],
    time_limit: TimeLimit = None,
    keep: Annotated[str | None, Parameter(help="Run in this new folder, and keep it.")] = None,
    json: Json = False,
) -> int:
    """Run your command on a copy of a task, timed and offline. Exits 1 unless it is scored.

    Example: splitgate rehearse task -- python solve.py
    """
    result = splitgate.rehearse(pack, command, time_limit=time_limit, keep=keep)
    _report(result, _rehearsal_lines(result), json)
    return int(result.status != "scored")


# A leaderboard.

board = command_group("board", "Run a local leaderboard.\n\nExample: splitgate board show board")


@board.command
def create(
    folder: str,
    /,
    *,
    answers: Answers,
    sample: Sample,
    limit: Annotated[int, Parameter(help="The submissions that each team has.")],
    flags: Scoring = NO_SCORING,
    ordered: Ordered = False,
    free_rejections: Annotated[bool, Parameter(help="A rejected file spends nothing.")] = False,
    ladder: Annotated[bool, Parameter(help="Show a new score only if it is a clear gain.")] = False,
    json: Json = False,
) -> int:
    """Start a leaderboard. The answers need a `usage` column of `public` and `private`.

    Example: splitgate board create board --answers answers.csv --sample sample.csv
    --metric rmse --limit 4
    """
    created = splitgate.Board.create(
        folder,
        answers=answers,
        sample=sample,
        limit=limit,
        ordered=ordered,
        free_rejections=free_rejections,
        ladder=ladder,
        **flags.arguments(),
    )
    result = created.show()
    _report(result, _board_lines(result), json, created.notes)
    return 0


@board.command
def submit(
    folder: str,
    file: str,
    /,
    *,
    team: Annotated[str, Parameter(help="Whose submission it is.")] = "default",
    json: Json = False,
) -> int:
    """Spend one submission. Exits 1 unless the file is scored.

    Example: splitgate board submit board submission.csv --team owls
    """
    result = splitgate.Board(folder).submit(file, team=team)
    _report(result, _submitted_lines(result), json)
    return int(result.status != "scored")


@board.command
def select(
    folder: str,
    number: int,
    /,
    *,
    team: Annotated[str | None, Parameter(help="Refuse another team's submission.")] = None,
    json: Json = False,
) -> int:
    """Make a submission count for its team, in place of its best public one.

    Example: splitgate board select board 3
    """
    result = splitgate.Board(folder).select(number, team=team)
    _report(result, _board_lines(result), json)
    return 0


@board.command(name="show")
def show_(folder: str, /, *, json: Json = False) -> int:
    """Show the public table, or the final one after `reveal`.

    Example: splitgate board show board
    """
    result = splitgate.Board(folder).show()
    _report(result, _board_lines(result), json)
    return 0


@board.command
def reveal(folder: str, /, *, json: Json = False) -> int:
    """Close the board for good, and rank the teams by private score.

    Example: splitgate board reveal board
    """
    result = splitgate.Board(folder).reveal()
    _report(result, _board_lines(result), json)
    return 0


@board.command
def shakeup(
    folder: str,
    /,
    *,
    draws: Annotated[int, Parameter(help="How many times to redraw.")] = 1000,
    seed: Annotated[int, Parameter(help="Another seed gives other draws.")] = 0,
    json: Json = False,
) -> int:
    """Redraw the public rows, and say how often each submission leads. For organisers.

    Example: splitgate board shakeup board --draws 1000
    """
    result = splitgate.Board(folder).shakeup(draws=draws, seed=seed)
    _report(result, _shakeup_lines(result), json)
    return 0


COMMANDS = (submission, pack, rehearse, board)


# Each result as lines for a person.


def _report(result: Any, lines: Iterable[str], json: bool, notes: Iterable[str] = ()) -> None:
    show(result, json, lines, getattr(result, "notes", notes))
    for warning in getattr(result, "warnings", ()):
        warn(f"WARNING: {warning}")


def _table(*rows: Sequence[object]) -> Iterator[str]:
    def text(cell: object) -> str:
        return figure(cell) if isinstance(cell, float | None) else str(cell)

    cells = [list(map(text, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _problems(title: str, problems: Sequence[SubmissionProblem]) -> Iterator[str]:
    yield title
    yield from (f"- {problem}" for problem in problems)


def _scored(metric: str, score: float | None, points: float | None) -> str:
    if metric == "points" or score is None:
        return f"{points} points"
    return f"{metric}={figure(score)}" + ("" if points is None else f", {points} points")


def _classes(scores: Sequence[ClassScore]) -> Iterable[str]:
    rows = [(s.name, s.rows, s.precision, s.recall, s.f1) for s in scores]
    return _table(("class", "rows", "precision", "recall", "f1"), *rows) if rows else ()


def _check_lines(result: splitgate.CheckResult, file: str) -> Iterable[str]:
    if result.valid:
        return [f"VALID {file}: {result.rows} rows"]
    return _problems(f"INVALID {file}", result.problems)


def _score_lines(result: splitgate.ScoreResult, file: str) -> Iterator[str]:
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


def _pack_lines(result: splitgate.PackResult, out: str) -> Iterator[str]:
    yield f"PACKED {out}: give out public/, and keep private/"
    yield (
        f"rows: train {result.train_rows}; test {result.public_rows} public and "
        f"{result.private_rows} private"
    )
    yield "public/ holds no test label, and the answers score full marks"
    yield f"the sample is valid: {result.metric}={figure(result.sample_score or 0)}"


def _rehearsal_lines(result: splitgate.RehearseResult) -> Iterator[str]:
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


def _submitted_lines(result: splitgate.SubmitResult) -> Iterable[str]:
    left = f"team {result.team} has {result.remaining} left"
    if result.public is not None:
        gain = "a new best" if result.improved else "no new best"
        return [f"SCORED {result.number}: public {figure(result.public)}, {gain}; {left}"]
    if result.status == "rejected":
        return _problems(f"REJECTED {result.number}: {left}", result.problems)
    cause = "the board is closed" if result.status == "closed" else left
    return [f"{result.status.upper()}: {cause}, so the file was not scored"]


def _board_lines(result: splitgate.BoardResult) -> Iterator[str]:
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


def _shakeup_lines(result: splitgate.ShakeupResult) -> Iterator[str]:
    shares = {(win.a, win.b): f"{win.share:.1%}" for win in result.wins}
    if numbers := sorted({win.a for win in result.wins}):
        yield f"how often each row's submission leads each column's, in {result.draws} draws:"
        rows = [(a, *(shares.get((a, b)) for b in numbers)) for a in numbers]
        yield from _table(("", *numbers), *rows)
