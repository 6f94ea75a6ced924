"""Joins of any size: a hash join behind a Bloom filter, and a block join where there is no key."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from splitgate.engine.arrays import (
    Indices,
    Mask,
    as_arrow,
    blocks,
    leading_words,
    look_up,
    one_array,
    positions,
    raw_values,
    valid,
)
from splitgate.engine.compile import Kernel, pays_to_compile
from splitgate.engine.frame import Column, Frame, kept_column
from splitgate.engine.hashing import Words, hash_bytes, mix
from splitgate.engine.pieces import free, keep
from splitgate.engine.runtime import current, give_back, run_each, temporary_scratch

# A Bloom filter: it rules out most values as absent from a column, far faster than a join.

# A word for every two to four values lets about one absent value in 300 through.
_FEWEST_WORDS, _MOST_WORDS = 2**10, 2**22
_SECONDS_PER_VALUE = 5e-8


def hashes_of(values: pa.Array | pa.ChunkedArray) -> Words:
    values = one_array(values)
    if pa.types.is_fixed_size_binary(values.type):  # a fingerprint, which is a hash already
        return leading_words(values)
    if pa.types.is_primitive(values.type):
        hashed: Words = mix(raw_values(values, f"u{values.type.byte_width}").astype(np.uint64))
        return hashed
    return hash_bytes(values)[:, 0]


def _place(hashed: Any, words: int) -> tuple[Any, Any]:
    """A word of the table, and three bits of it. For one hash or an array of them."""
    one, low, step = np.uint64(1), np.uint64(63), np.uint64(6)
    bits = one << (hashed & low) | one << (hashed >> step & low)
    return hashed >> np.uint64(32) & np.uint64(words - 1), bits | one << (
        hashed >> step + step & low
    )


def _sift(hashes: Words, table: Words, passed: Mask) -> None:
    for row in range(len(hashes)):
        word, bits = _place(hashes[row], len(table))
        passed[row] = table[word] & bits == bits


def _fill(hashes: Words, table: Words) -> None:
    for row in range(len(hashes)):
        word, bits = _place(hashes[row], len(table))
        table[word] |= bits


_SIFT, _FILL = Kernel(_sift, _place), Kernel(_fill, _place)


@dataclass(frozen=True)
class BloomFilter:
    table: Column  # so that workers read it from the scratch

    @classmethod
    def of(cls, column: Column) -> BloomFilter:
        return cls.of_hashes(column.each(hashes_of), len(column))

    @classmethod
    def of_hashes(cls, parts: Iterable[Words], count: int) -> BloomFilter:
        size = min(max(2 ** count.bit_length() // 4, _FEWEST_WORDS), _MOST_WORDS)
        table = np.zeros(size, np.uint64)
        for hashes in parts:
            if pays_to_compile(len(hashes) * _SECONDS_PER_VALUE):
                _FILL.compiled(np.broadcast_to(hashes, len(hashes)), table)
            else:
                words, bits = _place(hashes, size)
                np.bitwise_or.at(table, words.view(np.int64), bits)
        return cls(kept_column(as_arrow(table)))

    def passes(self, values: pa.Array | pa.ChunkedArray) -> Mask:
        """True for every value that the column has, and for a few others."""
        hashes, table = hashes_of(values), raw_values(self.table.pieces[0].read(), np.uint64)
        if not pays_to_compile(len(hashes) * _SECONDS_PER_VALUE):
            words, bits = _place(hashes, len(table))
            return np.asarray(table[words] & bits == bits)
        passed = np.empty(len(hashes), bool)
        # Both read-only, so that one compiled form serves every caller.
        _SIFT.compiled(
            np.broadcast_to(hashes, len(hashes)), np.broadcast_to(table, len(table)), passed
        )
        return passed


# Find equal values in columns of any size, exactly. Hashes only say where to look.

Repeats = tuple[Indices, Indices]  # rows that repeat an earlier one, and the first of each

_SORTING_BYTES = 16  # a row, beside its value
_HASH_BYTES, _FEW_REPEATS = 8, 0.1


def _suspects(column: Column) -> Indices:
    """Rows whose hash another row has. One sort finds them, with the row in the low bits."""
    low = np.uint64(2 ** len(column).bit_length() - 1)
    packed, filled = np.empty(len(column), np.uint64), 0
    for span, chunk in zip(column.spans, column.chunks(), strict=True):
        part = hashes_of(chunk) & ~low | np.arange(span.start, span.stop, dtype=np.uint64)
        part = part[valid(chunk)] if chunk.null_count else part
        packed[filled : filled + len(part)] = part
        filled += len(part)
    packed[:filled].sort()
    suspect = np.zeros(len(column), bool)
    for block in blocks(filled - 1):
        ours, following = packed[block], packed[block.start + 1 : block.stop + 1]
        alike = (ours ^ following) <= low
        suspect[ours[alike] & low] = suspect[following[alike] & low] = True
    return positions(suspect)


def _repeats_within(column: Column) -> Repeats:
    if len(column) < current().sizes.small_rows:
        values = column.load()
        rows, values = positions(valid(values)), values.drop_null()
    else:
        values = column.take(rows := _suspects(column))
    codes = raw_values(one_array(values).dictionary_encode().indices, np.int32)
    # Codes count up in the order that values first appear.
    is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    return rows[~is_first], rows[is_first][codes[~is_first]]


def _scatter(partitions: int, run: tuple[int, Frame]) -> tuple[Repeats, list[Frame]]:
    """Settle a run's own repeats, so that no value can swamp a partition, and deal out the rest."""
    start, column = run[0], run[1].any
    repeats, firsts = _repeats_within(column)
    if partitions == 1:
        return (repeats, firsts), []
    values = one_array(column.load())
    distinct = valid(values)
    distinct[repeats] = False
    rows = positions(distinct)
    homes = np.concatenate([(hashes_of(c) % partitions).astype(np.uint16) for c in column.chunks()])
    rows = rows[np.argsort(homes[rows], kind="stable")]
    dealt = pa.record_batch({"value": values.take(as_arrow(rows)), "row": as_arrow(rows + start)})
    cuts = np.cumsum([0, *np.bincount(homes[rows], minlength=partitions)]).tolist()
    frames = [
        Frame({"value": Column(values.type, [value]), "row": Column(pa.int32(), [row])})
        for value, row in keep([dealt[at] for at in map(slice, cuts, cuts[1:])])
    ]
    return (repeats + start, firsts + start), frames


