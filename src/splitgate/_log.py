"""`log`: list the releases and the blocked runs of a dataset."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from splitgate._errors import InputError
from splitgate._records import Result
from splitgate.spec._load import load_spec
from splitgate.store._locations import open_versions
from splitgate.store._versions import BLOCKED, DamagedReleaseError, Versions
from splitgate.tables._remote import is_remote


@dataclass(frozen=True)
class LogEntry:
    status: Literal["published", "blocked", "damaged"]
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


@dataclass(frozen=True)
class LogResult(Result):
    runs: tuple[LogEntry, ...]  # oldest first, and the damaged ones before those


def log(source: str | os.PathLike[str] = "splitgate.yaml") -> LogResult:
    """`source` is a spec, a dataset's folder, or a whole store. Only manifests are read."""
    runs = [entry for versions in datasets_at(source) for entry in _entries(versions)]
    return LogResult(tuple(sorted(runs, key=lambda run: run.created or "")))


def datasets_at(source: str | os.PathLike[str]) -> list[Versions]:
    path = Path(source)
    if not is_remote(os.fspath(source)) and (path.is_file() or path.suffix in (".yaml", ".yml")):
        spec = load_spec(path)
        return [open_versions(spec.store, spec.name, path.parent)]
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
                versions.release_manifest(version) if version else versions.intact_manifest(folder)
            )
        except DamagedReleaseError as error:
            cause = str(error).partition(": is damaged: ")[2]
            yield LogEntry("damaged", versions.name, version, place, problems=(cause,))
            continue
        yield LogEntry(
            "published" if version else "blocked",
            manifest["name"],
            version,
            place,
            manifest["created"],
            (manifest.get("lineage") or {}).get("first_version"),
            {name: split["rows"] for name, split in manifest["splits"].items()},
            manifest["chosen"],
            manifest["metric"],
            (manifest["test_score"] or {}).get("score"),
            manifest["scores_comparable"],
            tuple(manifest.get("problems", ())),
        )
