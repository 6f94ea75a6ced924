"""A nightly release on Airflow 3, with one task a stage. docs/airflow.md explains it."""

import os
import sys
import tempfile
from datetime import timedelta

from airflow.providers.standard.operators.python import ExternalPythonOperator
from airflow.sdk import DAG, Param, chain
from airflow.sdk.exceptions import AirflowFailException

SPEC = os.environ.get("SPLITGATE_SPEC", "/data/splitgate.yaml")
PYTHON = os.environ.get("SPLITGATE_PYTHON", sys.executable)  # one that has splitgate installed
SCRATCH = os.environ.get("SPLITGATE_SCRATCH", tempfile.gettempdir())  # every worker must see it
RETRY_SECONDS = float(os.environ.get("SPLITGATE_RETRY_SECONDS", "60"))

# These are `splitgate.StagedRelease.STAGES`. Airflow itself need not be able to import splitgate.
STAGES = "ingest expectations group overlap holdout scoring submission publish"


# Airflow sends the source of these two functions to PYTHON, so each has its own imports.
def run_stage(stage, release):
    import logging

    import splitgate

    logging.basicConfig(format="%(message)s")
    logging.getLogger("splitgate").setLevel(logging.INFO)
    try:
        result = splitgate.StagedRelease(**release).run(stage)
    except splitgate.TransientError:
        raise  # so Airflow tries again, as it does if the process is killed
    except splitgate.SplitgateError as error:  # a block or bad input, which would only come back
        return {"failure": str(error)}
    return result and {"status": result.status, "version": result.version, "path": str(result.path)}


def close(release):
    import splitgate

    splitgate.StagedRelease(**release).close()


class SplitgateOperator(ExternalPythonOperator):
    """Fails without retries if its function returns a failure. Else that value is its XCom."""

    def execute(self, context):
        outcome = super().execute(context)
        if outcome and "failure" in outcome:
            raise AirflowFailException(outcome["failure"])
        return outcome


with DAG(
    "splitgate_release",
    schedule="0 2 * * *",
    catchup=False,
    max_active_runs=1,
    params={name: Param(False, type="boolean") for name in ("accept_shrinkage", "new_lineage")},
    render_template_as_native_obj=True,
    default_args={
        "python": PYTHON,
        "expect_airflow": False,
        "retries": 3,
        "retry_delay": timedelta(seconds=RETRY_SECONDS),
    },
):
    release = {
        "spec": SPEC,
        "run_id": "{{ dag.dag_id }} {{ run_id }}",
        "scratch": SCRATCH,
        "accept_shrinkage": "{{ params.accept_shrinkage }}",
        "new_lineage": "{{ params.new_lineage }}",
    }
    stages = [
        SplitgateOperator(task_id=stage, python_callable=run_stage, op_args=[stage, release])
        for stage in STAGES.split()
    ]
    # A teardown runs however the stages ended, and does not turn a failed run into a success.
    closing = SplitgateOperator(task_id="close", python_callable=close, op_args=[release])
    chain(*stages, closing.as_teardown())
