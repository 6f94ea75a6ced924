"""A shakeup: how often one submission leads another when the public rows are drawn again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Literal

import numpy as np

from splitgate.competition.board_store import transaction
from splitgate.competition.judging import kept_tally
from splitgate.competition.standings import leads
from splitgate.engine.arrays import Floats, Indices, Mask
from splitgate.engine.hashing import Words, mix
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.results import Result
from splitgate.scoring.metrics import Tally, Values
from splitgate.scoring.ranking import scores_under

_CELL_COST = 8  # of drawing from a cell, against that of drawing one group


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


def shake_up(folder: Path, draws: int, seed: int) -> ShakeupResult:
    with transaction(folder) as ledger:
        scored = [entry for entry in ledger.entries() if entry.is_ranked]
    if len(scored) < 2:
        return ShakeupResult(draws, seed, (), ("fewer than two submissions were scored",))
    with start_engine(EngineSettings()):
        tallies, grader = [kept_tally(ledger, entry) for entry in scored], ledger.grader
        public, rows = grader.require_sides(), np.flatnonzero(grader.answers.scored)
        groups = np.unique(grader.answers.groups[rows], return_inverse=True)[1]
        scores = redrawn_scores([t.of(rows) for t in tallies], groups, public[rows], draws, seed)
    usable = ~np.isnan(scores[0])
    scores, notes = ledger.sign * scores[:, usable], []
    if not usable.all():
        notes.append(f"{(~usable).sum()} draw(s) lacked a subtask or a class, and are left out")
    wins = (
        Win(a.number, b.number, int(leads(ours, theirs).sum()) / max(len(ours), 1))
        for (a, ours), (b, theirs) in permutations(zip(scored, scores, strict=True), 2)
    )
    return ShakeupResult(draws, seed, tuple(wins), tuple(notes))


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
