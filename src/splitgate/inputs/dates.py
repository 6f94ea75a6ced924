"""Dates that arrive as text: their spellings, the order of day and month, and their moments."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.frame import Column
from splitgate.errors import InputError
from splitgate.inputs.cells import (
    any_match,
    as_text,
    first_misfit,
    is_missing,
    is_text,
    matches,
    plain,
)
from splitgate.inputs.input import DateOrder, Input

_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_TO_31, _NTH = r"(0[1-9]|[12]\d|3[01])", r"\d\d?(st|nd|rd|th|\.)?"
_DAYS = (
    r"\d{4}[-/.年] ?\d\d?[-/.月] ?\d\d?[日.]?|\d\d?[-/.] ?\d\d?[-/.] ?\d{4}|\d\d?/\d\d?/\d\d",
    rf"{_TO_31}[-.]{_TO_31}[-.]\d\d",  # but not 1.2.10, which is a version
    r"\d\d?[ -][a-z]{3,9}[ -]\d{2,4}|[a-z]{3,9} \d\d?, \d{4}",  # in any language
    rf"{_NTH}[ /-]?{_NAME},?[ /-]?\d{{2,4}}|{_NAME}[ -]{_NTH},?[ -]\d{{2,4}}",
    rf"\d{{4}}[ /-]{_NAME}[ /-]\d\d?",
)
# Also spellings that `parse_moment` cannot read: beside another one, they must not pass as text.
DATE = (
    rf"(?i)^\s*((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    rf"(({'|'.join(_DAYS)})((T|,? |:)\d\d?:\S+( \S+){{0,2}})?"
    rf"|{_NAME} +\d\d? \d\d?:.+ \d{{4}}|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?)\s*$"
)
ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
# Not the list of missing marks: stored digests of the first revision depend on just these.
_NO_DATE = r"(?i)^\s*(|\?|-|na|n/a|nan|nat|null|none)\s*$"
_LOOKED_AT, _TRIED = 1000, 50
_SHAPES = (("(?i)[a-z]+", "a"), ("[0-9]{4}", "Y"), ("[0-9]+", "n"), (r"\s+", " "))
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_DAY, _MONTH, _YEAR = (
    r"(?P<d>\d\d?)(st|nd|rd|th|\.)?",
    r"(?P<m>[a-z]{3,9})\.?",
    r"(?P<y>\d{4}|\d\d)",
)
_REST = r"((T|,? |:)(?P<rest>.+))?"
_FORMS = (
    r"(?P<y>\d{4})[-/.年](?P<m>\d\d?)[-/.月](?P<d>\d\d?)日?" + _REST,
    rf"(?P<a>\d\d?)[-/.](?P<b>\d\d?)[-/.]{_YEAR}{_REST}",
    rf"{_DAY}[ /-]?{_MONTH},?[ /-]?{_YEAR}{_REST}",
    rf"{_MONTH} {_DAY} (?P<rest>\d\d?:.+) (?P<y>\d{{4}})",
    rf"{_MONTH}[ -]{_DAY},?[ -]{_YEAR}{_REST}",
)
_CLOCK = r"(?i)(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?:([ap])\.?m\.?)? ?(Z|[+-][\d:]+)?"
_OVER_12, _NUMERIC = r"(1[3-9]|2\d|3[01])", r"^\s*([A-Za-z.,]+ )?{}[-/.]{}[-/.]\d\d"
TWO_WAYS = (
    [rf"^[^:]*(^|[-/. 年月]){digits}([-/., T月日]|$)" for digits in (r"\d", r"0\d")],
    [r"(^|[ T])\d:", r"(^|[ T])0\d:"],
    [rf"(?i)\b({'|'.join(name[:cut] for name in _MONTHS if name[3:])})\b" for cut in (3, 9)],
)
_ORDERS: dict[DateOrder, str] = {"dmy": "day, month, year", "mdy": "month, day, year"}
_SET_ORDER = "--date-order dmy or mdy (data.date_order)"


def parse_moment(text: str, order: DateOrder | None) -> dt.datetime | None:
    """ISO 8601, or another whole date. Nothing is filled in, as a lenient parser would."""
    try:
        return dt.datetime.fromisoformat(text)
    except ValueError:
        text = re.sub(r" ?(UTC|GMT|z)$", "Z", re.sub(_WEEKDAY, "", " ".join(text.split())))
    found = next(filter(None, (re.fullmatch(form, text, re.IGNORECASE) for form in _FORMS)), None)
    try:
        return dt.datetime.fromisoformat(_as_iso(found.groupdict(), order) if found else text)
    except ValueError:
        return None


def _as_iso(parts: dict[str, str], order: DateOrder | None) -> str:
    if "a" in parts:
        if not order:
            raise ValueError
        parts |= zip(order, (parts["a"], parts["b"]), strict=False)
    year, month, rest = parts["y"], parts["m"].lower(), parts["rest"]
    if len(year) == 2:
        year = f"{19 if int(year) > 68 else 20}{year}"  # as POSIX has it
    if not month.isdecimal():
        month = str(1 + [name.startswith(month) for name in _MONTHS].index(True))
    if clock := re.fullmatch(_CLOCK, rest or ""):
        hour = int(clock[1]) % 12 + 12 * (clock[3] in "pP") if clock[3] else int(clock[1])
        rest = f"{hour:02}{clock[2]}{clock[4] or ''}"
    return f"{year}-{month:0>2}-{parts['d']:0>2}" + (f"T{rest}" if rest else "")


def are_dates(values: pa.ChunkedArray) -> bool:
    """Whether the first few of these texts can be read as dates, and the rest look like dates."""
    try:
        if not len(values) or not all(map(_is_a_date, values[:_TRIED].to_pylist())):
            return False
        odd = values.filter(pc.invert(matches(values, f"{ISO_DATE}|{DATE}")))
        return all(map(_is_a_date, odd[:_LOOKED_AT].to_pylist()))
    except UnicodeDecodeError:
        return False


def _is_a_date(text: str) -> bool:
    return any(parse_moment(text, order) for order in _ORDERS)


def as_iso_text(cells: pa.ChunkedArray, order: DateOrder) -> pa.ChunkedArray:
    """Dates in the spelling that sorts them. Any other cell becomes null."""
    distinct = pc.unique(cells).drop_null()
    moments = (parse_moment(text, order) for text in distinct.to_pylist())
    spelled = pa.array([moment and moment.isoformat() for moment in moments], cells.type)
    return spelled.take(pc.index_in(cells, value_set=distinct))


def _text_columns(name: str, inputs: Sequence[Input]) -> list[tuple[Input, Column]]:
    columns = ((found, found.table[name].view(plain)) for found in inputs)
    return [(found, column) for found, column in columns if is_text(column.type)]


def proven_order(name: str, inputs: Sequence[Input]) -> tuple[DateOrder, str] | None:
    """The order that a day over 12 shows, and where. Two orders are an error."""
    proofs: dict[DateOrder, str] = {}
    for found, column in _text_columns(name, inputs):
        for order, fields in zip(
            _ORDERS, ((_OVER_12, r"\d\d?"), (r"\d\d?", _OVER_12)), strict=True
        ):
            row = column.first(partial(matches, pattern=_NUMERIC.format(*fields)))
            if row is not None:
                proofs.setdefault(order, f"row {row} of {found.origin}")
        if len(proofs) > 1:
            raise InputError(
                f"{found.origin}: column '{name}' has the day first in {proofs['dmy']} and the "
                f"month first in {proofs['mdy']}; write all its dates one way, best as 2025-03-04"
            )
    return next(iter(proofs.items()), None)


def settle_order(name: str, inputs: Sequence[Input]) -> tuple[DateOrder | None, list[str]]:
    """How to read 03/04/2025 in all the inputs. None if they have no such date."""
    pattern = _NUMERIC.format(r"\d\d?", r"\d\d?")
    holders = [pair for pair in _text_columns(name, inputs) if any_match(pair[1], pattern)]
    if not holders:
        return None, []
    first, proof = holders[0][0], proven_order(name, inputs)
    if given := first.date_order:
        if proof and proof[0] != given:
            raise InputError(
                f"{first.origin}: the dates in column '{name}' cannot be {_ORDERS[given]}, as "
                f"{proof[1]} shows; change {_SET_ORDER}"
            )
        return given, []
    if not proof and any(any_match(c, pattern.replace("-/.", "-/")) for _, c in holders):
        raise InputError(
            f"{first.origin}: column '{name}' has dates like 03/04/2025, and none shows whether "
            f"the day or the month is first; set {_SET_ORDER}"
        )
    order, why = (proof[0], f"{proof[1]} shows") if proof else ("dmy", "is usual with points")
    where = " and ".join(found.origin for found, _ in holders)
    return order, [f"{where}: read the dates in column '{name}' as {_ORDERS[order]}, as {why}"]


def date_spellings(column: Column) -> set[str]:
    """The shapes of a column's dates, such as `Y-n-n`. Empty unless it starts with mostly dates."""
    if not is_text(column.type) or (column.siblings and not any_match(column, DATE)):
        return set()
    filled, dates = map(sum, zip(*column.top(_LOOKED_AT).each(_count_dates), strict=True))
    if 2 * dates < filled:
        return set()
    if not filled and first_misfit(column, f"{DATE}|{_NO_DATE}") is not None:
        return set()
    return set().union(*column.each(shapes_of))


