"""A store's versions and blocked runs as an erasure sees them: checked, with its rows marked."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from splitgate.checks.contamination import BENCHMARK
from splitgate.engine.arrays import Mask
from splitgate.engine.frame import Frame
from splitgate.errors import InputError
from splitgate.inputs.cells import as_text
from splitgate.inputs.files import sha256_of
from splitgate.inputs.input import Input
from splitgate.keys.comparison import Comparison
from splitgate.keys.rows import QUARANTINE
from splitgate.releases.erasures import Erasure, renames_in
from splitgate.releases.lineage import Lineage
from splitgate.releases.manifest import (
    MANIFEST,
    BlockedManifest,
    DamagedReleaseError,
    ReleaseManifest,
)
from splitgate.releases.parts import (
    listed_files,
    present_files,
    read_published,
)
from splitgate.releases.store import BLOCKED, Versions

Record = ReleaseManifest | BlockedManifest


@dataclass
class Folder:
    """A version or a blocked run, and the rows in it that are to go."""

    name: str
    path: Path
    manifest: Record
    sha256: str  # of the manifest
    splits: dict[str, Input]  # those that have not been deleted to free space
    erased: dict[str, Mask] = field(default_factory=dict)
    lacking: list[str] = field(default_factory=list)  # the columns that it cannot be searched by

    @cached_property
    def comparison(self) -> Comparison:
        return self.manifest.comparison.restored()

    @cached_property
    def lineage(self) -> Lineage | None:
        stored = self.manifest.lineage if isinstance(self.manifest, ReleaseManifest) else None
        return stored.restored() if stored else None

    @property
    def rows(self) -> dict[str, int]:
        return {name: int(mask.sum()) for name, mask in self.erased.items() if mask.any()}

    @property
    def is_whole(self) -> bool:
        return self.splits.keys() == self.manifest.splits.keys()

    @property
    def is_opaque(self) -> bool:
        """Whether its other files speak of rows whose cells it lacks, and which may be erased."""
        if isinstance(self.manifest, BlockedManifest):
            return True
        aside = self.manifest.splits.get(QUARANTINE)
        reasons = (aside and aside.reasons) or ()
        is_blanked = any(reason.startswith(BENCHMARK) for reason in reasons)
        return is_blanked or not self.is_whole

    @property
    def loses_model(self) -> bool:
        fitted = self.manifest.splits.keys() & {"train", "holdout"}
        is_tainted = fitted & self.rows.keys() or fitted - self.splits.keys()
        return bool(self.manifest.model and is_tainted)

    def cells(self, *, erased: bool, among: Collection[str] | None = None) -> list[Frame]:
        """The rows that go, or those that stay, of each split that has any."""
        masks = {n: mask == erased for n, mask in self.erased.items() if n in (among or [n])}
        return [self.splits[n].table.filter(mask) for n, mask in masks.items() if mask.any()]

    def erased_ids(self, among: Collection[str] | None = None) -> set[str]:
        name = self.comparison.id
        frames = self.cells(erased=True, among=among)
        return {id for f in frames if name in f.columns for id in f[name].view(as_text).counts}


def folder_names(versions: Versions) -> list[str]:
    """The versions, oldest first, and then the blocked runs."""
    runs = (run for run in versions.names(BLOCKED) if not run.startswith("."))
    return [*(f"v{n}" for n in versions.finished_numbers()), *(f"{BLOCKED}/{r}" for r in runs)]


def open_folders(versions: Versions) -> list[Folder]:
    """Raises for any file that is not as it was published, since it may hold the rows."""
    versions.forget()
    try:
        return [
            _open(versions, name)
            for name in folder_names(versions)
            # Evidence that has no manifest is not whole, and `clear_leftovers` removes it.
            if versions.is_written(name) or ("/" not in name and versions.files(name))
        ]
    except DamagedReleaseError as error:
        raise InputError(
            f"{error}; the rows cannot be erased from a damaged folder, so restore it, or delete "
            "what is damaged"
        ) from None


def _open(versions: Versions, name: str) -> Folder:
    before = hashlib.sha256(versions.read(f"{name}/{MANIFEST}") or b"").hexdigest()
    manifest, path = versions.run_manifest(name), versions.fetch(name)
    listed, present = listed_files(manifest), present_files(path) - {MANIFEST}
    for file in sorted(present):
        if file not in listed:
            problem = "the manifest does not list this file"
        elif file.partition("/")[0] in manifest.splits:
            continue  # which is hashed as it is read
        elif sha256_of(path / file) == listed[file].sha256:
            continue
        else:
            problem = "its SHA-256 differs from the manifest's"
        raise DamagedReleaseError(f"{versions.place(name)}: is damaged: {file}: {problem}")
    held = {file.partition("/")[0] for file in present}
    splits = {n: read_published(path, manifest, n) for n in manifest.splits if n in held}
    return Folder(name, path, manifest, before, splits)


def clear_leftovers(versions: Versions) -> None:
    """Remove what killed runs left, which may hold any row."""
    versions.discard_uploads()
    for name in folder_names(versions):
        if "/" in name and not versions.is_written(name):
            versions.remove_folder(name)


def mark_rows(folders: Sequence[Folder], erasure: Erasure) -> None:
    renames = renames_in(folder.manifest for folder in folders)
    for folder in folders:
        own = erasure.as_in(folder.manifest.version or 0, renames)
        found = {n: own.find(split, folder.comparison) for n, split in folder.splits.items()}
        folder.erased = {name: mask for name, (mask, _) in found.items()}
        folder.lacking = sorted({column for _, lacking in found.values() for column in lacking})
