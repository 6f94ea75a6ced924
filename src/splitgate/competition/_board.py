"""`board`: a local leaderboard with a limit on submissions, and private scores."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path

import numpy as np

from splitgate._errors import InputError, require_count
from splitgate.competition._check import class_list
from splitgate.competition._grader_files import grader_for_sample, undeclared_classes
from splitgate.competition._ledger import Entry, Ledger, transaction, write_board
from splitgate.competition._parsing import require_file
from splitgate.competition._redraws import climbs, leads, redrawn_scores
from splitgate.competition._rules import load_rules, with_flags
from splitgate.competition._shuffles import shuffle_warnings
from splitgate.competition._standings import (
    BoardResult,
    ShakeupResult,
    SubmitResult,
    Win,
    best_shown,
    spent,
    standings,
)
from splitgate.engine._engine import start_engine
from splitgate.engine._settings import EngineSettings
from splitgate.scoring._tally import Tally
from splitgate.splitting._carve import check_seed
from splitgate.store._staging import new_folder
from splitgate.tables._files import sha256_of
from splitgate.tables._read import Source

_MOST = 10**7  # submissions of a team, or draws


@dataclass(frozen=True)
class Board:
    """The leaderboard in a folder. Any number of processes may use it at once."""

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
        """Start a board in a new or empty folder. The answers need a `usage` column."""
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
        """Spend one of the team's submissions. A file that cannot be opened spends none."""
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
        """Make a submission count for its team, in place of its best public one."""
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
        """Redraw the public rows. It uses the private answers, so it is not for participants."""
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


def _tally(ledger: Ledger, entry: Entry) -> Tally:
    grader = ledger.grader
    return grader.tally(grader.predictions(grader.read(ledger.kept(entry))))


def _judge(
    ledger: Ledger, file: Path, number: int, team: str, own: Sequence[Entry]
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
