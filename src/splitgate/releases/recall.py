"""Recall a lineage from its latest release, and refuse to continue one that no longer applies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Indices, Mask, look_up
from splitgate.engine.frame import Column, Frame
from splitgate.errors import InputError
from splitgate.inputs.cells import as_text, is_text, plain
from splitgate.inputs.columns import Columns
from splitgate.inputs.input import DateOrder, Input
from splitgate.keys.comparison import Comparison, settle_comparison
from splitgate.keys.digests import Tie, digest_column, ties_of
from splitgate.keys.rows import KEY, SPLITS, Rows, digest_of
from splitgate.keys.rules import REVISION, ColumnRule, settle_group
from splitgate.policy import Policy
from splitgate.releases.history import HISTORY_FOLDER, digested_splits, read_ledgers
from splitgate.releases.ledger import Ledger, extended
from splitgate.releases.lineage import Lineage, is_upgraded, redefinitions, retypings, spellings_of
from splitgate.releases.manifest import ReleaseManifest
from splitgate.releases.published import read_published
from splitgate.releases.versions import DamagedReleaseError, Versions


@dataclass(frozen=True)
class Recovered:
    inputs: list[Input]
    entries: list[Indices]  # for each of those, its rows' places in the ledger
    missing: Mask  # the entries that no split could supply
    damage: DamagedReleaseError | None  # why not

    def require_all(self) -> None:
        if self.damage:
            raise self.damage


@dataclass(frozen=True)
class Archive:
    """The rows behind a ledger's digests, read back from the lineage's published splits.

    A digest can tell only whether a value is the same, and only under the rules that made it. For
    any other question the rows themselves are needed, and history holds no text.
    """

    versions: Versions
    numbers: range  # of the lineage's releases

    def recover(self, tie: Tie, ledger: Ledger, wanted: Mask) -> Recovered:
        """Read each wanted entry from the first release that still has it, and no other release."""
        missing, since = wanted.copy(), ledger.first_versions()
        inputs, places, damage = [], [], dict[int, DamagedReleaseError]()
        for number in self.numbers:
            if not (missing & (since <= number)).any():
                continue
            try:
                splits, own_tie = self._read(number, tie)
            except DamagedReleaseError as error:
                damage[number] = error
                continue
            # Its digests are those of its own rules, unless they were worked out again since.
            for rules in dict.fromkeys([tie, own_tie]):
                if not splits or not (missing & (since <= number)).any():
                    break
                sought = np.append(missing, False)  # the last is for the rows with no entry
                for found, entries in _looked_up(splits, rules, ledger):
                    if (own := look_up(sought, entries)).any():
                        inputs.append(replace(found, table=found.table.filter(own)))
                        places.append(entries[own])
                        missing[entries[own]] = False
        if not missing.any():
            return Recovered(inputs, places, missing, None)
        first = int(since[missing].min())
        lacking = f"{self.versions.place(f'v{first}')}: is damaged: it lacks rows of its history"
        return Recovered(inputs, places, missing, damage.get(first, DamagedReleaseError(lacking)))

    def _read(self, number: int, tie: Tie) -> tuple[list[Input], Tie]:
        """The splits that have the tie's columns, and the tie as that release had it."""
        manifest = self.versions.release_manifest(number)
        folder, ties = (
            self.versions.fetch(f"v{number}", SPLITS),
            ties_of(manifest.comparison.restored()),
        )
        own = next((t for t in ties if (t.fact, t.names) == (tie.fact, tie.names)), tie)
        order, splits = manifest.date_order, []
        for name in (name for name in SPLITS if name in manifest.splits):
            cells = read_published(folder, manifest, name, tie.names).table
            if not {*tie.names} <= {*cells.columns}:
                continue
            if tie.fact == "id":
                cells = Frame({column: cells[column].view(as_text) for column in tie.names})
            splits.append(
                as_input(f"{name} of v{number}", cells.select(tie.names), own.rules, order)
            )
        return splits, own


