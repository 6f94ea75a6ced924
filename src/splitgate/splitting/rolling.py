"""Rolling cuts: windows of fixed lengths that end at the latest time in the data.

Rows age from test to holdout to train, and that cannot be undone. So a cut never moves back, and a
few rows far after all the others do not move it forward. The machine's clock is never read.
"""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from splitgate.engine.arrays import blocks
from splitgate.errors import BlockedError, InputError
from splitgate.keys.rows import TIME, Mask, Rows
from splitgate.keys.times import TimeRule, length_of

Times = NDArray[np.float64]

_SECOND, _DAY = 1e6, 86_400e6
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_SPARSER = 4  # times fewer rows since a pause began than the recent rate brings, for outliers
_HARMLESS = 0.1  # of the window, by which a pause may move it without a look at what follows
_LONGER = 1.5  # times the longest recent pause, such as a weekend, for a pause to be unusual


@dataclass(frozen=True)
class Window:
    """The first and the last time of a split under `split.rolling`. Both are inside it.

    Attributes
    ----------
    start, end
        A date if the column holds dates, or else a time with its zone, or a number.

    Examples
    --------
    >>> splitgate.release("splitgate.yaml").windows["test"]
    Window(start='2025-03-04', end='2025-03-31')
    """

    start: str
    end: str

    def __str__(self) -> str:
        return f"{self.start} to {self.end}"


@dataclass(frozen=True)
class Rolled:
    cuts: dict[str, float]
    reach: float  # the end of the last window
    windows: dict[str, Window]  # the earliest first
    outliers: Mask
    notes: tuple[str, ...]


def roll(
    rows: Rows,
    rule: TimeRule,
    lengths: Mapping[str, str],
    cuts: Mapping[str, float],
    reach: float | None,
    trusted: float | None,
) -> Rolled:
    """Move a lineage's `cuts` and `reach` forward to these rows. `lengths` has the earliest first.

    A time up to `trusted` is never an outlier.
    """
    spans = {name: _span(name, lengths[name], rule) for name in reversed([*lengths])}
    times, last = rows.attributes[TIME].gather(np.asarray, np.float64), list(lengths)[-1]
    times.sort()
    kept = times[: _count_regular(times, spans[last], reach, trusted)]
    outliers = rows.attributes[TIME].gather(partial(_is_after, kept[-1]), bool)
    scale, notes = _Scale.of(rows.pick(~outliers), rule), []
    if len(kept) < len(times):
        notes.append(
            f"{len(times) - len(kept)} row(s) have a '{rule.name}' far after all the others, such "
            f"as {rows.describe(int(outliers.argmax()))}, so they were set aside and did not move "
            "the windows; mend their times, or if those are right set split.rolling.trust_until"
        )
    if reach is not None and kept[-1] < reach:
        notes.append(
            f"the rows now end at {scale.shown(kept[-1])}, but the windows never move back: they "
            f"still end at {scale.shown(reach)}"
        )
    end = float(kept[-1] if reach is None else max(reach, kept[-1]))

    moved, windows, until, back = {}, dict[str, Window](), end, 0.0
    for name in spans:
        back += scale.rounded(name, lengths[name], spans[name])
        moved[name] = cut = scale.after(scale.shifted(end, -back))
        if cuts.get(name, cut) > cut:
            moved[name] = cut = cuts[name]
            notes.append(
                f"the {name} window is shorter than {lengths[name]} until the data catches up, "
                f"since its start never moves back from {scale.shown(cut)}"
            )
        windows = {name: Window(scale.shown(cut), scale.shown(until)), **windows}
        if not _any_between(kept, cut, until):
            raise BlockedError(
                f"{name}: no row has a '{rule.name}' in its window, {windows[name]}; add the rows "
                "of that time, or make the window longer under split.rolling"
            )
        until = scale.before(cut - rule.gap)
    if kept[0] > until:
        raise BlockedError(
            f"train: no row has a '{rule.name}' of {scale.shown(until)} or earlier, so the windows "
            "would take every row; make them shorter under split.rolling"
        )
    return Rolled(moved, end, windows, outliers, tuple(notes))


def _span(name: str, written: str, rule: TimeRule) -> float:
    if span := length_of(f"split.rolling.{name}", written, rule.dates):
        return span
    raise InputError(f"split.rolling.{name}: give a length above 0")


def _is_after(time: float, chunk: pa.ChunkedArray) -> Mask:
    return np.asarray(np.asarray(chunk) > time)


def _any_between(times: Times, first: float, last: float) -> bool:
    return bool(np.searchsorted(times, first) < np.searchsorted(times, last, "right"))


