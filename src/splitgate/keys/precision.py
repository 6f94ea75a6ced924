"""The precision that an input's numbers and times really have.

A writer rounds to a grid: so many decimals, so many digits, the floats of so many bits, or the
ticks of a clock. A value on that grid then stands for every value that rounds to it. A grid counts
only if one input lies on it and another shows that the column has finer values.

Codes and ids lose digits too: their leading zeros, which can be allowed for, and their last
digits, which cannot.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, partial
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Floats, Indices, Mask, one_array
from splitgate.engine.batches import Batch
from splitgate.engine.frame import Column
from splitgate.engine.hashing import Words
from splitgate.errors import InputError
from splitgate.inputs.cells import (
    EXACT_DIGITS,
    all_fit_floats,
    any_match,
    as_text,
    decimal_widths,
    is_list,
    is_text,
    leaf_types,
    leaves,
    matches,
    may_lose_digits,
    plain,
)
from splitgate.inputs.input import Cells, Input
from splitgate.inputs.numerals import PADDED, split_numbers

_SAMPLE = 1000
_MOST_FILES = 32  # of an input, that are judged one by one
_LONG_ENOUGH = 6  # digits that a value does not share with another by chance
_EXACT_POWERS = 22  # of ten, that a float holds
_SHORT = 12  # digits that few floats have by chance
_CHANCE = 1e-4  # below which it is no accident that a sample lies on a grid
_CHANCE_IF_LONG = 0.05  # since a wrong guess then joins only values that agree in many digits
_VARIED, _MANY = 3, 20
_STREAMED_ROWS = 200_000  # for more, a second pass over Parquet would slow an audit
_TICKS = (60_000_000, 1_000_000, 1000, 1)
_LONG = r"^\s*-?[1-9](\d{7,30}(\.0*)?|\.\d+e\+[01]\d)\s*$"
_SCIENTIFIC = r"(?i)^\s*-?\d(\.\d+e\+?|e\+)\d\d?\s*$"
_TELLING = 3  # distinct values; fewer may look stripped by chance
_CHANCE_OF_IDS = 0.01
_FLOATS = {16: np.float16, 32: np.float32, 64: np.float64}


@dataclass(frozen=True, order=True)
class Grid:
    unit: Literal["decimals", "digits", "bits", "microseconds"]
    count: int

    def nearest(self, values: Floats) -> Floats:
        if self.unit == "microseconds":
            return np.floor(values / self.count) * self.count
        if self.unit == "bits":
            with np.errstate(over="ignore"):
                return values.astype(_FLOATS[self.count]).astype(np.float64)
        return _round(values, self._decimals(values))

    def step(self, values: Floats) -> Floats:
        if self.unit == "microseconds":
            return np.full(len(values), float(self.count))
        if self.unit == "bits":
            with np.errstate(over="ignore", invalid="ignore"):
                return np.asarray(np.spacing(np.abs(values).astype(_FLOATS[self.count])), float)
        step: Floats = 10.0 ** -self._decimals(values)
        return np.where(values == 0, 0, step) if self.unit == "digits" else step

    def _decimals(self, values: Floats) -> Floats:
        if self.unit == "decimals":
            return np.full(len(values), float(self.count))
        return self.count - 1 - _exponents(values)

    def holds(self, values: Floats) -> Mask:
        nearest = self.nearest(values)
        if self.unit == "bits":
            # A narrow float is often written with some of its digits, so the rest may differ.
            gaps = np.maximum(np.abs(nearest - values) - np.spacing(np.abs(values)), 0)
            with np.errstate(divide="ignore", invalid="ignore"):
                decimals = -np.ceil(np.log10(2 * gaps))
            return np.asarray((gaps == 0) | _alike(_round(values, decimals), values))
        if self.unit == "microseconds":
            return np.asarray(nearest == values)
        if self.unit == "digits" and self.count > EXACT_DIGITS:  # arithmetic cannot tell
            return np.asarray((np.abs(values) < 1e15) | (np.abs(values) > 2**53))
        return _alike(nearest, values)

    def spans(self, values: Floats) -> tuple[Floats, Floats]:
        """What each value on this grid may have been."""
        step = self.step(values)
        if self.unit == "microseconds":  # some writers round a time, and most cut it
            return values - step / 2, values + step - 0.5
        if self.unit == "digits" and self.count > EXACT_DIGITS:
            step = step + 8 * np.spacing(np.abs(values))
        middle = self.nearest(values) if self.unit == "bits" else values
        return middle - step / 2, middle + step / 2


_WORKBOOKS = (Grid("digits", EXACT_DIGITS), Grid("digits", EXACT_DIGITS + 1))


def _exponents(values: Floats) -> Floats:
    return np.floor(np.log10(np.where(values == 0, 1, np.abs(values))))


def _round(values: Floats, decimals: Floats) -> Floats:
    """Powers of ten above 1 are exact as floats, and those below are not."""
    with np.errstate(over="ignore", invalid="ignore"):
        scale = 10.0 ** np.abs(decimals)
        up, down = np.rint(values * scale) / scale, np.rint(values / scale) * scale
    return np.where(decimals >= 0, up, down)


def _alike(rounded: Floats, values: Floats) -> Mask:
    """Quick parsers, such as pandas' for JSON, miss the nearest float by one."""
    return np.asarray(np.abs(rounded - values) <= np.spacing(np.abs(values)))


