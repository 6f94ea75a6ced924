"""A release whose stages run in separate processes, as the tasks of Airflow do.

Nothing passes between the processes but a folder, which each finds from the spec and the run's id.
"""

from __future__ import annotations

import hashlib
import logging
import os
import pickle
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from filelock import FileLock

from splitgate.engine.runtime import running, start_engine
from splitgate.engine.scratch import Scratch
from splitgate.engine.settings import EngineSettings
from splitgate.errors import (
    InputError,
    SplitgateError,
    TransientError,
    changed_during_run,
    reading,
    require_choice,
    without_cells,
)
from splitgate.expectations.deferred import EXPECTATIONS
from splitgate.pipeline import events, runner
from splitgate.pipeline.notices import Audience, Notice, announce
from splitgate.pipeline.own_code import code_inputs
from splitgate.pipeline.result import BlockedReleaseError, ReleaseResult
from splitgate.pipeline.state import Run, save_whole
from splitgate.pipeline.unchanged import _CODE
from splitgate.spec import Spec, load_spec

_log = logging.getLogger("splitgate")


@dataclass(frozen=True)
class _Progress:
    """What one process leaves for the next."""

    to_come: tuple[str, ...]
    fault: str | None = None  # of the last try, which may not be the last
    ending: ReleaseResult | str | None = None  # a text is the error that ended the run


@dataclass
class _LastingScratch(Scratch):
    """Its rows outlive the process. No sweep takes it, though no process holds it."""

    def folder(self) -> Path:
        assert self.parent
        return self.parent


