"""`verify`: rehash a release and audit every pair of its splits again."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from splitgate._errors import InputError, reading
from splitgate._records import as_json
from splitgate.engine._engine import start_engine
from splitgate.engine._settings import EngineSettings
from splitgate.keys._rows import SPLITS
from splitgate.store._damage import find_damage
from splitgate.store._manifest import MANIFEST
from splitgate.store._versions import Versions


@dataclass(frozen=True)
class VerifyResult:
    ok: bool
    problems: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return as_json(self)


def verify(
    release: str | os.PathLike[str],
    *,
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> VerifyResult:
    """Check a release folder, or a folder that `split` wrote. Damage is a result, not an error."""
    folder = Path(release)
    with reading(folder), start_engine(EngineSettings.of(memory_limit, dask, scratch)):
        if not any((folder / name).exists() for name in (MANIFEST, *SPLITS)):
            example = Versions(folder).latest() or "releases/NAME/v1"
            raise InputError(f"{folder}: is not a release; give a folder such as {example}")
        problems = find_damage(folder)
    return VerifyResult(not problems, tuple(problems))
