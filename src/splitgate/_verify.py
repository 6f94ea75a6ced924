"""`verify`: rehash a release, audit its splits again, and follow its chain of manifests."""

from __future__ import annotations

import os
from dataclasses import dataclass

from splitgate._errors import InputError, reading
from splitgate._records import Result
from splitgate.engine._engine import start_engine
from splitgate.engine._settings import EngineSettings
from splitgate.lineage._stored import release_problems
from splitgate.store._chain import chain_problems, is_in_its_store
from splitgate.store._locations import open_release
from splitgate.store._versions import DamagedReleaseError


@dataclass(frozen=True)
class VerifyResult(Result):
    ok: bool
    problems: tuple[str, ...]
    notes: tuple[str, ...] = ()


def verify(
    release: str | os.PathLike[str],
    *,
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> VerifyResult:
    """Check a release, or a folder that `split` wrote. Damage is a result, not an error."""
    with start_engine(EngineSettings.of(memory_limit, dask, scratch)):
        versions, name = open_release(release)
        try:
            manifest = versions.intact_manifest(name)
        except DamagedReleaseError:
            manifest = {}
        if manifest.get("kind") == "blocked":
            raise InputError(f"{release}: holds the evidence of a blocked run, not a release")
        notes: list[str] = []
        with reading(release):
            problems = release_problems(versions.fetch(name), notes)
        if manifest.get("kind") == "release":
            if is_in_its_store(versions, name, manifest):
                problems += chain_problems(versions, name, manifest)
            elif manifest["previous"]:
                notes.append(f"{name} is not in its store, so the chain of manifests is unchecked")
    return VerifyResult(not problems, tuple(problems), tuple(notes))
