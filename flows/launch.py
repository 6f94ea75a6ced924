"""Run a release from Python, as a Prefect flow or without one."""

from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path

from splitgate.engine.settings import EngineSettings
from splitgate.pipeline.given_spec import spec_file
from splitgate.pipeline.result import BlockedReleaseError, ReleaseResult
from splitgate.pipeline.spec_object import GivenSpec
from splitgate.spec import load_spec


def release(
    spec: GivenSpec = "splitgate.yaml",
    *,
    prefect: bool = True,
    dry_run: bool = False,
    new_lineage: bool = False,
    accept_shrinkage: bool = False,
    show_text: bool = False,
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> ReleaseResult:
    """Check, split, score and publish the dataset that a spec describes.

    Parameters
    ----------
    spec
        The path of the spec, a `Spec`, or a dict with its keys, whose paths start in the current
        folder. In those two, `data` may hold tables in memory, or be a table or a DatasetDict.
    prefect
        Whether to run as a Prefect flow, with an artifact for each stage. Without it, the
        release is the same and Prefect is not imported.
    dry_run
        Take every gate, but write nothing to the store, notify nobody and start no Prefect flow.
    new_lineage
        Forget the sides that earlier releases gave their rows.
    accept_shrinkage
        Publish even if an input has lost more rows or classes than the spec's `shrinkage` allows.
    show_text
        Put the text of matched rows in the report.
    memory_limit, dask, scratch
        These outrank the keys of the same names under the spec's `engine`.

    Returns
    -------
    ReleaseResult
        Its `status` is `published`, `unchanged` or `blocked`. A blocked run is no exception.
        A dry run gives a `DryRunResult`, which adds the `changes` since the latest version.

    Examples
    --------
    >>> result = splitgate.release("splitgate.yaml", prefect=False)
    >>> result.status, result.version
    ('published', 1)
    """
    settings = EngineSettings.of(memory_limit, dask, scratch)
    flags = {
        "new_lineage": new_lineage,
        "accept_shrinkage": accept_shrinkage,
        "show_text": show_text,
    }
    with spec_file(spec) as path:
        return _run(path, settings, flags, prefect=prefect, dry_run=dry_run)


def _run(
    spec: Path, settings: EngineSettings, flags: dict[str, bool], *, prefect: bool, dry_run: bool
) -> ReleaseResult:
    if dry_run:
        from splitgate.api.dry_run import preview
        from splitgate.expectations.gates import EXPECTATIONS
        from splitgate.pipeline.runner import require_no_block

        if not prefect:
            require_no_block(spec)
        return preview(spec, EXPECTATIONS, settings, **flags)
    if not prefect:
        from splitgate.expectations.deferred import EXPECTATIONS
        from splitgate.pipeline.runner import run_without_prefect

        return run_without_prefect(spec, EXPECTATIONS, settings, **flags)
    load_spec(spec)  # a typing mistake should not wait for a server to start
    from splitgate.flows.release import release_flow
    from splitgate.flows.server import run_flow

    outcome = run_flow(release_flow, "publish", os.fspath(spec), **flags, **asdict(settings))
    if isinstance(outcome, BlockedReleaseError):
        return outcome.result
    assert isinstance(outcome, ReleaseResult)
    return outcome
