"""Put the cells of a time column on one scale: microseconds since 1970, or their own numbers.

Times are floats. Rounding can make two close times equal, but never reverses them.
"""

from __future__ import annotations

import datetime as dt
import math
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
    finite_number,
    first_misfit,
    holds_numbers,
    is_numeric,
    is_text,
    plain,
    type_name,
)
from splitgate.inputs.input import DateOrder, Input
from splitgate.keys.dates import parse_moment, settle_order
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

    def _read(self, column: pa.ChunkedArray) -> pa.Array:
        if self.dates and (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)):
            return self._from_timestamps(column)
        if not self.dates and is_numeric(column.type):
            return pa.array(np.asarray(column.cast(pa.float64(), safe=False)), from_pandas=True)
        cells = as_text(column)
        distinct = pc.unique(cells).drop_null()
        values = pa.array(map(self._from_text, distinct.to_pylist()), pa.float64())
        return values.take(pc.index_in(cells, value_set=distinct)).combine_chunks()

    def _from_timestamps(self, column: pa.ChunkedArray) -> pa.Array:
        if pa.types.is_date(column.type):
            column = column.cast(pa.timestamp("s"), safe=False)
        if self.zone and not column.type.tz:
            column = pc.assume_timezone(
                column, self.zone, ambiguous="earliest", nonexistent="latest"
            )
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.round(pc.multiply(ticks, _MICROSECONDS[column.type.unit])).combine_chunks()

    def _from_text(self, text: str) -> float | None:
        if not self.dates:
            return None if math.isnan(number := finite_number(text)) else number
        if (moment := parse_moment(text, self.date_order)) is None:
            return None
        if not moment.tzinfo:
            moment = moment.replace(tzinfo=ZoneInfo(self.zone) if self.zone else dt.UTC)
        return (moment - _EPOCH) / dt.timedelta(microseconds=1)


def settle_time(name: str, inputs: Sequence[Input], check: TimeCheck) -> tuple[TimeRule, list[str]]:
    """Return the rule for the time column, and notes on anything that was assumed."""
    order, notes = settle_order(name, inputs)
    scales = [(found, scale) for found in inputs for scale in sorted(_scales(found, name, order))]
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
    rule = TimeRule(name, dates, check.zone, _gap(check.gap, dates), date_order=order)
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
    moments = (parse_moment(text, order) for text in pc.unique(cells).drop_null().to_pylist())
    return {moment.tzinfo is not None for moment in moments if moment}


def _scales(found: Input, name: str, order: DateOrder | None) -> set[str]:
    column = found.table[name].view(plain)
    if column.null_count == len(column):
        return set()
    if is_numeric(column.type) or (is_text(column.type) and holds_numbers(column)):
        compact_dates = first_misfit(column.view(as_text), _YYYYMMDD) is None
        return {"times with no zone" if compact_dates else "numbers"}
    if is_text(column.type):
        zoned = set[bool]().union(*column.each(partial(_zonings, order))) or {False}
    elif pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        zoned = {bool(getattr(column.type, "tz", None))}
    else:
        raise InputError(
            f"{found.origin}: column '{name}' holds {type_name(column.type)}, not times"
        )
    return {"times with a zone" if has_zone else "times with no zone" for has_zone in zoned}


def _gap(written: str | float | None, dates: bool) -> float:
    # Not folded to lower case, where 3M, for months, would become three minutes.
    parts = _GAP.fullmatch(str(written or 0).strip())
    if not parts or (float(parts[1]) and bool(parts[2]) != dates):
        form = "a length of time such as 7d, 12h or 30m" if dates else "a plain number"
        raise InputError(f"gap: '{written}' does not suit the time column; give {form}")
    return float(parts[1]) * (_GAP_SECONDS[parts[2][0].lower()] * 1e6 if parts[2] else 1)
