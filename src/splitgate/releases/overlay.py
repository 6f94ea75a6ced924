"""A store as a dry run sees it: every read goes through, and every write stays in the scratch."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from splitgate.errors import InputError
from splitgate.releases.store import FolderStore, Versions


@dataclass(frozen=True)
class Overlay(Versions):
    store: Versions
    written: FolderStore

    def place(self, *names: str) -> Path | str:
        return self.store.place(*names)

    def names(self, folder: str = "") -> list[str]:
        return sorted({*self.store.names(folder), *self.written.names(folder)})

    def numbers(self) -> list[int]:
        return sorted({*self.store.numbers(), *self.written.numbers()})

    def files(self, folder: str) -> list[str]:
        return sorted({*self.store.files(folder), *self.written.files(folder)})

    def read(self, name: str) -> bytes | None:
        own = self.written.read(name)
        return self.store.read(name) if own is None else own

    def fetch(self, folder: str, only: Collection[str] | None = None) -> Path:
        return (self.written if self.written.is_written(folder) else self.store).fetch(folder, only)

    def is_under_way(self, folder: str) -> bool:
        return self.store.is_under_way(folder)

    def staging(self) -> AbstractContextManager[Path]:
        return self.written.staging()

    def commit(self, staged: Path, folder: str) -> bool:
        return self.written.commit(staged, folder)

    def write(self, name: str, data: bytes) -> None:
        self.written.write(name, data)

    def create(self, name: str, data: bytes) -> bool:
        return self.written.create(name, data)

    def move(self, source: str, target: str) -> None:
        raise self._unfinished()

    def remove(self, name: str) -> None:
        raise self._unfinished()

    def _unfinished(self) -> InputError:
        return InputError(
            f"{self.place()}: an erasure is unfinished, and a dry run changes nothing; run "
            "`splitgate erase` with no flags to finish it"
        )

    def remove_folder(self, folder: str) -> None:
        self.written.remove_folder(folder)

    def forget(self) -> None:
        self.store.forget()

    def recover(self) -> None:
        """What killed runs left waits for a real run."""
