"""Ledger: each digest that a lineage has published, and the first version on each side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Indices, as_arrow, blocks, look_up
from splitgate.engine.frame import Column, Frame, kept_column
from splitgate.engine.joins import first_equal, is_first
from splitgate.engine.lookup import find_digests
from splitgate.keys.digests import DIGEST, Tie
from splitgate.keys.rows import SPLITS, Rows, Sides, digest_of, side_bit

NEVER = np.iinfo(np.int32).max  # later than any version
PAST = "past "  # before a side's name, for all that it has ever held

_SCHEMA = pa.schema([("digest", DIGEST), *((side, pa.int32()) for side in SPLITS)])


def entry_of(attribute: str) -> str:
    """The name of the attribute that holds each row's place in a ledger, or -1."""
    return f"entry of {attribute}"


def like(attribute: str) -> str:
    """The name of the ledger of the rows that only resemble a published one in this attribute."""
    return f"like {attribute}"


@dataclass(frozen=True)
class Ledger:
    entries: Frame = field(default_factory=lambda: Frame.of(_SCHEMA.empty_table()))  # 0: never
    waivers: frozenset[str] = frozenset()  # that kept rows out of a ledger of resemblances

    def __len__(self) -> int:
        return len(self.entries)

    @classmethod
    def of(cls, digests: Column, versions: Mapping[str, Indices]) -> Ledger:
        """An entry for each digest, with its version on each side. `united` makes them distinct."""
        sides = {side: digests.beside(partial(part_of, versions[side])) for side in SPLITS}
        return cls(Frame({"digest": digests, **sides}))

    def united(self, others: Sequence[Ledger]) -> Ledger:
        """One ledger, in which equal digests have the pasts of all."""
        whole = Ledger(Frame.joined([ledger.entries for ledger in (self, *others)]))
        return whole.rekeyed([whole.entries["digest"]], np.arange(len(whole), dtype=np.int32))

    def find(self, columns: Sequence[Column]) -> list[Column]:
        """For each digest, its entry or -1."""
        if not columns:
            return []
        found = find_digests(self.entries["digest"], Column.joined(columns))
        parts = _for_each(columns, found)
        return [c.beside(partial(part_of, own)) for c, own in zip(columns, parts, strict=True)]

    def sides(self, entries: Column) -> Sides:
        """For each of these entries, the sides that it has been on."""
        sides = np.zeros(len(self) + 1, np.uint8)
        for side in SPLITS:
            sides[:-1] |= self.entries[side].gather(_is_set, np.uint8) * np.uint8(side_bit(side))
        return look_up(sides, entries.gather(np.asarray, np.int32))

    def versions(self, side: str) -> Indices:
        """For each entry, the first version that had it on this side, or 0."""
        return self.entries[side].gather(np.asarray, np.int32)

    def first_versions(self) -> Indices:
        """For each entry, the first version that had it on any side."""
        return reduce(earlier_of, map(self.versions, SPLITS))

    def rekeyed(self, digests: Sequence[Column], entries: Indices) -> Ledger:
        """A ledger of these digests, each with the past of its entry. Equal ones unite theirs."""
        joined = Column.joined(digests)
        first = first_equal(joined)
        distinct = is_first(first)
        if not distinct.any():
            return Ledger()
        kept, places = joined.filter(distinct), (np.cumsum(distinct) - 1)[first]
        columns = {"digest": kept}
        for side in SPLITS:
            versions, united = self.versions(side)[entries], np.full(len(kept), NEVER, np.int32)
            there = (versions > 0) & (first >= 0)
            np.minimum.at(united, places[there], versions[there])
            united[united == NEVER] = 0
            columns[side] = kept.beside(partial(part_of, united))
        return Ledger(Frame(columns))

    def extended(
        self, digests: Mapping[str, Column], version: int, entries: Sequence[Column] = ()
    ) -> Ledger:
        """The ledger with the digests of each side of a release added.

        Given the `entries` that `find` has for them, only the new digests are joined.
        """
        unknown = list(digests.values())
        old = np.zeros(len(self) + 1, np.uint8)  # the last is for the rows with no entry
        for at, (side, own) in enumerate(
            zip(digests, entries or self.find(unknown), strict=True) if len(self) else ()
        ):
            places = own.gather(np.asarray, np.int32)
            _mark(old, places, side)
            unknown[at] = unknown[at].filter(places < 0)
            del places
        added, new = _distinct(dict(zip(digests, unknown, strict=True)))
        kept, now = Column.joined([self.entries["digest"], added]), np.append(old[:-1], new)
        columns = {"digest": kept}
        for side in SPLITS:
            # The entries keep their pieces, and the new digests follow in pieces of their own.
            before = iter(self.entries[side].chunks() if len(self) else ())
            versions = partial(_versions, before, now, side_bit(side), version)
            columns[side] = Column.joined([narrowed(versions(span)) for span in kept.spans])
        return Ledger(Frame(columns))

    def before(self, version: int) -> Ledger:
        """The ledger as it was before that version, which is the last."""
        earlier = {side: self.entries[side].view(partial(_unless, version)) for side in SPLITS}
        return Ledger(Frame(self.entries.columns | earlier))


