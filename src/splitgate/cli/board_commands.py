"""The commands of a leaderboard."""

from typing import Annotated

from cyclopts import Parameter

import splitgate
from splitgate.cli import competition_summaries as summaries
from splitgate.cli.competition_commands import NO_SCORING, Answers, Ordered, Sample, Scoring
from splitgate.cli.options import Json, command_group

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
    summaries.report(result, summaries.board(result), json, created.notes)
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
    summaries.report(result, summaries.submitted(result), json)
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
    summaries.report(result, summaries.board(result), json)
    return 0


@board.command
def show(folder: str, /, *, json: Json = False) -> int:
    """Show the public table, or the final one after `reveal`.

    Example: splitgate board show board
    """
    result = splitgate.Board(folder).show()
    summaries.report(result, summaries.board(result), json)
    return 0


@board.command
def reveal(folder: str, /, *, json: Json = False) -> int:
    """Close the board for good, and rank the teams by private score.

    Example: splitgate board reveal board
    """
    result = splitgate.Board(folder).reveal()
    summaries.report(result, summaries.board(result), json)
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
    summaries.report(result, summaries.shakeup(result), json)
    return 0


COMMANDS = (board,)
