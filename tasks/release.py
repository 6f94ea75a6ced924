"""The tasks of a release, in order."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from prefect import Task

from splitgate.errors import BlockedError, InputError
from splitgate.expectations.gates import expect_no_overlap, expect_valid_submission
from splitgate.expectations.inputs import check_inputs
from splitgate.pipeline import dividing, modelling
from splitgate.pipeline import ingest as _ingest
from splitgate.pipeline import publish as _publish
from splitgate.pipeline.state import Run
from splitgate.spec.load import load_spec
from splitgate.tasks.artifacts import log_artifact
from splitgate.tasks.release_run import STAGES, Attempt, ReleaseRun, StageBlockedError
from splitgate.tasks.stage import logged_task

# It sets its own level to INFO, and Prefect's console would show a line for every gate.
logging.getLogger("great_expectations.data_context.types.base").setLevel(logging.WARNING)


def _log(run: ReleaseRun, stage: str) -> None:
    log_artifact(run._record, stage)


def _blocked(run: ReleaseRun) -> BlockedError | None:
    return StageBlockedError(run._record) if run._record.problems else None


def _stage(name: str) -> Callable[[Callable[[Run], Run]], Task[[ReleaseRun], ReleaseRun]]:
    def as_task(work: Callable[[Run], Run]) -> Task[[ReleaseRun], ReleaseRun]:
        def in_turn(run: ReleaseRun) -> ReleaseRun:
            if not isinstance(run, ReleaseRun):
                raise InputError(
                    f"{STAGES[name]}: was given {type(run).__name__} in place of a run; "
                    "give it what the task before it returned"
                )
            return run._through(name, work)

        in_turn.__doc__ = work.__doc__
        return logged_task(name, in_turn, _log, _blocked)

    return as_task


def _start(
    spec: Path, workdir: Path, new_lineage: bool = False, show_text: bool = False
) -> ReleaseRun:
    """Read and hash the inputs, and see whether the latest release already holds them."""
    run = _ingest.ingest(load_spec(spec), spec.parent, workdir, new_lineage=new_lineage)
    to_come = ("publish",) if run.release else tuple(STAGES)
    return ReleaseRun(replace(run, show_text=show_text), Attempt(), to_come)


ingest = logged_task("ingest", _start, _log, _blocked)


@_stage("expectations")
def check_expectations(run: Run) -> Run:
    """Validate the inputs against the built-in suites and the spec's own."""
    return check_inputs(run)


@_stage("group")
def group(run: Run) -> Run:
    """Tie together the rows that must stay on one side, and split a pool."""
    return dividing.group(run)


@_stage("overlap")
def check_overlap(run: Run) -> Run:
    """Look for matches between the splits, after any repair that the spec asks for."""
    return expect_no_overlap(dividing.check_overlap(run))


@_stage("holdout")
def carve_holdout(run: Run) -> Run:
    """Carve the holdout out of train, and check the final splits."""
    return expect_no_overlap(dividing.carve_holdout(run))


@_stage("scoring")
def score_candidates(run: Run) -> Run:
    """Choose a candidate on the holdout."""
    return modelling.score_candidates(run)


@_stage("submission")
def write_submission(run: Run) -> Run:
    """Refit the chosen candidate, write its predictions for test and validate the file."""
    run, problems = modelling.write_and_read_back(run)
    return run if problems is None else expect_valid_submission(run, problems)


@_stage("publish")
def publish(run: Run) -> Run:
    """Write the next version, audit what was written and publish it in one step."""
    return _publish.publish(run)
