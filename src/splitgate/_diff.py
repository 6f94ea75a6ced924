"""`diff`: what changed between two releases."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from splitgate._errors import InputError
from splitgate._records import as_json
from splitgate.engine._engine import start_engine
from splitgate.engine._settings import EngineSettings
from splitgate.keys._rows import QUARANTINE, SPLITS
from splitgate.lineage._changes import Release, RowChanges, compare_splits, why_not_comparable
from splitgate.spec._load import load_spec
from splitgate.spec._model import Spec
from splitgate.store._locations import open_release, open_versions
from splitgate.store._manifest import Manifest

_ALL_SPLITS = (*SPLITS, QUARANTINE)


@dataclass(frozen=True)
class Change:
    key: str  # of the spec, such as policy.near.threshold
    before: Any
    after: Any


@dataclass(frozen=True)
class ShareShift:
    split: str
    label: str
    before: float
    after: float


@dataclass(frozen=True)
class DiffResult:
    versions: tuple[int, int]
    splits: dict[str, RowChanges]
    policy_changes: tuple[Change, ...]
    class_shifts: tuple[ShareShift, ...]  # largest first
    same_lineage: bool
    scores_comparable: bool
    reasons: tuple[str, ...]  # why they are not

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return as_json(self)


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
        releases = _open(a, Path(spec)), _open(b, Path(spec))
        splits = compare_splits(*releases, _ALL_SPLITS)
    (_, old), (_, new) = releases
    shifts = sorted(_shifts(old, new), key=lambda shift: -abs(shift.after - shift.before))
    reasons = why_not_comparable(splits["test"], old, new)
    return DiffResult(
        (old["version"], new["version"]),
        splits,
        tuple(_changes(_spec_of(old), _spec_of(new))),
        tuple(shifts),
        _lineage(old) == _lineage(new),
        not reasons,
        tuple(reasons),
    )


def _open(release: int | str | os.PathLike[str], spec: Path) -> Release:
    if re.fullmatch(r"v?[0-9]+|latest", text := str(release)) and not Path(text).is_dir():
        loaded = load_spec(spec)
        versions = open_versions(loaded.store, loaded.name, spec.parent)
        folder = versions.named(text)
    else:
        versions, folder = open_release(text)
    if versions.intact_manifest(folder)["kind"] != "release":
        raise InputError(f"{release}: is not a release; give a folder such as releases/NAME/v1")
    return versions.fetch(folder, _ALL_SPLITS), versions.intact_manifest(folder)


def _lineage(manifest: Manifest) -> tuple[str, int]:
    return manifest["name"], manifest.get("lineage", {}).get("first_version", manifest["version"])


def _spec_of(manifest: Manifest) -> dict[str, Any]:
    """With today's defaults, so that a key added in an upgrade is no change."""
    spec = as_json(TypeAdapter(Spec).validate_python(manifest["spec"]))
    return {key: value for key, value in spec.items() if key not in ("store", "engine")}


def _changes(old: Any, new: Any, key: str = "") -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _changes(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield Change(key, old, new)


def _shifts(old: Manifest, new: Manifest) -> Iterator[ShareShift]:
    for split in SPLITS:
        before, after = (_shares(manifest, split) for manifest in (old, new))
        for label in sorted(before | after) if before and after else ():
            if before.get(label) != after.get(label):
                yield ShareShift(split, label, before.get(label, 0.0), after.get(label, 0.0))


def _shares(manifest: Manifest, split: str) -> dict[str, float]:
    counts = manifest["splits"].get(split, {}).get("classes", {})
    total = sum(counts.values())
    return {label: count / total for label, count in counts.items()}
