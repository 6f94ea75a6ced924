"""The schema: what each column of a run is, settled once over all the inputs.

A column is looked at only when something asks about it, and what was found is kept. So an audit
of one key pays for that key alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.batches import Batch, Question
from splitgate.engine.frame import Column, Frame
from splitgate.errors import InputError
from splitgate.inputs.cells import (
    any_match,
    as_text,
    finite_number,
    first_misfit,
    holds_a_fraction,
    holds_numbers,
    is_missing,
    is_numeric,
    is_text,
    matches,
    plain,
    plain_view,
)
from splitgate.inputs.columns import ID_NAME, is_a_file_of_lines
from splitgate.inputs.dates import ISO_DATE, are_dates, date_spellings, settle_order
from splitgate.inputs.input import Cells, DateOrder, Input
from splitgate.inputs.media import media_in
from splitgate.inputs.numerals import Census

R = TypeVar("R")
Kind = Literal["number", "time", "duration", "category", "text", "image", "audio"]
Storage = Literal["text", "number", "time", "zoned time", "duration", "bytes", "nested"]

_TOP_ROWS, _ID_ROWS = 1000, 200_000  # to read fewer can only find more ids
GLANCE, SAMPLE = (10_000, 8 * 2**20), (100_000, 32 * 2**20)  # the most rows and bytes
PROSE_WORDS, _FEW_VALUES = 3, 20
_STRAYS, _FEWEST_NUMBERS = 0.02, 5  # a totals row or a `#REF!` leaves a column one of numbers
_QUANTITY = r"^[-+$€£]?[0-9]+[.,][0-9]+[^0-9]*$"  # such as 12.5kg
# From these many rows on, never repeating a code or a whole number is unlikely to be chance.
_UNIQUE_CODES, _UNIQUE_NUMBERS = 10, 50


@dataclass(frozen=True)
class ColumnType:
    """What a column is. It holds no cell, so it can be handed on after the inputs are gone."""

    kind: Kind
    few_values: bool = False  # of a category
    grouped: bool = False  # numbers with marks between their thousands
    iso: bool = True  # times that are timestamps, or text such as 2025-03-04
    date_order: DateOrder | None = None  # of times like 03/04/2025, if anything shows it


ColumnTypes = Mapping[str, ColumnType]


class Schema:
    """The columns of some inputs that are to be compared with each other."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.inputs = list(inputs)
        for found in inputs:
            found.table.batch_short_columns()
        self._fields: dict[str, Field] = {}
        self._surveys: dict[Column, Survey] = {}

    def __getitem__(self, name: str) -> Field:
        if name not in self._fields:
            holders = (found for found in self.inputs if name in found.table.columns)
            self._fields[name] = Field(name, {f: self._survey(f.table[name]) for f in holders})
        return self._fields[name]

    def _survey(self, column: Column) -> Survey:
        if column not in self._surveys:
            self._surveys[column] = Survey(column)
        return self._surveys[column]

    def over(self, inputs: Sequence[Input]) -> Schema:
        """For these inputs once columns were dropped or converted. The others stay known."""
        schema = Schema(inputs)
        columns = (column for found in inputs for column in found.table.columns.values())
        schema._surveys = {c: self._surveys[c] for c in columns if c in self._surveys}
        return schema

    def types(self, names: Iterable[str]) -> ColumnTypes:
        return {name: self[name].type for name in names}


