"""Recall a lineage from its latest release, and refuse to continue one that no longer applies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from splitgate.keys._comparison import Comparison
from splitgate.keys._digests import Tie, digest_column, ties_of
from splitgate.keys._rows import KEY, SPLITS, Rows, digest_of
from splitgate.lineage._archive import Archive, Recovered, redigested, settle_together
from splitgate.lineage._ledger import Ledger, extended
from splitgate.lineage._record import Lineage, is_upgraded, redefinitions, retypings
from splitgate.lineage._spellings import spellings_of
from splitgate.lineage._stored import HISTORY_FOLDER, digested_splits, lineage_of, read_ledgers
from splitgate.store._manifest import Manifest
from splitgate.store._published import comparison_of, read_published
from splitgate.store._versions import DamagedReleaseError, Versions
from splitgate.tables._cells import is_text


@dataclass(frozen=True)
class Past:
    version: int
    manifest: Manifest
    lineage: Lineage
    ledgers: dict[str, Ledger]
    notes: tuple[str, ...] = ()

    @property
    def comparison(self) -> Comparison:
        return comparison_of(self.manifest)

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
    if not (lineage := lineage_of(manifest)):
        return _begin_at_format_1(versions, version, manifest)
    try:
        ledgers = read_ledgers(versions.fetch(name, [HISTORY_FOLDER]), manifest, lineage)
        return Past(version, manifest, lineage, ledgers)
    except DamagedReleaseError:
        splits, _ = digested_splits(versions.fetch(name, SPLITS), manifest)
    ties, earlier = ties_of(comparison_of(manifest)), {}
    if lineage.first_version != version:
        earlier = ledgers_for(ties, recall(versions, manifest["previous"]["version"]), versions)[0]
    note = f"the history of {name} is damaged, so it was worked out again from the splits"
    return Past(version, manifest, lineage, extended(earlier, ties, splits, version), (note,))


def _begin_at_format_1(versions: Versions, version: int, manifest: Manifest) -> Past:
    """Format 1 split every version anew, so no lineage reaches further back than its last."""
    splits, unassigned = digested_splits(versions.fetch(f"v{version}", SPLITS), manifest)
    comparison, given = comparison_of(manifest), manifest["spec"]["data"]
    pooled = bool(given["pool"]) or comparison.policy.repair == "resplit"
    time = comparison.time
    cuts = {
        rows.name: min(pc.min(time.read(cells)).as_py() for cells in rows.cells[time.name].chunks())
        for rows in splits[1:]
        if time and (pooled or not given[rows.name])
    }
    ties = ties_of(comparison)
    lineage = Lineage(
        version,
        test_is_carved=pooled,
        cuts=cuts,
        spellings=spellings_of(splits, ties),
        origin=manifest["fingerprint"],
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
    names = (name for name in SPLITS if name in past.manifest["splits"])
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