def _count_dates(cells: pa.ChunkedArray) -> tuple[int, int]:
    """The cells that are not missing, and the dates among them."""
    filled = cells.filter(pc.invert(is_missing(cells)))
    return len(filled), len(filled.filter(matches(filled, DATE)))


def shapes_of(dates: pa.ChunkedArray) -> set[str]:
    dates = pc.utf8_trim_whitespace(pc.unique(dates.filter(matches(dates, DATE))))
    for pattern, mark in _SHAPES:
        dates = pc.replace_substring_regex(dates, pattern, mark)
    return set(pc.unique(dates).drop_null().to_pylist())


def spelled_unevenly(columns: Sequence[Column]) -> bool:
    """Whether dates of one shape may still spell a moment in two ways."""
    cells = Column.joined([column.view(plain) for column in columns])
    if any(all(any_match(cells, way) for way in ways) for ways in TWO_WAYS):
        return True
    return len(set().union(*cells.each(_endings))) > 1


def _endings(dates: pa.ChunkedArray) -> list[str]:
    """What follows the seconds: the length of a fraction, and a zone."""
    clock = r"(?i):\d\d(?::\d\d)?(?P<fraction>[.,]\d+|)(?: ?[ap]m)?(?P<zone>.*)"
    fraction, zone = pc.extract_regex(dates, clock).drop_null().flatten()
    lengths = pc.binary_length(fraction).cast(zone.type)
    joined = pc.binary_join_element_wise(lengths, zone, pa.scalar(" ", zone.type))
    return list(pc.unique(joined).to_pylist())


