"""The tasks of a release, in order."""

from __future__ import annotations

from pathlib import Path

from splitgate.expectations._gates import expect_no_overlap
from splitgate.expectations._inputs import check_inputs
from splitgate.expectations._submission_gate import expect_valid_submission
from splitgate.spec._load import load_spec
from splitgate.stages import _dividing, _ingest, _modelling, _publish
from splitgate.stages._run import Run
from splitgate.tasks._stage import stage


@stage("ingest")
def ingest(spec: Path, workdir: Path, new_lineage: bool = False) -> Run:
    return _ingest.ingest(load_spec(spec), spec.parent, workdir, new_lineage=new_lineage)


@stage("expectations")
def check_expectations(run: Run) -> Run:
    return check_inputs(run)


@stage("group")
def group(run: Run) -> Run:
    return _dividing.group(run)


@stage("overlap")
def check_overlap(run: Run) -> Run:
    return expect_no_overlap(_dividing.check_overlap(run))


@stage("holdout")
def carve_holdout(run: Run) -> Run:
    return expect_no_overlap(_dividing.carve_holdout(run))


@stage("scoring")
def score_candidates(run: Run) -> Run:
    return _modelling.score_candidates(run)


@stage("submission")
def write_submission(run: Run) -> Run:
    run, problems = _modelling.write_and_read_back(run)
    return run if problems is None else expect_valid_submission(run, problems)


@stage("publish")
def publish(run: Run) -> Run:
    return _publish.publish(run)