class _Numbers:
    """The values that some samples are drawn from. Each is judged once for them all."""

    def __init__(self, values: Floats) -> None:
        self.values = values
        self._on: dict[Grid, Mask] = {}

    @cached_property
    def digits(self) -> Floats:
        """Of each value. 16 stands for 17 too."""
        digits, places = np.full(len(self.values), EXACT_DIGITS + 1.0), np.arange(len(self.values))
        exponents = _exponents(self.values)
        for counts in np.split(np.arange(1.0, EXACT_DIGITS + 1), [5]):  # most have five or fewer
            values = self.values[places]
            fits = _alike(_round(values, counts[:, None] - 1 - exponents[places]), values)
            found = fits.any(0)
            digits[places[found]], places = counts[fits.argmax(0)[found]], places[~found]
        return digits

    @cached_property
    def decimals(self) -> Floats:
        return np.asarray(self.digits - 1 - _exponents(self.values))

    @cached_property
    def are_short(self) -> Mask:
        # Such a quotient is the float that is nearest to a decimal of few digits.
        is_short = (self.digits < EXACT_DIGITS) & (np.abs(self.decimals) <= _EXACT_POWERS)
        return np.asarray(is_short & (_round(self.values, self.decimals) == self.values))

    def on(self, grid: Grid) -> Mask:
        if grid not in self._on:
            self._on[grid] = grid.holds(self.values)
        return self._on[grid]


