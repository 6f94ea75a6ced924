"""Verify a release: rehash its files, audit its splits and its history, and follow its chain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from splitgate.checks.history import find_moves, unrecorded
from splitgate.checks.ledger import Ledger, looked_up
from splitgate.checks.overlap import find_overlap, is_blocking
from splitgate.checks.protocol import Outside
from splitgate.checks.registry import blocking_part, checkers, columns_read
from splitgate.engine.frame import Frame
from splitgate.engine.runtime import temporary_scratch
from splitgate.errors import InputError
from splitgate.inputs.derived import source_of
from splitgate.inputs.files import FoundFile, sha256_of
from splitgate.inputs.input import Input, ReadOptions
from splitgate.inputs.read import read_files
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import digested, ties_of
from splitgate.keys.rows import FOLD, SPLITS, Rows
from splitgate.releases.erasures import erasure_problems
from splitgate.releases.history import HISTORY_FOLDER, published_rows, read_ledger
from splitgate.releases.manifest import (
    CANONICAL,
    CHANGED,
    MALFORMED,
    MANIFEST,
    BlockedManifest,
    DamagedManifestError,
    DamagedReleaseError,
    Manifest,
    PreviousRelease,
    ReleaseManifest,
    is_intact,
    read_document,
    read_manifest,
    upgraded,
)
from splitgate.releases.parts import has_folds, listed_files, present_files, with_derived_columns
from splitgate.releases.store import Versions, number_of
from splitgate.splitting.folds import count_torn_groups


def release_problems(folder: Path, notes: list[str] | None = None) -> list[str]:
    """Any damage to the files; or if there is none, where the history and the splits disagree.

    What cannot be checked is added to `notes`.
    """
    notes = [] if notes is None else notes
    try:
        with temporary_scratch():
            if damage := find_damage(folder):
                return damage
        manifest = read_manifest(folder)
        if function := manifest.comparison.key_function:
            notes.append(
                f"the key function {function.name} was not run: the splits were audited by the "
                f"texts in {CANONICAL}/, and it is unchecked that it gives those for their cells"
            )
        return _history_problems(folder, manifest, notes)
    except DamagedReleaseError as error:
        return [str(error)]


def find_damage(folder: Path) -> list[str]:
    try:
        document = read_document(folder)
    except DamagedManifestError as error:
        return [str(error)]
    if document.get("kind") == BlockedManifest.kind:
        raise InputError(f"{folder}: holds the evidence of a blocked run, not a release")
    problems = [] if is_intact(document) else [CHANGED]
    try:
        manifest = upgraded(document)
        comparison = _blocking_part(manifest.comparison.restored())
    except (DamagedManifestError, ValueError):
        return [*problems, MALFORMED]
    tables, hashes, unreadable = {}, dict[str, str](), []
    for name, split in manifest.splits.items():
        try:
            found = _read_split(folder, name, manifest, comparison)
        except DamagedReleaseError as error:
            unreadable.append(str(error))
            continue
        except (pa.ArrowException, OSError, ValueError):
            unreadable.append(f"{name}: it cannot be read as Parquet")
            continue
        except (LookupError, TypeError, AttributeError):
            return [*problems, MALFORMED]
        tables[name], rows = found.table, len(found.table)
        hashes |= {file.path: file.sha256 for file in found.files}
        if rows != split.rows:
            unreadable.append(f"{name}: has {rows} rows; the manifest says {split.rows}")
    problems += [*changed_files(folder, manifest, hashes), *unreadable]
    stored = sum(split.rows for split in manifest.splits.values())
    erased = manifest.erased_rows if isinstance(manifest, ReleaseManifest) else 0
    if stored + erased != manifest.rows_in:
        counts = f"{stored} are stored" + f" and {erased} erased" * bool(erased)
        problems.append(f"{MANIFEST}: {manifest.rows_in} rows came in, {counts}")
    has_test = not isinstance(manifest, ReleaseManifest) or manifest.has_test
    needed = ["train", "test"] if has_test else ["train"]
    if isinstance(manifest, ReleaseManifest):  # an erasure may have taken a whole split
        needed = [n for n in needed if n in manifest.splits or n not in manifest.lost_rows]
    return [*problems, *_leaks(tables, comparison, needed, has_folds(manifest))]


def changed_files(folder: Path, manifest: Manifest, hashes: dict[str, str]) -> Iterator[str]:
    listed = {name: file.sha256 for name, file in listed_files(manifest).items()}
    present = present_files(folder)
    for name, expected in listed.items():
        if name not in present or not (folder / name).is_file():
            yield f"{name}: the file is missing"
        elif (hashes.get(name) or sha256_of(folder / name)) != expected:
            yield f"{name}: its SHA-256 differs from the manifest's"
    for name in sorted(present - listed.keys() - {MANIFEST}):
        yield f"{name}: the manifest does not list this file"


def _blocking_part(comparison: Comparison) -> Comparison:
    """The comparison without the columns and tokens that only a report would need."""
    comparison = replace(comparison, policy=blocking_part(comparison.policy), label=None)
    read = {checker.column for checker in filter(is_blocking, checkers(comparison))}
    return comparison if comparison.id in read else replace(comparison, id=None)


def _read_split(folder: Path, name: str, manifest: Manifest, comparison: Comparison) -> Input:
    """Read every part that a user would, whether the manifest lists it or not."""
    paths = sorted((folder / name).absolute().glob("*.parquet"))
    if not paths:
        raise ValueError("no parts")
    parts = [FoundFile(path, f"{name}/{path.name}") for path in paths]
    needed = [*columns_read(comparison), *[FOLD] * (name == "train" and has_folds(manifest))]
    found = read_files(name, name, parts, ReadOptions(), [*map(source_of, needed)], streamed=True)
    return found if name not in SPLITS else with_derived_columns(found, folder, manifest, needed)


def _leaks(
    tables: dict[str, Frame], comparison: Comparison, needed: Sequence[str], folded: bool
) -> Iterator[str]:
    splits = []
    for name in SPLITS:
        if not len(tables.get(name, ())):
            if name in needed:
                yield f"{name}: its overlap with the other splits is unchecked"
            continue
        try:
            rows = comparison.index(name, tables[name])
            rows.require_keys()
            splits.append(rows)
            if name == "train" and folded:
                folds = tables[name][FOLD].gather(np.asarray, np.int8)
                if torn := count_torn_groups(rows, folds, comparison):
                    yield f"train: {torn} group(s) are in more than one fold"
        except (pa.ArrowException, LookupError, ValueError, TypeError):
            yield f"{name}: its key or group columns are blank or unreadable, so it was not audited"
    if len(splits) > 1:
        for check in find_overlap(splits, comparison, is_blocking, inputs=False).checks:
            if check.rows:
                yield f"{check.pair[1]}: {check.rows} row(s) overlap {check.pair[0]} ({check.kind})"


def link_to_latest(versions: Versions) -> PreviousRelease | None:
    latest = versions.latest()
    return PreviousRelease(latest, versions.manifest_hash(latest)) if latest else None


def is_in_its_store(versions: Versions, folder: str, manifest: ReleaseManifest) -> bool:
    """Whether it has neighbours to be checked against, as a release copied by itself has not."""
    others = set(versions.numbers()) - {number_of(folder)}
    return bool(number_of(folder)) and (versions.name == manifest.name or bool(others))


def chain_problems(versions: Versions, folder: str, manifest: ReleaseManifest) -> Iterator[str]:
    """Back to the first release, and forward to the next one, which vouches for this one."""
    version = manifest.version
    if folder != f"v{version}":
        yield f"{MANIFEST}: it is that of v{version}, in the folder {folder}"
        return
    yield from erasure_problems(versions, manifest)
    later = (n for n in versions.numbers() if n > version and versions.is_written(f"v{n}"))
    if (following := next(later, None)) is not None:
        with suppress(DamagedReleaseError):  # which is that release's problem
            yield from _link_problems(versions, versions.release_manifest(following), version)
    while True:
        if problems := list(link_problems(versions, manifest)):
            yield from problems
            return
        if not (previous := manifest.previous):
            return
        try:
            manifest = versions.release_manifest(previous.version)
        except DamagedReleaseError:
            yield f"v{previous.version}/{MANIFEST}: it is damaged, so the chain ends there"
            return


def link_problems(versions: Versions, manifest: ReleaseManifest) -> Iterator[str]:
    """Check the link to the release before, and to any that this one has passed over."""
    linked = manifest.previous.version if manifest.previous else 0
    for number in range(max(linked, 1), manifest.version):
        if number == linked or versions.is_written(f"v{number}"):
            yield from _link_problems(versions, manifest, number)


def _link_problems(versions: Versions, manifest: ReleaseManifest, earlier: int) -> Iterator[str]:
    link, found = manifest.previous or PreviousRelease(0, None), versions.manifest_hash(earlier)
    place, later = f"v{earlier}/{MANIFEST}", f"v{manifest.version}"
    if found is None:
        yield f"{place}: the file is missing, and {later} follows it"
    elif link.version == earlier and link.manifest_sha256 != found:
        yield f"{place}: its SHA-256 differs from the one that {later} recorded"
    elif link.version < earlier and not (manifest.lineage and manifest.lineage.new_lineage):
        yield f"{place}: {later} was published without it"


def _history_problems(folder: Path, manifest: Manifest, notes: list[str]) -> list[str]:
    if not isinstance(manifest, ReleaseManifest) or not manifest.lineage:
        return []
    lineage, comparison = manifest.lineage.restored(), manifest.comparison.restored()
    continues = lineage.first_version != manifest.version
    gaps, moves = list[str](), list[str]()
    with temporary_scratch():
        stored = published_rows(folder, manifest)
        for tie in ties_of(comparison) if stored else ():
            with temporary_scratch():  # so it holds the digests of one tie at a time
                splits, unassigned = digested(stored, [tie])
                if change := lineage.seen_here(unassigned=unassigned).unicode_change:
                    notes.append(f"the history is unchecked, because {change}")
                    return []
                name, place = tie.attribute, lineage.history.get(tie.attribute)
                ledger = read_ledger(folder, manifest, place) if place else Ledger()
                splits = looked_up(splits, {name: ledger})
                gaps += _gaps(splits, ledger, name)
                earlier = {name: ledger.before(manifest.version)} if continues else {}
                outside = Outside(earlier, rows_age=bool(manifest.windows))
                moves += _moves(splits, outside, comparison)
    return [*gaps, *moves]


def _gaps(splits: Sequence[Rows], ledger: Ledger, attribute: str) -> Iterator[str]:
    for rows in splits:
        if count := unrecorded(rows, ledger, attribute):
            yield f"{HISTORY_FOLDER}: it lacks {count} row(s) of {rows.name} ({attribute})"


def _moves(splits: Sequence[Rows], outside: Outside, comparison: Comparison) -> Iterator[str]:
    for finding in find_moves(splits, comparison, outside).blocking:
        if (check := finding.check).rows:
            yield f"{check.pair[1]}: {check.rows} row(s) overlap {check.pair[0]} ({check.kind})"