class Field:
    """One column, in every input that has it."""

    def __init__(self, name: str, surveys: Mapping[Input, Survey]) -> None:
        self.name, self.surveys, self.inputs = name, surveys, list(surveys)
        self.first = surveys[self.inputs[0]]

    @cached_property
    def filled(self) -> dict[Input, Survey]:
        """Of the inputs that have a value in it."""
        return {found: own for found, own in self.surveys.items() if own.cells.has_values}

    @cached_property
    def texts(self) -> dict[Input, Survey]:
        """Of those that store it as text."""
        return {found: own for found, own in self.filled.items() if is_text(own.cells.type)}

    @property
    def cells(self) -> Cells:
        return [(found, own.cells) for found, own in self.filled.items()]

    @property
    def is_untyped(self) -> bool:
        """Whether it comes from a file, such as a CSV file, that gives it no type."""
        return any(self.name in found.untyped for found in self.inputs)

    @property
    def is_nested(self) -> bool:
        return any(own.storage == "nested" for own in self.surveys.values())

    @property
    def is_bare(self) -> bool:
        """A bare list of strings is a list of texts, whatever they look like."""
        return not self.is_untyped and self.inputs[0].width == 1 and self.name == "text"

    @property
    def _lead(self) -> Survey:
        """Models learn from the earliest input, so the later ones only add ways to spell it."""
        return next(iter(self.filled.values()), self.first)

    @cached_property
    def type(self) -> ColumnType:
        lead = self._lead
        if medium := media_in(self.inputs, [self.name]).get(self.name):
            return ColumnType(medium)
        if lead.storage == "duration":
            return ColumnType("duration")
        if lead.is_number:
            return ColumnType("number", grouped=any(s.census.grouped for s in self.texts.values()))
        if self.is_time:
            order = None
            with suppress(InputError):  # only a column that is compared must leave no doubt
                order = self.date_order[0]
            return ColumnType(
                "time", iso=all(s.is_iso for s in self.texts.values()), date_order=order
            )
        if 0 < (lead.distinct or 0) <= _FEW_VALUES and lead.stored.search(_may_be_words) is None:
            return ColumnType("category", few_values=True)
        return lead.sample.text_or_category()

    @property
    def is_time(self) -> bool:
        return self._lead.is_time

    @property
    def has_gaps(self) -> bool:
        """Whether any cell is null, or a mark such as NA."""
        marked = (own.cells.first(is_missing) is not None for own in self.texts.values())
        return any(own.cells.null_count for own in self.surveys.values()) or any(marked)

    @cached_property
    def date_order(self) -> tuple[DateOrder | None, list[str]]:
        """How to read 03/04/2025, with a note. Raises InputError if that is in doubt."""
        return settle_order(self.name, self.inputs)

    @property
    def holds_only_numbers(self) -> bool:
        """Whether its texts have a digit, and no cell but numbers and empty ones."""
        surveys = self.texts.values()
        return all(s.fits_numbers for s in surveys) and any(s.holds_numbers for s in surveys)

    @cached_property
    def numbers_in(self) -> Input | None:
        """An input that shows it to hold numbers, even among many words or beside a stray one.

        It asks for less than `type` does, since two spellings of a number must never differ.
        """
        typed = next((f for f, own in self.filled.items() if own.storage == "number"), None)
        is_declared = [self.name not in found.untyped for found in self.texts]
        tops = (own.top_census for own in self.texts.values())
        if not typed and all(is_declared) and (self.is_bare or not any(t.is_numeric for t in tops)):
            return None
        has_strays = any(own.census.words or own.census.missing for own in self.texts.values())
        # Where a writer said that numerals are text, only a stray word may have made it.
        if not has_strays and any(is_declared) and (typed or all(is_declared)):
            return None
        return typed or next((f for f, own in self.texts.items() if own.census.is_numeric), None)

    def _heads(self) -> list[pa.ChunkedArray]:
        if any(pa.types.is_nested(own.stored.type) for own in self.surveys.values()):
            return []
        return [as_text(own.stored.head(_ID_ROWS)) for own in self.surveys.values()]

    @cached_property
    def marks_the_split(self) -> bool:
        """Whether each input has one value of its own, such as `train` or an export date."""
        if len(self.inputs) < 2 or len(self.first.stored) < _UNIQUE_CODES:
            return False
        if any((own.distinct or 0) > 1 for own in self.surveys.values()):
            return False
        values = list(map(pc.unique, self._heads()))
        if any(len(own) > 1 for own in values):
            return False
        texts = (own[0].as_py() or "" for own in values)
        return len({t if math.isnan(n := finite_number(t)) else n for t in texts}) > 1

    @cached_property
    def is_id(self) -> bool:
        """By its name, or because it gives every row its own serial number or code."""
        if is_a_file_of_lines(self.inputs[0], self.name):  # train.id is Indonesian
            return False
        if ID_NAME.fullmatch(self.name):
            return True
        if (distinct := self.first.distinct) is not None and distinct < len(self.first.stored):
            return False
        if all(own.stored.ask(_are_quantities) for own in self.surveys.values()):
            return False
        heads = self._heads()
        if not heads or pc.count_distinct(heads[0]).as_py() < len(heads[0]):
            return False
        rows, cells = len(heads[0]), pa.chunked_array([c for head in heads for c in head.chunks])
        if first_misfit(cells, r"^[0-9]{1,18}$") is None:
            numbers = cells.cast(pa.int64())
            is_serial = 2 < pc.max(numbers).as_py() - pc.min(numbers).as_py() + 1 <= len(numbers)
            return bool(is_serial or rows >= _UNIQUE_NUMBERS)
        if pc.mean(matches(cells, _QUANTITY).cast(pa.int8())).as_py() > 0.5:
            return False
        is_code = first_misfit(cells, r"^\S*[0-9]\S*$") is None and first_misfit(cells) is not None
        return is_code and rows >= _UNIQUE_CODES


