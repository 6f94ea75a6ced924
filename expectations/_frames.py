"""Present a split to a user's expectation in the types that it was written for."""

from __future__ import annotations

import pandas as pd
import pyarrow as pa
from great_expectations.expectations.expectation import Expectation

from splitgate._errors import InputError
from splitgate.tables._cells import as_numbers, is_numeric, is_text, plain


def columns_of(expectation: Expectation) -> list[str]:
    single = (getattr(expectation, name, None) for name in ("column", "column_A", "column_B"))
    return [*filter(None, single), *(getattr(expectation, "column_list", None) or ())]


def _series(column: pa.ChunkedArray) -> pd.Series:
    # Beside a null, pandas would round large integers to floats, and merge distinct ones.
    if pa.types.is_integer(column.type) and column.null_count:
        return pd.Series(pd.array(column.to_pylist()))
    return column.to_pandas()


def frame_for(expectation: Expectation, cells: pa.Table, shown: str, numeric: bool) -> pd.DataFrame:
    """Labels, ids and groups from a text file are text, and "-1" is never in the set [-1].

    `numeric` says that its column, of which `cells` may be a batch, is text that holds numbers.
    """
    frame = pd.DataFrame({name: _series(cells[name]) for name in cells.column_names})
    name = getattr(expectation, "column", None)
    if name not in cells.column_names or cells[name].null_count == len(cells):
        return frame
    column, values = plain(cells[name]), list(getattr(expectation, "value_set", None) or ())
    numbers = [value for value in values if isinstance(value, int | float)]
    limits = [getattr(expectation, limit, None) for limit in ("min_value", "max_value")]
    counts = any(word in expectation.expectation_type for word in ("length", "count", "proportion"))
    bounded = not counts and any(isinstance(limit, int | float) for limit in limits)
    if is_text(column.type) and (numbers or bounded):
        if numeric and (converted := as_numbers(column)) is not None:
            return frame.assign(**{str(name): _series(converted)})
        if numbers:
            raise InputError(
                f"{shown}: column '{name}' holds text, which never equals the numbers in its "
                "value_set; put them in quotes"
            )
    if is_numeric(column.type) and values and not numbers:
        raise InputError(
            f"{shown}: column '{name}' holds numbers, which never equal the text in its "
            "value_set; remove the quotes"
        )
    return frame
