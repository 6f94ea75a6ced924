"""`board`: a local leaderboard with a limit on submissions, and private scores."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path
from typing import Literal

import numpy as np

from splitgate.competition.agreement import shuffle_warnings
from splitgate.competition.board_store import BoardStore, Entry, transaction, write_board
from splitgate.competition.check import class_list
from splitgate.competition.grader import grader_for_sample, undeclared_classes
from splitgate.competition.problems import SubmissionProblem
from splitgate.competition.rules import load_rules, with_flags
from splitgate.competition.submission import require_file
from splitgate.engine.arrays import Floats, Indices, Mask
from splitgate.engine.hashing import Words, mix
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, require_count
from splitgate.inputs.files import sha256_of
from splitgate.inputs.read import Source
from splitgate.releases.staging import new_folder
from splitgate.results import Result
from splitgate.scoring.metrics import Tally, Values
from splitgate.scoring.ranking import bootstrap, scores_under
from splitgate.splitting.carve import check_seed

_LADDER_DRAWS = 500
_CELL_COST = 8  # of drawing from a cell, against that of drawing one group

_MOST = 10**7  # submissions of a team, or draws


@dataclass(frozen=True)
class SubmitResult(Result):
    """What a team is told of a submission, and how many it has `remaining`."""

    status: Literal["scored", "rejected", "limit_reached", "closed"]
    team: str
    remaining: int
    number: int | None = None  # None if the file was not taken
    sha256: str | None = None
    public: float | None = None  # on a Ladder, the team's best
    improved: bool = False
    problems: tuple[SubmissionProblem, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Listed:
    number: int
    team: str
    time: str
    sha256: str
    public: float | None
    private: float | None


@dataclass(frozen=True)
class Standing:
    rank: int  # equal scores share one
    team: str
    number: int  # the submission that counts
    public: float  # the team's best while the board is open, then that submission's
    private: float | None
    spent: int


@dataclass(frozen=True)
class BoardResult(Result):
    """A board's ranking and submissions. It has private scores only once it is `closed`."""

    closed: bool
    metric: str
    limit: int
    ladder: bool
    ranking: tuple[Standing, ...]
    submissions: tuple[Listed, ...]  # those that were scored
    rejected: tuple[Listed, ...]


@dataclass(frozen=True)
class Win:
    a: int
    b: int
    share: float  # of the draws in which a leads b; a tie counts for neither


