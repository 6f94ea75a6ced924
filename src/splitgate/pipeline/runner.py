"""A release from start to end: the order of its stages, their verdicts, races and evidence.

Prefect wraps each stage here in a task. `run_without_prefect` needs no orchestrator.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import pyarrow as pa

from splitgate.competition.problems import SubmissionProblem
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import (
    BlockedError,
    InputError,
    SplitgateError,
    TransientError,
    suggest,
    without_cells,
)
from splitgate.pipeline import events, group, holdout, ingest, overlap, publish
from splitgate.pipeline.afresh import note_changed_sides
from splitgate.pipeline.erasure import is_outdated
from splitgate.pipeline.expectations import Expectations
from splitgate.pipeline.notices import Notice, announce, announcing
from splitgate.pipeline.result import ReleaseResult, read_result
from splitgate.pipeline.set_aside import set_marked_aside
from splitgate.pipeline.shrinkage import check_shrinkage, check_windows
from splitgate.pipeline.state import Run
from splitgate.pipeline.unchanged import recall
from splitgate.releases.counts import Stages
from splitgate.releases.parts import SUBMISSION
from splitgate.spec import Spec, load_spec

# Each stage after `ingest`, in the only order allowed, with the name of its task.
STAGES = {
    "expectations": "check_expectations",
    "group": "group",
    "overlap": "check_overlap",
    "holdout": "carve_holdout",
    "scoring": "score_candidates",
    "submission": "write_submission",
    "publish": "publish",
}

_MOST_ATTEMPTS = 64


class StageBlockedError(BlockedError):
    """A stage's block. It is raised, since a flow carries on past a failed state."""

    def __init__(self, run: Run) -> None:
        super().__init__("\n".join(run.problems))


class OvertakenError(SplitgateError):
    """An erasure replaced files of the store that a stage was reading, so the run starts again."""


def block_of(run: ReleaseRun) -> BlockedError | None:
    return StageBlockedError(run._record) if run._record.problems else None


@dataclass
class Attempt:
    """How far one `ingest` got. All its runs share it, so catching a block does not undo it."""

    blocked: Run | None = None
    after_publish: Run | None = None
    overtaken: bool = False
    closed: bool = False


class ReleaseRun:
    """A release under way. Only `run_stages` makes one, and each task returns the next.

    Examples
    --------
    >>> run = tasks.check_expectations(run)
    >>> if run.read("train", ["label"]).num_rows < 1000:
    ...     run.block("train is too small")
    """

    def __init__(self, record: Run, attempt: Attempt, to_come: tuple[str, ...]) -> None:
        self._record, self._attempt, self._to_come = record, attempt, to_come

    @property
    def counts(self) -> Stages:
        """What each stage so far has counted, as under `stages` in the manifest."""
        return deepcopy(self._record.counts)

    def read(self, split: str, columns: Sequence[str] | None = None) -> pa.Table:
        """Load a split as it is at this stage, with all its columns or the named ones."""
        record = self._require_open()
        if split not in record.splits:
            raise InputError(
                f"{record.spec.name}: has no split '{split}' at this stage, only "
                + ", ".join(record.splits)
            )
        with without_cells():
            cells = record.load(split).cells
            own = [name for name in cells.columns if name not in record.comparison.paths]
            wanted = [columns] if isinstance(columns, str) else list(columns or own)
            for name in wanted:
                if name not in cells.column_names:
                    advice = suggest(name, cells.column_names)
                    raise InputError(f"{split}: has no column '{name}'; {advice}")
            return cells.select(wanted).load()

    def block(self, problem: str) -> NoReturn:
        """Stop the release. `problem` is recorded and sent out, so keep cell text out of it."""
        record = self._require_unpublished()
        self._attempt.blocked = record.blocked_by([str(problem)])
        raise StageBlockedError(self._attempt.blocked)

    def __repr__(self) -> str:
        return f"<ReleaseRun of {self._record.spec.name}>"

    def _through(self, stage: str, work: Callable[[Run], Run]) -> ReleaseRun:
        if self._to_come == (stage,) and self._attempt.after_publish:  # the task is being retried
            return ReleaseRun(self._attempt.after_publish, self._attempt, ())
        record = self._require_unpublished()
        if self._attempt.blocked:
            raise StageBlockedError(self._attempt.blocked)
        if stage != self._to_come[0]:
            raise InputError(
                f"{record.spec.name}: {STAGES[stage]} was given a run whose next task is "
                f"{STAGES[self._to_come[0]]}; give each task the run that the one before it "
                f"returned, in the order {', '.join(STAGES.values())}"
            )
        try:
            record = work(record)
        except Exception:
            self._require_no_erasure()
            raise
        if record.problems:
            self._require_no_erasure()
            self._attempt.blocked = record
        elif stage == "publish":
            self._attempt.after_publish = record
        return ReleaseRun(record, self._attempt, self._to_come[1:])

    def _require_no_erasure(self) -> None:
        """After one, neither a failure nor a block can be believed. Publish looks for itself."""
        with suppress(InputError, TransientError):  # a store out of reach must not hide the cause
            if self._to_come[0] != "publish" and is_outdated(self._record):
                self._attempt.overtaken = True
                name = self._record.spec.name
                raise OvertakenError(f"{name}: rows were erased meanwhile") from None

    def _require_open(self) -> Run:
        if self._attempt.closed:
            raise InputError(
                f"{self._record.spec.name}: this run is over; use it only inside the function "
                "that run_stages calls"
            )
        return self._record

    def _require_unpublished(self) -> Run:
        if self._attempt.after_publish:
            raise InputError(f"{self._record.spec.name}: publish has run, and it must come last")
        return self._require_open()


