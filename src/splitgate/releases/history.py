"""A release's history/ folder: write it, read it, and carry it over to the next release."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from splitgate.checks.ledger import Ledger, Ledgers, extended
from splitgate.engine.frame import Frame
from splitgate.inputs.cells import as_text, is_text
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import Tie, digest_column, ties_of, with_digests
from splitgate.keys.rows import KEY, SPLITS, Rows, digest_of
from splitgate.releases.archive import Archive, Recovered, joint_comparison
from splitgate.releases.lineage import Lineage, is_upgraded, redefinitions, retypings, spellings_of
from splitgate.releases.manifest import (
    DamagedReleaseError,
    Manifest,
    ReleaseManifest,
    StoredFile,
)
from splitgate.releases.parts import read_published, write_parts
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
    ledgers = {}
    for attribute, place in lineage.history.items():
        found = read_published(folder, manifest, place, streamed=False)
        ledgers[attribute] = Ledger(found.table) if len(found.table) else Ledger()
    return ledgers


def digested_splits(folder: Path, manifest: Manifest) -> tuple[list[Rows], bool]:
    """The published rows with only their digests, and if a key has an unassigned code point."""
    comparison = manifest.comparison.restored()
    needed, digested = [*comparison.columns, *filter(None, [comparison.id])], []
    for name in (name for name in SPLITS if name in manifest.splits):
        cells = read_published(folder, manifest, name, needed).table
        ids = cells[comparison.id].view(as_text) if comparison.id else cells.any.row_numbers()
        digested.append(with_digests(Rows(name, cells, Frame({"id": ids})), ties_of(comparison)))
    return [rows for rows, _ in digested], any(unassigned for _, unassigned in digested)


def redigested(ledger: Ledger, recovered: Recovered, tie: Tie) -> Ledger:
    """The same history under other rules. Entries whose rows are gone keep their digests."""
    digests = [digest_column(found.table, tie)[0] for found in recovered.inputs]
    kept = ledger.entries["digest"].filter(recovered.missing)
    entries = np.concatenate([np.flatnonzero(recovered.missing), *recovered.entries])
    return ledger.rekeyed([kept, *digests], entries)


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

    def archive(self, versions: Versions) -> Archive:
        first = self.lineage.first_version or self.version
        return Archive(versions, range(first, self.version + 1))

    def recover(self, attribute: str, versions: Versions) -> Recovered:
        """The rows behind every entry of a ledger."""
        ledger = self.ledgers[attribute]
        return self.archive(versions).recover(
            self.ties[attribute], ledger, np.ones(len(ledger), bool)
        )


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
        splits, _ = digested_splits(versions.fetch(name, SPLITS), manifest)
    ties, earlier = ties_of(manifest.comparison.restored()), {}
    if lineage.first_version != version:
        assert manifest.previous
        earlier = continued_ledgers(
            ties, read_history(versions, manifest.previous.version), versions
        )[0]
    note = f"the history of {name} is damaged, so it was worked out again from the splits"
    return History(version, manifest, lineage, extended(earlier, ties, splits, version), (note,))


def _begin_at_format_1(versions: Versions, version: int, manifest: ReleaseManifest) -> History:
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
    return History(version, manifest, lineage, extended({}, ties, splits, version), (note,))


def ties_changed(past: History, now: Comparison) -> Iterator[str]:
    # Either way, rows that one policy published apart would be the same example under the other.
    if (then := past.comparison.policy.match) != now.policy.match:
        yield f"policy.match was {then} and is now {now.policy.match}"
    for tie in ties_of(now):
        if tie.attribute != "id" and len(past.ledgers.get(tie.attribute, ())):
            yield from redefinitions(past.ties[tie.attribute], tie)


def continued_ledgers(
    ties: list[Tie], past: History, versions: Versions
) -> tuple[dict[str, Ledger], list[str], list[Tie]]:
    """A ledger for each tie, notes, and the rules of the digests that could not be renewed."""
    earlier, ledgers, notes, former = past.ties, {}, [], []
    for tie in ties:
        if (then := earlier.get(tie.attribute)) and (
            tie.attribute == KEY or then.names == tie.names
        ):
            ledgers[tie.attribute] = ledger = past.ledgers[tie.attribute]
            retyped = len(ledger) and any(retypings(then, tie))
            if not retyped and not (len(ledger) and is_upgraded(then, tie)):
                continue
            recovered = past.recover(tie.attribute, versions)
            if retyped:
                recovered.require_all()
            ledgers[tie.attribute] = redigested(ledger, recovered, tie)
            if recovered.damage:
                former.append(then)
                notes.append(
                    f"{recovered.damage}; so {recovered.missing.sum()} value(s) of "
                    f"{', '.join(tie.names)} are known only under the rules of their time"
                )
        elif tie.attribute == "id":
            ledgers[tie.attribute] = Ledger()
        else:
            ledgers[tie.attribute] = _backfilled(tie, past, versions)
            start = f"v{past.version}" if len(ledgers[tie.attribute]) else "this release"
            notes.append(f"the group column '{tie.column}' is new; its history starts with {start}")
    notes += [
        f"'{tie.column}' is no longer a group column, so its values may now change sides"
        for attribute, tie in earlier.items()
        if attribute != "id" and attribute not in ledgers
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
        digests.append(rows.attributes[digest_of(former.attribute)].filter(own >= 0))
        entries.append(own[own >= 0])
    return ledger.rekeyed(digests, np.concatenate(entries))


def _backfilled(tie: Tie, past: History, versions: Versions) -> Ledger:
    """A new group column's ledger, from the latest release if its rows have the column."""
    folder = versions.fetch(f"v{past.version}", SPLITS)
    names = (name for name in SPLITS if name in past.manifest.splits)
    splits = [read_published(folder, past.manifest, name, tie.names) for name in names]
    splits = [found for found in splits if tie.names[0] in found.table.columns]
    if not splits:
        return Ledger()
    # An identifier has one digest whatever its type, and so has a value of the same type.
    then = replace(tie, rules=joint_comparison(tie, splits, past.comparison.policy).groups)
    if then.rules[0].kind == tie.rules[0].kind == "identifier":
        then = tie
    if any(retypings(then, tie)):
        return Ledger()
    digests = {found.name: digest_column(found.table, then)[0] for found in splits}
    return Ledger().extended(digests, past.version)
