"""Open the store at a path or a URL."""

from __future__ import annotations

import os
from pathlib import Path

from splitgate.errors import InputError
from splitgate.inputs.remote import is_remote, local_path
from splitgate.keys.rows import SPLITS
from splitgate.releases.folder_store import FolderStore
from splitgate.releases.manifest import MANIFEST
from splitgate.releases.object_store import ObjectStore
from splitgate.releases.versions import Versions

Location = str | os.PathLike[str]


def open_versions(location: Location, name: str = "", base: Path = Path()) -> Versions:
    """The dataset's folder is `name` under `location`, which is relative to `base`."""
    text = os.fspath(location)
    if is_remote(text):
        return ObjectStore(f"{text.rstrip('/')}/{name}")
    return FolderStore((base / Path(local_path(text)).expanduser() / name).resolve())


def open_release(location: Location) -> tuple[Versions, str]:
    """The folder above a release, which may be damaged, and the release's name in it."""
    given = open_versions(location)
    if not {MANIFEST, *SPLITS} & {*given.names()}:
        example = given.place(f"v{latest}") if (latest := given.latest()) else "releases/NAME/v1"
        raise InputError(f"{location}: is not a release; give a folder such as {example}")
    if isinstance(given, FolderStore):
        return FolderStore(given.root.parent), given.name
    return ObjectStore(os.fspath(location).rstrip("/").rpartition("/")[0]), given.name