def split_times(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray | None]:
    """The cells that must be times, and the words without a digit, such as `Total`, if any."""
    has_digit = matches(column, r"\d")
    if pc.all(has_digit, min_count=0).as_py():
        return column, None
    words = pc.if_else(pc.or_(has_digit, is_missing(column)), None, column)
    times = pc.if_else(pc.and_(has_digit, pc.invert(is_missing(column))), column, None)
    return times, words if words.null_count < len(words) else None


def parse_times(
    column: pa.ChunkedArray, *, zoned: bool, order: DateOrder | None = None
) -> pa.ChunkedArray:
    """Raises ArrowInvalid for a cell that is no time, or has a zone where none is expected."""
    cells, zone = pc.utf8_trim_whitespace(as_text(column)), "UTC" if zoned else None
    for unit in ("us", "ns"):
        try:
            return cells.cast(pa.timestamp(unit, zone))
        except pa.ArrowInvalid:
            continue
    distinct = pc.unique(cells).drop_null()
    distinct = distinct.filter(pc.invert(matches(distinct, _NO_DATE)))
    moments = [parse_moment(text, order) for text in distinct.to_pylist()]
    if not all(moment and bool(moment.tzinfo) == zoned for moment in moments):
        raise pa.ArrowInvalid("not a time")
    return pa.array(moments, pa.timestamp("us", zone)).take(pc.index_in(cells, value_set=distinct))
