"""A release's history/ folder: write it, read it, and carry it over to the next release."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from splitgate.checks.ledger import Ledger, Ledgers, earlier_of, extended, looked_up, narrowed
from splitgate.engine.arrays import Indices, look_up
from splitgate.engine.frame import Column, Frame
from splitgate.inputs.cells import as_text, is_text
from splitgate.inputs.derived import source_of
from splitgate.inputs.input import Input
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import Tie, digest_column, digested, ties_of
from splitgate.keys.rows import KEY, SPLITS, Rows, digest_of
from splitgate.releases.archive import Archive
from splitgate.releases.lineage import (
    Lineage,
    is_renormalized,
    is_upgraded,
    renamed,
    retypings,
    spellings_of,
)
from splitgate.releases.manifest import (
    DamagedReleaseError,
    Manifest,
    ReleaseManifest,
    StoredFile,
)
from splitgate.releases.parts import read_published, write_parts
from splitgate.releases.published import Published
from splitgate.releases.store import Versions

HISTORY_FOLDER = "history"


def write_ledgers(folder: Path, ledgers: Ledgers) -> tuple[dict[str, str], list[StoredFile]]:
    """Write the ledgers. Returns each one's folder, and the records of the files."""
    places, files = {}, []
    for number, (attribute, ledger) in enumerate(ledgers.items()):
        # A column's name need not be fit for a folder.
        places[attribute] = (
            f"{HISTORY_FOLDER}/{attribute if attribute in (KEY, 'id') else f'group-{number}'}"
        )
        files += write_parts(folder, places[attribute], ledger.entries, use_dictionary=list(SPLITS))
    return places, files


def read_ledgers(folder: Path, manifest: Manifest, lineage: Lineage) -> dict[str, Ledger]:
    return {name: read_ledger(folder, manifest, place) for name, place in lineage.history.items()}


def read_ledger(folder: Path, manifest: Manifest, place: str) -> Ledger:
    """The digests stay in their files. They are most of its size, and are seldom read."""
    entries = read_published(folder, manifest, place).table
    if not len(entries):
        return Ledger()
    sides = {side: Column.joined(list(entries[side].each(narrowed))) for side in SPLITS}
    return Ledger(Frame(entries.columns | sides))


def published_rows(folder: Path, manifest: Manifest) -> list[Rows]:
    """With only what their digests are made of."""
    comparison = manifest.comparison.restored()
    needed, splits = [*comparison.columns, *filter(None, [comparison.id])], []
    for name in (name for name in SPLITS if name in manifest.splits):
        cells = read_published(folder, manifest, name, needed).table
        ids = cells[comparison.id].view(as_text) if comparison.id else cells.any.row_numbers()
        splits.append(Rows(name, cells, Frame({"id": ids})))
    return splits


def _digested_splits(folder: Path, manifest: Manifest) -> tuple[list[Rows], bool]:
    return digested(published_rows(folder, manifest), ties_of(manifest.comparison.restored()))


@dataclass(frozen=True)
class History:
    """What a lineage has published, up to and including one version."""

    version: int
    manifest: ReleaseManifest
    lineage: Lineage
    ledgers: dict[str, Ledger]
    notes: tuple[str, ...] = ()

    @property
    def comparison(self) -> Comparison:
        return self.manifest.comparison.restored()

    @property
    def ties(self) -> dict[str, Tie]:
        return {tie.attribute: tie for tie in ties_of(self.comparison)}

    @property
    def numbers(self) -> range:
        return range(self.lineage.first_version or self.version, self.version + 1)


def read_history(versions: Versions, version: int) -> History:
    """Read a release's history, or work it out from the splits. Raises if both are damaged."""
    name = f"v{version}"
    manifest = versions.release_manifest(version)
    if not manifest.lineage:
        return _begin_at_format_1(versions, version, manifest)
    lineage = manifest.lineage.restored()
    try:
        ledgers = read_ledgers(versions.fetch(name, [HISTORY_FOLDER]), manifest, lineage)
        return History(version, manifest, lineage, ledgers)
    except DamagedReleaseError:
        splits, _ = _digested_splits(versions.fetch(name, SPLITS), manifest)
    ties, earlier = ties_of(manifest.comparison.restored()), {}
    if lineage.first_version != version:
        assert manifest.previous
        past = read_history(versions, manifest.previous.version)
        heir = Succession(past, Published(versions, lineage))
        earlier = {tie.attribute: heir.ledger(tie)[0] for tie in ties}
    note = f"the history of {name} is damaged, so it was worked out again from the splits"
    ledgers = extended(earlier, ties, looked_up(splits, earlier), version)
    return History(version, manifest, lineage, ledgers, (note,))


