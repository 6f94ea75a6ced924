"""List every matching pair of rows in bounded memory, although a cluster's pairs are its square."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.checks.protocol import Finding, RowPairs
from splitgate.checks.waivers import Waiving
from splitgate.engine.arrays import Indices, as_arrow, positions
from splitgate.engine.frame import Column
from splitgate.engine.hashing import Words
from splitgate.engine.joins import first_equal
from splitgate.engine.runtime import current
from splitgate.errors import writing
from splitgate.keys.rows import SPLITS
from splitgate.keys.waivers import match_ids

PAIRS = pa.schema(
    {
        "test": pa.int64(),
        "train": pa.int64(),
        "kind": pa.string(),
        "action": pa.string(),
        "column": pa.string(),
        "similarity": pa.float64(),
        "split": pa.string(),
        "earlier_split": pa.string(),
        "id": pa.string(),
    }
)

Held = tuple[Indices, Indices]  # rows, and a code for something that each one holds

_BATCH_PAIRS = 2**18
# `pair` has the later row in its high bits, and `source` is a place in a list of checks and kinds.
_RECORD = np.dtype(
    [
        ("pair", np.int64),
        ("source", np.int16),
        ("similarity", np.float64),
        ("ours", np.uint64),
        ("theirs", np.uint64),
    ]
)


def _batch_size() -> int:
    return min(_BATCH_PAIRS, current().sizes.block_rows)


def batches(costs: Indices) -> Iterator[slice]:
    """Cut items into stretches that cost about one batch, or have a single item."""
    ends, size, start = np.cumsum(costs, dtype=np.int64), _batch_size(), 0
    while start < len(costs):
        stop = max(
            start + 1, int(np.searchsorted(ends, ends[start] - costs[start] + size, "right"))
        )
        yield slice(start, stop)
        start = stop


def pairs_sharing(ours: Held, theirs: Held) -> Iterator[RowPairs]:
    """The pairs of an earlier row and a later one that hold the same code. -1 is no code."""
    order = np.argsort(ours[1], kind="stable")
    owners, codes = ours[0][order], ours[1][order]
    order = np.argsort(theirs[0], kind="stable")
    rows, wanted = theirs[0][order].astype(np.int64), theirs[1][order]
    starts = np.searchsorted(codes, wanted)
    sizes = (np.searchsorted(codes, wanted, "right") - starts) * (wanted >= 0)
    for batch in batches(sizes):
        own = sizes[batch]
        places = np.repeat(starts[batch] - np.cumsum(own) + own, own) + np.arange(own.sum())
        pairs = np.sort(np.repeat(rows[batch], own) << 32 | owners[places])
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]
        yield RowPairs(pairs & 0xFFFFFFFF, pairs >> 32)


def equal_pairs(ours: Column, theirs: Column) -> Iterator[RowPairs]:
    """The pairs of places in two columns that have equal values."""
    own, other = joint_codes(ours, theirs)
    return pairs_sharing((np.arange(len(own)), own), (np.arange(len(other)), other))


def joint_codes(ours: Column, theirs: Column) -> list[Indices]:
    """A number for each value of two columns, which only equal values share. -1 for a null."""
    return np.split(first_equal(Column.joined([ours, theirs])), [len(ours)])


def list_pairs(findings: Sequence[Finding]) -> Iterator[pa.Table]:
    """Each pair once, under the strongest check that blocks, or else that reports. In order."""
    found = [f for f in findings if len(f.found.matched)]
    found.sort(key=lambda finding: finding.checker.action != "block")
    for later in SPLITS:
        for earlier in SPLITS:
            if own := [f for f in found if f.check.pair == (earlier, later)]:
                yield from _between_two_splits(own)


def _between_two_splits(findings: Sequence[Finding]) -> Iterator[pa.Table]:
    sources: list[tuple[Finding, str]] = []

    def records() -> Iterator[NDArray[Any]]:
        for finding in findings:
            kinds: dict[str, int] = {}
            for pairs, ours, theirs in _pairs_of(finding):
                if (kind := pairs.kind or finding.checker.kind) not in kinds:
                    kinds[kind] = len(sources)
                    sources.append((finding, kind))
                batch = np.empty(len(pairs.later), _RECORD)
                batch["pair"] = pairs.later.astype(np.int64) << 32 | pairs.earlier
                batch["source"] = kinds[kind]
                batch["similarity"] = np.nan if pairs.similarity is None else pairs.similarity
                batch["ours"], batch["theirs"] = ours, theirs
                yield batch

    for batch in _sorted_on_disk(records(), len(findings[0].later)):
        batch = _distinct(batch)
        source, scores = as_arrow(batch["source"]), batch["similarity"]
        said = [
            (k, f.checker.action, f.checker.column, f.later.name, f.earlier.name)
            for f, k in sources
        ]
        kind, action, column, *splits = (
            pa.array(texts, pa.string()).take(source) for texts in zip(*said, strict=True)
        )
        rows = map(as_arrow, np.divmod(batch["pair"], 2**32))
        similarity = pa.array(scores, mask=np.isnan(scores))
        ids = match_ids(batch["ours"], batch["theirs"])
        yield pa.table([*rows, kind, action, column, similarity, *splits, ids], schema=PAIRS)


def _pairs_of(finding: Finding) -> Iterator[tuple[RowPairs, Words, Words]]:
    """With the marks of their rows. Only the rows that match something are searched again."""
    found, matched = finding.found, np.zeros(len(finding.later), bool)
    matched[found.matched] = True
    ours, sides = (
        positions(found.leaking),
        (finding.earlier.pick(found.leaking), finding.later.pick(matched)),
    )
    checker, waiving = finding.checker, Waiving(finding.checker)
    own, other = map(waiving.mark, sides)
    proofs = [RowPairs(np.searchsorted(ours, found.partners), np.arange(len(found.matched)))]
    for listed in checker.matching_pairs(*sides) if checker.lists_every_pair else proofs:
        pairs = listed
        if found.waivers:
            pairs = pairs.where(~waiving.covers(own.at(pairs.earlier), other.at(pairs.later)))
        placed = pairs._replace(earlier=ours[pairs.earlier], later=found.matched[pairs.later])
        yield placed, own.words[pairs.earlier], other.words[pairs.later]


def _distinct(records: NDArray[Any]) -> NDArray[Any]:
    """In order, with the first record of each pair."""
    records = records[np.argsort(records["pair"], kind="stable")]
    return np.compress(np.diff(records["pair"], prepend=-1) != 0, records)


def _sorted_on_disk(parts: Iterable[NDArray[Any]], rows: int) -> Iterator[NDArray[Any]]:
    """An external sort: all the records of a few later rows at a time, each pair's in turn."""
    path, counts, ends = current().scratch.new_file(), np.zeros(rows, np.int64), [0]
    try:
        with writing(path.parent), path.open("wb") as file:
            for run in map(_distinct, _gathered(parts)):
                np.add.at(counts, run["pair"] >> 32, 1)
                file.write(run.tobytes())
                ends.append(ends[-1] + len(run))
        bounds = np.array([*(batch.start for batch in batches(counts)), rows], np.int64) << 32
        runs = pairwise(ends)
        cuts = np.array([a + np.searchsorted(_read(path, a, b)["pair"], bounds) for a, b in runs])
        for starts, stops in pairwise(cuts.T):
            held = positions(stops > starts)
            if len(held):
                yield np.concatenate([_read(path, starts[run], stops[run]) for run in held])
    finally:
        path.unlink(missing_ok=True)


def _read(path: Path, start: int, stop: int) -> NDArray[Any]:
    return np.fromfile(path, _RECORD, stop - start, offset=start * _RECORD.itemsize)


def _gathered(parts: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """Small parts joined into batches."""
    held, count = [], 0
    for part in parts:
        held.append(part)
        if (count := count + len(part)) >= _batch_size():
            yield np.concatenate(held)
            held, count = [], 0
    if count:
        yield np.concatenate(held)
