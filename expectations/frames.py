"""Run a user's expectation on a split of any size, in the types that it was written for."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from great_expectations.expectations.expectation import Expectation

from splitgate.engine.frame import Column, Frame
from splitgate.engine.runtime import require_room
from splitgate.errors import InputError
from splitgate.expectations.validation import EXAMPLE_ROWS, NO_VALUES, Outcome, validate
from splitgate.inputs.cells import (
    any_match,
    first_misfit,
    is_numeric,
    is_text,
    parse_number,
    ungrouped,
    without_missing,
)
from splitgate.pipeline.prepare import RELEASE

# Present a split to a user's expectation in the types that it was written for.
#
# Ids, labels and codes from a text file are stored as text, where `label == 1` would select no row.

Reading = Callable[[pa.ChunkedArray], pd.Series]

_NUMBER = r"(?i)^[+-]?(([0-9]{1,300}(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]{1,3})?|inf|infinity)$"
_CODE = r"^(0[0-9]|\+)"  # postcodes and telephone numbers
_TRUTH = r"(?i)^(true|false)$"
_EXACT = 2**53  # the integers that a float holds
_OF_TEXT = re.compile("length|regex|like_pattern|strftime|parseable|json_schema")
_TEXT_TYPES = {"str", "string", "object", "O"}


def columns_of(expectation: Expectation) -> list[str]:
    single = (getattr(expectation, name, None) for name in ("column", "column_A", "column_B"))
    return [*filter(None, single), *(getattr(expectation, "column_list", None) or ())]


def columns_used(expectation: Expectation) -> dict[str, list[Any]]:
    """The columns that it or its row condition names, and the values they are compared with."""
    used: dict[str, list[Any]] = defaultdict(list, {name: [] for name in columns_of(expectation)})
    if name := getattr(expectation, "column", None):
        used[name] += getattr(expectation, "value_set", None) or ()
        if not re.search("length|count|proportion", expectation.expectation_type):
            limits = (getattr(expectation, limit, None) for limit in ("min_value", "max_value"))
            used[name] += [limit for limit in limits if limit is not None]
    pairs = getattr(expectation, "value_pairs_set", None) or ()
    for name, paired in zip(columns_of(expectation), zip(*pairs, strict=False), strict=False):
        used[name] += paired
    if condition := getattr(expectation, "row_condition", None):
        for name, values in _compared(condition.dict()):
            used[name] += values
    return dict(used)


def _compared(condition: Mapping[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    for part in condition.get("conditions", ()):
        yield from _compared(part)
    if "column" in condition:
        yield condition["column"]["name"], _listed(condition.get("parameter"))
    if query := condition.get("pass_through_filter"):
        yield from _compared_in_query(query)


def _compared_in_query(query: str) -> Iterator[tuple[str, list[Any]]]:
    """A pandas query is Python, but for its `quoted names`, and `&` and `|` that bind loosely."""
    names: dict[str, str] = {}

    def as_python(token: re.Match[str]) -> str:
        if token[1] is None:
            return {"&": " and ", "|": " or "}.get(token[0], token[0])
        names[stand_in := f"_quoted_{len(names)}_"] = token[1]
        return stand_in

    try:
        tree = ast.parse(re.sub(r"""'[^']*'|"[^"]*"|`([^`]*)`|[&|]""", as_python, query).strip())
    except SyntaxError:
        return  # pandas refuses it too, and the expectation fails
    for node in ast.walk(tree):
        sides: list[ast.expr] = []
        match node:
            case ast.Name():
                sides = [node]
            case ast.Compare():
                sides = [node.left, *node.comparators]
            case ast.Call(func=ast.Attribute(value=column, attr="isin" | "between" | "eq" | "ne")):
                sides = [column, *node.args[:2]]
            case ast.Attribute(value=column, attr="str"):
                sides = [column, ast.Constant("")]
        values = []
        for side in sides:
            with suppress(ValueError):
                values += _listed(ast.literal_eval(side))
        yield from ((names.get(s.id, s.id), values) for s in sides if isinstance(s, ast.Name))


def _listed(value: Any) -> list[Any]:
    values = value if isinstance(value, list | tuple | set) else [value]
    return [value for value in values if value is not None]


def readings_for(
    expectation: Expectation, cells: Frame, shown: str, *, untyped: bool
) -> dict[str, Reading]:
    """How to read the text columns that stand for something else, judged on the whole split.

    `untyped` says that the file had no types, so that pandas would have inferred them.
    """
    types = {getattr(expectation, "type_", None), *(getattr(expectation, "type_list", None) or ())}
    of_text = _OF_TEXT.search(expectation.expectation_type) or types & _TEXT_TYPES
    readings = {}
    for name, values in columns_used(expectation).items():
        if name not in cells.columns or not (column := cells[name]).has_values:
            continue
        numbers = any(isinstance(value, int | float) for value in values)
        texts = not numbers and any(isinstance(value, str) for value in values)
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if is_numeric(kind) and texts:
            raise InputError(
                f"{shown}: column '{name}' holds numbers, which never equal the text that "
                f"{expectation.expectation_type} compares them with; remove the quotes"
            )
        as_written = texts or not untyped or (of_text and name in columns_of(expectation))
        if not is_text(kind) or (as_written and not numbers):
            continue
        if reading := _natural(column.view(_bare), codes_too=numbers):
            readings[name] = reading
        elif numbers:
            raise InputError(
                f"{shown}: column '{name}' holds text, which never equals the numbers that "
                f"{expectation.expectation_type} compares it with; put them in quotes, or mend "
                f"row {first_misfit(column.view(_bare), _NUMBER)}, which is no number"
            )
    return readings


def _natural(column: Column, *, codes_too: bool) -> Reading | None:
    if first_misfit(column, _NUMBER) is None:
        return _numbers if codes_too or not any_match(column, _CODE) else None
    return _truths if first_misfit(column, _TRUTH) is None else None


def _bare(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return without_missing(pc.utf8_trim_whitespace(ungrouped(cells)))


def _truths(cells: pa.ChunkedArray) -> pd.Series:
    return pc.equal(pc.utf8_lower(_bare(cells)), "true").to_pandas()


def _numbers(cells: pa.ChunkedArray) -> pd.Series:
    texts = _bare(cells)
    with suppress(pa.ArrowInvalid):
        return _series(texts.cast(pa.int64()))
    floats = texts.cast(pa.float64()).to_pandas()
    if not (floats.abs() >= _EXACT).any():
        return floats
    return pd.Series([text and parse_number(text) for text in texts.to_pylist()], dtype=object)


def _series(column: pa.ChunkedArray) -> pd.Series:
    series = column.to_pandas()
    # Beside a null, pandas rounds large integers to floats, which would merge distinct ones.
    if pa.types.is_integer(column.type) and column.null_count and (series.abs() >= _EXACT).any():
        return pd.Series(column.to_pylist(), dtype=object)
    return series


def frame_for(cells: pa.Table, readings: Mapping[str, Reading]) -> pd.DataFrame:
    return pd.DataFrame({n: readings.get(n, _series)(cells[n]) for n in cells.column_names})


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
        require_room(f"{shown}: {kind} sees whole columns", len(cells), RELEASE.base_bytes, needed)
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