def _begin_at_format_1(versions: Versions, version: int, manifest: ReleaseManifest) -> History:
    """Format 1 split every version anew, so no lineage reaches further back than its last."""
    splits, unassigned = _digested_splits(versions.fetch(f"v{version}", SPLITS), manifest)
    comparison = manifest.comparison.restored()
    pooled = manifest.was_given("pool") or comparison.policy.repair == "resplit"
    time = comparison.time
    cuts = {
        rows.name: min(pc.min(time.read(cells)).as_py() for cells in rows.cells[time.name].chunks())
        for rows in splits[1:]
        if time and (pooled or not manifest.was_given(rows.name))
    }
    ties = ties_of(comparison)
    lineage = Lineage(
        version,
        test_is_carved=pooled,
        cuts=cuts,
        spellings=spellings_of(splits, ties),
        origin=manifest.fingerprint,
    ).seen_here(unassigned=unassigned)
    note = f"v{version} has no history, so the lineage starts with its rows"
    return History(version, manifest, lineage, extended({}, ties, splits, version), (note,))


class LacksColumnError(DamagedReleaseError):
    """Published rows cannot be known by today's key, since they never had one of its columns."""


@dataclass(frozen=True)
class _Part:
    """Published rows of one split."""

    found: Input
    own: dict[str, int]  # the side and the version that they were read from
    entries: Indices | None = None  # in the old ledger, if they stand for rows that were not read


@dataclass(frozen=True)
class PublishedRows:
    """Every row that a ledger is to remember, with its cells in the tie's columns."""

    parts: list[_Part]
    inherited: dict[str, Indices]  # for each side, the version that an old entry hands on, or 0
    unread: Ledger = field(default_factory=Ledger)  # the entries whose rows are gone
    damage: DamagedReleaseError | None = None  # why

    @property
    def inputs(self) -> list[Input]:
        return [part.found for part in self.parts]

    def ledger(self, tie: Tie) -> Ledger:
        ledger, waiting = self.unread, list[Ledger]()
        for part in self.parts:
            versions = {side: self._versions(part, side) for side in SPLITS}
            waiting.append(Ledger.of(digest_column(part.found.table, tie)[0], versions))
            if sum(map(len, waiting)) > len(ledger):  # versions repeat each other, so keep up
                ledger, waiting = ledger.united(waiting), []
        return ledger.united(waiting)

    def _versions(self, part: _Part, side: str) -> Indices:
        own = np.full(len(part.found.table), part.own.get(side, 0), np.int32)
        if part.entries is None:
            return own
        return earlier_of(own, look_up(np.append(self.inherited[side], np.int32(0)), part.entries))


