"""A board's ranking: which submissions count, and which leads are more than noise."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from splitgate.competition import quota
from splitgate.competition.board_store import BoardStore, Draws, Entry, Side
from splitgate.engine.arrays import Floats, Mask
from splitgate.releases.parts import inert
from splitgate.results import Result
from splitgate.scoring.ranking import FEW_GROUPS, Interval, intervals


@dataclass(frozen=True)
class Listed:
    number: int
    team: str
    time: str
    sha256: str | None
    public: float | None
    private: float | None


@dataclass(frozen=True)
class Withdrawn:
    number: int
    team: str
    time: str
    sha256: str | None
    reason: str


@dataclass(frozen=True)
class Standing:
    rank: int  # equal scores share one
    team: str
    number: int  # the best of `finals`: by public score, and after the reveal by private
    public: float
    private: float | None
    spent: int
    finals: tuple[int, ...]  # the submissions that count
    public_rank: int  # the rank before the reveal
    interval: Interval | None = None  # of the score that ranks it
    within_noise: bool | None = None  # its lead over the next team


@dataclass(frozen=True)
class BoardResult(Result):
    """A board's ranking and submissions. It has private scores only once it is `revealed`."""

    closed: bool
    metric: str
    limit: int | None
    ladder: bool
    ranking: tuple[Standing, ...]
    submissions: tuple[Listed, ...]  # those that were scored
    rejected: tuple[Listed, ...]
    withdrawn: tuple[Withdrawn, ...]
    revealed: bool
    deadline: str | None
    daily_limit: int | None
    final: int


def leads(ours: Floats, theirs: Floats) -> Mask:
    """Whether one score is higher by more than rounding, so that equal scores tie."""
    return np.asarray(ours - theirs > 1e-12 * np.abs(ours))


def _merit(sign: int, score: float | None) -> float:
    """Higher is better, and sums that were taken in another order still tie."""
    return float(f"{sign * (score or 0):.12g}")


def best_first(sign: int, entries: Sequence[Entry]) -> list[Entry]:
    """By the score shown. The earliest of equals leads, which on a Ladder made the step."""
    ranked = (entry for entry in entries if entry.is_ranked)
    return sorted(ranked, key=lambda entry: (-_merit(sign, entry.shown), entry.number))


def finals_of(ledger: BoardStore, own: Sequence[Entry], selected: Sequence[int]) -> list[Entry]:
    """What a team selected, and its best public submissions in any places left."""
    ordered = sorted(best_first(ledger.sign, own), key=lambda entry: entry.number not in selected)
    return best_first(ledger.sign, ordered[: ledger.board.final])


def standings(ledger: BoardStore) -> BoardResult:
    """Rank the teams. Private scores enter a result only here, once the board is revealed."""
    board, entries = ledger.board, ledger.entries()
    listed = [
        Listed(
            e.number,
            e.team,
            e.time,
            e.sha256,
            *((e.public, e.private) if board.revealed else (e.shown, None)),
        )
        for e in entries
        if e.withdrawn is None
    ]
    deadline = quota.deadline_of(board)
    return BoardResult(
        closed=quota.is_closed(board, quota.now()),
        metric=board.metric,
        limit=board.limit or None,
        ladder=board.ladder,
        ranking=_ranking(ledger, entries),
        submissions=tuple(row for row in listed if row.public is not None),
        rejected=tuple(row for row in listed if row.public is None),
        withdrawn=tuple(
            Withdrawn(e.number, e.team, e.time, e.sha256, e.withdrawn)
            for e in entries
            if e.withdrawn is not None
        ),
        revealed=board.revealed,
        deadline=deadline.isoformat() if deadline else None,
        daily_limit=board.daily_limit,
        final=board.final,
    )


def for_visitors(result: BoardResult) -> BoardResult:
    """Until the reveal, no hashes: with one, a guess at another team's file can be tested."""
    if result.revealed:
        return result
    return replace(
        result,
        submissions=tuple(replace(row, sha256=None) for row in result.submissions),
        rejected=tuple(replace(row, sha256=None) for row in result.rejected),
        withdrawn=tuple(replace(row, sha256=None) for row in result.withdrawn),
    )


def _ranking(ledger: BoardStore, entries: Sequence[Entry]) -> tuple[Standing, ...]:
    board, sign, selected = ledger.board, ledger.sign, ledger.selections()
    by_team: dict[str, list[Entry]] = {}
    for entry in entries:
        by_team.setdefault(entry.team, []).append(entry)
    finals = {team: finals_of(ledger, own, selected.get(team, ())) for team, own in by_team.items()}
    best = {team: own[0] for team, own in finals.items() if own}
    ranks = public_ranks = _ranks({team: _merit(sign, e.shown) for team, e in best.items()})
    if board.revealed:
        best = {team: max(finals[team], key=lambda e: _merit(sign, e.private)) for team in best}
        ranks = _ranks({team: _merit(sign, entry.private) for team, entry in best.items()})
    rows, drawn = [], []
    side: Side = "private" if board.revealed else "public"
    for entry in sorted(best.values(), key=lambda entry: (ranks[entry.team], entry.number)):
        team, own = entry.team, by_team[entry.team]
        rows.append(
            Standing(
                rank=ranks[team],
                team=team,
                number=entry.number,
                public=(entry.public if board.revealed else entry.shown) or 0.0,
                private=entry.private if board.revealed else None,
                spent=sum(quota.spends(board, each) for each in own),
                finals=tuple(sorted(each.number for each in finals[team])),
                public_rank=public_ranks[team],
            )
        )
        if board.ladder and not board.revealed:  # its own draws would tell its hidden score
            entry = next(step for step in own if step.is_ranked and step.shown == entry.shown)
        drawn.append(ledger.draws(entry.number, side))
    return _with_noise(rows, drawn)


def _ranks(merits: dict[str, float]) -> dict[str, int]:
    first: dict[float, int] = {}
    for rank, merit in enumerate(sorted(merits.values(), reverse=True), 1):
        first.setdefault(merit, rank)
    return {team: first[merit] for team, merit in merits.items()}


def _with_noise(rows: Sequence[Standing], drawn: Sequence[Draws | None]) -> tuple[Standing, ...]:
    """Add the intervals and judge the leads, all at once, since every visitor waits for it."""
    if not (some := next(filter(None, drawn), None)):
        return tuple(rows)
    # Zeros stand in for the draws that an entry of format 1 lacks.
    scores = np.array([own.scores if own else np.zeros(len(some.scores)) for own in drawn])
    ours, theirs = scores, np.roll(scores, -1, axis=0)
    apart, gaps = leads(ours, theirs) | leads(theirs, ours), ours - theirs
    gaps = np.where(apart | np.isnan(gaps), gaps, 0)
    few = some.groups < FEW_GROUPS
    return tuple(
        replace(
            row,
            interval=spread if own and not few else None,
            within_noise=(few or low <= 0 <= high) if own and rival else None,
        )
        for row, own, rival, spread, (low, high) in zip(
            rows, drawn, [*drawn[1:], None], intervals(scores), intervals(gaps), strict=True
        )
    )


def results_csv(result: BoardResult) -> bytes:
    """The ranking, with the byte order mark by which spreadsheets know UTF-8."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(
        ("rank", "team", "submission", "public", "private", "low", "high", "public_rank", "spent")
    )
    for row in result.ranking:
        scores = row.public, row.private, *(row.interval or (None, None))
        team = inert(row.team)
        writer.writerow((row.rank, team, row.number, *scores, row.public_rank, row.spent))
    return text.getvalue().encode("utf-8-sig")
