"""Stage 2: the built-in suites for ids and labels, and the user's own, on every input."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
from great_expectations.expectations.expectation import Expectation

from splitgate.expectations import witnesses
from splitgate.expectations.frames import columns_of, columns_used, validate_split
from splitgate.expectations.validation import Outcome, built_in, load_suite, validate
from splitgate.inputs.files import find_files
from splitgate.keys.rows import Rows, join_rows
from splitgate.pipeline.state import Run

_TYPED = ("parquet", "arrow")  # the formats in which pandas leaves text as it is


@dataclass(frozen=True)
class _Result:
    rows: Rows
    subject: str  # the user's column for a built-in suite, else the suite's file
    expectation: Expectation
    outcome: Outcome
    capped: bool = False  # there may be more unexpected rows than it was shown

    def __str__(self) -> str:
        expectation, outcome = self.expectation, self.outcome
        named = f"{expectation.expectation_type}({', '.join(columns_of(expectation))}) failed"
        said = f"{self.subject}: {expectation.description or named}"
        if outcome.fault:
            return f"{said}: {outcome.fault}"
        if not outcome.unexpected:
            return said
        examples = ", ".join(map(self.rows.describe, outcome.rows))
        count = f"{'at least ' if self.capped else ''}{outcome.unexpected} row(s)"
        return f"{said}: {count}" + (f", such as {examples}" if examples else "")


def check_inputs(run: Run) -> Run:
    results, places = [*_built_in_results(run), *_user_results(run)], run.spec.data.locations
    problems = [
        f"{places.get(result.rows.name, result.rows.name)}: {result}"
        for result in results
        if not result.outcome.passed
    ]
    counts = {"evaluated": len(results), "failed": len(problems)}
    return run.counted("expectations", counts).blocked_by(problems)


def _judge(rows: Rows, column: str, frame: pd.DataFrame, *suites: str) -> Iterator[_Result]:
    suite = [expectation for name in suites for expectation in built_in(name)]
    for expectation, outcome in zip(suite, validate(suite, frame), strict=True):
        capped = len(frame) < len(rows) and (outcome.unexpected or 0) >= witnesses.MOST_ROWS
        yield _Result(rows, f"column '{column}'", expectation, outcome, capped)


def _built_in_results(run: Run) -> Iterator[_Result]:
    columns, splits = run.spec.columns, run.load_all()
    if columns.id:
        # After a resplit any two rows may share a split.
        for rows in [join_rows("the inputs together", splits)] if run.spec.resplits else splits:
            yield from _judge(rows, columns.id, witnesses.ids(rows), "ids")
    if not (label := columns.label):
        return
    for rows in splits:
        if rows.name == "test" and not rows.labelled:
            continue
        yield from _judge(rows, label, witnesses.labels(rows), "labels")
        if run.task == "classification" and rows.name == splits[0].name:
            yield from _judge(rows, label, witnesses.classes(rows), "classes")
        if run.task == "regression" and rows.labelled:
            suites = ["quantities", *(["log_quantities"] if run.metric == "rmsle" else [])]
            yield from _judge(rows, label, witnesses.quantities(rows), *suites)


def _user_results(run: Run) -> Iterator[_Result]:
    suites = [
        (file.shown, load_suite(file.path, file.shown), entry.splits)
        for entry in run.spec.expectations
        for file in find_files(entry.path, run.base)
    ]
    for rows in run.load_all() if suites else ():
        unlabelled = rows.name == "test" and not rows.labelled
        untyped = any(f.read_as.get("format") not in _TYPED for f in run.inputs[rows.name])
        for shown, suite, splits in suites:
            for expectation in suite if rows.name in (splits or [rows.name]) else ():
                # A suite meant for every input says nothing about a label that test never had.
                if (
                    splits
                    or not unlabelled
                    or run.spec.columns.label not in columns_used(expectation)
                ):
                    outcome = validate_split(expectation, rows.cells, shown, untyped=untyped)
                    yield _Result(rows, shown, expectation, outcome)
