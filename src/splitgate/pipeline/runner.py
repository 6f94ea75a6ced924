"""A release from start to end: the order of its stages, their verdicts, races and evidence.

Prefect wraps each stage here in a task. `run_plainly` needs no orchestrator.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from splitgate.checks.protocol import Check
from splitgate.competition.form import SUBMISSION
from splitgate.competition.problems import Problem
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, SplitgateError, TransientError, without_cells
from splitgate.pipeline import dividing, events, ingest, modelling, publish
from splitgate.pipeline.notices import Notice, announce, announcing
from splitgate.pipeline.release_run import STAGES, Attempt, ReleaseRun, block_of
from splitgate.pipeline.result import ReleaseResult, read_result
from splitgate.pipeline.state import Run
from splitgate.pipeline.workspace import workspace
from splitgate.spec.load import load_spec

_MOST_ATTEMPTS = 64


@dataclass(frozen=True)
class Expectations:
    """What Great Expectations adds. The verdicts are the core's, and it only confirms them."""

    check_inputs: Callable[[Run], Run]
    confirm_overlap: Callable[[Run, Sequence[Check], list[str]], None]
    confirm_submission: Callable[[Run, Sequence[Problem], list[str]], None]


def start(spec: Path, workdir: Path, new_lineage: bool, show_text: bool) -> ReleaseRun:
    """Read and hash the inputs, and see whether the latest release already holds them."""
    run = ingest.ingest(load_spec(spec), spec.parent, workdir, new_lineage=new_lineage)
    to_come = ("publish",) if run.release else tuple(STAGES)
    return ReleaseRun(replace(run, show_text=show_text), Attempt(), to_come)


def do_stage(stage: str, expectations: Expectations, run: Run) -> Run:
    """Any stage after `ingest`. The run that it returns has `problems` if it is blocked."""
    match stage:
        case "expectations":
            return expectations.check_inputs(run)
        case "group":
            return dividing.group(run)
        case "overlap":
            return _judge_overlap(dividing.check_overlap(run), expectations)
        case "holdout":
            return _judge_overlap(dividing.carve_holdout(run), expectations)
        case "scoring":
            return modelling.score_candidates(run)
        case "submission":
            return _judge_submission(*modelling.write_and_read_back(run), expectations)
    assert stage == "publish"
    return publish.publish(run)


def _judge_overlap(run: Run, expectations: Expectations) -> Run:
    checks = run.results.checks
    found = [str(check) for check in checks if check.rows and check.action == "block"]
    expectations.confirm_overlap(run, checks, found)
    return run.blocked_by(found)


def _judge_submission(
    run: Run, problems: Sequence[Problem] | None, expectations: Expectations
) -> Run:
    if problems is None:  # there is no submission
        return run
    found = [f"{SUBMISSION}: {problem}" for problem in problems]
    expectations.confirm_submission(run, problems, found)
    return run.blocked_by(found)


def settle_release(
    spec: Path,
    settings: EngineSettings,
    begin: Callable[[Path], ReleaseRun],
    stages: Callable[[ReleaseRun], object],
    last_stage: Callable[[ReleaseRun], object],
) -> ReleaseResult:
    """Ingest with `begin`, and take the run through `stages`, or just `last_stage` if it is old.

    A run that another overtakes starts again, to check itself against that release.
    """
    for _ in range(_MOST_ATTEMPTS):
        with ExitStack() as stack:
            with without_cells():
                workdir = stack.enter_context(workspace(spec, settings))
            run = begin(workdir)
            result = _attempt(run, last_stage if run._record.release else stages)
        if result:
            return result
    raise SplitgateError(f"{spec}: other runs published first {_MOST_ATTEMPTS} times; run again")


def _attempt(run: ReleaseRun, stages: Callable[[ReleaseRun], object]) -> ReleaseResult | None:
    """None if the run was overtaken."""
    attempt = run._attempt
    try:
        stages(run)
    except Exception:
        if not attempt.blocked:
            raise
    finally:
        attempt.closed = True
    with without_cells():
        if blocked := attempt.blocked:
            return read_result(blocked.versions, publish.keep_evidence(blocked), "blocked")
        if not (last := attempt.after_publish):
            raise InputError(
                f"{run._record.spec.name}: the stages ended before publish, so nothing was "
                "published; end them with that task, and wait for any that was submitted"
            )
        if not last.release:
            return None
        return read_result(last.versions, f"v{last.release}", last.counts["publish"]["status"])


def run_plainly(
    spec: Path,
    expectations: Expectations,
    settings: EngineSettings,
    *,
    new_lineage: bool = False,
    show_text: bool = False,
) -> ReleaseResult:
    """The stages, retries and webhooks of the Prefect flow, in this process and without it."""

    def begin(workdir: Path) -> ReleaseRun:
        return _with_retries("ingest", partial(start, spec, workdir, new_lineage, show_text))

    def stages(run: ReleaseRun) -> None:
        for stage in run._to_come:
            work = partial(do_stage, stage, expectations)
            run = _with_retries(stage, partial(run._through, stage, work))

    with announcing("release", spec, announce) as tell:
        if (notify := load_spec(spec).notify) and notify.block:
            raise InputError(
                f"{spec}: notify.block is kept on a Prefect server, and this run uses none; "
                "notify with `webhook_env`, or run with Prefect"
            )
        result = settle_release(spec, settings, begin, stages, stages)
    tell(Notice.of_release(result))
    return result


def _with_retries(stage: str, work: Callable[[], ReleaseRun]) -> ReleaseRun:
    """Only an I/O error is tried again. A block, bad input or a crash would only come back."""
    for pause in events.RETRY_SECONDS:
        try:
            return events.run_stage(stage, work, block_of)
        except TransientError:
            time.sleep(pause)
    return events.run_stage(stage, work, block_of)
