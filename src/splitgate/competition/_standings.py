"""What a board shows. Private scores enter a result only here, and only once it is closed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from splitgate._records import Result
from splitgate.competition._ledger import Entry, Ledger
from splitgate.competition._problems import Problem


@dataclass(frozen=True)
class SubmitResult(Result):
    status: Literal["scored", "rejected", "limit_reached", "closed"]
    team: str
    remaining: int
    number: int | None = None  # None if the file was not taken
    sha256: str | None = None
    public: float | None = None  # on a Ladder, the team's best
    improved: bool = False
    problems: tuple[Problem, ...] = ()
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
    draws: int
    seed: int
    wins: tuple[Win, ...]
    notes: tuple[str, ...]


def spent(ledger: Ledger, entries: Sequence[Entry]) -> int:
    return sum(entry.public is not None or not ledger.free_rejections for entry in entries)


def best_shown(ledger: Ledger, entries: Sequence[Entry]) -> Entry | None:
    """The earliest of equals, which on a Ladder is the one that made the step."""
    scored = (entry for entry in entries if entry.shown is not None)
    return max(scored, key=lambda entry: _merit(ledger, entry.shown), default=None)


def _merit(ledger: Ledger, score: float | None) -> float:
    """Higher is better, and sums that were taken in another order still tie."""
    return float(f"{ledger.sign * (score or 0):.12g}")


def standings(ledger: Ledger) -> BoardResult:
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
