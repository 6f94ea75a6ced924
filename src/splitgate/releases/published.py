"""Read part of a release, refusing any file that is not the one that was published."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from splitgate.errors import InputError
from splitgate.inputs.files import FoundFile
from splitgate.inputs.input import Input, ReadOptions
from splitgate.inputs.read import copied, read_files
from splitgate.releases.manifest import Manifest, SplitManifest, StoredFile
from splitgate.releases.versions import DamagedReleaseError

_DESKTOP_LITTER = (".DS_Store", "Thumbs.db")


def listed_files(manifest: Manifest, under: str = "") -> dict[str, StoredFile]:
    records = [file for split in manifest.splits.values() for file in split.files]
    return {f.path: f for f in (*records, *manifest.files) if f.path.startswith(under)}


def present_files(folder: Path, under: str = "") -> set[str]:
    return {
        path.relative_to(folder).as_posix()
        for path in (folder / under).rglob("*")
        if not path.is_dir() and path.name not in _DESKTOP_LITTER
    }


def damaged(manifest: Manifest, problem: str) -> DamagedReleaseError:
    name = (
        "the split"
        if isinstance(manifest, SplitManifest)
        else f"{manifest.name} v{manifest.version}"
    )
    return DamagedReleaseError(f"{name}: is damaged: {problem}")


def parts_of(folder: Path, manifest: Manifest, name: str) -> dict[str, str]:
    """The hash of each file in a subfolder, which must have those files and no others."""
    listed, present = listed_files(manifest, f"{name}/"), present_files(folder, name)
    if missing := listed.keys() - present:
        raise damaged(manifest, f"{min(missing)}: the file is missing")
    if extra := present - listed.keys():
        raise damaged(manifest, f"{min(extra)}: the manifest does not list this file")
    if not listed:
        raise damaged(manifest, f"{name}: the manifest lists no file for it")
    return {path: file.sha256 for path, file in listed.items()}


def read_published(
    folder: Path,
    manifest: Manifest,
    name: str,
    only: Collection[str] | None = None,
    *,
    streamed: bool = True,
) -> Input:
    hashes = parts_of(folder, manifest, name)
    parts = [FoundFile((folder / path).absolute(), path) for path in hashes]
    try:
        found = read_files(name, name, parts, ReadOptions(), only, streamed)
    except InputError as error:
        raise damaged(manifest, str(error).partition(";")[0]) from None
    for file in found.files:
        if file.sha256 != hashes[file.path]:
            raise damaged(manifest, f"{file.path}: its SHA-256 differs from the manifest's")
    return found if streamed else copied(found)
