"""Releases on a file system, where the commit is a rename."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from splitgate.errors import SplitgateError, reading
from splitgate.releases.published import present_files
from splitgate.releases.staging import clear_staging, commit, make_durably, staging, sync
from splitgate.releases.versions import Versions, number_of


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
        won = commit(staged, self.root / folder)
        if won and (version := number_of(folder)):
            try:
                self.write_receipt(version)
            except SplitgateError as error:
                raise SplitgateError(
                    f"{error}; {folder} is in place and whole, and the next run writes its receipt"
                ) from None
        return won

    def write(self, name: str, data: bytes) -> None:
        path = self.root / name
        with self.staging() as staged:
            (staged / path.name).write_bytes(data)
            sync(staged / path.name)
            make_durably(path.parent)
            (staged / path.name).replace(path)
            sync(path.parent)

    def recover(self) -> None:
        clear_staging(self.root)