@dataclass(frozen=True, eq=False)
class _Sample:
    """Distinct values of a file, or of the part of one that was saved in another way."""

    numbers: _Numbers
    places: Indices  # of its values among those
    is_exact: bool = False  # integers, which no writer of floats has touched
    has_longer: bool = False  # numbers than a float holds
    is_spelled: bool = False  # in a text file or a workbook
    bits: int = 64
    is_part: bool = False
    written: int = 0  # the decimals of every cell, if a format such as %.6f wrote them
    shortest: _Sample | None = None  # among many long values

    @classmethod
    def of(cls, values: Floats) -> _Sample:
        return cls(_Numbers(values), np.arange(len(values)))

    def part(self, kept: Mask) -> _Sample:
        return _Sample(self.numbers, self.places[kept], is_part=True)

    @cached_property
    def values(self) -> Floats:
        return self.numbers.values[self.places]

    @cached_property
    def digits(self) -> Floats:
        return self.numbers.digits[self.places]

    @cached_property
    def decimals(self) -> Floats:
        return self.numbers.decimals[self.places]

    @cached_property
    def most_digits(self) -> int:
        return int(self.digits.max())

    @cached_property
    def most_decimals(self) -> int:
        return int(self.decimals.max())

    @cached_property
    def largest(self) -> float:
        return float(np.abs(self.values).max())

    def on(self, grid: Grid) -> Mask:
        return self.numbers.on(grid)[self.places]

    def parts(self) -> Iterator[_Sample]:
        """Rounded rows that were appended to their originals stand out from them."""
        if max(self.most_digits, self.most_decimals) <= _LONG_ENOUGH and self.largest < 2**53:
            return  # a part is shorter still, and only a long one is evidence
        # pandas writes JSON with 10 decimals, but the smallest and largest numbers with 10 digits.
        is_extreme = (np.abs(self.values) < 1e-15) | (np.abs(self.values) >= 1e16)
        if 0 < is_extreme.sum() < len(self.values):
            yield from map(self.part, (is_extreme, ~is_extreme))
        for sample, most in ((self, _SHORT + 1), (self.shortest, _SHORT - 1)):
            if not sample:
                continue
            is_narrow = sample.on(Grid("bits", 32)) & (sample.digits > _LONG_ENOUGH)
            if self.is_full and is_narrow.any():
                yield sample.part(is_narrow)
            for counts in (sample.digits, sample.decimals):
                tally = dict(zip(*np.unique(counts, return_counts=True), strict=True))
                for count in np.unique(counts[sample.digits <= most]):
                    # By chance, each further digit is ten times as common.
                    expected = tally.get(count + 1, 0) / 10
                    if tally[count] > expected + 4 * expected**0.5:
                        part = sample.part(counts <= count)
                        if (
                            part.most_digits < self.most_digits
                            and part.most_decimals < self.most_decimals
                        ):
                            yield part

    @cached_property
    def longest(self) -> float:
        """The most digits of a value, leaving out the whole numbers that any format holds."""
        return float(
            self.digits[(self.decimals > 0) | (np.abs(self.values) > 2**24)].max(initial=0)
        )

    @property
    def is_full(self) -> bool:
        """Whether it has many values with all the digits of a float."""
        return bool(10 * (self.digits >= EXACT_DIGITS).sum() > len(self.values))

    def candidates(self) -> Iterator[Grid]:
        """The coarsest grid of each sort that holds every value."""
        digits, decimals = self.most_digits, self.most_decimals
        if digits < EXACT_DIGITS and decimals != 0:  # else these are just whole numbers
            yield Grid("digits", digits)
        if digits <= EXACT_DIGITS + 1 and decimals > 0 and self._has_at_most(decimals):
            yield Grid("decimals", decimals)
        if self.longest and self.on(Grid("bits", 32)).all():
            yield Grid("bits", 32)

    def _has_at_most(self, decimals: int) -> bool:
        long = self.values[self.digits > EXACT_DIGITS].tolist()
        return decimals <= EXACT_DIGITS and all(round(value, decimals) == value for value in long)

    def has_only(self, digits: int) -> bool:
        others = self.values[~self.numbers.are_short[self.places]]
        return all(float(f"{value:.{digits}g}") == value for value in others.tolist())


def _roundings(own: _Sample, other: _Sample) -> Iterator[Grid]:
    """The grids that `own` was rounded to, if `other` is a fair picture of its originals."""
    if own.is_exact or not len(own.values):
        return
    if own.bits < other.bits:
        yield Grid("bits", own.bits)
    is_full = own.most_digits > EXACT_DIGITS or own.largest >= 2**53
    if is_full and other.has_longer and not own.has_longer:
        yield Grid("bits", 64)
    if not own.is_part and (own.is_spelled or len(own.values) >= _VARIED):
        # A workbook's 15 or 16 digits, which also tidy away the noise of arithmetic.
        kept = next((grid for grid in _WORKBOOKS if own.has_only(grid.count)), None)
        if kept and not other.has_only(kept.count):
            yield kept
    if own.written:
        grid = Grid("decimals", own.written)
        if not other.on(grid).all() and not _is_shifted(grid, other):
            yield grid
    for grid in own.candidates():
        finer = other.part(~other.on(grid))
        if _is_widened(grid, own, other) or (
            len(finer.places)
            and (_is_plain(grid, own, finer) or _is_likely(grid, own, other, finer))
        ):
            yield grid


def _is_widened(grid: Grid, own: _Sample, other: _Sample) -> bool:
    """Narrow floats with more digits than they need, beside any other spelling of them."""
    if grid.unit != "bits" or own.most_digits <= 10:
        return False
    is_long = own.digits[own.decimals > 0].max(initial=0) > 10
    return bool(is_long and (grid.nearest(other.values) != other.values).any())


def _remainders(grid: Grid, values: Floats) -> Floats:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(
            (values - grid.nearest(values)) / grid.step(values), posinf=0, neginf=0
        )


