"""The tasks of a release, one for each stage, and `run_stages`, which surrounds them."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from prefect import Task

from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError
from splitgate.expectations.deferred import EXPECTATIONS
from splitgate.pipeline.given_spec import spec_file
from splitgate.pipeline.notices import Notice, announcing
from splitgate.pipeline.result import BlockedReleaseError, ReleaseResult
from splitgate.pipeline.runner import STAGES, ReleaseRun, block_of, do_stage, run_release, start
from splitgate.pipeline.spec_object import GivenSpec
from splitgate.tasks.announcing import announce
from splitgate.tasks.artifacts import log_artifact, log_summary
from splitgate.tasks.stage import logged_task


def _log(run: ReleaseRun, stage: str) -> None:
    log_artifact(run._record, stage)


def _task(stage: str, summary: str) -> Task[[ReleaseRun], ReleaseRun]:
    def in_turn(run: ReleaseRun) -> ReleaseRun:
        if not isinstance(run, ReleaseRun):
            raise InputError(
                f"{STAGES[stage]}: was given {type(run).__name__} in place of a run; "
                "give it what the task before it returned"
            )
        return run._through(stage, partial(do_stage, stage, EXPECTATIONS))

    in_turn.__doc__ = summary
    return logged_task(stage, in_turn, _log, block_of)


ingest = logged_task("ingest", start, _log, block_of)
check_expectations = _task(
    "expectations",
    "Validate the inputs against the suites, and their sizes against the last release.",
)
group = _task("group", "Tie together the rows that must stay on one side, and split a pool.")
check_overlap = _task(
    "overlap", "Look for matches between the splits, after any repair that the spec asks for."
)
carve_holdout = _task("holdout", "Carve the holdout out of train, and check the final splits.")
score_candidates = _task("scoring", "Choose a candidate on the holdout, or over the folds.")
write_submission = _task(
    "submission", "Refit the chosen candidate, write its predictions for test and validate them."
)
publish = _task(
    "publish", "Write the next version, audit what was written and publish it in one step."
)


def run_stages(
    spec: GivenSpec,
    stages: Callable[[ReleaseRun], object],
    *,
    new_lineage: bool = False,
    accept_shrinkage: bool = False,
    show_text: bool = False,
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> ReleaseResult:
    """Ingest a spec inside your own flow, and let your function take it through the tasks.

    Parameters
    ----------
    spec
        The path of the spec, a `Spec` or a dict, as for `splitgate.release`.
    stages
        It gets the run, and must call every task in order. It is not called if the latest
        release already holds these inputs, and is called again if another run publishes first.
    new_lineage, accept_shrinkage, show_text, memory_limit, dask, scratch
        As for `splitgate.release`.

    Returns
    -------
    ReleaseResult
        Of a published or unchanged run. A blocked run raises a `BlockedError` with a `result`.

    Examples
    --------
    >>> @flow
    ... def nightly():
    ...     return tasks.run_stages("splitgate.yaml", my_stages)
    """

    def begin(workdir: Path) -> ReleaseRun:
        return ingest(path, workdir, new_lineage, show_text, accept_shrinkage)

    with spec_file(spec) as path, announcing("release", path, announce) as tell:
        settings = EngineSettings.of(memory_limit, dask, scratch)
        result = run_release(path, settings, begin, stages, publish)
    tell(Notice.of_release(result))
    log_summary(result)
    if result.status == "blocked":
        raise BlockedReleaseError(result)
    return result
