"""A Prefect flow of your own around splitgate's tasks. Run it with `python flow.py [SPEC]`."""

import sys
from collections import Counter
from pathlib import Path

# First, so that splitgate switches off Prefect's telemetry before Prefect starts it.
from splitgate import BlockedError, ReleaseResult, tasks

# isort: split
from prefect import flow, task

SPEC = str(Path(__file__).with_name("splitgate.yaml"))
LABEL = "cielo"


@task
def require_every_class(run: tasks.ReleaseRun, least: int) -> None:
    """A gate of our own: the holdout must have enough rows of each class to choose a model on."""
    classes = set(run.read("train", [LABEL])[LABEL].to_pylist())
    held_out = Counter(run.read("holdout", [LABEL])[LABEL].to_pylist())
    if rare := sorted(name for name in classes if held_out[name] < least):
        run.block(f"holdout: fewer than {least} rows of the class(es) {', '.join(map(str, rare))}")


@task
def point_training_at(result: ReleaseResult, pointer: Path) -> None:
    pointer.write_text(f"{result.splits['train'].path}\n")


@flow
def release_for_training(spec: str = SPEC, least: int = 5) -> ReleaseResult:
    def stages(run: tasks.ReleaseRun) -> None:
        run = tasks.check_expectations(run)
        run = tasks.group(run)
        run = tasks.check_overlap(run)
        run = tasks.carve_holdout(run)
        require_every_class(run, least)
        run = tasks.score_candidates(run)
        run = tasks.write_submission(run)
        tasks.publish(run)

    result = tasks.run_stages(spec, stages)  # raises if any gate blocks, ours included
    point_training_at(result, Path(result.path).parents[1] / "train-on.txt")
    return result


if __name__ == "__main__":
    try:
        released = release_for_training(*sys.argv[1:2])
    except BlockedError as blocked:
        sys.exit(f"blocked: {blocked}")
    print(f"{released.status} v{released.version}: {released.path}")
