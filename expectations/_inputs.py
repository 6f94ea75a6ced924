"""Stage 2: the built-in suites for ids and labels, and the user's own, on every input."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
from great_expectations.expectations.expectation import Expectation

from splitgate.expectations._frames import columns_of, frame_for, whole_frame
from splitgate.expectations._suites import Outcome, built_in, load_suite, validate
from splitgate.keys._labels import label_numbers
from splitgate.keys._rows import Rows, join_rows
from splitgate.stages._run import Run
from splitgate.tables._files import find_files


@dataclass(frozen=True)
class _Job:
    rows: Rows
    frame: pd.DataFrame  # indexed by position in `rows`
    suite: list[Expectation]
    subject: str  # the user's column for a built-in suite, else the suite's file


def check_inputs(run: Run) -> Run:
    problems, evaluated = [], 0
    for job in (*_built_in_jobs(run), *_user_jobs(run)):
        for expectation, outcome in zip(job.suite, validate(job.suite, job.frame), strict=True):
            evaluated += 1
            if not outcome.passed:
                origin = run.spec.data.locations.get(job.rows.name, job.rows.name)
                problems.append(f"{origin}: {job.subject}: {_explain(job, expectation, outcome)}")
    counts = {"evaluated": evaluated, "failed": len(problems)}
    return run.counted("expectations", counts).blocked_by(problems)


def _built_in_jobs(run: Run) -> Iterator[_Job]:
    columns, splits = run.spec.columns, run.load_all()
    if columns.id:
        # After a resplit any two rows may share a split.
        for rows in [join_rows("the inputs together", splits)] if run.spec.resplits else splits:
            ids = rows.facts.select(["id"]).to_pandas()
            yield _Job(rows, ids, built_in("ids"), f"column '{columns.id}'")
    if not columns.label:
        return
    subject = f"column '{columns.label}'"
    for rows in splits:
        if rows.name == "test" and not rows.labelled:
            continue
        labels = rows.facts.select(["label"]).to_pandas()
        yield _Job(rows, labels, built_in("labels"), subject)
        if run.task == "classification" and rows.name == splits[0].name:
            yield _Job(rows, labels, built_in("classes"), subject)
        if run.task == "regression" and rows.labelled:
            numbers = pd.DataFrame({"label": label_numbers(rows)})[labels["label"].notna()]
            yield _Job(rows, numbers, built_in("quantities"), subject)
            if run.metric == "rmsle":
                yield _Job(rows, numbers, built_in("log_quantities"), subject)


def _user_jobs(run: Run) -> Iterator[_Job]:
    suites = [
        (file.shown, load_suite(file.path, file.shown), entry.splits)
        for entry in run.spec.expectations
        for file in find_files(entry.path, run.base)
    ]
    for rows in run.load_all() if suites else ():
        frame = whole_frame(rows.cells)
        unlabelled = rows.name == "test" and not rows.labelled
        for shown, suite, splits in suites:
            for expectation in suite if rows.name in (splits or [rows.name]) else ():
                # A suite meant for every input says nothing about a label that test never had.
                if (
                    splits
                    or not unlabelled
                    or run.spec.columns.label not in columns_of(expectation)
                ):
                    fitted = frame_for(expectation, frame, rows.cells, shown)
                    yield _Job(rows, fitted, [expectation], shown)


def _explain(job: _Job, expectation: Expectation, outcome: Outcome) -> str:
    named = f"{expectation.expectation_type}({', '.join(columns_of(expectation))}) failed"
    said = expectation.description or named
    if outcome.fault:
        return f"{said}: {outcome.fault}"
    if not outcome.unexpected:
        return said
    examples = ", ".join(job.rows.describe(row) for row in outcome.rows)
    return f"{said}: {outcome.unexpected} row(s)" + (f", such as {examples}" if examples else "")
