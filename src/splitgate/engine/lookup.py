"""Look digests up in a column of digests, exactly and at any size.

`join_equal` suits two columns that share little. Here nearly every value is found, as when a
release's rows are looked up in its history.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Indices, as_arrow, one_array, positions, raw_values, valid
from splitgate.engine.compile import Kernel, pays_to_compile
from splitgate.engine.frame import Column, Frame, kept_column
from splitgate.engine.hashing import Words
from splitgate.engine.pieces import keep
from splitgate.engine.runtime import current, give_back, run_each, temporary_scratch

_INDEX_BYTES = 36  # a value, its row and up to four slots
_PASSES = 4  # over both sides, so that only a share of their partitions is in the scratch at once
_SECONDS_PER_VALUE = 3e-6
_ARROW_SECONDS_PER_VALUE = 2e-7


def find_digests(known: Column, sought: Column) -> Indices:
    """For each sought value of 16 random bytes, the first known row that has it, or -1."""
    give_back()
    if not len(known):
        return np.full(len(sought), -1, np.int32)
    partitions = -(-len(known) * _INDEX_BYTES // current().job_bytes)
    if partitions == 1:
        if not pays_to_compile((len(known) + len(sought)) * _ARROW_SECONDS_PER_VALUE):
            places = pc.index_in(sought.load(), known.load(), skip_nulls=True)
            return np.array(places.fill_null(-1), np.int32)
        with temporary_scratch():
            return sought.gather(_Index.of(known).find, np.int32)
    found = np.full(len(sought), -1, np.int32)
    for homes in np.array_split(np.arange(partitions), min(_PASSES, partitions)):
        with temporary_scratch():
            sides = (_partitioned(column, partitions, homes) for column in (known, sought))
            for parts in run_each(_find_within, list(zip(*sides, strict=True)), "looking up"):
                for rows, places in parts:
                    found[rows] = places
    give_back()
    return found


def _words(values: pa.Array) -> Words:
    """Two for each value. They are read-only, so that one compiled loop serves every caller."""
    words = raw_values(values, np.dtype((np.uint64, 2))).reshape(-1)
    return np.broadcast_to(words, len(words))


def _slot(known: Words, slots: Indices, values: Words, row: int) -> np.int64:
    """The slot that has the value of this row, or else the empty one where it belongs."""
    low, high, last = values[2 * row], values[2 * row + 1], len(slots) - 1
    slot = np.int64(low & np.uint64(last))
    while True:
        at = 2 * np.int64(slots[slot])
        if at < 0 or (known[at] == low and known[at + 1] == high):
            return slot
        slot = slot + 1 & last


def _fill(known: Words, slots: Indices, rows: Indices) -> None:
    for row in rows[::-1]:  # so that the first of equal values stays
        slots[_slot(known, slots, known, row)] = row


def _probe(known: Words, slots: Indices, sought: Words, found: Indices) -> None:
    for row in range(len(found)):
        found[row] = slots[_slot(known, slots, sought, row)]


_FILL, _PROBE = Kernel(_fill, _slot), Kernel(_probe, _slot)


def _hash_table(known: pa.Array) -> Indices:
    """Rows by their values' first words. Over half of the slots stay empty, with -1."""
    slots = np.full(2 << len(known).bit_length(), -1, np.int32)
    _FILL.sized(len(known) * _SECONDS_PER_VALUE)(_words(known), slots, positions(valid(known)))
    return slots


def _places(known: pa.Array, slots: Indices, sought: pa.Array) -> Indices:
    found, table = np.empty(len(sought), np.int32), np.broadcast_to(slots, len(slots))
    _PROBE.sized(len(sought) * _SECONDS_PER_VALUE)(_words(known), table, _words(sought), found)
    found[~valid(sought)] = -1
    return found


@dataclass(frozen=True)
class _Index:
    """A hash table in two pieces, so that workers read it from the scratch."""

    known: Column
    slots: Column

    @classmethod
    def of(cls, column: Column) -> _Index:
        known = one_array(column.load())
        return cls(kept_column(known), kept_column(as_arrow(_hash_table(known))))

    def find(self, sought: pa.ChunkedArray) -> Indices:
        known, slots = (column.pieces[0].read() for column in (self.known, self.slots))
        return _places(known, raw_values(slots, np.int32), one_array(sought))


def _partitioned(column: Column, partitions: int, homes: Indices) -> list[Frame]:
    """The values of each of these partitions, with their rows, in order."""
    runs = Frame({"value": column}).runs(current().job_bytes)
    dealt = run_each(partial(_deal, partitions, homes), runs, "partitioning")
    return [Frame.joined(frames) for frames in zip(*dealt, strict=True)]


def _deal(partitions: int, homes: Indices, run: tuple[int, Frame]) -> list[Frame]:
    start, column = run[0], run[1].any
    batches, places = [], []
    for span, chunk in zip(column.spans, map(one_array, column.chunks()), strict=True):
        # By the second word, since the first places a value within its partition.
        home = (_words(chunk)[1::2] >> np.uint64(32)) * np.uint64(partitions) >> np.uint64(32)
        rows = positions((home >= homes[0]) & (home <= homes[-1]) & valid(chunk))
        numbers = as_arrow(rows + (start + span.start))
        batches.append(pa.record_batch({"value": chunk.take(as_arrow(rows)), "row": numbers}))
        places.append(home[rows].astype(np.min_scalar_type(partitions)))
    home = np.concatenate(places)
    order = np.argsort(home, kind="stable")
    whole = pa.concat_batches(batches).take(as_arrow(order))
    cuts = [*np.searchsorted(home[order], homes).tolist(), len(whole)]
    return [
        Frame({"value": Column(column.type, [value]), "row": Column(pa.int32(), [row])})
        for value, row in keep([whole[at] for at in map(slice, cuts, cuts[1:])])
    ]


def _find_within(partition: Sequence[Frame]) -> list[tuple[Indices, Indices]]:
    """The sought side is read a piece at a time, since one value may fill it."""
    known, rows = map(one_array, partition[0].load().columns)
    slots, numbers = _hash_table(known), np.append(raw_values(rows, np.int32), np.int32(-1))
    return [
        (np.array(part["row"]), numbers[_places(known, slots, one_array(part["value"]))])
        for part in partition[1].tables()
    ]
