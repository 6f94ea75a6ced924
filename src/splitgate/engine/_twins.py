"""Find equal values in columns of any size, exactly. Hashes only say where to look."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from splitgate.engine._arrays import (
    Indices,
    Mask,
    as_arrow,
    blocks,
    look_up,
    one_array,
    positions,
    raw_values,
    valid,
)
from splitgate.engine._column import SMALL_ROWS, Column
from splitgate.engine._engine import current, run_each
from splitgate.engine._frame import Frame
from splitgate.engine._memory import give_back
from splitgate.engine._pieces import Spilled, keep
from splitgate.engine._sieve import Sieve, hashes_of

Twins = tuple[Indices, Indices]  # rows that repeat an earlier one, and the first of each

_SORTING_BYTES = 16  # a row, beside its value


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


def _twins_within(column: Column) -> Twins:
    if len(column) < SMALL_ROWS:
        values = column.load()
        rows, values = positions(valid(values)), values.drop_null()
    else:
        values = column.take(rows := _suspects(column))
    codes = raw_values(one_array(values).dictionary_encode().indices, np.int32)
    # Codes count up in the order that values first appear.
    is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    return rows[~is_first], rows[is_first][codes[~is_first]]


def _scatter(partitions: int, run: tuple[int, Frame]) -> tuple[Twins, list[Frame]]:
    """Settle a run's own repeats, so that no value can swamp a partition, and deal out the rest."""
    start, column = run[0], run[1].any
    repeats, firsts = _twins_within(column)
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


def _settle(partition: Frame) -> Twins:
    repeats, firsts = _twins_within(partition["value"])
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
        pieces = (piece for frames in dealt for frame in frames for piece in frame.any.pieces)
        for path in {piece.path for piece in pieces if isinstance(piece, Spilled)}:
            Path(path).unlink(missing_ok=True)
    if column.null_count:
        first[~column.gather(valid, bool)] = -1
    return first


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
    return int(is_first(first_equal(column)).sum())


def join_equal(ours: Column, theirs: Column) -> tuple[Mask, Indices]:
    """Which of our rows they have too; and for each of theirs, our first equal row, or -1."""
    few = len(ours) < SMALL_ROWS
    shared = np.ones(len(ours), bool) if few else ours.gather(Sieve.of(theirs).passes, bool)
    candidates = positions(shared)
    first = first_equal(Column.joined([ours.filter(shared), theirs]))
    own, other = first[: len(candidates)], first[len(candidates) :]
    other[other >= len(candidates)] = -1
    wanted = np.zeros(len(candidates) + 1, bool)
    wanted[other] = True
    wanted[-1] = False
    shared[shared] = look_up(wanted, own)
    return shared, look_up(np.append(candidates, np.int32(-1)), other)