def _settle(partition: Frame) -> Repeats:
    repeats, firsts = _repeats_within(partition["value"])
    rows = np.asarray(partition["row"].load())
    return rows[repeats], rows[firsts]


def first_equal(column: Column) -> Indices:
    """For each row, the first that has its value, which may be itself. For a null, -1."""
    give_back()
    first = np.arange(len(column), dtype=np.int32)
    runs = Frame({"value": column}).runs(_job_bytes(column), _SORTING_BYTES)
    dealt = []
    for (repeats, firsts), frames in run_each(partial(_scatter, len(runs)), runs, "partitioning"):
        first[repeats] = firsts
        dealt.append(frames)
    partitions = [Frame.joined(frames) for frames in zip(*dealt, strict=True)]
    for repeats, firsts in run_each(_settle, partitions, "joining"):
        first[repeats] = firsts
    if partitions:
        give_back()
        for block in blocks(len(first)):
            first[block] = first[first[block]]
        free(piece for frames in dealt for frame in frames for piece in frame.any.pieces)
    if column.null_count:
        first[~column.gather(valid, bool)] = -1
    return first


def may_repeat(column: Column) -> Column:
    """Every row whose value another has, and perhaps others.

    Where one job can hold the hashes but not the values, this saves dealing those out.
    """
    engine, rows = current(), len(column)
    is_whole = column.size + _SORTING_BYTES * rows <= engine.job_bytes
    if engine.remote or is_whole or _HASH_BYTES * rows > engine.job_bytes:
        return column
    hashes = column.gather(hashes_of, np.uint64)
    hashes.sort()
    is_repeat = hashes[1:] == hashes[:-1]
    if (count := int(np.count_nonzero(is_repeat))) > _FEW_REPEATS * rows:
        return column
    shared = BloomFilter.of_hashes([hashes[1:][is_repeat]], count)
    return column.filter(column.gather(shared.passes, bool))


def _job_bytes(column: Column) -> int:
    """On a cluster, every worker gets a share."""
    engine, size = current(), column.size + _SORTING_BYTES * len(column)
    return min(engine.job_bytes, size // engine.width + 1) if engine.remote else engine.job_bytes


def is_first(first: Indices) -> Mask:
    """Given what `first_equal` returned, one row for each distinct value."""
    mask = np.empty(len(first), bool)
    for block in blocks(len(first)):
        mask[block] = first[block] == np.arange(block.start, block.stop)
    return mask


def count_distinct(column: Column) -> int:
    """A null is no value."""
    if len(column) < current().sizes.small_rows:
        return len(column.load().drop_null().unique())
    return int(is_first(first_equal(column)).sum())


def join_equal(ours: Column, theirs: Column) -> tuple[Mask, Indices]:
    """Which of our rows they have too; and for each of theirs, our first equal row, or -1."""
    few = len(ours) < current().sizes.small_rows
    with temporary_scratch():
        passes = None if few else BloomFilter.of(theirs).passes
        shared = ours.gather(passes, bool) if passes else np.ones(len(ours), bool)
    candidates = positions(shared)
    first = first_equal(Column.joined([ours.filter(shared), theirs]))
    own, other = first[: len(candidates)], first[len(candidates) :]
    other[other >= len(candidates)] = -1
    wanted = np.zeros(len(candidates) + 1, bool)
    wanted[other] = True
    wanted[-1] = False
    shared[shared] = look_up(wanted, own)
    return shared, look_up(np.append(candidates, np.int32(-1)), other)


# A join with no key to partition by: index one side a block at a time, and stream the other.

R = TypeVar("R")

_RUN_BYTES = 256 * 2**20


def block_join(
    work: Callable[[Frame, Frame], R],
    indexed: Frame,
    streamed: Frame,
    *,
    block_bytes: int,
    label: str,
    threads: bool,
) -> Iterator[tuple[slice, slice, R]]:
    """Yield `work(block, run)` for every block and run, with the rows that each of those covers.

    Work that holds the GIL gains nothing from `threads`, and would hold an index for each.
    """
    engine, run_bytes = current(), _RUN_BYTES
    # Within one table, how it is cut decides which links are found, so the machine must not.
    if streamed.columns != indexed.columns and (threads or engine.remote):
        run_bytes = min(run_bytes, streamed.size // engine.width + streamed.any.pieces[0].size)
    pairs = [
        (block, run) for block in indexed.runs(block_bytes) for run in streamed.runs(run_bytes)
    ]
    jobs = [(block, run) for (_, block), (_, run) in pairs]
    results = run_each(partial(_work_on, work), jobs, f"joining {label}", small=not threads)
    for sides, result in zip(pairs, results, strict=True):
        block, run = (slice(start, start + len(frame)) for start, frame in sides)
        yield block, run, result


def _work_on(work: Callable[[Frame, Frame], R], job: tuple[Frame, Frame]) -> R:
    return work(*job)
