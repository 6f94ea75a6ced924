"""`diff`: what changed between two releases."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from splitgate._errors import InputError
from splitgate._records import Result
from splitgate.engine._engine import start_engine
from splitgate.engine._settings import EngineSettings
from splitgate.keys._rows import QUARANTINE, SPLITS
from splitgate.lineage._changes import (
    Release,
    RowChanges,
    ShareShift,
    compare_splits,
    share_shifts,
    why_not_comparable,
)
from splitgate.spec._changes import Change, spec_changes
from splitgate.spec._load import load_spec
from splitgate.store._locations import open_release, open_versions
from splitgate.store._manifest import Manifest
from splitgate.store._versions import DamagedReleaseError, Versions

_ALL_SPLITS = (*SPLITS, QUARANTINE)


@dataclass(frozen=True)
class DiffResult(Result):
    versions: tuple[int, int]
    splits: dict[str, RowChanges]
    policy_changes: tuple[Change, ...]
    class_shifts: tuple[ShareShift, ...]  # largest first
    same_lineage: bool
    scores_comparable: bool
    reasons: tuple[str, ...]  # why they are not


def diff(
    a: int | str | os.PathLike[str],
    b: int | str | os.PathLike[str],
    *,
    spec: str | os.PathLike[str] = "splitgate.yaml",
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> DiffResult:
    """Each is a release's folder or URL, or a version of `spec`, such as 2, "v2" or "latest"."""
    with start_engine(EngineSettings.of(memory_limit, dask, scratch)):
        (here, before), (there, after) = _open(a, Path(spec)), _open(b, Path(spec))
        splits = compare_splits(before, after, _ALL_SPLITS)
        old, new = before[1], after[1]
        forward = old["version"] <= new["version"]
        forked = _has_another(there, new, old) if forward else _has_another(here, old, new)
    reasons = why_not_comparable(splits["test"], old, new)
    return DiffResult(
        (old["version"], new["version"]),
        splits,
        spec_changes(old["spec"], new["spec"]),
        share_shifts(old, new),
        _lineage(old) == _lineage(new) and not forked,
        not reasons,
        tuple(reasons),
    )


def _open(release: int | str | os.PathLike[str], spec: Path) -> tuple[Versions, Release]:
    if re.fullmatch(r"v?[0-9]+|latest", text := str(release)) and not Path(text).is_dir():
        loaded = load_spec(spec)
        versions = open_versions(loaded.store, loaded.name, spec.parent)
        folder = f"v{versions.release_manifest(versions.number(text))['version']}"
    else:
        versions, folder = open_release(text)
    if versions.intact_manifest(folder)["kind"] != "release":
        raise InputError(f"{release}: is not a release; give a folder such as releases/NAME/v1")
    return versions, (versions.fetch(folder, _ALL_SPLITS), versions.intact_manifest(folder))


def _lineage(manifest: Manifest) -> tuple[str, int]:
    lineage = manifest.get("lineage", {})
    return (
        lineage.get("origin", manifest["fingerprint"]),
        lineage.get("first_version", manifest["version"]),
    )


def _has_another(versions: Versions, own: Manifest, other: Manifest) -> bool:
    """Whether the store of `own` went another way at the earlier `other`, as a copy can."""
    try:
        same = own["version"] == other["version"]
        rival = own if same else versions.release_manifest(other["version"])
    except DamagedReleaseError:
        return False
    return bool(_lineage(rival) == _lineage(own) and rival["checksum"] != other["checksum"])
