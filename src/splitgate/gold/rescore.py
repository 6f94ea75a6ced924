"""`gold rescore`: score stored answers again with today's scorer, and call no model."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from splitgate.gold import store, undecided
from splitgate.gold.result import INSTRUCTION_CHANGED, save_report, scored_result
from splitgate.gold.scorer import ScorerRecord
from splitgate.gold.spec import STORE, GoldSpec
from splitgate.gold.summary import score_replies
from splitgate.results import Result


@dataclass(frozen=True)
class Rescored:
    path: Path
    before: dict[str, float]  # each level's score, as the run itself reported it
    after: dict[str, float]
    invented: int | None
    problems: tuple[str, ...]  # the gates that it would fail today
    scorer_before: ScorerRecord
    scorer: ScorerRecord
    undecided: int


@dataclass(frozen=True)
class GoldRescoreResult(Result):
    """Each run's scores before and after `gold_rescore`."""

    runs: tuple[Rescored, ...]
    skipped: tuple[Path, ...]  # runs that lack answers


def gold_rescore(runs: str | os.PathLike[str] = STORE) -> GoldRescoreResult:
    """Score stored answers again with today's scorer, without calling a model.

    Parameters
    ----------
    runs
        A store, one run, or a spec whose store is meant. A spec also gives its present
        `aliases` and `scorer_model` to the runs of its name. Each run's undecided.yaml is read.

    Returns
    -------
    GoldRescoreResult
        The new scores. They are also written beside each run's first report, which is kept.

    Examples
    --------
    >>> scores = [run.after for run in splitgate.gold_rescore("gold-runs").runs]
    """
    found, spec = store.find_runs(Path(runs))
    rescored = {run: _rescore(run, spec) for run in found}
    skipped = tuple(run for run, result in rescored.items() if not result)
    return GoldRescoreResult(tuple(filter(None, rescored.values())), skipped)


def _rescore(run: Path, spec: GoldSpec | None) -> Rescored | None:
    plan = store.read_plan(run)
    replies = store.read_replies(run, plan)
    if len(replies) < len(plan.calls()):
        return None
    earlier = store.read_report(run)
    current = spec if spec and spec.name == plan.spec.name else plan.spec
    scorer = current.scorer(undecided.read_settled([run]))
    scored = list(score_replies(plan, replies, scorer))
    changed = INSTRUCTION_CHANGED in earlier.problems
    result = scored_result(plan, run, scored, instruction_changed=changed)
    save_report(run / store.RESCORE, plan, result, scored)
    before = {name: level.score for name, level in earlier.levels.items()}
    after = {name: level.score for name, level in result.levels.items()}
    return Rescored(
        run,
        before,
        after,
        result.invented,
        result.problems,
        earlier.scorer,
        scorer.record(),
        result.undecided,
    )
