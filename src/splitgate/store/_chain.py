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
    later = (n for n in versions.numbers() if n > version and versions.is_written(f"v{n}"))
    if (following := next(later, None)) is not None:
        with suppress(DamagedReleaseError):  # which is that release's problem
            yield from _link_problems(versions, versions.release_manifest(following), version)
    while True:
        if problems := list(link_problems(versions, manifest)):
            yield from problems
            return
        if not (previous := manifest["previous"]):
            return
        try:
            manifest = versions.release_manifest(previous["version"])
        except DamagedReleaseError:
            yield f"v{previous['version']}/{MANIFEST}: it is damaged, so the chain ends there"
            return


def link_problems(versions: Versions, manifest: Manifest) -> Iterator[str]:
    """With the release that this one follows, and with any that it has passed over."""
    linked = (manifest["previous"] or {}).get("version", 0)
    for number in range(max(linked, 1), manifest["version"]):
        if number == linked or versions.is_written(f"v{number}"):
            yield from _link_problems(versions, manifest, number)


def _link_problems(versions: Versions, manifest: Manifest, earlier: int) -> Iterator[str]:
    link, found = manifest["previous"] or {"version": 0}, versions.manifest_hash(earlier)
    place, later = f"v{earlier}/{MANIFEST}", f"v{manifest['version']}"
    if found is None:
        yield f"{place}: the file is missing, and {later} follows it"
    elif link["version"] == earlier and link["manifest_sha256"] != found:
        yield f"{place}: its SHA-256 differs from the one that {later} recorded"
    elif link["version"] < earlier and not manifest.get("lineage", {}).get("new_lineage"):
        yield f"{place}: {later} was published without it"
