import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from splitgate.inputs.files import sha256_of
from splitgate.policy import DEFAULT_STEPS
from tests.listening import eventually

STAGES = [
    "ingest",
    "expectations",
    "group",
    "overlap",
    "holdout",
    "scoring",
    "submission",
    "publish",
]


def test_a_worker_runs_the_deployment_and_every_task_logs_its_artifact(
    repository, server, prefect_client, background, spec_file, tickets, tmp_path_factory
):
    from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter

    from splitgate.flows.release import release_flow

    client = prefect_client
    shutil.copy(repository / "prefect.yaml", ".")
    shutil.copytree(repository / "examples", "examples", ignore=lambda *_: ["releases"])
    leaky = spec_file(test=tickets(59, 20))
    environment = os.environ | {"PREFECT_API_URL": server, "PWD": str(Path.cwd())}
    start = "prefect worker start --pool splitgate --type process --install-policy never"
    elsewhere = tmp_path_factory.mktemp("worker")
    polling = environment | {"PREFECT_WORKER_QUERY_SECONDS": "1"}
    with background(*start.split(), env=polling, cwd=elsewhere) as worker:
        eventually(client.read_work_pools, worker.log.read_text)
        deploy = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
        subprocess.run(deploy, env=environment, check=True)
        deployment = client.read_deployment_by_name("splitgate-release/nightly")
        assert deployment.schedules[0].schedule.cron == "0 2 * * *"
        assert deployment.global_concurrency_limit.limit == 1

        started = client.create_flow_run_from_deployment(deployment.id)
        eventually(lambda: client.read_flow_run(started.id).state.is_final(), worker.log.read_text)
        completed = client.read_flow_run(started.id)

    # A deployed run that is blocked is in test_serve.py.
    blocked = client.read_flow_run(release_flow(leaky, return_state=True).state_details.flow_run_id)
    assert completed.state.name == "Completed", worker.log.read_text()
    assert (blocked.state.name, blocked.state.is_failed()) == ("Blocked", True)
    assert Path("examples/skies/releases/skies/v1/manifest.json").exists()
    assert [path.name for path in Path("releases/tickets").iterdir()] == ["blocked"]

    def artifacts(run, dataset, stages, train):
        def recorded():
            tasks = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [run.id]}))
            return len(tasks) >= len(stages) and tasks

        tasks = eventually(recorded, worker.log.read_text)
        stage_of = {task.id: task.name.split("-")[0] for task in tasks}
        tables = {}
        of_run = ArtifactFilter(flow_run_id={"any_": [run.id]})
        for artifact in client.read_artifacts(artifact_filter=of_run):
            if artifact.key == f"{dataset}-summary":
                continue
            stage = stage_of[artifact.task_run_id]
            assert artifact.key == f"{dataset}-{stage}"
            assert "refund my order" not in artifact.data
            table = {
                (row["section"], row["name"]): row["value"] for row in json.loads(artifact.data)
            }
            assert table["policy", "normalize"] == json.dumps(DEFAULT_STEPS)
            assert table["sha256", "train.csv"] == sha256_of(Path(train))
            assert "counts" in {section for section, _ in table}
            tables[stage] = table
        assert sorted(tables) == sorted(stage_of.values()) == sorted(stages)
        return tables

    published = artifacts(completed, "skies", STAGES, "examples/skies/train.csv")
    assert published["publish"]["counts", "rows.test"] == 400
    assert (
        artifacts(blocked, "tickets", STAGES[:4], "train.csv")["overlap"]["counts", "overlap"] == 1
    )
