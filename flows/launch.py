"""Run the release flow from Python."""

from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path

from splitgate.engine.settings import EngineSettings
from splitgate.flows.release import release_flow
from splitgate.flows.server import run_flow
from splitgate.pipeline.result import BlockedReleaseError, ReleaseResult
from splitgate.spec.load import load_spec
from splitgate.tasks.release import publish


def release(
    spec: str | os.PathLike[str] = "splitgate.yaml",
    *,
    new_lineage: bool = False,
    show_text: bool = False,
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> ReleaseResult:
    """Run the flow. A blocked run is a result with that status, not an exception.

    `new_lineage` forgets the sides that earlier releases gave their rows, and `show_text` puts
    matched text in the report.
    """
    load_spec(Path(spec))  # a typing mistake should not wait for a server to start
    engine = asdict(EngineSettings.of(memory_limit, dask, scratch))
    options = {"new_lineage": new_lineage, "show_text": show_text, **engine}
    outcome = run_flow(release_flow, publish.name, os.fspath(spec), **options)
    if isinstance(outcome, BlockedReleaseError):
        return outcome.result
    assert isinstance(outcome, ReleaseResult)
    return outcome