Ledgers = Mapping[str, Ledger]  # by the attribute that each one's tie has


def looked_up(splits: Sequence[Rows], ledgers: Ledgers) -> list[Rows]:
    """The rows, which have their digests, with their entries too."""
    found = list(splits)
    for attribute, ledger in ledgers.items():
        entries = ledger.find([rows.attributes[digest_of(attribute)] for rows in found])
        found = [
            r.with_attribute(entry_of(attribute), e) for r, e in zip(found, entries, strict=True)
        ]
    return found


def extended(
    ledgers: Ledgers, ties: Sequence[Tie], splits: Sequence[Rows], version: int
) -> dict[str, Ledger]:
    """The rows must have their entries in those of the ledgers that exist."""
    return {
        name: ledgers.get(name, Ledger()).extended(
            {rows.name: rows.attributes[digest_of(name)] for rows in splits},
            version,
            [rows.attributes[entry_of(name)] for rows in splits if name in ledgers],
        )
        for name in (tie.attribute for tie in ties)
    }


def _for_each(columns: Sequence[Column], values: Indices) -> list[Indices]:
    """Divide what was found for the columns end to end."""
    return np.split(values, np.cumsum([*map(len, columns)]))[:-1]


def _mark(sides: Sides, places: Indices, side: str) -> None:
    for block in blocks(len(places)):
        sides[places[block]] |= side_bit(side)


def _distinct(digests: Mapping[str, Column]) -> tuple[Column, Sides]:
    """The first of each digest, and the sides that it is on."""
    columns = list(digests.values())
    first = first_equal(joined := Column.joined(columns))
    sides = np.zeros(len(first) + 1, np.uint8)  # the last is for the blanks, which are -1
    for side, own in zip(digests, _for_each(columns, first), strict=True):
        _mark(sides, own, side)
    distinct = is_first(first)
    return joined.filter(distinct), sides[:-1][distinct]


def narrowed(versions: pa.Array | pa.ChunkedArray) -> Column:
    """A piece of a side's versions, which takes a byte each in the scratch if they fit one."""
    with suppress(pa.ArrowInvalid):
        return kept_column(versions.cast(pa.uint8())).view(_widened)
    return kept_column(versions)


def _widened(versions: pa.ChunkedArray) -> pa.ChunkedArray:
    return versions.cast(pa.int32())


def part_of(values: Indices, span: slice) -> pa.Array:
    return as_arrow(values[span])


def earlier_of(ours: Indices, theirs: Indices) -> Indices:
    return np.where((ours == 0) | ((theirs > 0) & (theirs < ours)), theirs, ours)


def _is_set(versions: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(versions) > 0


def _unless(version: int, versions: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.equal(versions, version), pa.scalar(0, versions.type), versions)


def _versions(
    before: Iterator[pa.ChunkedArray], now: Sides, bit: int, version: int, span: slice
) -> pa.Array:
    old = np.asarray(next(before, np.int32(0)))
    return as_arrow(np.where((old == 0) & (now[span] & bit > 0), np.int32(version), old))
