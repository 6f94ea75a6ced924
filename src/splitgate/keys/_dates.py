"""Dates that arrive as text."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine._column import Column
from splitgate.tables._cells import as_text, first_misfit, is_text

_DATE = (
    r"(?i)^\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}|[a-z]{3,9} \d\d?, \d{4})([T ]\d\d?:\S+( \S+)?)?\s*$"
)
_SHAPES = (("(?i)[a-z]+", "a"), ("[0-9]{4}", "Y"), ("[0-9]+", "n"), (r"\s+", " "))


def date_spellings(column: Column) -> set[str]:
    """The shapes of a column's dates, such as `Y-n-n`. Empty unless every cell is a date."""
    if not is_text(column.type) or first_misfit(column, _DATE) is not None:
        return set()
    return set().union(*column.each(_shapes))


def _shapes(dates: pa.ChunkedArray) -> set[str]:
    dates = pc.utf8_trim_whitespace(pc.unique(dates))
    for pattern, mark in _SHAPES:
        dates = pc.replace_substring_regex(dates, pattern, mark)
    return set(pc.unique(dates).drop_null().to_pylist())


def parse_times(column: pa.ChunkedArray, *, zoned: bool) -> pa.ChunkedArray:
    """Read ISO 8601 text. Arrow refuses a zone where none is expected, and the reverse."""
    cells, zone = pc.utf8_trim_whitespace(as_text(column)), "UTC" if zoned else None
    try:
        return cells.cast(pa.timestamp("us", zone))
    except pa.ArrowInvalid:
        return cells.cast(pa.timestamp("ns", zone))
