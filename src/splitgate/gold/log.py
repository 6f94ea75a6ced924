"""`gold log`: the runs of a store, oldest first."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from splitgate.gold import store
from splitgate.gold.result import headline
from splitgate.gold.spec import STORE
from splitgate.gold.store import Status
from splitgate.gold.summary import Usage
from splitgate.results import Result


@dataclass(frozen=True)
class GoldLogEntry:
    path: Path
    name: str
    created: str
    status: Status
    model: str
    instruction_sha256: str
    seeds: tuple[int, ...]
    score: float | None  # as the run itself reported it, like the next three
    levels: dict[str, float]
    invented: int | None
    scorer: int | None
    calls: int
    usage: Usage
    problems: tuple[str, ...]


@dataclass(frozen=True)
class GoldLogResult(Result):
    """The gold runs of a store, oldest first."""

    runs: tuple[GoldLogEntry, ...]


def gold_log(runs: str | os.PathLike[str] = STORE) -> GoldLogResult:
    """List gold runs, with the model, the instruction, the score and the cost of each.

    Parameters
    ----------
    runs
        A store, the folder of one name in it, or a spec whose store is meant.

    Returns
    -------
    GoldLogResult
        Each run as it ended. One that can still be continued is `incomplete`.

    Examples
    --------
    >>> scores = [run.score for run in splitgate.gold_log("gold-runs").runs]
    """
    found, _ = store.find_runs(Path(runs))
    return GoldLogResult(tuple(sorted(map(_entry, found), key=lambda entry: entry.created)))


def _entry(run: Path) -> GoldLogEntry:
    plan, report = store.read_plan(run), store.read_report(run)
    levels = {name: level.score for name, level in report.levels.items()}
    return GoldLogEntry(
        path=run,
        name=plan.spec.name,
        created=store.created(run),
        status=report.status,
        model=plan.model["name"],
        instruction_sha256=plan.instruction_sha256,
        seeds=plan.spec.seeds,
        score=headline(levels),
        levels=levels,
        invented=report.invented,
        scorer=report.scorer.version if levels else None,
        calls=len(plan.calls()),
        usage=Usage.of(store.read_replies(run, plan).values(), store.read_failures(run)),
        problems=report.problems,
    )