@dataclass(frozen=True)
class Succession:
    """Carries a history over to the rules and the names of the next release.

    A ledger is kept if its digests would be the same. Otherwise it is worked out again from the
    published splits.
    """

    past: History
    published: Published  # under the next release's names
    strays: tuple[int, ...] = ()  # versions whose rows the history may lack

    def predecessor(self, tie: Tie) -> tuple[Tie, Tie] | None:
        """The tie that had this one's role and columns, under its old names and under the new."""
        lineage, version = self.published.lineage, self.past.version
        names = {lineage.name_in(version, name) or "": name for name in tie.names}
        same = (then for then in self.past.ties.values() if {*then.names} == names.keys())
        pairs = ((then, renamed(then, names)) for then in same)
        return next((pair for pair in pairs if pair[1].attribute == tie.attribute), None)

    def is_redefined(self, tie: Tie) -> bool:
        """Whether rows that had one digest may now have two, or the reverse, by the spec's will."""
        if not (pair := self.predecessor(tie)):
            return True
        old, then = pair
        lineage, version = self.published.lineage, self.past.version
        # A digest takes the columns in the order of their names.
        is_reordered = old.names != [lineage.name_in(version, name) for name in tie.names]
        has_other_texts = lineage.stale_texts != self.past.lineage.stale_texts
        return (
            is_reordered or is_renormalized(then, tie) or (tie.attribute == KEY and has_other_texts)
        )

    def rows(self, tie: Tie, dated: Collection[str] = ()) -> PublishedRows:
        """`dated` names the columns to read as times, whatever their spelling was."""
        if dated or self.is_redefined(tie):
            return self._of_every_version(tie, dated)
        old, then = self.predecessor(tie) or (tie, tie)
        ledger = self.past.ledgers[old.attribute]
        archive = Archive(self.past.numbers, self.published)
        found = archive.recover(then, ledger, np.ones(len(ledger), bool))
        return PublishedRows(
            [_Part(own, {}, at) for own, at in zip(found.inputs, found.entries, strict=True)],
            {side: ledger.versions(side) for side in SPLITS},
            Ledger(ledger.entries.filter(found.missing)),
            found.damage,
        )

    def _of_every_version(self, tie: Tie, dated: Collection[str]) -> PublishedRows:
        """A version that cannot be read is done without, if its rows are in others."""
        read, faults = dict[int, list[Input]](), dict[int, DamagedReleaseError]()
        for number in self.past.numbers:
            try:
                read[number] = self._read(number, tie, dated)
            except DamagedReleaseError as error:
                faults[number] = error
        # No version that is left has the column, so those before them had none either.
        if not any(read.values()) and self.past.version in read:
            return PublishedRows([], {})
        old = pair[0] if (pair := self.predecessor(tie)) else self.past.ties[KEY]
        ledger, inherited = self.past.ledgers[old.attribute], {}
        missing = np.zeros(len(ledger) + 1, bool)  # the last is for the rows with no entry
        for side in SPLITS if faults else ():
            versions = ledger.versions(side)
            inherited[side] = np.where(np.isin(versions, [*faults]), versions, np.int32(0))
            missing[:-1] |= inherited[side] > 0
        archive = Archive(self.past.numbers, Published(self.published.versions, self.past.lineage))
        parts, is_needed = [], missing.any()
        for number, splits in read.items():
            places = archive.entries(number, old, ledger) if is_needed else {}
            for entries in places.values():
                missing[entries] = False
            parts += [_Part(f, {_side_of(f): number}, places.get(f.name)) for f in splits]
        lost = (versions[missing[:-1] & (versions > 0)] for versions in inherited.values())
        first = min((int(own.min()) for own in lost if len(own)), default=None)
        return PublishedRows(parts, inherited, damage=faults[first] if first else None)

    def _read(self, number: int, tie: Tie, dated: Collection[str]) -> list[Input]:
        splits = self.published.inputs(number, tie, dated)
        sides = self.published.versions.release_manifest(number).splits.keys() & {*SPLITS}
        if tie.attribute == KEY and len(splits) < len(sides):
            key = ", ".join(source_of(name) for name in tie.names)
            raise LacksColumnError(f"the key is now {key}, and v{number} lacks a column of it")
        return splits

    def ledger(self, tie: Tie, rows: PublishedRows | None = None) -> tuple[Ledger, str | None]:
        """The tie's ledger, and why some digests are still those of its predecessor, if so.

        `rows` saves reading them again.
        """
        ledger, lack = self._renewed(tie, rows)
        for number in self.strays:
            splits = self._read(number, tie, ())
            parts = [_Part(found, {_side_of(found): number}) for found in splits]
            ledger = PublishedRows(parts, {}, ledger).ledger(tie)
        return ledger, lack

    def _renewed(self, tie: Tie, rows: PublishedRows | None) -> tuple[Ledger, str | None]:
        pair, is_redefined = self.predecessor(tie), self.is_redefined(tie)
        is_retyped = bool(pair and any(retypings(pair[1], tie)))
        if pair and not is_redefined:
            ledger = self.past.ledgers[pair[0].attribute]
            if not len(ledger) or not (is_retyped or is_upgraded(pair[1], tie)):
                return ledger, None
        rows = rows or self.rows(tie)
        # An upgrade is not the user's doing, and the old digests keep all that was promised.
        if rows.damage and (is_redefined or is_retyped):
            raise rows.damage
        lack = (
            f"{rows.damage}; so {len(rows.unread)} value(s) of {', '.join(tie.names)} are known "
            "only under the rules of their time"
        )
        return rows.ledger(tie), lack if rows.damage else None


def _side_of(found: Input) -> str:
    return found.name.partition(" of ")[0]


def with_former_digests(ledger: Ledger, former: Tie, splits: Sequence[Rows]) -> Ledger:
    """Give these rows' digests the past of the digests that they had under the former rules."""
    # A text that spells a number has that number's digest, and a column may have gained a word.
    rules = (
        replace(rule, kind="text")
        if rule.kind == "number" and all(is_text(rows.cells[rule.name].type) for rows in splits)
        else rule
        for rule in former.rules
    )
    former = replace(former, rules=tuple(rules))
    found = ledger.find([digest_column(rows.cells, former)[0] for rows in splits])
    digests, entries = [ledger.entries["digest"]], [np.arange(len(ledger), dtype=np.int32)]
    for rows, column in zip(splits, found, strict=True):
        own = column.gather(np.asarray, np.int32)
        digests.append(rows.attributes[digest_of(former.attribute)].filter(own >= 0))
        entries.append(own[own >= 0])
    return ledger.rekeyed(digests, np.concatenate(entries))