def _is_plain(grid: Grid, own: _Sample, finer: _Sample) -> bool:
    """A single long value is enough, if the other input has at least two digits more."""
    digits = own.longest
    if grid.unit == "bits":
        has_more = finer.most_digits >= min(digits + 2, 11)
        return bool(digits > _LONG_ENOUGH and has_more and _is_off(_remainders(grid, finer.values)))
    least = _LONG_ENOUGH - 2 if grid.unit == "decimals" else _LONG_ENOUGH
    is_long = grid.count >= _LONG_ENOUGH and digits >= least
    if not is_long:
        return False
    tenths = _remainders(grid, finer.values) * 10
    return _is_off(tenths - np.rint(tenths))


def _is_off(remainders: Floats) -> bool:
    return bool((np.abs(remainders) > 1e-3).any())


def _is_likely(grid: Grid, own: _Sample, other: _Sample, finer: _Sample) -> bool:
    """Too many values lie on the grid for chance, and the others lie anywhere between."""
    share = (len(other.values) - len(finer.places) + 0.5) / (len(other.values) + 1)
    is_fine = own.longest > _LONG_ENOUGH and own.most_decimals >= _LONG_ENOUGH
    if own.is_part or share ** len(own.values) > (_CHANCE_IF_LONG if is_fine else _CHANCE):
        return False
    if any(_is_shifted(each, other) for each in own.candidates()):
        return False
    # A few prices in dimes beside others in cents are just prices.
    is_next = finer.most_decimals <= own.most_decimals + 1
    if is_next and not is_fine and len(own.values) < _MANY:
        return False
    with np.errstate(invalid="ignore", divide="ignore"):
        last_digits = np.nan_to_num(np.rint(own.values / grid.step(own.values)) % 10)
    is_whole = not own.longest and own.most_decimals <= 0
    return not is_whole and len(np.unique(last_digits)) >= _VARIED


def _is_shifted(grid: Grid, sample: _Sample) -> bool:
    """Values that are off by one amount or by little, like prices a cent up, were not rounded.

    The noise of arithmetic is little too, but it varies.
    """
    finer = sample.values[~sample.on(grid)]
    if len(finer) < _VARIED:
        return False
    offsets, reach = np.abs(finer - grid.nearest(finer)), np.abs(_remainders(grid, finer)).max()
    is_usual = np.abs(offsets - np.median(offsets)) <= np.median(offsets) / 8
    return bool(is_usual.mean() > 0.8 or (len(finer) >= _MANY / 2 and 1e-4 < reach < 0.25))


@np.errstate(all="ignore")
def number_grids(cells: Cells) -> tuple[Grid, ...]:
    """Of a column of numbers, or of the numbers in its lists and records."""
    if not any(map(_may_be_rounded, cells)):
        return ()
    files = [_sample(found, file) for found, column in cells for file in _files(found, column)]
    files = [file for file in files if len(file.values)]
    grids = {
        grid
        for file in files
        for own in (file, *([] if file.is_exact else file.parts()))
        for other in _some(files, file)
        if other is not own
        for grid in _roundings(own, other)
    }
    for file in (file for file in files if grids and not file.is_exact):
        # Beside a rounded value, the finer one's own rounding decides on which side it falls.
        if file.longest > _LONG_ENOUGH:
            grids |= {g for g in file.candidates() if g.unit != "bits" and g.count >= _LONG_ENOUGH}
    if len(cells) == 1 and any(file.is_full and not file.is_exact for file in files):
        grids.update(_WORKBOOKS)  # no sample shows these in a mixture, and a pool can afford them
    return tuple(sorted(grids))


def _some(files: list[_Sample], own: _Sample) -> list[_Sample]:
    """Among many files, those with the most digits speak for the rest."""
    finest = sorted(files, key=lambda file: (-file.has_longer, -file.digits.sum()))[:3]
    return list(dict.fromkeys([own, *finest]))


def _may_be_rounded(cells: tuple[Input, Column]) -> bool:
    types = pa.types
    return not (types.is_integer(cells[1].type) or types.is_boolean(cells[1].type))


