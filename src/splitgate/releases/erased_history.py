"""Which digests a version's history must forget, since only erased rows account for them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.ledger import Ledger
from splitgate.engine.frame import Column, Frame
from splitgate.errors import InputError
from splitgate.inputs.cells import as_text
from splitgate.keys.digests import Tie, digest_column, ties_of
from splitgate.keys.key_function import Canonicalizer
from splitgate.keys.rows import KEY, SPLITS
from splitgate.releases.erasures import Erasure
from splitgate.releases.folders import Folder
from splitgate.releases.lineage import Lineage
from splitgate.releases.manifest import (
    DamagedReleaseError,
)
from splitgate.releases.parts import (
    read_published,
)
from splitgate.releases.published import Published, holds_text
from splitgate.releases.store import Versions

Holders = dict[bytes, list[int]]  # by digest, the versions in which a row that stays has it


class ErasedHistory:
    def __init__(
        self, versions: Versions, folders: Sequence[Folder], function: Canonicalizer | None
    ) -> None:
        self.versions, self.function = versions, function
        self.by_version = {f.manifest.version: f for f in folders if f.manifest.version}
        self._holders: dict[tuple[object, ...], Holders] = {}

    def forgotten(self, folder: Folder, erasure: Erasure) -> Iterator[tuple[str, set[bytes]]]:
        """The folder of each of its ledgers that loses digests, and those digests."""
        if not (lineage := folder.lineage):
            return
        version = folder.manifest.version or 0
        numbers = range(lineage.first_version or version, version + 1)
        is_whole = all(n in self.by_version and self.by_version[n].is_whole for n in numbers)
        asked = {marks.name_in(version, lineage.renames) for marks in erasure.marks}
        asked |= {marks.column for marks in erasure.marks}
        ties = [*ties_of(folder.comparison), *lineage.former]
        for attribute, place in lineage.history.items():
            own = [tie for tie in ties if tie.attribute == attribute]
            if attribute not in (KEY, "id") and not is_whole:
                # Rows that can no longer be read may share the value, and must keep their side.
                own = [tie for tie in own if tie.column in asked]
            gone = {
                digest
                for tie in own
                for digest, holders in self._holders_of(folder, lineage, tie).items()
                if not any(number in numbers for number in holders)
            }
            gone |= self._inherited(folder, attribute, place, erasure)
            if attribute == KEY:
                gone |= self._untraceable(folder, lineage, place, numbers)
            if gone:
                yield place, gone

    def _holders_of(self, owner: Folder, lineage: Lineage, tie: Tie) -> Holders:
        """Of the erased rows' digests. Versions that read the past alike share the work."""
        key = tie, lineage.first_version, lineage.renames, lineage.stale_texts
        if key not in self._holders:
            holders = self._holders[key] = Holders()
            for folder in self.by_version.values():
                columns = [_digests(folder, cells, tie) for cells in folder.cells(erased=True)]
                if folder.rows:
                    columns += self._reworked(owner, lineage, folder, tie, erased=True)
                holders |= {digest: [] for column in columns for digest in column.counts}
            sought = pa.array(holders, pa.binary(16))
            for number, folder in self.by_version.items() if holders else ():
                kept = self._reworked(owner, lineage, folder, tie, erased=False)
                for column in kept or _kept_digests(folder, tie):
                    for digest in set[bytes]().union(*column.each(partial(_among, sought))):
                        holders[digest].append(number)
        return self._holders[key]

    def _reworked(
        self, owner: Folder, lineage: Lineage, folder: Folder, tie: Tie, *, erased: bool
    ) -> list[Column]:
        """The digests that the owner's history gave an earlier version's rows under new rules."""
        number = folder.manifest.version or 0
        changed = max([lineage.stale_texts, *(rename.until for rename in lineage.renames)])
        is_changed = number <= changed or tie not in ties_of(folder.comparison)
        is_earlier = (lineage.first_version or 0) <= number < (owner.manifest.version or 0)
        if not (is_changed and is_earlier and folder.is_whole):
            return []
        columns = [own for split in owner.splits.values() for own in split.table.columns.items()]
        texts = {name for name, column in columns if holds_text(column)}
        with suppress(InputError, pa.ArrowException, ValueError):  # then the history has none
            return [
                digest_column(found.table.filter(mask), tie)[0]
                for found in Published(self.versions, lineage, self.function, texts).inputs(
                    number, tie
                )
                if (mask := folder.erased[found.name.partition(" of ")[0]] == erased).any()
            ]
        return []

    def _untraceable(
        self, folder: Folder, lineage: Lineage, place: str, numbers: range
    ) -> set[bytes]:
        """Of rows that had left, by a key function that is gone: any may be an erased row's.

        No release continues such a history, since a new function means that it is worked out again.
        """
        then, latest = folder.comparison.key_function, self.by_version[max(self.by_version)].lineage
        is_current = latest and (latest.first_version, latest.stale_texts) == (
            lineage.first_version,
            lineage.stale_texts,
        )
        if not then or (self.function and (is_current or self.function.identity == then)):
            return set()
        folders = {n: self.by_version[n] for n in numbers if n in self.by_version}
        if not any(own.rows for n, own in folders.items() if n <= lineage.stale_texts):
            return set()
        if not (ledger := _ledger(folder, place)):
            return set()
        gone = set(
            ledger.entries["digest"].filter(ledger.first_versions() <= lineage.stale_texts).counts
        )
        for own in (own for n, own in folders.items() if n > lineage.stale_texts):
            gone = _unheld(gone, own, ties_of(folder.comparison)[0])
        return gone

    def _inherited(
        self, folder: Folder, attribute: str, place: str, erasure: Erasure
    ) -> set[bytes]:
        """Entries that an erasure took from the version before, while this one was being made."""
        link = folder.manifest.previous
        earlier = link and self.by_version.get(link.version)
        if not earlier or len(earlier.manifest.erasures) < erasure.number:
            return set()
        theirs = earlier.lineage and earlier.lineage.history.get(attribute)
        same = (t for t in ties_of(earlier.comparison) if t in ties_of(folder.comparison))
        if not theirs or not (tie := next((t for t in same if t.attribute == attribute), None)):
            return set()
        ours, before = _ledger(folder, place), _ledger(earlier, theirs)
        if ours is None or before is None:
            return set()
        (entries,) = before.find([ours.entries["digest"]])
        is_old = ours.first_versions() < (folder.manifest.version or 0)
        lost = ours.entries["digest"].filter(is_old & (entries.gather(np.asarray, np.int32) < 0))
        return _unheld(set(lost.counts), folder, tie)


