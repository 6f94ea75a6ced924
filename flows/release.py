"""The release flow."""

from pathlib import Path

from prefect import State, flow
from prefect.states import Failed

from splitgate._errors import without_cells
from splitgate.engine._settings import EngineSettings
from splitgate.stages._publish import keep_evidence
from splitgate.stages._result import BlockedReleaseError, ReleaseResult, read_result
from splitgate.stages._workspace import workspace
from splitgate.tasks import _release as tasks
from splitgate.tasks._stage import StageBlockedError

__all__ = ["release_flow"]


# No retries: a blocked run would only be blocked again.
@flow(name="splitgate-release", persist_result=False, retries=0)
def release_flow(
    spec: str = "splitgate.yaml",
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | None = None,
) -> ReleaseResult | State:
    """Check, split, score and publish the dataset that `spec` describes.

    The other arguments stand in for the keys under the spec's `engine`.
    """
    settings = EngineSettings(memory_limit, dask, scratch)
    with without_cells(), workspace(Path(spec), settings) as workdir:
        try:
            run = tasks.ingest(Path(spec), workdir)
            if run.release is None:  # else the latest release already holds these inputs
                run = tasks.check_expectations(run)
                run = tasks.group(run)
                run = tasks.check_overlap(run)
                run = tasks.carve_holdout(run)
                run = tasks.score_candidates(run)
                run = tasks.write_submission(run)
            run = tasks.publish(run)
        except StageBlockedError as blocked:
            error = BlockedReleaseError(read_result(keep_evidence(blocked.run), "blocked"))
            return Failed(name="Blocked", message=str(error), data=error)
        assert run.release is not None
        return read_result(run.release, run.counts["publish"]["status"])