def _files(found: Input, column: Column) -> Iterator[Column]:
    """Each file's rows. Of much Parquet that is decoded for each pass, only the first ones."""
    is_streamed = len(column) > _STREAMED_ROWS and any(piece.stream for piece in column.pieces)
    if is_streamed and not pa.types.is_nested(column.type):
        is_streamed = pc.count_distinct(column.head(_SAMPLE)).as_py() >= _VARIED
    sizes = found.file_rows if sum(found.file_rows) == len(column) else (len(column),)
    if len(sizes) == 1 and len(column) and not is_streamed:
        yield column
        return
    starts = np.cumsum([0, *sizes])
    if len(sizes) > _MOST_FILES:
        starts = starts[np.linspace(0, len(sizes), _MOST_FILES + 1).astype(int)]
    for start, stop in pairwise(starts.tolist()):
        stop = min(stop, start + _SAMPLE) if is_streamed else stop
        first = int(np.searchsorted(column.starts, start, "right")) - 1
        some = Column(column.type, column.pieces[first : np.searchsorted(column.starts, stop)])
        if stop - start < len(some):
            rows = np.arange(len(some)) + column.starts[first]
            some = some.filter((rows >= start) & (rows < stop))
        if stop > start:
            yield some


def _sample(found: Input, column: Column) -> _Sample:
    sample = column.ask(_sample_each, once=True) or _sample_alone(column)
    formats = {how.get("format") for how in found.read_as}
    kinds = list(leaf_types(column.type))
    is_exact, written = all(map(pa.types.is_integer, kinds)), 0
    if is_text(column.type):
        is_exact = not any_match(column, r"\d[.eE]")
        widths = decimal_widths(column)
        if len(widths) == 1 and not any_match(column, r"\d[eE]"):
            is_evident = max(widths) == _LONG_ENOUGH or len(column) >= _MANY
            written = max(widths) if is_evident and _LONG_ENOUGH <= max(widths) <= _SHORT else 0
    sample = replace(
        sample,
        is_exact=is_exact and "xlsx" not in formats,
        is_spelled=bool(formats - {"parquet", "arrow", "delta"}),
        bits=min((kind.bit_width for kind in kinds if pa.types.is_floating(kind)), default=64),
        written=written,
    )
    if sample.is_exact or len(sample.values) < _SAMPLE or not sample.is_full:
        return sample
    if not (shortest := column.ask(_sample_each, True, once=True)):
        shortest = _sample_alone(column, only_short=True)
    return replace(sample, shortest=shortest)


def _sample_alone(column: Column, only_short: bool = False) -> _Sample:
    parts = list(column.each(partial(_sample_of_piece, only_short=only_short)))
    sample = _Sample.of(_lowest(np.concatenate([values for values, _ in parts])))
    return replace(sample, has_longer=any(has_longer for _, has_longer in parts))


def _sample_each(batch: Batch, only_short: bool = False) -> list[_Sample | None]:
    """Of the columns whose every number a float holds."""
    cells = batch.values
    if is_text(cells.type):
        cells = split_numbers(plain(cells), padded=False)[0]
    elif pa.types.is_boolean(cells.type):
        return [None] * len(batch.codes)
    floats = cells.cast(pa.float64(), safe=False)
    values, is_doubtful = np.asarray(floats), np.zeros(len(cells), bool)
    if is_text(cells.type):
        is_doubtful = may_lose_digits(cells, floats)
    elif pa.types.is_integer(cells.type):
        is_doubtful = np.abs(values) > 2**53
    is_wanted = np.isfinite(values) & (values != 0)
    if only_short:
        is_wanted &= _is_short(values)
    # In the order of their hashes, so that each column's lowest come first.
    _, firsts, ranks = np.unique(_hashes(values[is_wanted]), return_index=True, return_inverse=True)
    numbers, places = _Numbers(values[is_wanted][firsts]), np.full(len(cells), len(firsts))
    places[is_wanted] = ranks
    ordered = np.sort(batch.spread(places), axis=1)
    is_new = (np.diff(ordered, prepend=-1) > 0) & (ordered < len(firsts))
    return [
        None if doubts else _Sample(numbers, own[new][:_SAMPLE])
        for own, new, doubts in zip(ordered, is_new, batch.count(is_doubtful), strict=True)
    ]


def _is_short(values: Floats) -> Mask:
    is_narrow = Grid("bits", 32).nearest(values) == values
    return np.asarray(Grid("digits", _SHORT).holds(values) | is_narrow)


