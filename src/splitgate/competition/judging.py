"""What happens to a submission on a board: it is checked, scored, selected or withdrawn."""

from __future__ import annotations

import datetime as dt
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from splitgate.competition import quota
from splitgate.competition.agreement import shuffle_warnings
from splitgate.competition.archives import is_packed
from splitgate.competition.board_store import (
    BoardStore,
    Draws,
    Entry,
    RefusedError,
    Side,
    receiving,
    transaction,
)
from splitgate.competition.check import CheckResult
from splitgate.competition.grader import Grader
from splitgate.competition.problems import CODES, SubmissionProblem, problem
from splitgate.competition.quota import Quota
from splitgate.competition.standings import best_first, leads
from splitgate.competition.submission import SubmittedFile
from splitgate.competition.teams import Teams
from splitgate.engine.frame import Frame
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.inputs.files import sha256_of
from splitgate.results import Result
from splitgate.scoring.metrics import Tally
from splitgate.scoring.ranking import bootstrap

_DRAWS = 500
_KEPT_FREE = 20  # rejected files of a team that spent nothing, which could otherwise fill the disk
_SPARE_LINES, _LINE_BYTES, _CELL_BYTES = 100_000, 2**20, 64
LONGEST_REASON = 500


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


class RepeatError(Exception):
    """The team has submitted this before, and wanted to be asked."""

    def __init__(self, earlier: Entry) -> None:
        self.earlier = earlier


@dataclass(frozen=True)
class _Graded:
    entry: Entry  # with no number yet
    problems: tuple[SubmissionProblem, ...] = ()
    warnings: tuple[str, ...] = ()
    draws: dict[Side, Draws] = field(default_factory=dict)


def check(folder: Path, file: BinaryIO, team: str) -> CheckResult:
    """Check a file's form, which spends nothing and scores nothing."""
    with transaction(folder) as ledger:
        own = ledger.entries(team)
    with start_engine(EngineSettings()), receiving(folder, file) as received:
        submission = _read(ledger.grader, received)
        earlier = _same_as(_unscored(team, quota.now(), received, submission), own)
        problems, rows = submission.problems, len(submission.cells)
        return CheckResult(not problems, rows, problems, _repeat_warnings(earlier), ())


def submit(
    folder: Path, file: BinaryIO, team: str, time: dt.datetime, *, repeats: bool = True
) -> SubmitResult:
    """Take a file that arrived at `time`. It is scored before the lock, so nobody waits for it."""
    with transaction(folder) as ledger:
        team = Teams(ledger).submitting(team)
        if refusal := _refusal(ledger, team, time):
            return refusal
    with start_engine(EngineSettings()), receiving(folder, file) as received:
        grader = ledger.grader
        graded = _grade(grader, received, team, time)
        with transaction(folder, write=True) as ledger:
            team = Teams(ledger).submitting(team)
            if refusal := _refusal(ledger, team, time):
                return refusal
            own = ledger.entries(team)
            earlier = _same_as(graded.entry, own)
            if earlier and not repeats and quota.spends(ledger.board, graded.entry):
                raise RepeatError(earlier)
            result = _record(ledger, graded, received, team, own)
            left = Quota.of(ledger.board, ledger.entries(team), time)
    return replace(
        result,
        remaining=left.remaining,
        warnings=(*_repeat_warnings(earlier), *result.warnings),
        notes=(*(grader.notes if result.status == "scored" else ()), *left.notes),
    )


def _refusal(ledger: BoardStore, team: str, time: dt.datetime) -> SubmitResult | None:
    if quota.is_closed(ledger.board, time):
        return SubmitResult("closed", team, 0)
    left = Quota.of(ledger.board, ledger.entries(team), time)
    return None if left.remaining > 0 else SubmitResult("limit_reached", team, 0, notes=left.notes)


def _read(grader: Grader, path: Path) -> SubmittedFile:
    """Refuse a file of absurd shape unparsed, since other teams wait while one is read."""
    rows, lines = len(grader.sample.ids), 0
    size = _LINE_BYTES + _CELL_BYTES * len(grader.sample.columns)
    with path.open("rb") as file:
        for block in () if is_packed(path) else iter(partial(file.read, size), b""):
            lines += (breaks := max(block.count(b"\n"), block.count(b"\r")))
            if lines > 10 * rows + _SPARE_LINES:
                fix = f"the file has at least {lines} lines, and the sample {rows} rows"
                found = problem("row_count", lines - rows, (), f"{fix}; {CODES['row_count']}")
            elif not breaks and len(block) == size:
                found = problem("columns", 1, (), f"a line is over 1 MiB; {CODES['columns']}")
            else:
                continue
            return SubmittedFile((found,), Frame({}), np.zeros(0, int))
    return grader.read(path)


def _unscored(team: str, time: dt.datetime, path: Path, submission: SubmittedFile) -> Entry:
    entry = Entry(0, team, time.isoformat(timespec="seconds"), sha256_of(path))
    if submission.problems:
        return entry
    digest = hashlib.sha256()
    for batch in submission.in_order().combine_chunks().to_batches(10_000):
        digest.update(json.dumps([cells.to_pylist() for cells in batch.columns]).encode())
    return replace(entry, cells_sha256=digest.hexdigest())


def _grade(grader: Grader, path: Path, team: str, time: dt.datetime) -> _Graded:
    submission = _read(grader, path)
    entry = _unscored(team, time, path, submission)
    if submission.problems:
        return _Graded(entry, submission.problems)
    predictions, public = grader.predictions(submission), grader.require_sides()
    tally = grader.tally(predictions)
    return _Graded(
        replace(entry, public=tally.score(public), private=tally.score(~public)),
        warnings=tuple(shuffle_warnings(grader, predictions, public)),
        draws=_draw(grader, tally),
    )