@dataclass(frozen=True)
class ShakeupResult(Result):
    """For each pair of submissions, how often one leads when the public rows are redrawn."""

    draws: int
    seed: int
    wins: tuple[Win, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Board:
    """The leaderboard in a folder. Any number of processes may use it at once.

    Parameters
    ----------
    folder
        A folder that `Board.create` wrote.
    notes
        What `Board.create` remarked on the answers and the sample.

    Examples
    --------
    >>> board = splitgate.Board("board")
    >>> board.submit("submission.csv", team="owls").status
    'scored'
    >>> board.reveal().ranking[0].team
    'owls'
    """

    folder: str | os.PathLike[str]
    notes: tuple[str, ...] = field(default=(), compare=False)  # what `create` assumed

    @classmethod
    def create(
        cls,
        folder: str | os.PathLike[str],
        *,
        answers: Source,
        sample: Source,
        limit: int,
        metric: str | None = None,
        points: Sequence[float] | None = None,
        rules: str | os.PathLike[str] | None = None,
        classes: str | Sequence[object] | None = None,
        id: str | None = None,
        label: str | None = None,
        ordered: bool = False,
        free_rejections: bool = False,
        ladder: bool = False,
    ) -> Board:
        """Start a board.

        Parameters
        ----------
        folder
            A new or empty folder.
        answers
            A table with an id, the true answer and the `usage` of each row, as in a pack.
        sample
            The sample submission, which gives the columns and the ids.
        limit
            The submissions that each team has.
        metric
            A name such as "f1_macro" or "rmse".
        points
            The scores that earn 0 and 100 points.
        rules
            A file with the metric or the subtasks, such as a pack's rules.json.
        classes
            The valid classes, if the answers lack some.
        id, label
            The columns of the answers that hold the ids and the true values.
        ordered
            Rows must be in the sample's order.
        free_rejections
            A rejected file spends no submission.
        ladder
            Show a team a new score only if it is a clear gain.

        Returns
        -------
        Board
            The new board, open for submissions.

        Examples
        --------
        >>> board = splitgate.Board.create(
        ...     "board",
        ...     answers="task/private/answers.csv",
        ...     sample="task/public/sample_submission.csv",
        ...     rules="task/public/rules.json",
        ...     limit=5,
        ... )
        """
        require_count("limit", limit, most=_MOST)
        keys = {
            "classes": class_list(classes),
            "id": id,
            "label": label,
            "ordered": ordered or None,
        }
        task = with_flags(load_rules(rules), metric, points, **keys)
        with start_engine(EngineSettings()), new_folder(folder) as staged:
            grader = grader_for_sample(answers, sample, task)
            grader.require_sides()
            write_board(staged, grader, int(limit), free_rejections=free_rejections, ladder=ladder)
        return cls(folder, (*grader.notes, *undeclared_classes(task, grader)))

    def submit(self, file: str | os.PathLike[str], *, team: str = "default") -> SubmitResult:
        """Spend one of a team's submissions. A file that cannot be opened spends none.

        Parameters
        ----------
        file
            The submission, a CSV file.
        team
            Whose submission it is.

        Returns
        -------
        SubmitResult
            Its public score, or why it has none.
        """
        if not (team := team.strip()) or not team.isprintable():
            raise InputError("team: give a name, in printable characters")
        require_file(Path(file))
        with start_engine(EngineSettings()), transaction(Path(self.folder), write=True) as ledger:
            entries = ledger.entries()
            own = [entry for entry in entries if entry.team == team]
            if ledger.closed or spent(ledger, own) >= ledger.limit:
                return SubmitResult("closed" if ledger.closed else "limit_reached", team, 0)
            entry, result = _judge(ledger, Path(file), len(entries) + 1, team, own)
            ledger.add(entry)
        return replace(result, remaining=ledger.limit - spent(ledger, [*own, entry]))

    def select(self, number: int, *, team: str | None = None) -> BoardResult:
        """Make a submission count for its team, in place of its best public one.

        Parameters
        ----------
        number
            The number that `submit` gave it.
        team
            If given, another team's submission is refused.

        Returns
        -------
        BoardResult
            The public table.
        """
        with transaction(Path(self.folder), write=True) as ledger:
            entry = next((entry for entry in ledger.entries() if entry.number == number), None)
            if ledger.closed:
                raise InputError(f"{self.folder}: the board is closed, so nothing can be selected")
            if not entry or entry.public is None:
                raise InputError(f"{self.folder}: no scored submission has the number {number}")
            if team is not None and team.strip() != entry.team:
                raise InputError(f"{self.folder}: submission {number} is not from team '{team}'")
            ledger.select(entry)
            return standings(ledger)

    def show(self) -> BoardResult:
        """The public table, or the final one if the board is closed."""
        with transaction(Path(self.folder)) as ledger:
            return standings(ledger)

    def reveal(self) -> BoardResult:
        """Close the board for good, and rank each team's selected submission by private score."""
        with transaction(Path(self.folder), write=True) as ledger:
            ledger.close()
            return standings(ledger)

    def shakeup(self, *, draws: int = 1000, seed: int = 0) -> ShakeupResult:
        """Redraw the public rows. It uses the private answers, so it is not for participants.

        Parameters
        ----------
        draws
            How many times to redraw.
        seed
            Another seed gives other draws.

        Returns
        -------
        ShakeupResult
            How often each submission leads each other one.
        """
        require_count("draws", draws, most=_MOST)
        check_seed(seed)
        with transaction(Path(self.folder)) as ledger:
            scored = [entry for entry in ledger.entries() if entry.public is not None]
        if len(scored) < 2:
            return ShakeupResult(draws, seed, (), ("fewer than two submissions were scored",))
        with start_engine(EngineSettings()):
            tallies, grader = [_tally(ledger, entry) for entry in scored], ledger.grader
            public = grader.require_sides()
            scores = redrawn_scores(tallies, grader.answers.groups, public, draws, seed)
        usable = ~np.isnan(scores[0])
        scores, notes = ledger.sign * scores[:, usable], []
        if not usable.all():
            notes.append(f"{(~usable).sum()} draw(s) lacked a subtask or a class, and are left out")
        wins = (
            Win(a.number, b.number, int(leads(ours, theirs).sum()) / max(len(ours), 1))
            for (a, ours), (b, theirs) in permutations(zip(scored, scores, strict=True), 2)
        )
        return ShakeupResult(draws, seed, tuple(wins), tuple(notes))


def _tally(ledger: BoardStore, entry: Entry) -> Tally:
    grader = ledger.grader
    return grader.tally(grader.predictions(grader.read(ledger.kept(entry))))


def _judge(
    ledger: BoardStore, file: Path, number: int, team: str, own: Sequence[Entry]
) -> tuple[Entry, SubmitResult]:
    """The kept copy is what is hashed and scored, whatever becomes of the team's file."""
    grader, kept = ledger.grader, ledger.keep(file, number)
    now = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
    entry, submission = Entry(number, team, now, sha256_of(kept)), grader.read(kept)
    result = SubmitResult("rejected", team, 0, number, entry.sha256, problems=submission.problems)
    if submission.problems:
        return entry, result
    predictions, public = grader.predictions(submission), grader.require_sides()
    tally, best = grader.tally(predictions), best_shown(ledger, own)
    score = tally.score(public)
    entry = replace(entry, public=score, private=tally.score(~public), shown=score)
    result, groups = replace(result, status="scored", notes=grader.notes), grader.answers.groups
    if (
        ledger.ladder
        and best
        and not climbs(tally, _tally(ledger, best), ledger.sign, groups, public)
    ):
        # No warning either, since it would tell something of the hidden score.
        return replace(entry, shown=best.shown), replace(result, public=best.shown)
    improved = best_shown(ledger, [*own, entry]) is entry
    warnings = tuple(shuffle_warnings(grader, predictions, public))
    return entry, replace(result, public=score, improved=improved, warnings=warnings)


def spent(ledger: BoardStore, entries: Sequence[Entry]) -> int:
    return sum(entry.public is not None or not ledger.free_rejections for entry in entries)


def best_shown(ledger: BoardStore, entries: Sequence[Entry]) -> Entry | None:
    """The earliest of equals, which on a Ladder is the one that made the step."""
    scored = (entry for entry in entries if entry.shown is not None)
    return max(scored, key=lambda entry: _merit(ledger, entry.shown), default=None)


def _merit(ledger: BoardStore, score: float | None) -> float:
    """Higher is better, and sums that were taken in another order still tie."""
    return float(f"{ledger.sign * (score or 0):.12g}")


def standings(ledger: BoardStore) -> BoardResult:
    """Rank the teams. Private scores enter a result only here, once the board is closed."""
    entries, selected, closed = ledger.entries(), ledger.selections(), ledger.closed
    listed = {
        e.number: Listed(
            e.number,
            e.team,
            e.time,
            e.sha256,
            *((e.public, e.private) if closed else (e.shown, None)),
        )
        for e in entries
    }
    by_team: dict[str, list[Entry]] = {}
    for entry in entries:
        by_team.setdefault(entry.team, []).append(entry)
    rows = []
    for team, own in by_team.items():
        if best := best_shown(ledger, own):
            number = selected.get(team, best.number)
            shown = listed[number if closed else best.number]
            merit = _merit(ledger, shown.private if closed else shown.public)
            rows.append((merit, number, shown, spent(ledger, own)))
    rows.sort(key=lambda row: (-row[0], row[2].number))
    merits = [merit for merit, *_ in rows]
    ranking = (
        Standing(
            merits.index(merit) + 1, shown.team, number, shown.public or 0.0, shown.private, used
        )
        for merit, number, shown, used in rows
    )
    scored = tuple(row for row in listed.values() if row.public is not None)
    rejected = tuple(row for row in listed.values() if row.public is None)
    settings = closed, ledger.metric, ledger.limit, ledger.ladder
    return BoardResult(*settings, tuple(ranking), scored, rejected)


def leads(ours: Floats, theirs: Floats) -> Mask:
    """Whether one score is higher by more than rounding, so that equal scores tie."""
    return np.asarray(ours - theirs > 1e-12 * np.abs(ours))


def redrawn_scores(
    tallies: Sequence[Tally], groups: Indices, public: Mask, draws: int, seed: int
) -> Floats:
    """A row of scores for each tally, on draws of as many whole groups as are public.

    Groups on which every submission does the same form one cell of a joint confusion table, and
    a draw only counts how many it takes from each cell.
    """
    count, taken = int(groups.max()) + 1, len(np.unique(groups[public]))
    summed = [tally.summed(groups, count) for tally in tallies]
    marks = np.zeros(count, np.uint64)
    for tally in summed:
        marks = mix(marks + _hash_rows(tally))
    _, firsts, sizes = np.unique(marks, return_index=True, return_counts=True)
    random = np.random.default_rng(seed)
    method: Literal["marginals", "count"] = "count"
    if _CELL_COST * len(sizes) < taken:
        method = "marginals"

    def weights(size: int) -> Values:
        return random.multivariate_hypergeometric(sizes, taken, size, method)

    return scores_under([tally.of(firsts) for tally in summed], weights, draws)


def _hash_rows(tally: Tally) -> Words:
    terms = tally.terms
    hashed = mix(mix(terms.indices.astype(np.uint64) + np.uint64(1)) ^ terms.data.view(np.uint64))
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashed)])
    return np.asarray(np.diff(running[terms.indptr]))


def climbs(new: Tally, best: Tally, sign: int, groups: Indices, public: Mask) -> bool:
    """The Ladder's test: a gain on the public rows of more than its paired standard error."""
    rows = np.flatnonzero(public)
    new, best = new.of(rows), best.of(rows)
    drawn = bootstrap(
        [new, best], np.unique(groups[rows], return_inverse=True)[1], 0, _LADDER_DRAWS
    )
    noise = np.nanstd(drawn[0] - drawn[1])
    return bool(leads(np.array(sign * new.score()), sign * best.score() + noise))
