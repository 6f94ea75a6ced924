"""All that surrounds a release's stages: its workspace, its evidence, and saying how it ended."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, SplitgateError, without_cells
from splitgate.pipeline.publish import keep_evidence
from splitgate.pipeline.result import BlockedReleaseError, ReleaseResult, read_result
from splitgate.pipeline.workspace import workspace
from splitgate.tasks.announcing import announcing
from splitgate.tasks.notice import Notice
from splitgate.tasks.release import ingest, publish
from splitgate.tasks.release_run import ReleaseRun
from splitgate.tasks.summary import log_summary

_MOST_ATTEMPTS = 64

Stages = Callable[[ReleaseRun], object]


def run_stages(
    spec: str | os.PathLike[str],
    stages: Stages,
    *,
    new_lineage: bool = False,
    show_text: bool = False,
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> ReleaseResult:
    """Ingest `spec`, and call `stages` with the run, to take it through every task in order.

    `stages` is not called if the latest release already holds these inputs, and is called again
    if another run publishes first. A blocked run raises a BlockedError with a `result`.
    """
    path = Path(spec)
    with announcing("release", path) as announce:
        settings = EngineSettings.of(memory_limit, dask, scratch)
        # A run that another overtakes starts again, to check itself against that release.
        for _ in range(_MOST_ATTEMPTS):
            with ExitStack() as stack:
                with without_cells():
                    workdir = stack.enter_context(workspace(path, settings))
                result = _attempt(ingest(path, workdir, new_lineage, show_text), stages)
            if result:
                break
        else:
            raise SplitgateError(
                f"{spec}: other runs published first {_MOST_ATTEMPTS} times; run again"
            )
    announce(Notice.of_release(result))
    log_summary(result)
    if result.status == "blocked":
        raise BlockedReleaseError(result)
    return result


def _attempt(run: ReleaseRun, stages: Stages) -> ReleaseResult | None:
    """None if the run was overtaken."""
    attempt = run._attempt
    try:
        if run._record.release:  # the latest release already holds these inputs
            publish(run)
        else:
            stages(run)
    except Exception:
        if not attempt.blocked:
            raise
    finally:
        attempt.closed = True
    with without_cells():
        if blocked := attempt.blocked:
            return read_result(blocked.versions, keep_evidence(blocked), "blocked")
        if not (last := attempt.after_publish):
            raise InputError(
                f"{run._record.spec.name}: the stages ended before publish, so nothing was "
                "published; end them with that task, and wait for any that was submitted"
            )
        if not last.release:
            return None
        return read_result(last.versions, f"v{last.release}", last.counts["publish"]["status"])