def _sample_of_piece(cells: pa.ChunkedArray, only_short: bool = False) -> tuple[Floats, bool]:
    values, has_longer = [np.empty(0)], False
    if is_text(cells.type):
        cells = split_numbers(plain(cells), padded=False)[0]
    for leaf in [cells] if is_text(cells.type) else _number_leaves(one_array(cells)):
        leaf = leaf.drop_null()
        if pa.types.is_decimal(leaf.type):
            leaf = leaf.cast(pa.large_string())
        floats = leaf.cast(pa.float64(), safe=False)
        if not pa.types.is_floating(leaf.type):
            telling = (
                pc.greater(pc.abs(floats), 2.0**53) if pa.types.is_integer(leaf.type) else None
            )
            some = [part if telling is None else part.filter(telling) for part in (leaf, floats)]
            has_longer |= not all_fit_floats(
                some[0][:_SAMPLE].cast(pa.large_string()), some[1][:_SAMPLE]
            )
        values.append(np.asarray(floats))
    found = np.concatenate(values)
    if only_short:
        found = found[np.isfinite(found)]
        found = found[_is_short(found)]
    return _lowest(found), has_longer


def _number_leaves(cells: pa.Array) -> Iterator[pa.Array]:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal)
    return (leaf for _, leaf in leaves(cells) if any(test(leaf.type) for test in tests))


def _lowest(values: Floats) -> Floats:
    """The distinct values with the lowest hashes, which the order of the rows cannot change."""
    hashes, share = _hashes(values), 2 * _SAMPLE / (len(values) + 1)
    low = values[hashes < np.uint64(share * 2**64)] if share < 0.5 else values
    low = pc.unique(low if len(np.unique(low)) > _SAMPLE else values).to_numpy()
    low = low[np.isfinite(low) & (low != 0)]
    return np.asarray(low[np.argsort(_hashes(low))[:_SAMPLE]])


def _hashes(values: Floats) -> Words:
    words = values.view(np.uint64)
    return (words ^ words >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)


def time_grids(
    cells: Cells, read: Callable[[pa.ChunkedArray], pa.ChunkedArray]
) -> tuple[Grid, ...]:
    """`read` gives a column's timestamps."""
    samples = [
        (_lowest(np.concatenate([values for values, _ in parts])), any(ns for _, ns in parts))
        for found, column in cells
        for file in _files(found, column)
        if (parts := list(file.each(partial(_sample_of_times, read))))
    ]
    grids = set()
    for own, has_nanoseconds in samples:
        if has_nanoseconds or not len(own):
            continue
        grid = next(g for n in _TICKS if (g := Grid("microseconds", n)).holds(own).all())
        for other, is_finer in samples:
            share = 0.0 if is_finer else (grid.holds(other).sum() + 0.5) / (len(other) + 1)
            is_usual = grid.count < _TICKS[0] and share < 0.5  # for a writer to keep
            if is_usual or share ** len(own) < _CHANCE:
                grids |= set() if not is_finer and grid.holds(other).all() else {grid}
    return tuple(sorted(grids))


