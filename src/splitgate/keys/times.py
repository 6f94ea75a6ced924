"""Put the cells of a time column on one scale: microseconds since 1970, or their own numbers.

Times are floats. Rounding can make two close times equal, but never reverses them.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.frame import Column
from splitgate.errors import InputError
from splitgate.inputs.cells import (
    any_match,
    as_text,
    as_timestamps,
    finite_number,
    first_misfit,
    is_numeric,
    is_text,
    plain,
    type_name,
)
from splitgate.inputs.dates import parse_moment
from splitgate.inputs.input import DateOrder, Input
from splitgate.inputs.schema import Field
from splitgate.policy import TimeCheck

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_YYYYMMDD = r"^\s*(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])\s*$"
_RECENT_EPOCH_SECONDS = 1e8
_GAP = re.compile(r"(\d+\.?\d*) *(|[smhHdDwW]|(?:sec|second|min|minute|hour|day|week)s?)")
_GAP_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True)
class TimeRule:
    name: str
    dates: bool  # else plain numbers, such as a day count
    zone: str | None
    gap: float
    whole_days: bool = False  # a bare date may be any moment of its day
    date_order: DateOrder | None = None  # of dates like 03/04/2025

    def read(self, column: pa.ChunkedArray) -> pa.Array:
        """Null where a cell is empty or is not a time."""
        times = self._read(plain(column))
        if not self.whole_days:
            return times
        moments = times.cast(pa.int64()).cast(pa.timestamp("us", self.zone))
        return (
            pc.floor_temporal(moments, unit="day").cast(pa.int64()).cast(pa.float64(), safe=False)
        )

    def given(self, key: str, written: str) -> float:
        """A time that the spec gives under this key."""
        time = replace(self, whole_days=False).read(pa.chunked_array([[written]]))[0].as_py()
        if time is None:
            form = "a time such as 2025-03-04" if self.dates else "a number"
            raise InputError(f"{key}: '{written}' does not suit '{self.name}'; give {form}")
        return float(time)

    def _read(self, column: pa.ChunkedArray) -> pa.Array:
        if self.dates and (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)):
            return self._from_timestamps(column)
        if not self.dates and is_numeric(column.type):
            return pa.array(np.asarray(column.cast(pa.float64(), safe=False)), from_pandas=True)
        cells = as_text(column)
        distinct = pc.unique(cells).drop_null()
        texts = distinct.to_pylist()
        if self.dates:
            values = self._from_dates(texts)
        else:
            values = pa.array(map(finite_number, texts), pa.float64(), from_pandas=True)
        return values.take(pc.index_in(cells, value_set=distinct)).combine_chunks()

    def _from_timestamps(self, column: pa.ChunkedArray) -> pa.Array:
        """The one place where a zone is applied. A skipped hour is read as the moment it ends."""
        column = as_timestamps(column)
        if self.zone and not column.type.tz:
            column = pc.assume_timezone(
                column, self.zone, ambiguous="earliest", nonexistent="latest"
            )
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.round(pc.multiply(ticks, _MICROSECONDS[column.type.unit])).combine_chunks()

    def _from_dates(self, texts: list[str]) -> pa.Array:
        moments = [parse_moment(text, self.date_order) for text in texts]
        ticks = pa.array([moment and _microseconds(moment) for moment in moments], pa.int64())
        zoned = pa.array([bool(moment and moment.tzinfo) for moment in moments], pa.bool_())
        local = self._from_timestamps(pa.chunked_array([ticks.cast(pa.timestamp("us"))]))
        return pc.if_else(zoned, ticks.cast(pa.float64(), safe=False), local)


def _microseconds(moment: dt.datetime) -> int:
    """Since 1970, by the clock's face if it names no zone."""
    return (moment.replace(tzinfo=moment.tzinfo or dt.UTC) - _EPOCH) // dt.timedelta(microseconds=1)


def settle_time(field: Field, check: TimeCheck) -> tuple[TimeRule, list[str]]:
    """Return the rule for the time column, and notes on anything that was assumed."""
    name, inputs, (order, notes) = field.name, field.inputs, field.date_order
    scales = [(found, scale) for found in inputs for scale in sorted(_scales(field, found))]
    first, expected = scales[0] if scales else (inputs[0], "numbers")
    for found, scale in scales:
        if scale != expected and ("numbers" in (scale, expected) or not check.zone):
            advice = (
                "" if "numbers" in (scale, expected) else "; set --timezone or policy.time.zone"
            )
            raise InputError(
                f"{found.origin}: column '{name}' has {scale}, which cannot be ordered against "
                f"the {expected} of {first.origin}{advice}"
            )
    try:
        if check.zone:
            ZoneInfo(check.zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"zone: '{check.zone}' is not a name such as Europe/Oslo") from None
    dates = expected != "numbers"
    rule = TimeRule(name, dates, check.zone, length_of("gap", check.gap, dates), date_order=order)
    if not dates:
        _require_one_unit(rule, inputs)
    whole_days = dates and len({_bare_dates(found.table[name]) for found in inputs}) > 1
    return replace(rule, whole_days=whole_days), notes


def _bare_dates(column: Column) -> bool:
    has_clock = pa.types.is_timestamp(column.type)
    return not has_clock and not any_match(column.view(as_text), r":|\dT\d")


def _require_one_unit(rule: TimeRule, inputs: Sequence[Input]) -> None:
    """Epoch seconds against milliseconds would put any test after train."""
    latest = [max(found.table[rule.name].each(partial(_latest, rule))) for found in inputs]
    if min(latest) > _RECENT_EPOCH_SECONDS and max(latest) > 100 * min(latest):
        raise InputError(
            f"{inputs[latest.index(max(latest))].origin}: column '{rule.name}' is over 100 times "
            "larger than in another input, like milliseconds beside seconds; use one unit"
        )


def _latest(rule: TimeRule, cells: pa.ChunkedArray) -> float:
    return float(pc.max(rule.read(cells)).as_py() or 0)


def _zonings(order: DateOrder | None, cells: pa.ChunkedArray) -> set[bool]:
    moments = (
        parse_moment(text, order) for text in pc.unique(plain(cells)).drop_null().to_pylist()
    )
    return {moment.tzinfo is not None for moment in moments if moment}


def _scales(field: Field, found: Input) -> set[str]:
    survey, order = field.surveys[found], field.date_order[0]
    column = survey.cells
    if column.null_count == len(column):
        return set()
    if survey.storage == "number" or survey.holds_numbers:
        compact_dates = first_misfit(column.view(as_text), _YYYYMMDD) is None
        return {"times with no zone" if compact_dates else "numbers"}
    if is_text(column.type):
        zoned = set[bool]().union(*column.each(partial(_zonings, order))) or {False}
    elif survey.is_time:
        zoned = {survey.storage == "zoned time"}
    else:
        raise InputError(
            f"{found.origin}: column '{field.name}' holds {type_name(column.type)}, not times"
        )
    return {"times with a zone" if has_zone else "times with no zone" for has_zone in zoned}


def length_of(key: str, written: str | float | None, dates: bool) -> float:
    """A length of time, such as the gap, on the column's scale."""
    # Not folded to lower case, where 3M, for months, would become three minutes.
    parts = _GAP.fullmatch(str(written or 0).strip())
    if not parts or (float(parts[1]) and bool(parts[2]) != dates):
        form = "a length of time such as 7d, 12h or 30m" if dates else "a plain number"
        raise InputError(f"{key}: '{written}' does not suit the time column; give {form}")
    return float(parts[1]) * (_GAP_SECONDS[parts[2][0].lower()] * 1e6 if parts[2] else 1)
