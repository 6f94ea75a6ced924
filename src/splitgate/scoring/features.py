"""Present a split's feature columns to scikit-learn, as steps of the model itself.

The steps name only pandas and NumPy, so a saved model takes a release's rows as pandas reads
them, and needs no splitgate. Each is a function that only converts or reshapes:
a step that calls a method by name would let a forged file run any code. Only a feature that
is a path, an image or a clip needs splitgate, for `follow_paths` or `decode_media`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from splitgate.inputs.cells import THOUSANDS_MARKS
from splitgate.inputs.derived import as_one_text
from splitgate.inputs.names import Medium
from splitgate.inputs.paths import column_of, follow
from splitgate.inputs.schema import ColumnType
from splitgate.scoring.media_features import decode_media

T = TypeVar("T")
FeatureKind = Literal[
    "number", "grouped", "duration", "time", "day_first", "month_first", "category", "text"
]

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DATE_MARKS = {"年": "-", "月": "-", "日": ""}
# Arrow's integers keep a null, where NumPy's would make the lowest integer of it.
_TO_FLOATS = ("int64[pyarrow]", "float64")


def _step(function: Callable[..., Any], **keywords: Any) -> FunctionTransformer:
    return FunctionTransformer(function, kw_args=keywords)


def _casts(container: type, *dtypes: str) -> list[FunctionTransformer]:
    return [_step(container, dtype=dtype) for dtype in dtypes]


def _cell_by_cell(columns: int, *steps: FunctionTransformer) -> Pipeline:
    """Give a table to steps that take one column, and get an array of its shape back."""
    flat = [_step(np.ravel), *steps, _step(np.ravel)]
    return make_pipeline(*flat, _step(np.reshape, shape=(-1, columns)))


def _runs(ways: Mapping[str, T]) -> list[tuple[T, list[str]]]:
    """Neighbouring columns that go one way, so that joining the results keeps their order."""
    return [(way, list(names)) for way, names in groupby(ways, ways.__getitem__)]


def _side_by_side(branches: Iterable[tuple[Any, str | list[str]]]) -> list[tuple[str, Any, Any]]:
    return [(str(at), step, names) for at, (step, names) in enumerate(branches)]


def as_read(cells: pa.Table) -> pd.DataFrame:
    """As `pandas.read_parquet` gives them, or as `features` would then make them."""
    return pa.table(list(map(_within_python, cells.columns)), names=cells.column_names).to_pandas()


def _within_python(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Python's times have no nanoseconds, and its dates end with the year 9999."""
    if pa.types.is_time(column.type):
        return column.cast(pa.time64("us"), safe=False)
    return column.cast(pa.timestamp("ms")) if pa.types.is_date(column.type) else column


def follow_paths(rows: pd.DataFrame, paths: Sequence[str]) -> pd.DataFrame:
    """The rows with a column for each path, which is empty if they have nothing there."""
    found = {}
    for path in paths:
        root = column_of(path, list(map(str, rows.columns)))
        if root is None:
            raise KeyError(f"the rows have no column that '{path}' starts in")
        cells = follow(path, pa.table({root: _as_arrow(rows[root])}))
        found[path] = pa.nulls(len(rows)) if cells is None else as_one_text(cells)
    return rows.assign(**dict(as_read(pa.table(found)).set_axis(rows.index).items()))


def _as_arrow(cells: pd.Series) -> pa.Array:
    """pandas holds a map as a list of pairs."""
    is_map = (isinstance(c, list) and all(isinstance(item, tuple) for item in c) for c in cells)
    plain = [dict(c) or None if paired else c for c, paired in zip(cells, is_map, strict=True)]
    return pa.array(plain, from_pandas=True)


def on_stored_rows(model: Pipeline, paths: Sequence[str], media: Mapping[str, Medium]) -> Pipeline:
    """A model that was fitted on derived columns, with first steps that derive them."""
    steps = [("paths", _step(follow_paths, paths=list(paths)))] if paths else []
    steps += [("media", _step(decode_media, media=dict(media)))] if media else []
    return Pipeline([*steps, *model.steps])


def features(schema: pa.Schema, gapped: Collection[str] = ()) -> ColumnTransformer:
    """Pick the features, and convert those that pandas holds as objects.

    Integers in `gapped` have a null somewhere, so they are floats in every batch.
    """

    def dtypes(name: str, kind: pa.DataType) -> tuple[str, ...]:
        if pa.types.is_decimal(kind) or (pa.types.is_integer(kind) and name in gapped):
            return ("float64",)
        if pa.types.is_time(kind):
            return ("time64[ns][pyarrow]", *_TO_FLOATS)
        return ("datetime64[ms]",) if pa.types.is_date(kind) else ()

    def named(dtypes: Iterable[str]) -> list[FunctionTransformer]:
        return [c.set_params(feature_names_out="one-to-one") for c in _casts(pd.DataFrame, *dtypes)]

    def branches() -> Iterator[tuple[Any, list[str]]]:
        for way, names in _runs({field.name: dtypes(field.name, field.type) for field in schema}):
            if len(way) < 2:
                yield make_pipeline(*named(way)) if way else "passthrough", names
                continue
            for name in names:  # pandas casts objects to Arrow's types only from a Series
                first = _joined([(_step(pd.DataFrame, dtype=way[0]), name)])
                yield make_pipeline(first, *named(way[1:])), [name]

    return _joined(branches())


