"""Run a user's expectation on a split of any size, reading no more of it at once than it needs."""

from __future__ import annotations

import re
from collections.abc import Iterator

import pandas as pd
from great_expectations.expectations.expectation import Expectation

from splitgate.engine._engine import require_room
from splitgate.engine._frame import Frame
from splitgate.expectations._frames import Reading, columns_of, frame_for, readings_for
from splitgate.expectations._suites import EXAMPLE_ROWS, NO_VALUES, Outcome, validate
from splitgate.stages._ingest import RELEASE_BASE_BYTES

_BATCH_BYTES = 32 * 2**20
_PANDAS_GROWTH = 6  # bytes that a validation takes for each one in Arrow
# Those that judge each row by itself.
_ROW_BY_ROW = re.compile(
    r"expect_(column_value_lengths_|column_pair_values_|multicolumn_|select_column_values_"
    r"|column_values_to_(not_)?(match_|be_(between|in_set|null|\w+_parseable)$))"
)
_OF_NAMES = re.compile(r"expect_(table_column|column_to_exist)")


def validate_split(expectation: Expectation, cells: Frame, shown: str, *, untyped: bool) -> Outcome:
    kind, named = expectation.expectation_type, columns_of(expectation)
    conditional = bool(getattr(expectation, "row_condition", None))  # it may use any column whole
    if cells.size > _BATCH_BYTES and not conditional:
        if _OF_NAMES.match(kind):
            return validate([expectation], frame_for(cells.head(1), {}))[0]
        if kind.startswith("expect_table_row_count"):
            return validate([expectation], pd.DataFrame(index=range(len(cells))))[0]
        if named and set(named) <= set(cells.columns):
            cells = cells.select(named)
    batches = [(0, cells)]
    if _ROW_BY_ROW.match(kind) and getattr(expectation, "mostly", 1) == 1 and not conditional:
        batches = cells.runs(_BATCH_BYTES)
    elif cells.size > _BATCH_BYTES:
        needed = _PANDAS_GROWTH * cells.size // len(cells)
        require_room(f"{shown}: {kind} sees whole columns", len(cells), RELEASE_BASE_BYTES, needed)
    readings = readings_for(expectation, cells, shown, untyped=untyped)
    return _merged(list(_outcomes(expectation, batches, readings)))


def _outcomes(
    expectation: Expectation, batches: list[tuple[int, Frame]], readings: dict[str, Reading]
) -> Iterator[Outcome]:
    for start, batch in batches:
        frame = frame_for(batch.load(), readings)
        yield validate([expectation], frame.set_axis(range(start, start + len(batch))))[0]


def _merged(outcomes: list[Outcome]) -> Outcome:
    judged = [outcome for outcome in outcomes if outcome.fault != NO_VALUES] or outcomes
    if len(judged) == 1 or any(outcome.fault for outcome in judged):
        return max(judged, key=lambda outcome: bool(outcome.fault))
    return Outcome(
        all(outcome.passed for outcome in judged),
        sum(outcome.unexpected or 0 for outcome in judged),
        tuple(row for outcome in judged for row in outcome.rows)[:EXAMPLE_ROWS],
        None,
    )
