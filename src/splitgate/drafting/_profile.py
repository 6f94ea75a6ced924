"""What a column looks like, as figures that hold none of its cells."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from splitgate._errors import InputError
from splitgate.engine._twins import count_distinct
from splitgate.keys._dates import parse_moment
from splitgate.tables import _cells
from splitgate.tables._input import Input

Kind = Literal["prose", "word", "whole", "fraction", "date", "other"]

_SAMPLE_ROWS, _SAMPLE_BYTES = 100_000, 32 * 2**20
_DATES_TRIED = 50
_PROSE_WORDS = 3


@dataclass(frozen=True)
class Profile:
    """Of the first rows of the first input."""

    name: str
    kind: Kind
    rows: int
    filled: int
    distinct: int
    commonest: int  # rows that hold the commonest value

    @property
    def words(self) -> set[str]:
        """Of its name: `customerId` has `customer` and `id`."""
        return set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).lower()))

    @property
    def repeats(self) -> bool:
        return 2 * self.distinct <= self.filled


def first_rows(found: Input, *names: str) -> list[pa.ChunkedArray]:
    size = sum(found.table[name].size for name in names)
    count = max(1, min(_SAMPLE_ROWS, len(found.table) * _SAMPLE_BYTES // (size + 1)))
    return [_cells.plain(found.table[name].head(count)) for name in names]


def profile(found: Input, name: str) -> Profile:
    (cells,) = first_rows(found, name)
    stored = cells.type
    is_date = pa.types.is_timestamp(stored) or pa.types.is_date(stored)
    is_uuid = isinstance(stored, pa.UuidType)
    if not (is_date or is_uuid or _cells.is_text(stored) or _cells.is_numeric(stored)):
        filled = len(cells) - cells.null_count
        return Profile(name, "other", len(cells), filled, filled, 1)
    texts = _cells.as_text(cells).drop_null()
    values, counts = pc.value_counts(texts).flatten()
    kind = "date" if is_date else _kind_of(pa.chunked_array([values]))
    return Profile(name, kind, len(cells), len(texts), len(values), pc.max(counts).as_py() or 0)


def _kind_of(values: pa.ChunkedArray) -> Kind:
    if not len(values):
        return "word"
    if _cells.holds_numbers(values):
        return "fraction" if _cells.holds_a_fraction(values) else "whole"
    tried = values[:_DATES_TRIED].to_pylist()
    if all(parse_moment(text, "dmy") or parse_moment(text, "mdy") for text in tried):
        return "date"
    # Chinese and Japanese put no spaces between words, so a character counts as one.
    breaks = pc.count_substring_regex(values, r"\S\s+\S|[\p{Han}\p{Hiragana}\p{Katakana}]")
    return "prose" if pc.mean(breaks).as_py() + 1 >= _PROSE_WORDS else "word"


def require_texts_named_alike(inputs: Sequence[Input]) -> None:
    """Else the key would be made of the other columns, and no text would be compared."""
    first = inputs[0]
    for found in inputs[1:]:
        if (own := _unshared_text(found, first)) and (theirs := _unshared_text(first, found)):
            raise InputError(
                f"{found.origin}: has its text in '{own}', and {first.origin} in '{theirs}', so "
                "they would not be compared; give the files the same column names"
            )


def _unshared_text(found: Input, other: Input) -> str | None:
    unshared = (profile(found, n) for n in found.table.columns if n not in other.table.columns)
    return next((c.name for c in unshared if c.kind == "prose" and not c.repeats), None)


def is_unique(name: str, inputs: Sequence[Input]) -> bool:
    """Whether every row of each input has a value of its own, as a release asks of an id."""
    columns = [found.table[name].view(_cells.as_text) for found in inputs]
    return all(not c.null_count and count_distinct(c) == len(c) for c in columns)


def restates(found: Input, column: Profile, label: Profile) -> bool:
    """Whether a column is the label in other words, as `label_text` is beside `label`."""
    if "other" in (column.kind, label.kind) or not label.repeats or label.distinct < 2:
        return False
    if column.distinct != label.distinct:
        return False
    pairs = pa.table(
        list(map(_cells.as_text, first_rows(found, column.name, label.name))), ["a", "b"]
    )
    return bool(len(pairs.drop_null().group_by(["a", "b"]).aggregate([])) == label.distinct)
