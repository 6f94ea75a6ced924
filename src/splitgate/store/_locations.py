"""Open the store at a path or a URL."""

from __future__ import annotations

import os
from pathlib import Path

from splitgate.store._folder_store import FolderStore
from splitgate.store._object_store import ObjectStore
from splitgate.store._versions import Versions
from splitgate.tables._remote import is_remote, local_path

Location = str | os.PathLike[str]


def open_versions(location: Location, name: str = "", base: Path = Path()) -> Versions:
    """The dataset's folder is `name` under `location`, which is relative to `base`."""
    text = os.fspath(location)
    if is_remote(text):
        return ObjectStore(f"{text.rstrip('/')}/{name}")
    return FolderStore((base / Path(local_path(text)).expanduser() / name).resolve())


def open_release(location: Location) -> tuple[Versions, str]:
    """The folder above a release, and the release's name in it."""
    text = os.fspath(location)
    if is_remote(text):
        parent, _, name = text.rstrip("/").rpartition("/")
        return ObjectStore(parent), name
    folder = Path(local_path(text)).expanduser().resolve()
    return FolderStore(folder.parent), folder.name
