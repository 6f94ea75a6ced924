"""The numbered releases of one dataset."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from splitgate.store._damage import find_damage
from splitgate.store._manifest import MANIFEST, DamagedManifestError, read_manifest


@dataclass(frozen=True)
class Versions:
    root: Path

    def folder(self, version: int) -> Path:
        return self.root / f"v{version}"

    def numbers(self) -> list[int]:
        """Every number that is taken, even by a damaged release."""
        names = (path.name for path in self.root.glob("v*"))
        return sorted(int(name[1:]) for name in names if re.fullmatch(r"v[1-9][0-9]*", name))

    def latest(self) -> Path | None:
        folders = map(self.folder, reversed(self.numbers()))
        return next((folder for folder in folders if (folder / MANIFEST).is_file()), None)

    def unchanged(self, fingerprint: str) -> tuple[Path | None, list[str]]:
        """The latest release if it has this fingerprint and verifies; else any damage to it."""
        if (latest := self.latest()) is None:
            return None, []
        try:
            if read_manifest(latest).get("fingerprint") != fingerprint:
                return None, []
            damage = find_damage(latest)
        except DamagedManifestError as error:
            damage = [str(error)]
        if damage:
            return None, [f"{latest.name} is damaged, so it is not reused: {'; '.join(damage)}"]
        return latest, []
