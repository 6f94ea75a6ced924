"""The tasks of a gold run, in order."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import ParamSpec

from prefect import Task

from splitgate.gold import stages
from splitgate.gold.plan import digest
from splitgate.gold.result import BlockedGoldRunError
from splitgate.gold.stages import GoldRun
from splitgate.gold.store import read_plan
from splitgate.releases.counts import of_stage
from splitgate.tasks.artifacts import log_table
from splitgate.tasks.stage import logged_task

P = ParamSpec("P")


def _log(run: GoldRun, stage: str) -> None:
    plan = read_plan(run.folder)
    # An address or a path says more about a team's machines than a shared log should.
    model = {key: value for key, value in plan.model.items() if key != "source"}
    examples = digest(json.dumps(plan.examples))
    log_table(
        f"{plan.spec.name}-gold",
        stage,
        policy={**plan.policy(), "model": model},
        sha256=plan.sha256 | {"instruction": plan.instruction_sha256, "examples": examples},
        counts=dict(of_stage(run.counts, stage)),
        blocked=dict(enumerate(run.result.problems if run.result else ())),
    )


def _blocked(run: GoldRun) -> BlockedGoldRunError | None:
    return BlockedGoldRunError(run.result) if run.result and run.result.problems else None


def _stage(name: str, work: Callable[P, GoldRun]) -> Task[P, GoldRun]:
    return logged_task(name, work, _log, _blocked)


write_accounts = _stage("accounts", stages.prepare)
check_overlap = _stage("overlap", stages.check_overlap)
ask_model = _stage("answers", stages.ask)
score = _stage("score", stages.score)
