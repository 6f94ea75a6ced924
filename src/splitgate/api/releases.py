"""`verify`, `load`, `log` and `diff`: the functions that read what a store holds."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, reading
from splitgate.inputs.remote import is_remote
from splitgate.keys.rows import QUARANTINE, SPLITS
from splitgate.pipeline.spec_object import GivenSpec, keys_and_folder
from splitgate.releases.diff import (
    ColumnChange,
    Release,
    ReleaseScore,
    RowChanges,
    ShareShift,
    column_changes,
    compare_splits,
    edited_benchmarks,
    score_on_test,
    share_shifts,
    why_not_comparable,
)
from splitgate.releases.erasures import erasure_numbers, read_erasure, record_name, unfinished
from splitgate.releases.manifest import (
    MANIFEST,
    BlockedManifest,
    DamagedReleaseError,
    Manifest,
    ReleaseManifest,
)
from splitgate.releases.parts import damaged, parts_of
from splitgate.releases.store import BLOCKED, Versions, open_release, open_versions
from splitgate.releases.verify import chain_problems, is_in_its_store, release_problems
from splitgate.results import Result
from splitgate.spec import Spec, SpecChange, load_spec, spec_changes


@dataclass(frozen=True)
class VerifyResult(Result):
    """What `verify` found: `ok` if there are no `problems`. `notes` say what it left unchecked."""

    ok: bool
    problems: tuple[str, ...]
    notes: tuple[str, ...] = ()


def verify(
    release: str | os.PathLike[str],
    *,
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> VerifyResult:
    """Check that a release is what was published, and that its splits share nothing.

    It hashes every file again, repeats the blocking checks, and follows the chain of manifests.

    Parameters
    ----------
    release
        The folder or URL of a release, or a folder that `split` wrote.
    memory_limit, dask, scratch
        The most memory to use, such as "2GB"; the address of a Dask scheduler, or "local"; and the
        folder that rows spill to.

    Returns
    -------
    VerifyResult
        Damage is listed in its `problems`, and is no exception.

    Examples
    --------
    >>> splitgate.verify("releases/tickets/v1").ok
    True
    """
    with start_engine(EngineSettings.of(memory_limit, dask, scratch)):
        versions, name = open_release(release)
        try:
            manifest = versions.manifest(name)
        except DamagedReleaseError:
            manifest = None
        if isinstance(manifest, BlockedManifest):
            raise InputError(f"{release}: holds the evidence of a blocked run, not a release")
        notes: list[str] = []
        with reading(release):
            problems = release_problems(versions.fetch(name), notes)
        if isinstance(manifest, ReleaseManifest):
            if names := ", ".join(manifest.spec.get("benchmarks", ())):
                notes.append(
                    f"the benchmarks were not searched for again, since a release does not hold "
                    f"them ({names}); `splitgate scan` does that"
                )
            if is_in_its_store(versions, name, manifest):
                problems += chain_problems(versions, name, manifest)
            elif manifest.previous:
                notes.append(f"{name} is not in its store, so the chain of manifests is unchecked")
    return VerifyResult(not problems, tuple(problems), tuple(notes))


def load(
    store: GivenSpec,
    name: str | None = None,
    version: int | str = "latest",
    split: str = "train",
) -> pa.Table:
    """Read one split of a release, checking the hash of each file.

    Parameters
    ----------
    store
        With a `name`, the folder or URL that the spec's `store` names. Without one: a spec, a
        dataset's folder, a release's folder, or a folder that `split` wrote.
    name
        The dataset's name.
    version
        Such as 2, "v2" or "latest".
    split
        "train", "holdout", "test" or "quarantine".

    Returns
    -------
    pyarrow.Table
        The whole split, in memory.

    Raises
    ------
    BlockedError
        If the manifest or a file of the split has changed.

    Examples
    --------
    >>> train = splitgate.load("releases", "tickets", version=1).to_pandas()
    >>> test = splitgate.load("releases/tickets/v1", split="test")
    """
    with start_engine(EngineSettings()):
        versions, release, manifest = _find(store, name, version)
        erasures = len(erasure_numbers(versions))
        if isinstance(manifest, ReleaseManifest) and len(manifest.erasures) < erasures:
            raise damaged(manifest, unfinished(len(manifest.erasures) + 1, manifest))
        if split not in manifest.splits:
            known = ", ".join(manifest.splits)
            raise InputError(f"{versions.place(release)}: has no split '{split}', only {known}")
        folder, parts = versions.fetch(release, [split]), []
        for path, expected in parts_of(folder, manifest, split).items():
            with reading(versions.place(release, path)):
                data = (folder / path).read_bytes()
            # The bytes that are hashed are the ones that are parsed.
            if hashlib.sha256(data).hexdigest() != expected:
                raise damaged(manifest, f"{path}: its SHA-256 differs from the manifest's")
            parts.append(pq.ParquetFile(pa.BufferReader(data)).read())
    return pa.concat_tables(parts)


def _find(
    source: GivenSpec, name: str | None, version: int | str
) -> tuple[Versions, str, Manifest]:
    """The store that holds what `load` was asked for, its folder there, and its manifest."""
    place = source if isinstance(source, str | os.PathLike) else None
    if place is not None and name is None and {MANIFEST, *SPLITS} & {*open_versions(place).names()}:
        versions, folder = open_release(place)
        if isinstance(manifest := versions.manifest(folder), BlockedManifest):
            raise InputError(f"{versions.place(folder)}: holds the evidence of a blocked run")
        own = manifest.version if isinstance(manifest, ReleaseManifest) else None
        if version != "latest" and str(version).removeprefix("v") != str(own):
            raise InputError(
                f"{versions.place(folder)}: is not version {version}; give the dataset's folder"
            )
        return versions, folder, manifest
    if name is None:
        versions, *others = datasets_at(source)
    elif place is None:
        raise InputError("name: a spec names its dataset; give `version` and `split` by name")
    else:
        versions, others = open_versions(place, name), []
    if others:
        names = ", ".join(found.name for found in (versions, *others))
        raise InputError(f"name: the store has several datasets, so give one of {names}")
    number = versions.number(version)
    return versions, f"v{number}", versions.release_manifest(number)


@dataclass(frozen=True)
class LogEntry:
    status: Literal["published", "blocked", "erased", "damaged"]
    name: str
    version: int | None
    path: Path | str
    created: str | None = None
    lineage: int | None = None  # its first version
    rows: dict[str, int] = field(default_factory=dict)
    chosen: str | None = None
    metric: str | None = None
    test_score: float | None = None
    scores_comparable: bool | None = None
    problems: tuple[str, ...] = ()
    erased_rows: int = 0  # that an erasure took, or that a version is without
    reason: str | None = None  # of an erasure, whose `rows` are by version


@dataclass(frozen=True)
class LogResult(Result):
    """The runs that `log` found."""

    runs: tuple[LogEntry, ...]  # oldest first, and the damaged ones before those


def log(source: GivenSpec = "splitgate.yaml") -> LogResult:
    """List the releases, blocked runs and erasures of a dataset, from their records alone.

    Parameters
    ----------
    source
        A spec, a dataset's folder, or a whole store.

    Returns
    -------
    LogResult
        Its `runs` each have a `status`: `published`, `blocked`, `erased` or `damaged`.

    Examples
    --------
    >>> [(run.status, run.version) for run in splitgate.log("releases/tickets").runs]
    [('published', 1), ('blocked', None), ('published', 2)]
    """
    runs = [entry for versions in datasets_at(source) for entry in _entries(versions)]
    return LogResult(tuple(sorted(runs, key=lambda run: run.created or "")))


def _versions_of(spec: GivenSpec) -> Versions:
    if isinstance(spec, str | os.PathLike):
        loaded = load_spec(Path(spec))
        return open_versions(loaded.store, loaded.name, Path(spec).parent)
    keys, folder = keys_and_folder(spec)  # its tables are not needed, so they are not written out
    return open_versions(str(keys.get("store") or Spec.store), str(keys["name"]), folder)


def datasets_at(source: GivenSpec) -> list[Versions]:
    if not isinstance(source, str | os.PathLike):
        return [_versions_of(source)]
    path = Path(source)
    if not is_remote(os.fspath(source)) and (path.is_file() or path.suffix in (".yaml", ".yml")):
        return [_versions_of(path)]
    given = open_versions(source)
    if _has_runs(given):
        return [given]
    if found := list(filter(_has_runs, (open_versions(source, name) for name in given.names()))):
        return found
    raise InputError(f"{source}: holds no release; give a spec, or a folder such as releases/NAME")


def _has_runs(versions: Versions) -> bool:
    return versions.latest() is not None or bool(versions.names(BLOCKED))


def _entries(versions: Versions) -> Iterator[LogEntry]:
    blocked = (f"{BLOCKED}/{run}" for run in versions.names(BLOCKED) if not run.startswith("."))
    for folder, version in (
        *((name, None) for name in blocked),
        *((f"v{number}", number) for number in versions.finished_numbers()),
    ):
        place = versions.place(folder)
        try:
            manifest = (
                versions.release_manifest(version) if version else versions.run_manifest(folder)
            )
        except DamagedReleaseError as error:
            cause = str(error).partition(": is damaged: ")[2]
            yield LogEntry("damaged", versions.name, version, place, problems=(cause,))
            continue
        lineage = manifest.lineage if isinstance(manifest, ReleaseManifest) else None
        yield LogEntry(
            "published" if version else "blocked",
            manifest.name,
            version,
            place,
            manifest.created,
            lineage.first_version if lineage else None,
            {name: split.rows for name, split in manifest.splits.items()},
            manifest.chosen,
            manifest.metric,
            manifest.test_score.score if manifest.test_score else None,
            manifest.scores_comparable,
            manifest.problems if isinstance(manifest, BlockedManifest) else (),
            erased_rows=manifest.erased_rows,
        )
    yield from map(partial(_erasure_entry, versions), erasure_numbers(versions))


def _erasure_entry(versions: Versions, number: int) -> LogEntry:
    entry = LogEntry("erased", versions.name, None, versions.place(record_name(number)))
    try:
        erasure = read_erasure(versions, number).erasure
    except DamagedReleaseError as error:
        return replace(entry, status="damaged", problems=(str(error).partition("damaged: ")[2],))
    rows = {f"v{own.version}": sum(own.rows.values()) for own in erasure.versions if own.rows}
    return replace(
        entry, created=erasure.created, rows=rows, erased_rows=erasure.rows, reason=erasure.reason
    )


_ALL_SPLITS = (*SPLITS, QUARANTINE)


@dataclass(frozen=True)
class ErasedRows:
    """The rows that an erasure took from each of two releases, or kept out of it."""

    erasure: int
    reason: str | None  # None for a release that is not in its store
    before: int
    after: int


@dataclass(frozen=True)
class DiffResult(Result):
    """What `diff` found.

    Attributes
    ----------
    splits
        For each split, how many rows were added, removed and relabelled.
    policy_changes
        The keys of the spec that differ, and the hashes of any benchmark that was edited.
    same_lineage
        Whether the later release continues the lineage of the earlier one.
    scores_comparable
        Whether scores on the two test splits can be compared.
    columns
        The columns that were added, removed, renamed or given another type.
    test_scores
        Each release's score on test, or None if it has none.
    erasures
        How many rows each erasure took from the two releases, which `splits` no longer counts.
    """

    versions: tuple[int, int]
    splits: dict[str, RowChanges]
    policy_changes: tuple[SpecChange, ...]
    class_shifts: tuple[ShareShift, ...]  # largest first
    same_lineage: bool
    scores_comparable: bool
    reasons: tuple[str, ...]  # why they are not
    columns: tuple[ColumnChange, ...] = ()
    test_scores: tuple[ReleaseScore | None, ReleaseScore | None] = (None, None)
    erasures: tuple[ErasedRows, ...] = ()


def diff(
    a: int | str | os.PathLike[str],
    b: int | str | os.PathLike[str],
    *,
    spec: GivenSpec = "splitgate.yaml",
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> DiffResult:
    """Compare the rows, columns, specs, class shares and test scores of two releases.

    Parameters
    ----------
    a, b
        Each is a release's folder or URL, or a version of `spec`, such as 2, "v2" or "latest".
    spec
        The spec whose store holds the releases that are given by version.
    memory_limit, dask, scratch
        The most memory to use, such as "2GB"; the address of a Dask scheduler, or "local"; and the
        folder that rows spill to.

    Returns
    -------
    DiffResult
        What changed from `a` to `b`.

    Examples
    --------
    >>> changes = splitgate.diff(1, "latest")
    >>> changes.splits["test"].added, changes.scores_comparable
    (0, True)
    """
    with start_engine(EngineSettings.of(memory_limit, dask, scratch)):
        return compare_releases(_locate(a, spec), _locate(b, spec))


def compare_releases(a: tuple[Versions, str], b: tuple[Versions, str]) -> DiffResult:
    """Each is a dataset's folder, and the name of a release in it."""
    here, there, before, after = a[0], b[0], _fetch(*a), _fetch(*b)
    splits = compare_splits(before, after, _ALL_SPLITS)
    old, new = before[1], after[1]
    forward = old.version <= new.version
    forked = _has_another(there, new, old) if forward else _has_another(here, old, new)
    reasons = why_not_comparable(splits.get("test"), old, new)
    edits = (
        SpecChange(f"benchmarks.{name}.sha256", *hashes)
        for name, *hashes in edited_benchmarks(old, new)
    )
    return DiffResult(
        (old.version, new.version),
        splits,
        (*spec_changes(old.spec, new.spec), *edits),
        share_shifts(old, new),
        _lineage(old) == _lineage(new) and not forked,
        not reasons,
        tuple(reasons),
        columns=column_changes(before, after),
        test_scores=(score_on_test(old), score_on_test(new)),
        erasures=tuple(_erased_rows(there, old, new)),
    )