def _looked_up(splits: Sequence[Input], tie: Tie, ledger: Ledger) -> list[tuple[Input, Indices]]:
    try:
        found = ledger.find([digest_column(split.table, tie)[0] for split in splits])
    except (pa.ArrowException, ValueError):  # values of another type have other digests
        return []
    return [
        (s, column.gather(np.asarray, np.int32)) for s, column in zip(splits, found, strict=True)
    ]


def as_input(
    name: str, cells: Frame, rules: Sequence[ColumnRule], order: DateOrder | None
) -> Input:
    """Text may stand for numbers or dates, whichever format it came in."""
    texts = frozenset(title for title, column in cells.columns.items() if _holds_text(column))
    order = order or next((rule.date_order for rule in rules if rule.date_order), None)
    return Input(name, name, cells, untyped=texts, date_order=order)


def _holds_text(column: Column) -> bool:
    return is_text(column.view(plain).type)


def settle_together(tie: Tie, inputs: Sequence[Input], policy: Policy) -> Comparison:
    """How the tie's columns compare between this run's rows and those of earlier releases."""
    names = tuple(rule.name for rule in tie.rules)
    if tie.fact != KEY:
        rules = (settle_group(names[0], inputs)[0],)
        return Comparison(
            Policy(group=policy.group, added=policy.added), rules, rules, revision=REVISION
        )
    columns = Columns(names)
    policy = Policy(
        policy.normalize, near=policy.near, contained=policy.contained, added=policy.added
    )
    try:
        return settle_comparison(inputs, columns, policy)[0]
    except InputError:
        if (spelled := _numbers_as_text(inputs, names)) is None:
            raise
        return settle_comparison(spelled, columns, policy)[0]


def _numbers_as_text(inputs: Sequence[Input], names: Sequence[str]) -> list[Input] | None:
    """Numbers are stored as numbers once the last word has left their column."""
    mixed = [n for n in names if {_holds_text(f.table[n]) for f in inputs} == {True, False}]
    numeric = (pa.types.is_integer, pa.types.is_floating, is_text)
    mixed = [n for n in mixed if all(any(t(f.table[n].type) for t in numeric) for f in inputs)]
    spelled = [
        Frame(found.table.columns | {name: found.table[name].view(as_text) for name in mixed})
        for found in inputs
    ]
    return (
        [
            replace(found, table=table, untyped=found.untyped | {*mixed})
            for found, table in zip(inputs, spelled, strict=True)
        ]
        if mixed
        else None
    )


def redigested(ledger: Ledger, recovered: Recovered, tie: Tie) -> Ledger:
    """The same history under other rules. Entries whose rows are gone keep their digests."""
    digests = [digest_column(found.table, tie)[0] for found in recovered.inputs]
    kept = ledger.entries["digest"].filter(recovered.missing)
    entries = np.concatenate([np.flatnonzero(recovered.missing), *recovered.entries])
    return ledger.rekeyed([kept, *digests], entries)


@dataclass(frozen=True)
class Past:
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
        return {tie.fact: tie for tie in ties_of(self.comparison)}

    def archive(self, versions: Versions) -> Archive:
        first = self.lineage.first_version or self.version
        return Archive(versions, range(first, self.version + 1))

    def recover(self, fact: str, versions: Versions) -> Recovered:
        """The rows behind every entry of a ledger."""
        ledger = self.ledgers[fact]
        return self.archive(versions).recover(self.ties[fact], ledger, np.ones(len(ledger), bool))


