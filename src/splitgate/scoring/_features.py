"""Present a split's feature columns to scikit-learn, as steps of the model itself.

The steps name only pandas and NumPy, so a saved model takes a release's rows as pandas reads
them, and needs no splitgate. skops saves no keyword of a `methodcaller`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from splitgate.tables._cells import MISSING_MARKS

FeatureKind = Literal["number", "time", "category", "text"]
Call = Callable[[Any], Any]

_FEW_VALUES = 20
_SENTENCE_WORDS = 3
_NO_TIME = -(2**63)  # NaT, as an integer
_MICROSECONDS_A_DAY = 86_400 * 10**6


def chained(*calls: Call) -> Pipeline:
    return make_pipeline(*map(FunctionTransformer, calls))


def as_read(cells: pa.Table) -> pd.DataFrame:
    """As `pandas.read_parquet` gives them, or as `features` would then make them."""
    return pa.table(list(map(_within_python, cells.columns)), names=cells.column_names).to_pandas()


def _within_python(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Python's times have no nanoseconds, and its dates end with the year 9999."""
    if pa.types.is_time(column.type):
        return column.cast(pa.time64("us"), safe=False)
    return column.cast(pa.timestamp("ms")) if pa.types.is_date(column.type) else column


def features(schema: pa.Schema, gapped: Collection[str] = ()) -> list[Call]:
    """Pick the features, and convert those that pandas holds as objects.

    Integers in `gapped` have a null somewhere, so they are floats in every batch.
    """

    def named(is_kind: Callable[[pa.DataType], bool]) -> list[str]:
        return [field.name for field in schema if is_kind(field.type)]

    clocks = named(pa.types.is_time)
    floats = [*named(pa.types.is_decimal), *(n for n in named(pa.types.is_integer) if n in gapped)]
    conversions = [
        (floats, "float64"),
        (named(pa.types.is_date), "datetime64[ms]"),
        *((clocks, dtype) for dtype in ("str", "timedelta64[ns]", "int64")),
    ]
    calls: list[Call] = [itemgetter(schema.names)]
    calls += [
        methodcaller("astype", dict.fromkeys(names, to)) for names, to in conversions if names
    ]
    if clocks:
        calls.append(methodcaller("replace", dict.fromkeys(clocks, _NO_TIME), np.nan))
    return calls


def feature_frame(cells: pa.Table) -> pd.DataFrame:
    return chained(*features(cells.schema)).fit_transform(as_read(cells))


def feature_kind(column: pd.Series, *, alone: bool) -> FeatureKind:
    if pd.api.types.is_datetime64_any_dtype(column):
        return "time"
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_timedelta64_dtype(column):
        return "number"
    cells = column.astype(object).map(str, na_action="ignore").fillna("").astype(str)
    cells = cells[~cells.str.strip().str.lower().isin(MISSING_MARKS)]
    if pd.to_numeric(cells, errors="coerce").notna().all() and not cells.str.match(r"0\d").any():
        return "number"
    if cells.str.match(r"\d{4}-\d\d-\d\d([T ]\d.*)?$").all():
        return "time"
    distinct = cells.nunique()
    varied = distinct > _FEW_VALUES and (alone or 2 * distinct > len(cells))
    return "text" if varied or cells.str.split().str.len().mean() >= _SENTENCE_WORDS else "category"


def categories() -> list[Call]:
    objects = methodcaller("astype", "object")
    return [objects, methodcaller("fillna", ""), methodcaller("map", str), objects]


def documents(columns: int) -> list[Call]:
    """Each row's cells joined into one text."""
    spaced = partial(np.insert, obj=list(range(1, columns)), values=" ", axis=1)
    joined = [spaced, partial(np.sum, axis=1)] if columns > 1 else [methodcaller("ravel")]
    return [*categories(), methodcaller("to_numpy"), *joined, methodcaller("tolist")]


def numbers() -> list[Call]:
    return [
        methodcaller("apply", partial(pd.to_numeric, errors="coerce")),
        methodcaller("astype", "float64"),
        methodcaller("replace", [np.inf, -np.inf, float(_NO_TIME)], np.nan),
    ]


def days() -> list[Call]:
    return [
        methodcaller("apply", partial(pd.to_datetime, errors="coerce", utc=True, format="ISO8601")),
        methodcaller("astype", "datetime64[us, UTC]"),
        methodcaller("astype", "int64"),
        methodcaller("replace", _NO_TIME, np.nan),
        methodcaller("div", _MICROSECONDS_A_DAY),
    ]