def _erased_rows(
    versions: Versions, old: ReleaseManifest, new: ReleaseManifest
) -> Iterator[ErasedRows]:
    before, after = ({e.number: sum(e.rows.values()) for e in m.erasures} for m in (old, new))
    for number in sorted(n for n in before | after if before.get(n) or after.get(n)):
        try:
            reason = read_erasure(versions, number).erasure.reason
        except DamagedReleaseError:
            reason = None
        yield ErasedRows(number, reason, before.get(number, 0), after.get(number, 0))


def _locate(release: int | str | os.PathLike[str], spec: GivenSpec) -> tuple[Versions, str]:
    if re.fullmatch(r"v?[0-9]+|latest", text := str(release)) and not Path(text).is_dir():
        versions = _versions_of(spec)
        return versions, f"v{versions.release_manifest(versions.number(text)).version}"
    return open_release(text)


def _fetch(versions: Versions, folder: str) -> Release:
    if not isinstance(manifest := versions.manifest(folder), ReleaseManifest):
        raise InputError(
            f"{versions.place(folder)}: is not a release; give a folder such as releases/NAME/v1"
        )
    return versions.fetch(folder, _ALL_SPLITS), manifest


def _lineage(manifest: ReleaseManifest) -> tuple[str, int]:
    if not (lineage := manifest.lineage):
        return manifest.fingerprint, manifest.version
    return lineage.origin or manifest.fingerprint, lineage.first_version


def _has_another(versions: Versions, own: ReleaseManifest, other: ReleaseManifest) -> bool:
    """Whether the store of `own` went another way at the earlier `other`, as a copy can."""
    try:
        same = own.version == other.version
        rival = own if same else versions.release_manifest(other.version)
    except DamagedReleaseError:
        return False
    return _lineage(rival) == _lineage(own) and rival.checksum != other.checksum
