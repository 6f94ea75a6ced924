"""Check the chain of hashes by which each manifest names the one before it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from splitgate.store._manifest import MANIFEST, Manifest
from splitgate.store._versions import DamagedReleaseError, Versions, number_of


@dataclass(frozen=True)
class Link:
    version: int
    manifest_sha256: str | None


def link_to_latest(versions: Versions) -> Link | None:
    latest = versions.latest()
    return Link(latest, versions.manifest_hash(latest)) if latest else None


def is_in_its_store(versions: Versions, folder: str, manifest: Manifest) -> bool:
    """A release that was copied out by itself has no neighbours to be checked against."""
    others = set(versions.numbers()) - {number_of(folder)}
    return bool(number_of(folder)) and (versions.name == manifest["name"] or bool(others))


def chain_problems(versions: Versions, folder: str, manifest: Manifest) -> Iterator[str]:
    """Back to the first release, and forward to the next one, which vouches for this one."""
    version = manifest["version"]
    if folder != f"v{version}":
        yield f"{MANIFEST}: it is that of v{version}, in the folder {folder}"
        return
    for later in [number for number in versions.numbers() if number > version][:1]:
        with suppress(DamagedReleaseError):  # which is that release's problem
            yield from _link_problems(versions, versions.intact_manifest(f"v{later}"), version)
    while previous := manifest["previous"]:
        if problems := list(_link_problems(versions, manifest, previous["version"])):
            yield from problems
            return
        try:
            manifest = versions.intact_manifest(f"v{previous['version']}")
        except DamagedReleaseError:
            yield f"v{previous['version']}/{MANIFEST}: it is damaged, so the chain ends there"
            return


def _link_problems(versions: Versions, manifest: Manifest, earlier: int) -> Iterator[str]:
    link, found = manifest["previous"] or {}, versions.manifest_hash(earlier)
    place, later = f"v{earlier}/{MANIFEST}", f"v{manifest['version']}"
    if found is None:
        yield f"{place}: the file is missing, and {later} follows it"
    elif link.get("version", 0) <= earlier and link.get("manifest_sha256") != found:
        yield f"{place}: its SHA-256 differs from the one that {later} recorded"
