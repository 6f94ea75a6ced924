"""The commands for submissions, tasks and leaderboards, and what they print."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import splitgate
from splitgate.cli.flags import WHOLE, Json, Whole, command_group, parse_size
from splitgate.cli.terminal import say, show, warn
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
    lists: bool = False
    """Answers and predictions are lists of classes, with spaces between them."""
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
    lists: Annotated[bool, Parameter(help="Predictions must be lists, with spaces.")] = False,
    rules: Annotated[str | None, Parameter(help="Take what is valid from a rules file.")] = None,
    ordered: Ordered = False,
    id: Annotated[str | None, Parameter(help="The sample's id column.")] = None,
    release: Release = None,
    fix: Annotated[str | None, Parameter(help="Write a copy here, with the sure repairs.")] = None,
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
        lists=lists,
        fix=fix,
        rules=rules,
        ordered=ordered,
        id=id,
        release=release,
    )
    _report(result, _check_lines(result, file, fix), json)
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
        WHOLE,
        Parameter(help="Decides which rows are public; by default a secret one is drawn."),
    ] = None,
    rules: Annotated[str | None, Parameter(help="A file with a metric or subtasks.")] = None,
    time_limit: TimeLimit = None,
    drop: Annotated[list[str] | None, Parameter(help="A column to leave out. Repeatable.")] = None,
    keep_order: Annotated[
        bool, Parameter(help="Keep test's order and ids, even if they tell the answers.")
    ] = False,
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
        keep_order=keep_order,
    )
    _report(result, _pack_lines(result, out), json)
    return 0


def rehearse(
    pack: str,
    /,
    *command: Annotated[str, Parameter(help="After `--`. It must write submission.csv.")],
    time_limit: TimeLimit = None,
    keep: Annotated[str | None, Parameter(help="Run in this new folder, and keep it.")] = None,
    include: Annotated[
        list[str] | None, Parameter(help="A file or folder of yours to copy there. Repeatable.")
    ] = None,
    json: Json = False,
) -> int:
    """Run your command on a copy of a task, timed and offline. Exits 1 unless it is scored.

    Example: splitgate rehearse task -- python solve.py
    """
    result = splitgate.rehearse(pack, command, time_limit=time_limit, keep=keep, include=include)
    _report(result, _rehearsal_lines(result), json)
    return int(result.status != "scored")


# A leaderboard.

board = command_group("board", "Run a leaderboard.\n\nExample: splitgate board show board")

Place = Annotated[str, Parameter(help="The board's folder, or the URL of its site.")]
Token = Annotated[
    str | None, Parameter(help="Your team's token, for a site; by default SPLITGATE_TOKEN.")
]


@board.command
def create(
    folder: str,
    /,
    *,
    pack: Annotated[str | None, Parameter(help="A folder that `pack` wrote.")] = None,
    answers: Annotated[
        str | None, Parameter(help="With no pack: a table with an id, an answer and a `usage`.")
    ] = None,
    sample: Annotated[str | None, Parameter(help="With no pack: the sample submission.")] = None,
    limit: Annotated[
        int | None, WHOLE, Parameter(help="The submissions a team has in all.")
    ] = None,
    daily_limit: Annotated[
        int | None,
        WHOLE,
        Parameter(help="The submissions a team has a day; 5 if no limit is given."),
    ] = None,
    final: Annotated[int, WHOLE, Parameter(help="How many of a team's submissions count.")] = 1,
    deadline: Annotated[
        str | None, Parameter(help="When it closes, as in '2031-05-30 17:00 Europe/Oslo'.")
    ] = None,
    title: Annotated[str | None, Parameter(help="The competition's name on the site.")] = None,
    description: Annotated[
        str | None, Parameter(help="A Markdown file that the site shows as the task.")
    ] = None,
    flags: Scoring = NO_SCORING,
    ordered: Ordered = False,
    free_rejections: Annotated[bool, Parameter(help="A rejected file spends nothing.")] = False,
    ladder: Annotated[bool, Parameter(help="Show a new score only if it is a clear gain.")] = False,
    json: Json = False,
) -> int:
    """Start a leaderboard, from a pack or else from answers and a sample.

    Example: splitgate board create board --pack task --daily-limit 3
    """
    created = splitgate.Board.create(
        folder,
        pack=pack,
        answers=answers,
        sample=sample,
        limit=limit,
        daily_limit=daily_limit,
        final=final,
        deadline=deadline,
        title=title,
        description=description,
        ordered=ordered,
        free_rejections=free_rejections,
        ladder=ladder,
        **flags.arguments(),
    )
    return _show_board(created.show(), json, created.notes)


@board.command
def invite(
    folder: str,
    /,
    *teams: str,
    roster: Annotated[
        str | None, Parameter(help="A file with one name a line, or with a column `team`.")
    ] = None,
    replace: Annotated[bool, Parameter(help="Give these teams new tokens for lost ones.")] = False,
    organiser: Annotated[bool, Parameter(help="Make, or replace, the organiser's token.")] = False,
    url: Annotated[str | None, Parameter(help="The site's address, to print links.")] = None,
    json: Json = False,
) -> int:
    """Give teams their tokens, which are shown only once.

    Example: splitgate board invite board owls larks --organiser
    """
    result = splitgate.Board(folder).invite(
        *teams, roster=roster, replace=replace, organiser=organiser, url=url
    )
    _report(result, _invited_lines(result), json)
    return 0


@board.command
def serve(
    folder: str,
    /,
    *,
    host: Annotated[
        str, Parameter(help="Where to listen; 0.0.0.0 is every network.")
    ] = "127.0.0.1",
    port: Annotated[int, WHOLE, Parameter(help="The port; 0 is any free one.")] = 8000,
    max_upload: Annotated[
        int, WHOLE, Parameter(help="The largest file that is taken, in MB.")
    ] = 100,
) -> int:
    """Run the board as a site, until it is interrupted.

    Example: splitgate board serve board --port 8000
    """

    def ready(url: str) -> None:
        invite = shlex.join(["splitgate", "board", "invite", folder, "--organiser", "--url", url])
        say([f"SERVING {folder} at {url}", f"for a new link to the organiser's page: {invite}"])
        sys.stdout.flush()

    splitgate.Board(folder).serve(host=host, port=port, max_upload=max_upload, ready=ready)
    return 0


@board.command
def submit(
    folder: Place,
    file: str,
    /,
    *,
    team: Annotated[str, Parameter(help="Whose submission it is, for a folder.")] = "default",
    token: Token = None,
    json: Json = False,
) -> int:
    """Spend one submission. Exits 1 unless the file is scored.

    Example: splitgate board submit board submission.csv --team owls
    """
    result = splitgate.Board(folder).submit(file, team=team, token=token)
    _report(result, _submitted_lines(result), json)
    return int(result.status != "scored")


@board.command
def select(
    folder: Place,
    number: Whole,
    /,
    *more: Whole,
    team: Annotated[str | None, Parameter(help="Refuse another team's submission.")] = None,
    token: Token = None,
    json: Json = False,
) -> int:
    """Make submissions count for their team, in place of its best public ones.

    Example: splitgate board select board 3
    """
    return _show_board(splitgate.Board(folder).select(number, *more, team=team, token=token), json)


@board.command(name="show")
def show_(folder: Place, /, *, json: Json = False) -> int:
    """Show the public table, or the final one after `reveal`.

    Example: splitgate board show board
    """
    return _show_board(splitgate.Board(folder).show(), json)


@board.command
def withdraw(
    folder: str,
    number: Whole,
    /,
    *,
    reason: Annotated[str, Parameter(help="Why. Everyone can read it.")],
    json: Json = False,
) -> int:
    """Take a submission out of the ranking for good.

    Example: splitgate board withdraw board 3 --reason "used the test labels"
    """
    return _show_board(splitgate.Board(folder).withdraw(number, reason=reason), json)


@board.command
def close(folder: str, /, *, json: Json = False) -> int:
    """End submissions and selections for good, and keep the private scores hidden.

    Example: splitgate board close board
    """
    return _show_board(splitgate.Board(folder).close(), json)


@board.command
def reveal(folder: str, /, *, json: Json = False) -> int:
    """Close the board for good, and rank the teams by private score.

    Example: splitgate board reveal board
    """
    return _show_board(splitgate.Board(folder).reveal(), json)


@board.command
def export(
    folder: Place,
    /,
    *,
    out: Annotated[str, Parameter(help="A new CSV file.")],
    json: Json = False,
) -> int:
    """Write the ranking as CSV.

    Example: splitgate board export board --out results.csv
    """
    return _show_board(splitgate.Board(folder).export(out), json)


@board.command
def shakeup(
    folder: str,
    /,
    *,
    draws: Annotated[int, WHOLE, Parameter(help="How many times to redraw.")] = 1000,
    seed: Annotated[int, WHOLE, Parameter(help="Another seed gives other draws.")] = 0,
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


def _show_board(result: splitgate.BoardResult, json: bool, notes: Iterable[str] = ()) -> int:
    _report(result, _board_lines(result), json, notes)
    return 0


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


def _check_lines(result: splitgate.CheckResult, file: str, fix: str | None) -> Iterator[str]:
    if not result.valid:
        unfixed = f": {fix} was not written, since these have no sure repair" if fix else ""
        yield from _problems(f"INVALID {file}{unfixed}", result.problems)
        return
    yield from (f"CHANGED {change}" for change in result.changes)
    yield f"VALID {fix or file}: {result.rows} rows"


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
        return _problems(f"REJECTED {result.number or 'and not kept'}: {left}", result.problems)
    cause = "the board is closed" if result.status == "closed" else left
    return [f"{result.status.upper()}: {cause}, so the file was not scored"]


def _invited_lines(result: splitgate.InviteResult) -> Iterator[str]:
    if result.teams:
        yield from _table(*((each.team, each.link or each.token) for each in result.teams))
    if result.organiser:
        yield f"for the organiser alone: {result.organiser.link or result.organiser.token}"


def _board_lines(result: splitgate.BoardResult) -> Iterator[str]:
    state = "open" + f" until {result.deadline}" * bool(result.deadline)
    state += ", as a Ladder" * result.ladder
    if result.closed:
        state = "closed" if result.revealed else "closed, and not yet revealed"
    limits = ((result.limit, "a team"), (result.daily_limit, "a day"))
    allowed = " and ".join(f"{count} submission(s) {each}" for count, each in limits if count)
    yield f"{result.metric}, {allowed}; the board is {state}"
    end = None if result.revealed else -1
    if result.ranking:
        teams = [
            (s.rank, s.team, s.spent, ",".join(map(str, s.finals)), s.public, s.private)
            for s in result.ranking
        ]
        titles = ("rank", "team", "spent", "selected", "public", "private")
        yield from ("", *_table(*(row[:end] for row in (titles, *teams))))
    entries: list[tuple[Any, ...]] = [
        (
            s.number,
            s.team,
            s.sha256 and s.sha256[:12],
            "rejected" if s.public is None else s.public,
            s.private,
        )
        for s in (*result.submissions, *result.rejected)
    ]
    entries += [
        (s.number, s.team, s.sha256 and s.sha256[:12], "withdrawn", None) for s in result.withdrawn
    ]
    if entries:
        rows = [("number", "team", "sha256", "public", "private"), *sorted(entries)]
        yield from ("", *_table(*(row[:end] for row in rows)))
    yield from (f"{s.number} was withdrawn: {s.reason}" for s in result.withdrawn)


def _shakeup_lines(result: splitgate.ShakeupResult) -> Iterator[str]:
    shares = {(win.a, win.b): f"{win.share:.1%}" for win in result.wins}
    if numbers := sorted({win.a for win in result.wins}):
        yield f"how often each row's submission leads each column's, in {result.draws} draws:"
        rows = [(a, *(shares.get((a, b)) for b in numbers)) for a in numbers]
        yield from _table(("", *numbers), *rows)