def _count_regular(times: Times, window: float, reach: float | None, trusted: float | None) -> int:
    """How many of these sorted times come before the outliers.

    Outliers follow an unusual pause, and never make up for it: up to any of them, the recent rate
    would have brought several times as many rows. Times that the lineage has reached stay.
    """
    total, accepted = len(times), -math.inf if reach is None else reach
    sure = accepted if trusted is None else max(accepted, trusted)
    shortest = _HARMLESS * window
    ends, pauses = _pauses(times, shortest / _LONGER)
    for at in np.flatnonzero(times[ends] > sure):
        after = int(ends[at])
        before, recent = max(times[after - 1], accepted), (after - 1) // 2
        usual = pauses[np.searchsorted(ends, recent, "right") : at].max(initial=0)
        # Else the odd ones are those before the pause, unless those after it are one placeholder.
        is_odd = 2 * after > total or (times[after] == times[-1] and times[0] < before)
        if is_odd and times[after] - before > max(shortest, _LONGER * usual):
            rate = (after - recent) / max(times[after - 1] - times[recent], window)
            if not _catches_up(times[after:], before, rate / _SPARSER):
                return after
    return total


def _pauses(times: Times, shortest: float) -> tuple[NDArray[np.intp], Times]:
    """The place of each time that follows a longer pause, and the pause's length."""
    found = (
        block.start + 1 + np.flatnonzero(np.diff(times[block.start : block.stop + 1]) > shortest)
        for block in blocks(len(times))
    )
    ends = np.concatenate([*found])
    return ends, times[ends] - times[ends - 1]


def _catches_up(times: Times, since: float, rate: float) -> bool:
    """Whether, by any of these times, more of them have come than that rate would bring."""
    return any(
        (block.start + 1 + np.arange(len(times[block])) > rate * (times[block] - since)).any()
        for block in blocks(len(times))
    )


@dataclass(frozen=True)
class _Scale:
    """Arithmetic on a time column. Whole days go by the calendar, so one may have 23 hours."""

    rule: TimeRule
    step: float  # between two times that the column can hold; 0 if it holds any number

    @classmethod
    def of(cls, rows: Rows, rule: TimeRule) -> _Scale:
        steps = (_DAY, _SECOND, 1.0) if rule.dates else (1.0,)
        fitting = (
            step
            for step in steps
            if all(rows.attributes[TIME].each(partial(_are_whole, step, rule.zone)))
        )
        return cls(rule, next(fitting, 0.0))

    def rounded(self, name: str, written: str, span: float) -> float:
        """The span in whole steps."""
        if self.step == _DAY and span < _DAY:
            raise InputError(
                f"split.rolling.{name}: '{written}' is less than a day, and '{self.rule.name}' "
                "holds dates; give days or weeks, such as 90d or 4w"
            )
        return math.ceil(span / self.step) * self.step if self.step else span

    def shifted(self, time: float, by: float) -> float:
        if self.step != _DAY or not (moment := self._moment(time + by + _DAY / 2)):
            return time + by
        return moment.replace(hour=0, minute=0, second=0, microsecond=0).timestamp() * _SECOND

    def after(self, time: float) -> float:
        return self.shifted(time, self.step) if self.step else math.nextafter(time, math.inf)

    def before(self, time: float) -> float:
        """The last time that the column can hold before this one."""
        if self.step == _DAY:
            return self.shifted(time - 1, -_DAY / 2)
        if self.step:
            return (math.ceil(time / self.step) - 1) * self.step
        return math.nextafter(time, -math.inf)

    def shown(self, time: float) -> str:
        if not self.rule.dates:
            return f"{time:.0f}" if self.step else f"{time:.15g}"
        if not (moment := self._moment(time)):
            return f"{time:.0f} microseconds from 1970"
        return (moment.date() if self.step == _DAY else moment).isoformat()

    def _moment(self, time: float) -> dt.datetime | None:
        zone = ZoneInfo(self.rule.zone) if self.rule.zone else dt.UTC
        try:
            return (_EPOCH + dt.timedelta(microseconds=time)).astimezone(zone)
        except OverflowError:
            return None


def _are_whole(step: float, zone: str | None, chunk: pa.ChunkedArray) -> bool:
    times = np.asarray(pc.unique(chunk))
    if step == _DAY and zone:
        moments = pa.array(times.astype(np.int64), pa.timestamp("us", zone))
        clocks = np.asarray(pc.local_timestamp(moments).cast(pa.int64())) % int(_DAY)
        return not clocks.any()
    return not (times % step).any()