def recall(versions: Versions, version: int) -> Past:
    """Raises DamagedReleaseError if neither the history nor the splits can be trusted."""
    name = f"v{version}"
    manifest = versions.release_manifest(version)
    if not manifest.lineage:
        return _begin_at_format_1(versions, version, manifest)
    lineage = manifest.lineage.restored()
    try:
        ledgers = read_ledgers(versions.fetch(name, [HISTORY_FOLDER]), manifest, lineage)
        return Past(version, manifest, lineage, ledgers)
    except DamagedReleaseError:
        splits, _ = digested_splits(versions.fetch(name, SPLITS), manifest)
    ties, earlier = ties_of(manifest.comparison.restored()), {}
    if lineage.first_version != version:
        assert manifest.previous
        earlier = ledgers_for(ties, recall(versions, manifest.previous.version), versions)[0]
    note = f"the history of {name} is damaged, so it was worked out again from the splits"
    return Past(version, manifest, lineage, extended(earlier, ties, splits, version), (note,))


def _begin_at_format_1(versions: Versions, version: int, manifest: ReleaseManifest) -> Past:
    """Format 1 split every version anew, so no lineage reaches further back than its last."""
    splits, unassigned = digested_splits(versions.fetch(f"v{version}", SPLITS), manifest)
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
    return Past(version, manifest, lineage, extended({}, ties, splits, version), (note,))


def ties_changed(past: Past, ties: list[Tie]) -> Iterator[str]:
    for tie in ties:
        if tie.fact != "id" and len(past.ledgers.get(tie.fact, ())):
            yield from redefinitions(past.ties[tie.fact], tie)


def ledgers_for(
    ties: list[Tie], past: Past, versions: Versions
) -> tuple[dict[str, Ledger], list[str], list[Tie]]:
    """A ledger for each tie, notes, and the rules of the digests that could not be renewed."""
    earlier, ledgers, notes, former = past.ties, {}, [], []
    for tie in ties:
        if (then := earlier.get(tie.fact)) and (tie.fact == KEY or then.names == tie.names):
            ledgers[tie.fact] = ledger = past.ledgers[tie.fact]
            retyped = len(ledger) and any(retypings(then, tie))
            if not retyped and not (len(ledger) and is_upgraded(then, tie)):
                continue
            recovered = past.recover(tie.fact, versions)
            if retyped:
                recovered.require_all()
            ledgers[tie.fact] = redigested(ledger, recovered, tie)
            if recovered.damage:
                former.append(then)
                notes.append(
                    f"{recovered.damage}; so {recovered.missing.sum()} value(s) of "
                    f"{', '.join(tie.names)} are known only under the rules of their time"
                )
        elif tie.fact == "id":
            ledgers[tie.fact] = Ledger()
        else:
            ledgers[tie.fact] = _backfilled(tie, past, versions)
            start = f"v{past.version}" if len(ledgers[tie.fact]) else "this release"
            notes.append(f"the group column '{tie.column}' is new; its history starts with {start}")
    notes += [
        f"'{tie.column}' is no longer a group column, so its values may now change sides"
        for fact, tie in earlier.items()
        if fact != "id" and fact not in ledgers
    ]
    return ledgers, notes, former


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
        digests.append(rows.facts[digest_of(former.fact)].filter(own >= 0))
        entries.append(own[own >= 0])
    return ledger.rekeyed(digests, np.concatenate(entries))


def _backfilled(tie: Tie, past: Past, versions: Versions) -> Ledger:
    """From the latest release, if its rows have the column."""
    folder = versions.fetch(f"v{past.version}", SPLITS)
    names = (name for name in SPLITS if name in past.manifest.splits)
    splits = [read_published(folder, past.manifest, name, tie.names) for name in names]
    splits = [found for found in splits if tie.names[0] in found.table.columns]
    if not splits:
        return Ledger()
    # An identifier has one digest whatever its type, and so has a value of the same type.
    then = replace(tie, rules=settle_together(tie, splits, past.comparison.policy).groups)
    if then.rules[0].kind == tie.rules[0].kind == "identifier":
        then = tie
    if any(retypings(then, tie)):
        return Ledger()
    digests = {found.name: digest_column(found.table, then)[0] for found in splits}
    return Ledger().extended(digests, past.version)
