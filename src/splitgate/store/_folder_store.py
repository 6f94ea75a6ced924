"""Releases on a file system, where the commit is a rename."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from splitgate._errors import reading
from splitgate.store._published import present_files
from splitgate.store._staging import clear_staging, commit, make_durably, staging
from splitgate.store._versions import Versions


@dataclass(frozen=True)
class FolderStore(Versions):
    root: Path

    def place(self, *names: str) -> Path:
        return self.root.joinpath(*names)

    def names(self, folder: str = "") -> list[str]:
        with reading(path := self.root / folder):
            return sorted(child.name for child in path.iterdir()) if path.is_dir() else []

    def files(self, folder: str) -> list[str]:
        with reading(path := self.root / folder):
            return sorted(present_files(path))

    def read(self, name: str) -> bytes | None:
        with reading(path := self.root / name):
            return path.read_bytes() if path.is_file() else None

    def fetch(self, folder: str, only: Collection[str] | None = None) -> Path:
        return self.root / folder

    def staging(self) -> AbstractContextManager[Path]:
        return staging(self.root)

    def commit(self, staged: Path, folder: str) -> bool:
        make_durably((self.root / folder).parent)
        return commit(staged, self.root / folder)

    def recover(self) -> None:
        clear_staging(self.root)