def start(
    spec: Path,
    workdir: Path,
    new_lineage: bool,
    show_text: bool,
    accept_shrinkage: bool,
    dry_run: bool = False,
) -> ReleaseRun:
    """Read and hash the inputs, and see whether the latest release already holds them."""
    given = load_spec(spec), spec.parent, workdir
    run = None if new_lineage or dry_run else recall(*given)
    run = run or ingest.ingest(*given, new_lineage=new_lineage, dry_run=dry_run)
    to_come = ("publish",) if run.release else tuple(STAGES)
    run = replace(run, show_text=show_text, accept_shrinkage=accept_shrinkage)
    return ReleaseRun(run, Attempt(), to_come)


def do_stage(stage: str, expectations: Expectations, run: Run) -> Run:
    """Do any stage after `ingest`. The run that it returns has `problems` if it is blocked."""
    match stage:
        case "expectations":
            run = set_marked_aside(run)
            return run if run.problems else check_shrinkage(expectations.check_inputs(run))
        case "group":
            return group.group(run)
        case "overlap":
            return _judge_overlap(overlap.check_overlap(run), expectations)
        case "holdout":
            carved = _judge_overlap(holdout.carve_holdout(run), expectations)
            return note_changed_sides(check_windows(carved))
        case "scoring":
            from splitgate.pipeline import scoring  # an unchanged run loads no scikit-learn

            return scoring.score_candidates(run)
        case "submission":
            from splitgate.pipeline import submission

            return _judge_submission(*submission.write_and_read_back(run), expectations)
    assert stage == "publish"
    return publish.publish(run)


def _judge_overlap(run: Run, expectations: Expectations) -> Run:
    checks = run.results.checks
    found = [str(check) for check in checks if check.rows and check.action == "block"]
    expectations.confirm_overlap(run, checks, found)
    return run.blocked_by(found)


def _judge_submission(
    run: Run, problems: Sequence[SubmissionProblem] | None, expectations: Expectations
) -> Run:
    if problems is None:  # there is no submission
        return run
    found = [f"{SUBMISSION}: {problem}" for problem in problems]
    expectations.confirm_submission(run, problems, found)
    return run.blocked_by(found)