def _sample_of_times(
    read: Callable[[pa.ChunkedArray], pa.ChunkedArray], cells: pa.ChunkedArray
) -> tuple[Floats, bool]:
    times = read(cells).drop_null()
    ticks = np.asarray(times.cast(pa.int64()))
    if times.type.unit == "ns":
        return _lowest((ticks // 1000).astype(np.float64)), bool((ticks % 1000).any())
    return _lowest(ticks * {"s": 1e6, "ms": 1e3, "us": 1.0}[times.type.unit]), False


def needs_search(grids: Sequence[Grid], bits: int) -> bool:
    """Equal keys are compared as floats of `bits` already."""
    return any(grid.unit != "bits" or grid.count < bits or grid.count == 64 for grid in grids)


def lost_their_zeros(cells: Cells) -> bool:
    """Whether one input has codes of one width, such as 02139, and another has them as numbers."""
    found = [_padding(column) for _, column in cells]
    widths = [shortest for padded, shortest in found if padded >= _TELLING]
    return any(not padded and 0 < shortest < max(widths, default=0) for padded, shortest in found)


def _padding(column: Column) -> tuple[int, int]:
    """How many distinct cells are padded, at least, and the fewest digits of a whole number."""
    parts = list(column.view(as_text).each(_padding_of_piece))
    return max(n for n, _ in parts), min(filter(None, (width for _, width in parts)), default=0)


def _padding_of_piece(cells: pa.ChunkedArray) -> tuple[int, int]:
    cells = pc.replace_substring_regex(cells, r"^\s+|(\.0*)?\s*$", "")
    whole = cells.filter(matches(cells, r"^\d+$"))
    shortest = pc.min(pc.binary_length(whole)).as_py() or 0
    return len(pc.unique(whole.filter(matches(whole, PADDED)))), shortest


def require_unrounded_ids(name: str, cells: Cells) -> None:
    """An id that lost its last digits can equal no other spelling of it."""
    cells = [(found, _items(column)) for found, column in cells]
    kinds = {column.type for _, column in cells}
    # Floats of one type all lost the same digits.
    for found, column in cells if len(kinds) > 1 or any(map(is_text, kinds)) else ():
        if column.first(_is_rounded_id) is not None:
            raise _rounded(name, found, "it holds floats with too few digits for such long ids")
    require_unrounded_integers(name, cells, least=2**24)


def _items(column: Column) -> Column:
    while is_list(column.type):
        column = Column.joined(column.map_pieces(pc.list_flatten))
    return column


def _is_rounded_id(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = plain(cells)
    if pa.types.is_floating(cells.type):
        limit = 2.0 ** (24 if cells.type.bit_width == 32 else 53)
        return pc.and_(pc.is_finite(cells), pc.greater(pc.abs(cells), limit))
    if not is_text(cells.type):
        return pa.chunked_array([pa.nulls(len(cells), pa.bool_())])
    spelled = pc.unique(cells.filter(matches(cells, _SCIENTIFIC))).to_pylist()
    return pc.is_in(cells, pa.array(filter(_is_cut_short, spelled), cells.type))


def _is_cut_short(text: str) -> bool:
    """R writes 100000 as 1e+05, which is whole. A spreadsheet's 1.23457E+11 is not."""
    number = Decimal(text)
    _, digits, exponent = number.as_tuple()
    return abs(number) > 2**53 or (int(exponent) > 0 and (len(digits) > 4 or abs(number) >= 10**11))


def require_unrounded_integers(name: str, cells: Cells, least: int = 2**56) -> None:
    """Long whole numbers that were floats on the way look exact, until they meet the originals."""
    chances = [(found, _chances(column, least)) for found, column in cells if len(cells) > 1]
    exact = next((found for found, own in chances if 1 in own), None)
    for found, own in chances:
        if exact and len(own) > 1 and 1 not in own and math.prod(own) < _CHANCE_OF_IDS:
            cause = f"its long numbers all lack last digits, which those of {exact.origin} have"
            raise _rounded(name, found, cause)


def _chances(column: Column, least: int) -> list[float]:
    """For each long whole number, how often one looks as rounded as it does; 1 if it does not."""
    is_float = pa.types.is_floating(column.type) and least < 2**53
    if not (is_float or is_text(column.type) or pa.types.is_integer(column.type)):
        return []
    if column.siblings and column.search(_is_long) is None:
        return []
    cells = as_text(column.head(_SAMPLE))
    texts = pc.unique(cells.filter(matches(cells, _LONG))).to_pylist()
    is_float = is_float or any("." in text for text in texts)
    numbers = (abs(int(Decimal(text))) for text in texts)
    return [_chance(number, is_float) for number in numbers if number > least]


def _is_long(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return matches(as_text(cells), _LONG)


def _chance(number: int, is_float: bool) -> float:
    """As a float is written in full or at its shortest, or as a spreadsheet keeps it."""
    chances = [1.0]
    if len(str(number).rstrip("0")) <= EXACT_DIGITS < len(str(number)):
        chances.append(10.0 ** (EXACT_DIGITS - len(str(number))))
    for narrow in (np.float64(number), np.float32(number))[: 1 + is_float]:
        if number in (int(narrow), Decimal(str(narrow))):
            chances.append(1 / float(np.spacing(narrow)))
    return min(chances)


def _rounded(name: str, found: Input, cause: str) -> InputError:
    return InputError(
        f"{found.origin}: column '{name}' seems to have been rounded, so that it could not match: "
        f"{cause}; export it again from its source, as text"
    )
