"""The release flow."""

from pathlib import Path

from prefect import State, flow
from prefect.states import Failed

from splitgate._errors import SplitgateError, without_cells
from splitgate.engine._settings import EngineSettings
from splitgate.stages._publish import keep_evidence
from splitgate.stages._result import BlockedReleaseError, ReleaseResult, read_result
from splitgate.stages._run import Run
from splitgate.stages._workspace import workspace
from splitgate.tasks import _release as tasks
from splitgate.tasks._stage import StageBlockedError

__all__ = ["release_flow"]

_MOST_ATTEMPTS = 64


# No retries: a blocked run would only be blocked again.
@flow(name="splitgate-release", persist_result=False, retries=0)
def release_flow(
    spec: str = "splitgate.yaml",
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | None = None,
    new_lineage: bool = False,
) -> ReleaseResult | State:
    """Check, split, score and publish the dataset that `spec` describes.

    `new_lineage` forgets the sides that earlier releases gave their rows. The other arguments
    stand in for the keys under the spec's `engine`.
    """
    settings = EngineSettings(memory_limit, dask, scratch)
    # A run that another overtakes starts again, to check itself against that release.
    for _ in range(_MOST_ATTEMPTS):
        with without_cells(), workspace(Path(spec), settings) as workdir:
            try:
                run = _attempt(Path(spec), workdir, new_lineage)
            except StageBlockedError as blocked:
                evidence = read_result(blocked.run.versions, keep_evidence(blocked.run), "blocked")
                error = BlockedReleaseError(evidence)
                return Failed(name="Blocked", message=str(error), data=error)
            if run.release:
                return read_result(run.versions, f"v{run.release}", run.counts["publish"]["status"])
    raise SplitgateError(f"{spec}: other runs published first {_MOST_ATTEMPTS} times; run again")


def _attempt(spec: Path, workdir: Path, new_lineage: bool) -> Run:
    run = tasks.ingest(spec, workdir, new_lineage)
    if run.release is None:  # else the latest release already holds these inputs
        run = tasks.check_expectations(run)
        run = tasks.group(run)
        run = tasks.check_overlap(run)
        run = tasks.carve_holdout(run)
        run = tasks.score_candidates(run)
        run = tasks.write_submission(run)
    return tasks.publish(run)