def _ledger(folder: Folder, place: str) -> Ledger | None:
    """None if it was deleted to free space."""
    with suppress(DamagedReleaseError):
        return Ledger(read_published(folder.path, folder.manifest, place, streamed=False).table)
    return None


def _kept_digests(folder: Folder, tie: Tie) -> list[Column]:
    return [_digests(folder, cells, tie) for cells in folder.cells(erased=False, among=SPLITS)]


def _unheld(digests: set[bytes], folder: Folder, tie: Tie) -> set[bytes]:
    sought = pa.array(digests, pa.binary(16))
    for column in _kept_digests(folder, tie) if digests else ():
        digests = digests.difference(*column.each(partial(_among, sought)))
    return digests


def _among(sought: pa.Array, digests: pa.ChunkedArray) -> list[bytes]:
    return list(digests.filter(pc.is_in(digests, sought)).unique().to_pylist())


def _digests(folder: Folder, cells: Frame, tie: Tie) -> Column:
    """Under the rules of a tie, which may be those of another version and name other columns."""
    nothing = cells.any.repeat(pa.scalar(None, pa.binary(16)))
    names = [rule.name for rule in tie.rules]
    sources = [names]
    if not {*names} <= {*cells.columns}:
        ours = ties_of(folder.comparison)
        kind = tie.attribute.partition(":")[0]
        sources = [[r.name for r in t.rules] for t in ours if t.attribute.partition(":")[0] == kind]
    digests = [nothing]
    for own in (s for s in sources if len(s) == len(names) and {*s} <= {*cells.columns}):
        columns = (cells[n].view(as_text) if tie.attribute == "id" else cells[n] for n in own)
        with suppress(pa.ArrowException, ValueError):  # values of another type have other digests
            digests.append(digest_column(Frame(dict(zip(names, columns, strict=True))), tie)[0])
    return Column.joined(digests)