def _record(
    ledger: BoardStore, graded: _Graded, received: Path, team: str, own: Sequence[Entry]
) -> SubmitResult:
    entry = replace(graded.entry, number=ledger.next_number(), team=team)
    result = SubmitResult("rejected", team, 0, entry.number, entry.sha256, problems=graded.problems)
    free = [each for each in (*own, entry) if not quota.spends(ledger.board, each)]
    if entry in free[_KEPT_FREE:]:
        return replace(result, number=None)
    ledger.keep(received, entry.number)
    ledger.add_draws(entry.number, graded.draws)
    if graded.problems:
        ledger.add(entry)
        return result
    step = _step(ledger, entry, own)
    ledger.add(shown := replace(entry, shown=step.public))
    return replace(
        result,
        status="scored",
        public=shown.shown,
        improved=best_first(ledger.sign, [*own, shown])[0] is shown,
        # A warning would tell something of a hidden score.
        warnings=graded.warnings if step is entry else (),
    )


def _same_as(entry: Entry, own: Sequence[Entry]) -> Entry | None:
    """Only a team's own are compared, so that nobody can test a guess at another's file."""
    hashes = {entry.sha256, entry.cells_sha256} - {None}
    return next((each for each in own if hashes & {each.sha256, each.cells_sha256}), None)


def _repeat_warnings(earlier: Entry | None) -> tuple[str, ...]:
    return (f"the file is identical to your submission {earlier.number}",) if earlier else ()


def kept_tally(ledger: BoardStore, entry: Entry) -> Tally:
    grader = ledger.grader
    return grader.tally(grader.predictions(grader.read(ledger.kept(entry))))


def _draw(grader: Grader, tally: Tally) -> dict[Side, Draws]:
    def on(rows: np.ndarray) -> Draws:
        names, groups = np.unique(grader.answers.groups[rows], return_inverse=True)
        return Draws(len(names), bootstrap([tally.of(rows)], groups, 0, _DRAWS)[0])

    public = grader.require_sides()
    private = ~public & grader.answers.scored
    return {"public": on(np.flatnonzero(public)), "private": on(np.flatnonzero(private))}


def public_draws(ledger: BoardStore, entry: Entry) -> Draws:
    """Those of an entry from format 1 are made and stored now."""
    if draws := ledger.draws(entry.number, "public"):
        return draws
    with start_engine(EngineSettings()):
        drawn = _draw(ledger.grader, kept_tally(ledger, entry))
    ledger.add_draws(entry.number, drawn)
    return drawn["public"]


def draw_old_entries(folder: Path) -> None:
    """Give the entries that format 1 stored their intervals."""
    with transaction(folder) as ledger:
        old = [e for e in ledger.entries() if e.is_ranked and not ledger.draws(e.number, "public")]
    for entry in old:
        with transaction(folder, write=True) as ledger:
            public_draws(ledger, entry)


def _step(ledger: BoardStore, entry: Entry, earlier: Sequence[Entry]) -> Entry:
    """Whose score is shown. A Ladder needs a gain of more than its paired standard error."""
    if not ledger.board.ladder or not (ranked := best_first(ledger.sign, earlier)):
        return entry
    best, sign = ranked[0], ledger.sign
    noise = np.nanstd(public_draws(ledger, entry).scores - public_draws(ledger, best).scores)
    new, old = (np.array(sign * (each.public or 0)) for each in (entry, best))
    return entry if leads(new, old + noise) else best


def _ranked_entry(ledger: BoardStore, number: int, team: str | None = None) -> Entry:
    entry = ledger.entry(number)
    if not entry or entry.public is None:
        raise RefusedError(ledger.folder, f"no scored submission has the number {number}")
    if team is not None and Teams(ledger).known(team) != entry.team:
        raise RefusedError(ledger.folder, f"submission {number} is not from team '{team}'")
    if entry.withdrawn is not None:
        raise RefusedError(ledger.folder, f"submission {number} was withdrawn")
    return entry


def select(
    ledger: BoardStore, numbers: Sequence[int], team: str | None, *, only: bool = False
) -> None:
    """Add to a team's selections, dropping its earliest if need be, or keep `only` these."""
    numbers, places = list(dict.fromkeys(numbers)), ledger.board.final
    if quota.is_closed(ledger.board, quota.now()):
        raise RefusedError(ledger.folder, "the board is closed, so nothing can be selected")
    if len(numbers) > places:
        raise RefusedError(ledger.folder, f"select at most {places}, not {len(numbers)}")
    for number in numbers:
        team = _ranked_entry(ledger, number, team).team
    assert team is not None
    earlier = [] if only else ledger.selections().get(team, [])
    ledger.select(team, [*(n for n in earlier if n not in numbers), *numbers][-places:])


def withdraw(ledger: BoardStore, number: int, reason: str) -> None:
    reason = " ".join(reason.split())
    if not 0 < len(reason) <= LONGEST_REASON or not reason.isprintable():
        raise RefusedError("reason", f"say why, in at most {LONGEST_REASON} printable characters")
    entry = _ranked_entry(ledger, number)
    ledger.add(replace(entry, withdrawn=reason))
    ledger.select(entry.team, [n for n in ledger.selections().get(entry.team, []) if n != number])
    # On a Ladder, later submissions may have been showing its score.
    own = ledger.entries(entry.team)
    for at, later in enumerate(own):
        if later.number > number and later.is_ranked:
            own[at] = replace(later, shown=_step(ledger, later, own[:at]).public)
            ledger.add(own[at])
