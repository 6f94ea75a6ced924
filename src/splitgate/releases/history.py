"""A release's history/ folder: write it, read it, and check it against the splits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from splitgate.engine.frame import Frame
from splitgate.inputs.cells import as_text
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import ties_of, with_digests
from splitgate.keys.rows import KEY, SPLITS, Rows
from splitgate.releases.damage import find_damage
from splitgate.releases.ledger import Ledger, Ledgers, looked_up
from splitgate.releases.lineage import Lineage
from splitgate.releases.manifest import Manifest, ReleaseManifest, StoredFile, read_manifest
from splitgate.releases.moves import find_moves, unrecorded
from splitgate.releases.parts import write_parts
from splitgate.releases.published import read_published
from splitgate.releases.versions import DamagedReleaseError

HISTORY_FOLDER = "history"


def write_ledgers(folder: Path, ledgers: Ledgers) -> tuple[dict[str, str], list[StoredFile]]:
    """Returns each ledger's folder, and the records of the files."""
    places, files = {}, []
    for number, (fact, ledger) in enumerate(ledgers.items()):
        # A column's name need not be fit for a folder.
        places[fact] = f"{HISTORY_FOLDER}/{fact if fact in (KEY, 'id') else f'group-{number}'}"
        files += write_parts(folder, places[fact], ledger.entries, use_dictionary=list(SPLITS))
    return places, files


def read_ledgers(folder: Path, manifest: Manifest, lineage: Lineage) -> dict[str, Ledger]:
    ledgers = {}
    for fact, place in lineage.history.items():
        found = read_published(folder, manifest, place, streamed=False)
        ledgers[fact] = Ledger(found.table) if len(found.table) else Ledger()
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


def release_problems(folder: Path, notes: list[str] | None = None) -> list[str]:
    """Any damage to the files; or if there is none, where the history and the splits disagree.

    What cannot be checked is added to `notes`.
    """
    notes = [] if notes is None else notes
    try:
        return find_damage(folder) or _history_problems(folder, read_manifest(folder), notes)
    except DamagedReleaseError as error:
        return [str(error)]


def _history_problems(folder: Path, manifest: Manifest, notes: list[str]) -> list[str]:
    if not isinstance(manifest, ReleaseManifest) or not manifest.lineage:
        return []
    lineage = manifest.lineage.restored()
    splits, unassigned = digested_splits(folder, manifest)
    if change := lineage.seen_here(unassigned=unassigned).unicode_change:
        notes.append(f"the history is unchecked, because {change}")
        return []
    comparison, ledgers = manifest.comparison.restored(), read_ledgers(folder, manifest, lineage)
    ledgers = {tie.fact: ledgers.get(tie.fact, Ledger()) for tie in ties_of(comparison)}
    splits = looked_up(splits, ledgers)
    earlier = {fact: ledger.before(manifest.version) for fact, ledger in ledgers.items()}
    continues = lineage.first_version != manifest.version
    return [*_gaps(splits, ledgers), *_moves(splits, earlier if continues else {}, comparison)]


def _gaps(splits: Sequence[Rows], ledgers: Ledgers) -> Iterator[str]:
    for fact, ledger in ledgers.items():
        for rows in splits:
            if count := unrecorded(rows, ledger, fact):
                yield f"{HISTORY_FOLDER}: it lacks {count} row(s) of {rows.name} ({fact})"


def _moves(splits: Sequence[Rows], ledgers: Ledgers, comparison: Comparison) -> Iterator[str]:
    for finding in find_moves(splits, ledgers, comparison, divided=True).blocking:
        if (check := finding.check).rows:
            yield f"{check.pair[1]}: {check.rows} row(s) overlap {check.pair[0]} ({check.kind})"
