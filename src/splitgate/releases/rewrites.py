"""Replace files of published folders, so that any run can finish what a killed one began.

This is a redo log. The new files are uploaded beside the versions, and a numbered entry, which
only one run can create, commits them. Each then moves into place, a folder's manifest last. A run
that is late finds the uploaded files gone, so it can never put back what a later entry removed.
"""

from __future__ import annotations

import hashlib
import json
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

from splitgate.adapters import adapter
from splitgate.errors import InputError, newer_format
from splitgate.releases.manifest import MANIFEST
from splitgate.releases.store import Versions
from splitgate.results import as_json

REWRITES = ".rewrites"

_ENTRY = "rewrite.json"
_FORMAT = 1


@dataclass(frozen=True)
class Rewrite:
    """Of one folder, such as `v3`."""

    folder: str
    before: str  # the SHA-256 of the manifest that it replaces
    after: str
    removed: tuple[str, ...]


@dataclass(frozen=True)
class _Entry:
    format_version: int
    upload: str
    rewrites: tuple[Rewrite, ...]


def commit_rewrites(versions: Versions, number: int, staged: Path, rewrites: list[Rewrite]) -> None:
    """Log the files in `staged` as that entry, unless another run has taken the number."""
    upload = f"{number}-{uuid.uuid4().hex}"
    versions.commit(staged, f"{REWRITES}/{upload}")
    entry = json.dumps(as_json(_Entry(_FORMAT, upload, tuple(rewrites))), indent=2)
    versions.create(f"{REWRITES}/{number}/{_ENTRY}", entry.encode() + b"\n")


def last_rewrite(versions: Versions) -> int:
    return _last(versions.files(REWRITES))


def _last(files: list[str]) -> int:
    return max((int(m[1]) for f in files if (m := re.fullmatch(rf"(\d+)/{_ENTRY}", f))), default=0)


def apply_rewrites(versions: Versions) -> int:
    """Carry out the last entry, and clear away the uploads. Returns its number, or 0."""
    if not (number := last_rewrite(versions)):
        return 0
    entry = _read_entry(versions, number)
    upload = f"{REWRITES}/{entry.upload}"
    waiting = versions.files(upload)
    for rewrite in entry.rewrites:
        manifest = f"{rewrite.folder}/{MANIFEST}"
        if manifest not in waiting:
            continue
        if hashlib.sha256(versions.read(manifest) or b"").hexdigest() != rewrite.before:
            continue
        for name in waiting:
            if name.startswith(f"{rewrite.folder}/") and name != manifest:
                versions.move(f"{upload}/{name}", name)
        for name in rewrite.removed:
            versions.remove(f"{rewrite.folder}/{name}")
        versions.move(f"{upload}/{manifest}", manifest)
    for name in versions.names(REWRITES):
        if (found := re.fullmatch(r"(\d+)-[0-9a-f]+", name)) and int(found[1]) <= number:
            versions.remove_folder(f"{REWRITES}/{name}")
    return number


def _read_entry(versions: Versions, number: int) -> _Entry:
    name = f"{REWRITES}/{number}/{_ENTRY}"
    try:
        document = json.loads(versions.read(name) or b"")
        if (found := document["format_version"]) <= _FORMAT:
            entry = adapter(_Entry).validate_python(document)
            paths = [f"{r.folder}/{file}" for r in entry.rewrites for file in ("", *r.removed)]
            if any(".." in p.split("/") or p.startswith("/") for p in (entry.upload, *paths)):
                raise ValueError("it leads out of the store")
            return entry
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{versions.place(name)}: is damaged; restore it") from None
    raise newer_format(versions.place(name), found, _FORMAT)
