"""Present a split's feature columns to scikit-learn."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from splitgate.tables._cells import MISSING_MARKS

FeatureKind = Literal["number", "time", "category", "text"]

_FEW_VALUES = 20
_SENTENCE_WORDS = 3


def feature_frame(cells: pa.Table) -> pd.DataFrame:
    columns = list(map(_numeric, cells.columns))
    return pa.table(columns, names=cells.column_names).to_pandas(date_as_object=False)


def _numeric(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """pandas would hold decimals and times of day as objects, which no estimator takes."""
    if pa.types.is_time(column.type):
        return column.cast(pa.time64("ns")).cast(pa.int64())
    return column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column


def feature_kind(column: pd.Series, *, alone: bool) -> FeatureKind:
    if pd.api.types.is_datetime64_any_dtype(column):
        return "time"
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_timedelta64_dtype(column):
        return "number"
    cells = _strings(column)
    cells = cells[~cells.str.strip().str.lower().isin(MISSING_MARKS)]
    if pd.to_numeric(cells, errors="coerce").notna().all() and not cells.str.match(r"0\d").any():
        return "number"
    if cells.str.match(r"\d{4}-\d\d-\d\d([T ]\d.*)?$").all():
        return "time"
    distinct = cells.nunique()
    varied = distinct > _FEW_VALUES and (alone or 2 * distinct > len(cells))
    return "text" if varied or cells.str.split().str.len().mean() >= _SENTENCE_WORDS else "category"


def _strings(column: pd.Series) -> pd.Series:
    return column.astype(object).map(str, na_action="ignore").fillna("").astype(str)


def documents(frame: pd.DataFrame) -> list[str]:
    """Each row's cells joined into one text."""
    columns = [_strings(frame[name]) for name in frame.columns]
    return [" ".join(cells) for cells in zip(*columns, strict=True)]


def categories(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.apply(_strings).astype(object)


def numbers(frame: pd.DataFrame) -> pd.DataFrame:
    converted = frame.apply(pd.to_numeric, errors="coerce").astype(float)
    return converted.where(np.isfinite(converted))


def days(frame: pd.DataFrame) -> pd.DataFrame:
    def since_epoch(column: pd.Series) -> pd.Series:
        times = pd.to_datetime(column, errors="coerce", utc=True, format="ISO8601")
        return (times - pd.Timestamp(0, tz="UTC").as_unit("s")) / pd.Timedelta(days=1)

    return frame.apply(since_epoch)