def _joined(branches: Iterable[tuple[Any, str | list[str]]]) -> ColumnTransformer:
    joined = ColumnTransformer(_side_by_side(branches), verbose_feature_names_out=False)
    return joined.set_output(transform="pandas")


def feature_frame(cells: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = features(cells.schema).fit_transform(as_read(cells))
    return frame


def feature_kind(column: ColumnType, cells: pd.Series, *, alone: bool) -> FeatureKind:
    """How to present a column of this type, which pandas holds as it holds `cells`."""
    assert column.kind not in ("image", "audio")  # whose features are numbers by now
    if column.kind == "time":
        if column.iso:
            return "time"
        return "day_first" if column.date_order == "dmy" else "month_first"
    if column.kind == "duration":  # `features` has made numbers of times of day
        return "duration" if pd.api.types.is_timedelta64_dtype(cells) else "number"
    if column.grouped:
        return "grouped"
    if column.kind == "number" and cells.dtype == object:
        # With a gap, true and false are three categories.
        return "category" if pd.api.types.infer_dtype(cells) == "boolean" else "number"
    if column.kind == "category" and alone and not column.few_values:
        return "text"
    return column.kind


def categories(table: pd.DataFrame) -> Pipeline:
    """For tables like this one: each cell as text, and a null as the empty text."""

    def spell(binary: bool, columns: int) -> Pipeline:
        # pandas would decode bytes, which need not be text, but spells an array of them.
        wrapped = [_step(np.reshape, shape=(-1, 1)), _step(list), _step(pd.Series)] * binary
        spelled = _cell_by_cell(columns, *wrapped, *_casts(pd.Series, "str"))
        return make_pipeline(*_casts(pd.DataFrame, "object"), spelled)

    binary = {name: pd.api.types.infer_dtype(table[name]) == "bytes" for name in table.columns}
    empty = SimpleImputer(strategy="constant", fill_value="", keep_empty_features=True)
    branches = ((spell(way, len(names)), names) for way, names in _runs(binary))
    return make_pipeline(ColumnTransformer(_side_by_side(branches)), empty)


def documents(table: pd.DataFrame) -> Pipeline:
    """Each row's cells joined into one text."""
    spaced = _step(np.insert, obj=list(range(1, table.shape[1])), values=" ", axis=1)
    return make_pipeline(categories(table), spaced, _step(np.sum, axis=1), _step(list))


def numbers(table: pd.DataFrame) -> Pipeline:
    parsed = [_step(pd.to_numeric, errors="coerce"), *_casts(pd.Series, "float64")]
    finite = _step(np.nan_to_num, nan=np.nan, posinf=np.nan, neginf=np.nan)
    return make_pipeline(_cell_by_cell(table.shape[1], *parsed), finite)


def grouped_numbers(table: pd.DataFrame) -> Pipeline:
    """Numbers with marks between their thousands."""
    return make_pipeline(*_replaced(table, dict.fromkeys(THOUSANDS_MARKS, "")), numbers(table))


def durations(table: pd.DataFrame) -> Pipeline:
    """In microseconds."""
    counted = _casts(pd.Series, "timedelta64[us]", "duration[us][pyarrow]", *_TO_FLOATS)
    return _cell_by_cell(table.shape[1], *counted)


def times(table: pd.DataFrame, **reading: Any) -> Pipeline:
    """In microseconds since 1970. By default, of timestamps and of ISO 8601."""
    parsed = _step(pd.to_datetime, errors="coerce", utc=True, **reading or {"format": "ISO8601"})
    counted = _casts(
        pd.Series, "datetime64[us, UTC]", "timestamp[us, tz=UTC][pyarrow]", *_TO_FLOATS
    )
    return _cell_by_cell(table.shape[1], parsed, *counted)


def spelled_times(table: pd.DataFrame, *, day_first: bool) -> Pipeline:
    """Like `times`, for any spelling, such as 03/13/2024."""
    marks = dict(_DATE_MARKS)
    if day_first:  # pandas would then take 2024-03-04 for April, unless the month has its name
        for number, month in enumerate(_MONTHS, start=1):
            marks |= {f"{mark}{number:02}{mark}": f"-{month}-" for mark in "-/"}
    parsed = times(table, format="mixed", dayfirst=day_first)
    return make_pipeline(*_replaced(table, marks), parsed)


def _replaced(table: pd.DataFrame, marks: Mapping[str, str]) -> list[Pipeline]:
    """Each cell as text, with each of these marks replaced."""
    steps = [_step(np.strings.replace, old=old, new=new) for old, new in marks.items()]
    return [categories(table), _cell_by_cell(table.shape[1], _step(list), *steps)]
