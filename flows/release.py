"""The release flow."""

from prefect import State, flow
from prefect.states import Failed

from splitgate import tasks
from splitgate.errors import without_cells
from splitgate.pipeline.result import BlockedReleaseError, ReleaseResult
from splitgate.tasks.announcing import crash_hook

__all__ = ["release_flow"]


def _stages(run: tasks.ReleaseRun) -> None:
    """What follows `ingest`, unless the latest release already holds these inputs."""
    run = tasks.check_expectations(run)
    run = tasks.group(run)
    run = tasks.check_overlap(run)
    run = tasks.carve_holdout(run)
    run = tasks.score_candidates(run)
    run = tasks.write_submission(run)
    tasks.publish(run)


# No retries: a blocked run would only be blocked again.
@flow(name="splitgate-release", persist_result=False, retries=0, on_crashed=[crash_hook("release")])
def release_flow(
    spec: str = "splitgate.yaml",
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | None = None,
    new_lineage: bool = False,
    show_text: bool = False,
    accept_shrinkage: bool = False,
) -> ReleaseResult | State:
    """Check, split, score and publish the dataset that `spec` describes.

    `new_lineage` forgets the sides that earlier releases gave their rows, and `show_text` puts
    matched text in the report. `accept_shrinkage` publishes an input that has lost many rows or a
    class. The others stand in for the keys under the spec's `engine`.
    """
    try:
        with without_cells():
            return tasks.run_stages(
                spec,
                _stages,
                new_lineage=new_lineage,
                accept_shrinkage=accept_shrinkage,
                show_text=show_text,
                memory_limit=memory_limit,
                dask=dask,
                scratch=scratch,
            )
    except BlockedReleaseError as blocked:
        return Failed(name="Blocked", message=str(blocked), data=blocked)
