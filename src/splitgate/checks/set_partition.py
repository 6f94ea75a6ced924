"""Cut a large Jaccard join into small ones, so that its time grows with the rows.

Similar sets share a signature. The signatures are shuffled, so that equal ones meet, and two sets
that meet are tied if a 57-bit sketch allows them to be similar. A set that is tied to no other
needs no join, and the rest need one only with those that they are tied to, directly or by a chain.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from splitgate.checks.set_filter import (
    LONG,
    Order,
    Room,
    Scheme,
    Sets,
    reach,
    set_sizes,
    signatures_of,
)
from splitgate.checks.set_join import popcount
from splitgate.checks.union_find import Int32s, number_components, root_of, unite
from splitgate.engine.arrays import Indices, Mask, as_arrow, look_up, one_array, raw_values, tally
from splitgate.engine.compile import Kernel
from splitgate.engine.frame import Frame
from splitgate.engine.hashing import Words, mix, read_only
from splitgate.engine.runtime import current, run_each
from splitgate.engine.shuffle import free_frames, shuffle
from splitgate.keys.rows import TOKENS

R = TypeVar("R")

ROW = "row"

_HOME = "home"
_LOW = np.uint64(2**31 - 1)  # of an entry, its row; the 33 bits above are its signature
_SIZE = np.uint64(127)  # of a sketch, the size of its set
_ENTRY_BYTES = 16
_CROWD = 512  # more sets than this with one signature are all tied, unseen
_PARTS_PER_PIECE = 32  # so that a part is cheap even where its join is quadratic
_SHRINKS_TO = 0.75
_SECONDS_PER_ENTRY = 1e-5


def each_part(work: Callable[[Frame], R], sets: Frame, threshold: Fraction) -> Iterator[R]:
    """What `work` makes of some selections of the rows. Every similar pair is within one of them.

    `sets` has the columns TOKENS and ROW. The selections keep its order, and are the same on
    every machine.
    """
    if len(sets) < current().sizes.small_rows:
        yield work(sets)
        return
    sizes = sets[TOKENS].gather(set_sizes, np.int8)
    counts = tally(sizes, LONG + 1)
    if not (scheme := Scheme.fitting(counts, threshold, sets[TOKENS])):
        yield work(sets)
        return
    # Sets too short or too long for these signatures may have others that suit them.
    is_unsigned = (counts > 0) & (scheme.signatures == 0)
    is_short = np.arange(LONG + 1) < np.argmax(scheme.signatures > 0)
    is_unsigned[0] = False
    bands = [reach(is_unsigned & side, threshold) for side in (is_short, ~is_short)]
    if any(counts[band].sum() > _SHRINKS_TO * len(sets) for band in bands):
        yield work(sets)
        return
    for band in (band for band in bands if band.any()):
        yield from each_part(work, sets.filter(look_up(band, sizes)), threshold)
    parents = _tie(sets, scheme, threshold, int(counts @ scheme.signatures))
    yield from _each_component(work, sets, parents)


def _tie(sets: Frame, scheme: Scheme, threshold: Fraction, entries: int) -> Int32s:
    run_bytes = current().job_bytes // 6
    homes = entries * _ENTRY_BYTES // run_bytes + 1
    partitions = shuffle(
        sets.with_column(ROW, sets.any.row_numbers()),
        partial(_home_by_signature, homes),
        homes,
        run_bytes,
        partial(_entries, scheme),
        entries * _ENTRY_BYTES // len(sets),
    )
    parents = np.arange(len(sets), dtype=np.int32)
    for starts, ends in run_each(partial(_ties, threshold, run_bytes), partitions, "joining near"):
        unite(parents, starts, ends)
    free_frames(partitions)
    return parents


def _each_component(work: Callable[[Frame], R], sets: Frame, of_row: Int32s) -> Iterator[R]:
    """Small components share a part. A large one keeps every core to itself."""
    sizes, engine = tally(of_row, number_components(of_row)), current()
    is_large = sizes >= max(engine.sizes.small_rows, sizes.sum() // 64, 2)
    for component in np.flatnonzero(is_large):
        yield work(sets.filter(of_row == component))
    sizes[is_large | (sizes < 2)] = 0
    if not (is_tied := look_up(sizes > 0, of_row)).any():
        return
    part_rows = max(engine.sizes.piece_rows // _PARTS_PER_PIECE, 8)
    homes, tied = (np.cumsum(sizes) // part_rows).astype(np.int32), sets.filter(is_tied)
    of_tied = homes[of_row[is_tied]]
    tied = tied.with_column(_HOME, tied.any.beside(lambda span: as_arrow(of_tied[span])))
    parts = shuffle(tied, _given_home, int(homes[-1]) + 1, engine.job_bytes // 6)
    yield from run_each(partial(_compacted, work), parts, "joining near")
    free_frames(parts)


def _given_home(rows: pa.Table) -> Indices:
    return np.asarray(rows[_HOME])


def _compacted(work: Callable[[Frame], R], part: Frame) -> R:
    """How the shuffle cut it depends on the memory limit, which must not decide the links."""
    return work(Frame.of(part.select([TOKENS, ROW]).load()))


def _home_by_signature(homes: int, entries: pa.Table) -> Indices:
    signatures = _words(entries, "entry") >> np.uint64(32)
    return (signatures * np.uint64(homes) >> np.uint64(32)).view(np.int64)


def _words(table: pa.Table, name: str) -> Words:
    return raw_values(one_array(table[name]), np.uint64)


def _entries(scheme: Scheme, sets: pa.Table) -> pa.Table:
    count = int(scheme.signatures[set_sizes(sets[TOKENS])].sum())
    entries, sketches = np.empty((2, count), np.uint64)
    rows = read_only(np.asarray(sets[ROW]))
    scheme.sign(_LIST_ENTRIES, sets[TOKENS], rows, entries, sketches)
    return pa.table({"entry": as_arrow(entries), "sketch": as_arrow(sketches)})


def _list_entries(
    sets: Sets, order: Order, room: Room, rows: Indices, entries: Words, sketches: Words
) -> None:
    tokens, bounds, filled = sets[0], sets[1], 0
    for row in range(len(rows)):
        sketch = np.uint64(bounds[row + 1] - bounds[row]) & _SIZE
        for place in range(bounds[row], bounds[row + 1]):
            bit = (mix(tokens[place]) >> np.uint64(32)) * np.uint64(57) >> np.uint64(32)
            sketch ^= np.uint64(128) << bit
        for n in range(signatures_of(row, sets, order, room)):
            entries[filled], sketches[filled] = room[2][n] & ~_LOW | np.uint64(rows[row]), sketch
            filled += 1


def _ties(threshold: Fraction, run_bytes: int, partition: Frame) -> tuple[Int32s, Int32s]:
    """Only enough of a crowd is carried from run to run for it to stay one, so memory is bound."""
    entries = sketches = np.empty(0, np.uint64)
    found = []
    for _, run in partition.runs(2 * run_bytes):
        table = run.load()
        entries = np.concatenate([entries, _words(table, "entry")])
        sketches = np.concatenate([sketches, _words(table, "sketch")])
        ordered = entries & ~_LOW | np.arange(len(entries), dtype=np.uint64)
        ordered.sort()
        edges, is_kept = np.empty((2, len(entries)), np.int32), np.ones(len(entries), bool)
        room = np.empty(_CROWD, np.uint64), np.empty(_CROWD, np.int32)
        count = _TIE_EQUAL.sized(len(entries) * _SECONDS_PER_ENTRY)(
            ordered, sketches, threshold.numerator, threshold.denominator, room, edges, is_kept
        )
        found.append((entries[edges[:, :count]] & _LOW).astype(np.int32))
        if len(run) < len(partition):
            entries, sketches = entries[is_kept], sketches[is_kept]
    starts, ends = np.concatenate(found, axis=1)
    return starts, ends


def _tie_equal(
    ordered: Words,
    sketches: Words,
    above: int,
    below: int,
    room: tuple[Words, Int32s],
    edges: Int32s,
    is_kept: Mask,
) -> int:
    """Fill `edges` with places in `sketches`, and return how many."""
    own, parents = room
    count = end = 0
    while end < len(ordered):
        first, end = end, end + 1
        while end < len(ordered) and ordered[end] ^ ordered[first] <= _LOW:
            end += 1
        if end - first > _CROWD:
            for at in range(first + 1, end):
                edges[0, count], edges[1, count] = ordered[first] & _LOW, ordered[at] & _LOW
                is_kept[ordered[at] & _LOW] = at - first <= _CROWD
                count += 1
            continue
        components = 0
        for n in range(end - first if end - first > 1 else 0):
            own[n], parents[n] = sketches[ordered[first + n] & _LOW], n
            components += 1
            for other in range(n):
                # Similar sets differ in at most (1 - t) / (1 + t) of the tokens that they have.
                total = np.int64((own[n] & _SIZE) + (own[other] & _SIZE))
                differing = popcount((own[n] ^ own[other]) & ~_SIZE)
                if differing * (below + above) > total * (below - above):
                    continue
                ours, theirs = root_of(parents, n), root_of(parents, other)
                if ours != theirs:
                    parents[max(ours, theirs)] = min(ours, theirs)
                    edges[0, count] = ordered[first + other] & _LOW
                    edges[1, count] = ordered[first + n] & _LOW
                    count, components = count + 1, components - 1
                if components == 1:
                    break
    return count


_LIST_ENTRIES = Kernel(_list_entries, signatures_of, mix)
_TIE_EQUAL = Kernel(_tie_equal, popcount, root_of)