class StagedRelease:
    """A release that takes one stage at a time, each in any process, without Prefect.

    Make one with the same arguments in each task of an orchestrator such as Airflow. Call `run`
    for each of `StagedRelease.STAGES` in order, and then `close`, however they ended.

    Parameters
    ----------
    spec
        The path of the spec.
    run_id
        Any text that tells this run from others of the same spec.
    scratch
        A folder that every task sees at the same path. The rows wait in it between the stages.
    new_lineage, accept_shrinkage, show_text, memory_limit, dask
        As for `splitgate.release`.

    Examples
    --------
    >>> for stage in splitgate.StagedRelease.STAGES:
    ...     result = splitgate.StagedRelease("splitgate.yaml", "monday", "/shared").run(stage)
    >>> splitgate.StagedRelease("splitgate.yaml", "monday", "/shared").close()
    """

    STAGES: ClassVar[tuple[str, ...]] = ("ingest", *runner.STAGES)

    def __init__(
        self,
        spec: str | os.PathLike[str],
        run_id: str,
        scratch: str | os.PathLike[str],
        *,
        new_lineage: bool = False,
        accept_shrinkage: bool = False,
        show_text: bool = False,
        memory_limit: str | int | None = None,
        dask: str | None = None,
    ) -> None:
        self._spec, parent = Path(spec).absolute(), Path(scratch).expanduser().absolute()
        self._settings = EngineSettings.of(memory_limit, dask, parent)
        self._flags = new_lineage, show_text, accept_shrinkage
        name = hashlib.sha256(ascii((str(self._spec), run_id)).encode()).hexdigest()[:32]
        self._folder = parent / f"splitgate-staged-{name}"
        self._rows = self._folder / "rows"

    def run(self, stage: str) -> ReleaseResult | None:
        """Do one stage. `ingest` starts the run afresh; any other that is done is not repeated.

        Parameters
        ----------
        stage
            The next of `StagedRelease.STAGES`.

        Returns
        -------
        ReleaseResult
            From `publish`, with the status `published` or `unchanged`. Other stages give None.

        Raises
        ------
        TransientError
            A disk or a server failed, and the stage may be tried again. Any other error ends the
            run and removes its rows. A block is a `BlockedError`, as a rule with a `result`.
        """
        require_choice("stage", stage, self.STAGES)
        with without_cells(), events.listening(_log_event):
            if stage == "ingest":
                self._start_afresh()
            self._require_own_folder()
            with FileLock(self._folder / "lock"):  # a try that was given up may still be running
                progress = self._progress()
                if progress.ending is None and stage in progress.to_come:
                    if stage != progress.to_come[0]:
                        raise InputError(
                            f"{self._spec}: {stage} cannot run before {progress.to_come[0]}; "
                            f"the order is {', '.join(self.STAGES)}"
                        )
                    progress = self._try(progress)
        if isinstance(ending := progress.ending, str):
            raise SplitgateError(f"{self._spec}: this run has failed; start at ingest. {ending}")
        if ending and ending.status == "blocked":
            raise BlockedReleaseError(ending)
        return ending if stage == "publish" else None

    def close(self) -> None:
        """Remove all that the run keeps. If it had not ended, notify that it crashed."""
        if not self._folder.exists():
            return
        with without_cells(), events.listening(_log_event):
            self._require_own_folder()
            try:
                if (progress := self._progress()).ending is None:
                    self._tell(progress.fault or f"{progress.to_come[0]}: did not finish")
            except InputError as error:
                self._tell(str(error))
            finally:
                shutil.rmtree(self._folder)

    def _start_afresh(self) -> None:
        try:
            Scratch.under(self._settings.scratch, 0, shared=False)
        except InputError as error:
            self._tell(str(error))
            raise
        self._folder.mkdir(0o700, exist_ok=True)
        self._require_own_folder()
        with FileLock(self._folder / "lock"):
            shutil.rmtree(self._rows, ignore_errors=True)
            self._save(_Progress(self.STAGES))

    def _require_own_folder(self) -> None:
        try:
            found = self._folder.lstat()
        except FileNotFoundError:
            raise InputError(
                f"{self._folder.parent}: has nothing of this run, which was closed or began on "
                "another machine; start at ingest, with a scratch folder that every task shares"
            ) from None
        # Its name can be guessed, and loading what is in it runs code.
        if hasattr(os, "geteuid") and found.st_uid != os.geteuid():
            raise InputError(f"{self._folder}: belongs to another user; run every task as one")

    def _save(self, progress: _Progress) -> _Progress:
        save_whole(self._folder / "progress", (_CODE, pickle.dumps(progress)))
        return progress

    def _progress(self) -> _Progress:
        with reading(path := self._folder / "progress"):
            code, pickled = pickle.loads(path.read_bytes())
        if code != _CODE:
            raise InputError(
                f"{self._spec}: this run began under another version of splitgate, Python or "
                "their libraries; start at ingest, with the same ones in every task"
            )
        progress: _Progress = pickle.loads(pickled)
        return progress

    def _try(self, progress: _Progress) -> _Progress:
        try:
            with without_cells():
                after = self._next_stage(progress.to_come)
        except TransientError as error:
            self._save(replace(progress, fault=str(error)))
            raise
        except SplitgateError as error:
            self._end(str(error))
            raise
        return self._end(after) if isinstance(after, ReleaseResult) else self._save(after)

    def _next_stage(self, to_come: tuple[str, ...]) -> _Progress | ReleaseResult:
        if (stage := to_come[0]) == "ingest":
            runner.require_no_block(self._spec)
            with self._engine(load_spec(self._spec)):
                (workdir := self._rows / "run").mkdir(0o700)
                begin = partial(runner.start, self._spec, workdir, *self._flags)
                return self._hand_on(events.run_stage(stage, begin, runner.block_of))
        record = self._take_over(stage)
        run = runner.ReleaseRun(record, runner.Attempt(), to_come)
        with self._engine(record.spec):
            work = partial(run._through, stage, partial(runner.do_stage, stage, EXPECTATIONS))
            with suppress(runner.StageBlockedError, runner.OvertakenError):
                run = events.run_stage(stage, work, runner.block_of)
            if run._to_come and not (run._attempt.blocked or run._attempt.overtaken):
                return self._hand_on(run)
            if result := runner.result_of(run):
                return result
        # Another run published first. No orchestrator goes backwards, so this task does it all.
        settings = replace(self._settings, scratch=str(self._rows))
        return runner.run_here(self._spec, EXPECTATIONS, settings, *self._flags)

    def _hand_on(self, run: runner.ReleaseRun) -> _Progress:
        save_whole(self._rows / f"before-{run._to_come[0]}", run._record)
        return _Progress(run._to_come)

    def _take_over(self, stage: str) -> Run:
        record: Run = pickle.loads((self._rows / f"before-{stage}").read_bytes())
        # This process imports the user's code anew, and the manifest has ingest's hashes.
        for key, now in code_inputs(record.spec, record.base).items():
            then = record.inputs.get(key, ())
            if edited := [file for file in (*then, *now) if file not in then or file not in now]:
                raise changed_during_run(edited[0].path)
        return record

    @contextmanager
    def _engine(self, spec: Spec) -> Iterator[None]:
        settings = runner.engine_for(spec, self._spec.parent, self._settings)
        with start_engine(settings, spill_all=True) as engine:
            own = engine.scratch
            self._rows.mkdir(exist_ok=True)
            if not own.private:  # as open as the folder that Dask's workers would have had
                self._folder.chmod(self._rows.stat().st_mode)
            lasting = _LastingScratch(self._rows, own.private, own.room, lease=ExitStack())
            try:
                with running(replace(engine, scratch=lasting)):
                    yield
            finally:
                lasting.close()

    def _end(self, ending: ReleaseResult | str) -> _Progress:
        """The ending stays until `close`, for a task that is tried again after it has finished."""
        progress = self._save(_Progress((), ending=ending))
        shutil.rmtree(self._rows, ignore_errors=True)
        self._tell(ending)
        return progress

    def _tell(self, ending: ReleaseResult | str) -> None:
        audience = Audience.of(self._spec)
        if isinstance(ending, str):
            notice = Notice("release", audience.name, "crashed", problems=tuple(ending.split("\n")))
        else:
            notice = Notice.of_release(ending)
        announce(notice, audience.notify)


def _log_event(event: events.Event) -> None:
    if isinstance(event, events.Warned):
        _log.warning("%s", event.line)
    elif isinstance(event, events.StageEnded):
        _log.info("%s: %s in %.1f s", event.stage, event.verdict, event.seconds)
