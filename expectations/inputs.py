"""The built-in suites for ids and labels, and the user's own, run on every input."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from great_expectations.expectations.expectation import Expectation

from splitgate.engine.arrays import Indices, Mask, positions, valid
from splitgate.engine.joins import is_first
from splitgate.expectations.frames import columns_of, columns_used, validate_split
from splitgate.expectations.validation import Outcome, built_in, load_suite, validate
from splitgate.inputs.derived import own_columns
from splitgate.inputs.files import find_files
from splitgate.keys.labels import label_numbers, numbers_of
from splitgate.keys.rows import Rows, join_rows
from splitgate.pipeline.state import Run
from splitgate.releases.counts import ExpectationCounts

_TYPED = ("parquet", "arrow")  # the formats in which pandas leaves text as it is

MOST_ROWS = 100_000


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
    counts = ExpectationCounts(evaluated=len(results), failed=len(problems))
    return run.counted("expectations", counts).blocked_by(problems)


def _judge(rows: Rows, column: str, frame: pd.DataFrame, *suites: str) -> Iterator[_Result]:
    suite = [expectation for name in suites for expectation in built_in(name)]
    for expectation, outcome in zip(suite, validate(suite, frame), strict=True):
        capped = len(frame) < len(rows) and (outcome.unexpected or 0) >= MOST_ROWS
        yield _Result(rows, f"column '{column}'", expectation, outcome, capped)


def _built_in_results(run: Run) -> Iterator[_Result]:
    columns, splits = run.spec.columns, run.load_all()
    if columns.id:
        # After a resplit any two rows may share a split.
        for rows in [join_rows("the inputs together", splits)] if run.spec.resplits else splits:
            yield from _judge(rows, columns.id, _id_rows(rows), "ids")
    if not (label := columns.label):
        return
    for rows in splits:
        if rows.name == "test" and not rows.labelled:
            continue
        yield from _judge(rows, label, _label_rows(rows), "labels")
        if run.task == "classification" and rows.name == splits[0].name:
            yield from _judge(rows, label, _class_rows(rows), "classes")
        if run.task == "regression" and rows.labelled:
            suites = ["quantities", *(["log_quantities"] if run.metric == "rmsle" else [])]
            yield from _judge(rows, label, _quantity_rows(rows), *suites)


def _user_results(run: Run) -> Iterator[_Result]:
    suites = [
        (file.shown, load_suite(file.fetched().path, file.shown), entry.splits)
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
                    unnamed = set(run.comparison.paths).difference(columns_used(expectation))
                    cells = own_columns(rows.cells, unnamed)
                    outcome = validate_split(expectation, cells, shown, untyped=untyped)
                    yield _Result(rows, shown, expectation, outcome)


def _shown(rows: Rows, suspects: Callable[[], Indices]) -> Indices:
    """The rows that a suite sees: all, or the first ones and those that could make it fail."""
    head = np.arange(min(len(rows), MOST_ROWS))
    return head if len(rows) <= MOST_ROWS else np.union1d(head, suspects())


def _flagged(rows: Rows, test: Callable[[pa.ChunkedArray], Mask]) -> Indices:
    return _shown(rows, lambda: positions(rows.attributes["label"].gather(test, bool))[:MOST_ROWS])


def _frame(rows: Rows, attribute: str, shown: Indices) -> pd.DataFrame:
    """Indexed by position in `rows`."""
    return rows.attributes.select([attribute]).take(shown).to_pandas().set_axis(shown)


def _id_rows(rows: Rows) -> pd.DataFrame:
    def blank_or_repeated() -> Indices:
        first = rows.codes("id")
        blank, repeats = (
            positions(m)[:MOST_ROWS] for m in (first < 0, ~is_first(first) & (first >= 0))
        )
        return np.concatenate([blank, repeats, first[repeats]])

    return _frame(rows, "id", _shown(rows, blank_or_repeated))


def _label_rows(rows: Rows) -> pd.DataFrame:
    return _frame(rows, "label", _flagged(rows, pc.is_null))


def _class_rows(rows: Rows) -> pd.DataFrame:
    def two_classes() -> Indices:
        column = rows.attributes["label"]
        firsts = (column.first(partial(pc.equal, name)) for name in list(column.counts)[:2])
        return np.fromiter(firsts, np.int64)

    return _frame(rows, "label", _shown(rows, two_classes))


def _quantity_rows(rows: Rows) -> pd.DataFrame:
    shown = np.union1d(_flagged(rows, _is_no_number), _flagged(rows, _has_no_logarithm))
    picked = rows.pick(shown)
    frame = pd.DataFrame({"label": label_numbers(picked)}, shown)
    return frame[picked.attributes["label"].gather(valid, bool)]


def _is_no_number(cells: pa.ChunkedArray) -> Mask:
    return valid(cells) & np.isnan(numbers_of(cells))


def _has_no_logarithm(cells: pa.ChunkedArray) -> Mask:
    return numbers_of(cells) <= -1