class Survey:
    """What one input's cells show. Each pass over them is made at most once."""

    def __init__(self, stored: Column) -> None:
        self.stored = stored
        self.cells = stored if is_text(stored.type) else plain_view(stored)
        self.storage = storage_of(self.cells.type)

    @cached_property
    def glance(self) -> Profile:
        return Profile(plain(self.stored.head(rows_within(self.stored, *GLANCE))))

    @cached_property
    def sample(self) -> Profile:
        rows = rows_within(self.stored, *SAMPLE)
        is_same = rows == rows_within(self.stored, *GLANCE)
        return self.glance if is_same else Profile(plain(self.stored.head(rows)))

    def at_a_glance(self, question: Callable[..., list[R]], *arguments: Any) -> R:
        """What a question for batches says of the cells of `glance`."""
        answer = self.stored.ask(_of_first_rows, GLANCE[0], question, *arguments)
        return question(Batch.of(self.glance.cells), *arguments)[0] if answer is None else answer

    @property
    def distinct(self) -> int | None:
        """How many texts its cells are, if its batch tells."""
        return self.stored.ask(_count_texts)

    @cached_property
    def census(self) -> Census:
        return Census.of(self.cells)

    @cached_property
    def top_census(self) -> Census:
        return self.census if len(self.cells) <= _TOP_ROWS else Census.of(self.cells.top(_TOP_ROWS))

    @cached_property
    def date_spellings(self) -> set[str]:
        return date_spellings(self.cells)

    @cached_property
    def fits_numbers(self) -> bool:
        return first_misfit(self.cells) is None

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether it is text with a digit, and nothing but numbers and empty cells."""
        return is_text(self.cells.type) and self.fits_numbers and any_match(self.cells, "[0-9]")

    @property
    def is_number(self) -> bool:
        """Apart from missing marks and a few strays. Numbers with leading zeros are codes."""
        if not is_text(self.cells.type):
            return self.storage == "number" or (self.storage == "bytes" and self.glance.is_numbers)
        if self.top_census.words > max(self.top_census.numbers, _TOP_ROWS // 10):
            return False
        census = self.census
        strays, numbers = census.words + census.unusual, census.numbers - census.unusual
        allowed = max(1, _STRAYS * (numbers + strays)) if numbers >= _FEWEST_NUMBERS else 0
        return strays <= allowed and not census.padded

    @cached_property
    def is_time(self) -> bool:
        if not is_text(self.cells.type):
            return self.storage in ("time", "zoned time")
        if self.cells.siblings and not any_match(self.cells, r"\pN"):
            return False
        # The first cell rules out most columns. 20250304 is a number, until it is named as a time.
        top = Profile(plain(self.cells.head(1))).present
        if len(top) and not are_dates(top):
            return False
        return are_dates(self.sample.present) and not holds_numbers(self.sample.present)

    @property
    def is_iso(self) -> bool:
        return first_misfit(self.sample.present, ISO_DATE) is None


def _of_first_rows(batch: Batch, rows: int, question: Question[R], *arguments: Any) -> Any:
    return question(batch.top(rows), *arguments)


def _count_texts(batch: Batch) -> list[int]:
    return list(batch.through(as_text).count_distinct().tolist())


def _may_be_words(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return matches(as_text(cells), "[^!-~]")


def _are_quantities(batch: Batch) -> list[bool]:
    texts = as_text(batch.values)
    quantities, filled = batch.count(matches(texts, _QUANTITY)), batch.count(texts.is_valid())
    return list((2 * quantities > filled).tolist())


class Profile:
    """Figures of a column's first cells."""

    def __init__(self, cells: pa.ChunkedArray) -> None:
        self.cells, self.rows = cells, len(cells)

    @cached_property
    def texts(self) -> pa.ChunkedArray:
        """The filled cells. Lists and records are spelled as Python spells them."""
        if storage_of(self.cells.type) != "nested":
            return as_text(self.cells).drop_null()
        spelled = list(map(str, self.cells.drop_null().to_pylist()))
        return pa.chunked_array([spelled], pa.large_string())

    @cached_property
    def _tally(self) -> pa.Table:
        values, counts = pc.value_counts(self.texts).flatten()
        return pa.table({"value": values, "rows": counts})

    @cached_property
    def _present(self) -> pa.Table:
        return self._tally.filter(pc.invert(is_missing(self.values)))

    @property
    def values(self) -> pa.ChunkedArray:
        """Each distinct text, in the order of their first rows."""
        return self._tally["value"]

    @property
    def present(self) -> pa.ChunkedArray:
        """The values that are no mark for a missing one."""
        return self._present["value"]

    @cached_property
    def counts(self) -> list[int]:
        """The rows of each value."""
        return list(self._tally["rows"].to_pylist())

    @property
    def is_numbers(self) -> bool:
        return bool(len(self.values)) and holds_numbers(self.values)

    @property
    def has_fractions(self) -> bool:
        return holds_a_fraction(self.values)

    @cached_property
    def length(self) -> float:
        """Of a value, in words."""
        return float(pc.mean(word_breaks(self.values)).as_py() or 0) + 1

    @property
    def is_prose(self) -> bool:
        return self.length >= PROSE_WORDS

    def text_or_category(self) -> ColumnType:
        """It is text if cells seldom repeat, or have several words with spaces between them."""
        counts = self._present["rows"]
        filled, few_values = pc.sum(counts, min_count=0).as_py(), len(counts) <= _FEW_VALUES
        if not few_values and 2 * len(counts) > filled:
            return ColumnType("text")
        words = pc.list_value_length(
            pc.utf8_split_whitespace(pc.utf8_trim_whitespace(self.present))
        )
        if filled and pc.sum(pc.multiply(words, counts)).as_py() >= PROSE_WORDS * filled:
            return ColumnType("text")
        return ColumnType("category", few_values)


def word_breaks(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """How many each text has. In Chinese and Japanese, a character counts as a word."""
    return pc.count_substring_regex(texts, r"\S\s+\S|[\p{Han}\p{Hiragana}\p{Katakana}]")


def rows_within(cells: Column | Frame, most_rows: int, most_bytes: int) -> int:
    return max(1, min(most_rows, len(cells) * most_bytes // (cells.size + 1)))


def storage_of(stored: pa.DataType) -> Storage:
    types = pa.types
    if is_text(stored) or isinstance(stored, pa.UuidType | pa.JsonType):
        return "text"
    if is_numeric(stored):
        return "number"
    if types.is_timestamp(stored) or types.is_date(stored):
        return "zoned time" if getattr(stored, "tz", None) else "time"
    if types.is_time(stored) or types.is_duration(stored):
        return "duration"
    if types.is_large_binary(stored) or types.is_binary(stored):
        return "bytes"
    return "bytes" if types.is_fixed_size_binary(stored) else "nested"
