"""The example DAG on a real Airflow, which starts a process of this Python for each stage."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

import splitgate

STAGES = splitgate.StagedRelease.STAGES
# The first read of train.csv meets a stale network share.
FLAKY_PYTHON = """\
#!{python}
import errno, os, runpy, sys

def fail_once(event, arguments):
    if event == "open" and str(arguments[0]).endswith("train.csv") and os.path.exists({fault!r}):
        os.remove({fault!r})
        raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))

if not sys.argv[1].endswith(".py"):
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
sys.addaudithook(fail_once)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, repository):
    if not (program := os.environ.get("SPLITGATE_TEST_AIRFLOW")):
        pytest.skip("run `make airflow`, and set SPLITGATE_TEST_AIRFLOW to its `airflow` program")
    home = tmp_path_factory.mktemp("airflow")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "OTEL_"))}
    environment |= {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(repository / "examples/airflow"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "600",  # on a busy machine
        "AIRFLOW__METRICS__OTEL_ON": "false",
        "AIRFLOW__METRICS__STATSD_ON": "false",
        "AIRFLOW__TRACES__OTEL_ON": "false",
        "SPLITGATE_RETRY_SECONDS": "0",
    }

    def run(*arguments, **variables):
        command, env = [repository / program, *arguments], environment | variables
        return subprocess.run(command, env=env, cwd=home, capture_output=True, text=True)

    migrated = run("db", "migrate")
    assert migrated.returncode == 0, migrated.stderr
    return SimpleNamespace(run=run, database=home / "airflow.db")


@pytest.fixture
def dag_run(airflow, repository, tmp_path):
    shutil.copytree(repository / "examples/tickets", "tickets", ignore=lambda *_: ["releases"])
    (scratch := tmp_path / "scratch").mkdir()

    def dag_run(*arguments, python=sys.executable):
        ran = airflow.run(
            *("dags", "test", "splitgate_release", *arguments),
            SPLITGATE_SPEC=str(tmp_path / "tickets/tickets.yaml"),
            SPLITGATE_PYTHON=str(python),
            SPLITGATE_SCRATCH=str(scratch),
        )
        print(log := ran.stdout + ran.stderr)
        with closing(sqlite3.connect(airflow.database)) as database:
            run_id, state = database.execute(
                "select run_id, state from dag_run order by id desc"
            ).fetchone()
            tasks = "select task_id, state, try_number from task_instance where run_id = ?"
            tries = {task: tuple(rest) for task, *rest in database.execute(tasks, [run_id])}
            values = database.execute("select task_id, value from xcom where run_id = ?", [run_id])
            xcoms = {task: json.loads(value) for task, value in values}
            fields = "select rendered_fields from rendered_task_instance_fields where run_id = ?"
            (rendered,) = database.execute(fields, [run_id]).fetchone()
            stored = "\n".join(database.iterdump())
        assert (ran.returncode == 0) == (state == "success")
        assert (tries.pop("close"), list(scratch.iterdir())) == (("success", 1), [])
        assert "parcel" not in (log + stored).lower()
        given = json.loads(rendered)["op_args"][-1]
        return SimpleNamespace(state=state, tries=tries, xcoms=xcoms, log=log, given=given)

    return dag_run


def edit(old, new):
    spec = Path("tickets/tickets.yaml")
    assert old in spec.read_text()
    spec.write_text(spec.read_text().replace(old, new))


def failing_at(stage):
    at = STAGES.index(stage)
    states = [("success", 1)] * at + [("failed", 1)] + [("upstream_failed", 0)] * len(STAGES)
    return dict(zip(STAGES, states, strict=False))


def test_it_blocks_and_after_the_repair_publishes_what_the_command_does(dag_run, cli, tmp_path):
    assert "parcel" in Path("tickets/train.csv").read_text()
    edit("drop-from-train", "none")
    blocked = dag_run()
    assert (blocked.state, blocked.tries, blocked.xcoms) == ("failed", failing_at("overlap"), {})
    evidence = re.search(r"overlap between train and test.* Evidence: (\S+Z-\w+)", blocked.log)[1]
    assert Path(evidence, "matches.csv").exists()
    assert not Path("tickets/releases/tickets/v1").exists()

    edit("none", "drop-from-train")
    (fault := tmp_path / "fault").touch()
    (flaky := tmp_path / "python").touch(0o700)
    flaky.write_text(FLAKY_PYTHON.format(python=sys.executable, fault=str(fault)))
    repaired = dag_run(python=flaky)
    assert repaired.tries == dict.fromkeys(STAGES, ("success", 1)) | {"ingest": ("success", 2)}
    assert "TransientError" in repaired.log
    path = str(tmp_path / "tickets/releases/tickets/v1")
    assert repaired.xcoms == {"publish": {"status": "published", "version": 1, "path": path}}

    Path("tickets/releases").rename("by-airflow")
    assert cli("release", "tickets/tickets.yaml", "--no-prefect").code == 0
    by_dag, by_command = (
        json.loads(Path(store, "tickets/v1/manifest.json").read_text())
        for store in ("by-airflow", "tickets/releases")
    )
    for part in ("fingerprint", "inputs", "splits", "checks", "test_score", "lineage", "stages"):
        assert by_dag[part] == by_command[part]
    assert splitgate.verify("by-airflow/tickets/v1").ok


def test_bad_input_fails_without_retries(dag_run):
    edit("label: intent", "label: intnet")
    ran = dag_run("--conf", '{"accept_shrinkage": true}')
    assert (ran.state, ran.tries) == ("failed", failing_at("ingest"))
    assert "did you mean 'intent'?" in ran.log
    # As text, "False" would start a new lineage every night.
    assert (ran.given["accept_shrinkage"], ran.given["new_lineage"]) == (True, False)