def run_release(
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
    raise _always_overtaken(spec)


def _always_overtaken(spec: Path) -> SplitgateError:
    return SplitgateError(f"{spec}: other runs published first {_MOST_ATTEMPTS} times; run again")


def _attempt(run: ReleaseRun, stages: Callable[[ReleaseRun], object]) -> ReleaseResult | None:
    """Take the run through the stages, and read its result. None if it was overtaken."""
    attempt = run._attempt
    try:
        stages(run)
    except Exception:
        if not (attempt.blocked or attempt.overtaken):
            raise
    finally:
        attempt.closed = True
    return result_of(run)


def result_of(run: ReleaseRun) -> ReleaseResult | None:
    """How the run's attempt ended, with the evidence kept if it was blocked. None if overtaken."""
    attempt = run._attempt
    if attempt.overtaken and not attempt.after_publish:
        return None
    with without_cells():
        if blocked := attempt.blocked:
            return read_result(blocked, publish.keep_evidence(blocked), "blocked")
        if not (last := attempt.after_publish):
            raise InputError(
                f"{run._record.spec.name}: the stages ended before publish, so nothing was "
                "published; end them with that task, and wait for any that was submitted"
            )
        if (status := last.counts["publish"]["status"]) == "overtaken":
            return None
        return read_result(last, f"v{last.release}", status)


def run_without_prefect(
    spec: Path,
    expectations: Expectations,
    settings: EngineSettings,
    *,
    new_lineage: bool = False,
    show_text: bool = False,
    accept_shrinkage: bool = False,
) -> ReleaseResult:
    """The stages, retries and webhooks of the Prefect flow, in this process and without it."""
    with announcing("release", spec, announce) as tell:
        require_no_block(spec)
        result = run_here(spec, expectations, settings, new_lineage, show_text, accept_shrinkage)
    tell(Notice.of_release(result))
    return result


def run_here(
    spec: Path,
    expectations: Expectations,
    settings: EngineSettings,
    new_lineage: bool,
    show_text: bool,
    accept_shrinkage: bool,
) -> ReleaseResult:
    """Every stage in this process, with its retries, and nobody told."""

    def begin(workdir: Path) -> ReleaseRun:
        ingested = partial(start, spec, workdir, new_lineage, show_text, accept_shrinkage)
        return _with_retries("ingest", ingested)

    stages = partial(_remaining_stages, expectations)
    return run_release(spec, settings, begin, stages, stages)


def require_no_block(spec: Path) -> None:
    if (notify := load_spec(spec).notify) and notify.block:
        raise InputError(
            f"{spec}: notify.block is kept on a Prefect server, and this run uses none; "
            "notify with `webhook_env`, or run with Prefect"
        )


@contextmanager
def run_dry(
    spec: Path,
    expectations: Expectations,
    settings: EngineSettings,
    *,
    new_lineage: bool = False,
    show_text: bool = False,
    accept_shrinkage: bool = False,
) -> Iterator[tuple[Run, ReleaseResult]]:
    """Take every stage, with the store overlaid and nobody told.

    Until the block ends, the run's `versions` hold what it would have written.
    """
    for _ in range(_MOST_ATTEMPTS):
        with without_cells(), workspace(spec, settings) as workdir:
            flags = new_lineage, show_text, accept_shrinkage
            run = _with_retries("ingest", partial(start, spec, workdir, *flags, dry_run=True))
            if result := _attempt(run, partial(_remaining_stages, expectations)):
                yield run._record, result
                return
    raise _always_overtaken(spec)


def _remaining_stages(expectations: Expectations, run: ReleaseRun) -> None:
    for stage in run._to_come:
        work = partial(do_stage, stage, expectations)
        run = _with_retries(stage, partial(run._through, stage, work))


def _with_retries(stage: str, work: Callable[[], ReleaseRun]) -> ReleaseRun:
    """Run a stage, trying again after an I/O error. Any other failure would only come back."""
    for pause in events.RETRY_SECONDS:
        try:
            return events.run_stage(stage, work, block_of)
        except TransientError:
            time.sleep(pause)
    return events.run_stage(stage, work, block_of)


def engine_for(spec: Spec, base: Path, given: EngineSettings) -> EngineSettings:
    """What is `given` outranks the spec."""
    own = spec.engine.relative_to(base)
    return EngineSettings(
        given.memory_limit or own.memory_limit, given.dask or own.dask, given.scratch or own.scratch
    )


@contextmanager
def workspace(spec: Path, given: EngineSettings) -> Iterator[Path]:
    # Only tiny pieces are held in memory, so that what tasks hand each other stays small.
    with start_engine(engine_for(load_spec(spec), spec.parent, given), spill_all=True) as engine:
        workdir = engine.scratch.folder() / "run"
        workdir.mkdir(0o700)
        yield workdir
