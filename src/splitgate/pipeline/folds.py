"""Give train its folds, and find the ones that the lineage's earlier versions gave its rows.

The published `fold` columns are the only record, so it follows renames and erasures by itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from splitgate.checks.history import binding_ties
from splitgate.checks.ledger import Ledger, entry_of
from splitgate.engine.arrays import look_up
from splitgate.errors import BlockedError, InputError
from splitgate.keys.digests import Tie, ties_of
from splitgate.keys.rows import FOLD, KEY, Indices, Rows
from splitgate.pipeline.carving import set_aside
from splitgate.pipeline.state import Run
from splitgate.releases.archive import Archive
from splitgate.releases.counts import HoldoutCounts
from splitgate.releases.manifest import DamagedReleaseError
from splitgate.releases.parts import read_published
from splitgate.releases.published import Published
from splitgate.splitting.folds import (
    FREE,
    SEVERAL,
    Claims,
    assign_folds,
    keep_folds,
    one_fold_of,
    with_folds,
)
from splitgate.splitting.groups import group_rows

_BRIDGE = "bridge: it would tie two folds together"


def fold_train(run: Run) -> Run:
    if not (count := run.spec.split.folds) or run.problems:
        return run
    train, kept = run.load("train"), None
    groups, (numbers, notes) = group_rows(train, run.comparison), _versions_with_these_folds(run)
    if numbers:
        kept = keep_folds(groups, run.comparison, _claims(run, train, numbers))
        run = run.counted("holdout", HoldoutCounts(folds_since=numbers[0]))
        if (bridges := kept == SEVERAL).any():
            train, aside = train.set_aside(bridges, _BRIDGE)
            groups, kept = group_rows(train, run.comparison), kept[~bridges]
            notes.append(f"{len(aside)} row(s) were set aside ({_BRIDGE})")
            run = set_aside(run, [aside], "holdout").keep(train)
    try:
        folds, remarks = assign_folds(groups, run.task, count, run.spec.split.seed, kept)
    except BlockedError as error:
        return run.blocked_by([str(error)])
    counts = HoldoutCounts(fold_rows=np.bincount(folds).tolist())
    return run.keep(with_folds(train, folds)).counted("holdout", counts, [*notes, *remarks])


def _versions_with_these_folds(run: Run) -> tuple[range, list[str]]:
    """None if the folds are to be drawn, and then a note if that may move a row."""
    if not run.ledgers or not run.previous:
        return range(0), []
    old = run.versions.release_manifest(run.previous.version)
    before, again = old.spec["split"].get("folds"), "so they were drawn again"
    if not before:
        return range(0), []
    if before != run.spec.split.folds:
        return range(0), [f"v{old.version} had {before} folds, {again}"]
    tying = {rule.name for rule in old.comparison.groups}
    names = (rule.name for rule in run.comparison.groups)
    if added := [name for name in names if run.lineage.name_in(old.version, name) not in tying]:
        return range(0), [f"the folds of v{old.version} were not grouped by '{added[0]}', {again}"]
    return range(old.stages["holdout"].get("folds_since", old.version), old.version + 1), []


@dataclass
class _Search:
    """For one tie, what has been found of the fold of each entry in its ledger."""

    tie: Tie
    ledger: Ledger
    entries: Indices  # of today's rows, or -1
    folds: Indices  # the last is for the rows with no entry
    versions: Indices  # that had each in train last

    @classmethod
    def of(cls, tie: Tie, ledger: Ledger, train: Rows) -> _Search:
        entries = train.attributes[entry_of(tie.attribute)].gather(np.asarray, np.int32)
        size = len(ledger) + 1
        return cls(tie, ledger, entries, np.full(size, FREE, np.int8), np.zeros(size, np.int32))

    def pending(self) -> Indices:
        """For each row that train has had and whose fold is unknown, the first such version."""
        first = look_up(np.append(self.ledger.versions("train"), 0), self.entries)
        return np.asarray(first[(first > 0) & (look_up(self.folds, self.entries) == FREE)])

    def read(self, archive: Archive, number: int, folds: Indices) -> None:
        entries = archive.entries(number, self.tie, self.ledger).get(f"train of v{number}")
        if entries is not None:
            found = one_fold_of(entries, len(self.folds), folds)
            new = (self.folds == FREE) & (found != FREE)
            self.folds[new], self.versions[new] = found[new], number

    def claimed(self) -> Indices:
        """A value that was in several folds, as a waived one may be, claims none."""
        return look_up(self.folds, self.entries).clip(FREE)


def _claims(run: Run, train: Rows, numbers: range) -> Claims:
    ledgers, binding = run.load_ledgers(), {t.attribute for t in binding_ties(run.comparison)}
    searches = {
        tie.attribute: _Search.of(tie, ledgers[tie.attribute], train)
        for tie in ties_of(run.comparison)
    }
    _read_back(run, [*searches.values()], numbers)
    folds, hints = np.full((2, len(train)), FREE, np.int8)
    for attribute, search in searches.items():
        own = search.claimed()
        if attribute in binding:
            folds[(folds >= 0) & (own >= 0) & (own != folds)] = SEVERAL
            folds = np.where(folds == FREE, own, folds)
        else:  # an id that does not bind still keeps an edited row where it was
            hints = own
    return Claims(folds, look_up(searches[KEY].versions, searches[KEY].entries), hints)


def _read_back(run: Run, searches: Sequence[_Search], numbers: range) -> None:
    """From the latest version, and further back only for rows that left and have come back."""
    archive = Archive(numbers, Published(run.versions, run.lineage))
    damage: dict[int, DamagedReleaseError] = {}
    for number in reversed(numbers):
        if not (wanted := [search for search in searches if (search.pending() <= number).any()]):
            break
        try:
            manifest = run.versions.release_manifest(number)
            folder = run.versions.fetch(f"v{number}", ["train"])
            column = read_published(folder, manifest, "train", [FOLD]).table[FOLD]
            for search in wanted:
                search.read(archive, number, column.gather(np.asarray, np.int8))
        except DamagedReleaseError as error:
            damage[number] = error
    for number, cause in damage.items():
        if any((search.pending() <= number).any() for search in searches):
            raise InputError(
                f"{cause}; the folds that rows have been in are unknown without it, so restore "
                "it, or draw the folds again by changing `split.folds` or with --new-lineage"
            )
