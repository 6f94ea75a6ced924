"""The release flow."""

from pathlib import Path
from tempfile import TemporaryDirectory

from prefect import State, flow
from prefect.states import Failed

from splitgate._errors import without_cells
from splitgate.stages._publish import keep_evidence
from splitgate.stages._result import BlockedReleaseError, ReleaseResult, read_result
from splitgate.tasks import _release as tasks
from splitgate.tasks._stage import StageBlockedError

__all__ = ["release_flow"]


# No retries: a blocked run would only be blocked again.
@flow(name="splitgate-release", persist_result=False, retries=0)
def release_flow(spec: str = "splitgate.yaml") -> ReleaseResult | State:
    """Check, split, score and publish the dataset that `spec` describes."""
    with without_cells(), TemporaryDirectory(prefix="splitgate-") as workdir:
        try:
            run = tasks.ingest(Path(spec), Path(workdir))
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
