"""The numbered releases of one dataset, wherever they are kept."""

from __future__ import annotations

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from pathlib import Path, PurePath

from splitgate.errors import BlockedError, InputError, newer_format
from splitgate.releases.manifest import (
    MANIFEST,
    BlockedManifest,
    DamagedManifestError,
    Manifest,
    ReleaseManifest,
    SplitManifest,
    parse_manifest,
)

BLOCKED = "blocked"
RECEIPTS = ".published"  # a file for each version, which outlasts the version's folder

_RECEIPT_FORMAT = 1


def number_of(name: str) -> int | None:
    return int(name[1:]) if re.fullmatch(r"v[1-9][0-9]*", name) else None


class Versions(ABC):
    """Names, such as `v3` or `v3/manifest.json`, are relative to the dataset's folder."""

    @abstractmethod
    def place(self, *names: str) -> Path | str:
        """A path, or a URL without credentials."""

    @abstractmethod
    def names(self, folder: str = "") -> list[str]:
        """What the folder holds; nothing if it does not exist."""

    @abstractmethod
    def files(self, folder: str) -> list[str]:
        """Those at any depth, relative to the folder."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""

    @abstractmethod
    def fetch(self, folder: str, only: Collection[str] | None = None) -> Path:
        """A local folder with the same files, or at least those in the subfolders in `only`."""

    @abstractmethod
    def staging(self) -> AbstractContextManager[Path]:
        """An empty local folder that no reader of the store can see."""

    @abstractmethod
    def commit(self, staged: Path, folder: str) -> bool:
        """Make `folder` appear whole. Returns False, and changes nothing, if it is taken."""

    @abstractmethod
    def recover(self) -> None:
        """Clear away, or finish, what killed runs left."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Make a small file appear whole. Racing runs must give the same bytes."""

    def write_receipt(self, version: int) -> None:
        """Only once its manifest is in place, so that a killed run leaves no false receipt."""
        receipt = {"format_version": _RECEIPT_FORMAT, "version": version}
        self.write(f"{RECEIPTS}/v{version}", json.dumps(receipt).encode() + b"\n")

    def ensure_receipt(self, version: int) -> None:
        """A run may have been killed before it wrote one, and format 2 had none."""
        if version not in self.receipts():
            with suppress(InputError):  # a store that is read-only can still be `unchanged`
                self.write_receipt(version)

    def receipts(self) -> list[int]:
        """The versions that are known to have been published, even if they are gone."""
        numbers = sorted(filter(None, map(number_of, self.names(RECEIPTS))))
        for name in (f"{RECEIPTS}/v{number}" for number in numbers[-1:]):
            try:
                found = int(json.loads(self.read(name) or b"")["format_version"])
            except (ValueError, LookupError, TypeError):
                continue  # its name still says that the number was used
            if found > _RECEIPT_FORMAT:
                raise newer_format(self.place(name), found, _RECEIPT_FORMAT)
        return numbers

    def used_numbers(self) -> list[int]:
        return sorted({*self.numbers(), *self.receipts()})

    @property
    def name(self) -> str:
        return PurePath(self.place()).name

    def is_written(self, folder: str) -> bool:
        return self.read(f"{folder}/{MANIFEST}") is not None

    def is_under_way(self, folder: str) -> bool:
        """Whether a commit has begun. Ask before `is_written`, which is true once it ends."""
        return False

    def number(self, version: int | str) -> int:
        """Of a version such as 2, "v2" or "latest"."""
        if (latest := self.latest()) is None:
            raise InputError(f"{self.place()}: holds no release; check the store and the name")
        number = latest if version == "latest" else number_of(f"v{str(version).removeprefix('v')}")
        if number is None or number not in self.finished_numbers():
            raise InputError(f"{self.place()}: has no version {version}; the latest is v{latest}")
        return number

    def numbers(self) -> list[int]:
        """Every number that has a folder, even a damaged one."""
        return sorted(filter(None, map(number_of, self.names())))

    def finished_numbers(self) -> list[int]:
        """Without a version whose files are still arriving, which is not a damaged one."""
        numbers = self.numbers()
        if numbers and self.is_under_way(last := f"v{numbers[-1]}") and not self.is_written(last):
            numbers.pop()
        return numbers

    def latest(self) -> int | None:
        return next((n for n in reversed(self.numbers()) if self.is_written(f"v{n}")), None)

    def manifest_hash(self, version: int) -> str | None:
        data = self.read(f"v{version}/{MANIFEST}")
        return None if data is None else hashlib.sha256(data).hexdigest()

    def manifest(self, folder: str) -> Manifest:
        """Raises DamagedReleaseError unless it is as it was written."""
        try:
            return parse_manifest(self.read(f"{folder}/{MANIFEST}"), self.place(folder, MANIFEST))
        except DamagedManifestError as error:
            raise self._damaged(folder, str(error)) from None

    def run_manifest(self, folder: str) -> ReleaseManifest | BlockedManifest:
        if isinstance(manifest := self.manifest(folder), SplitManifest):
            raise self._damaged(folder, f"{MANIFEST}: it is that of no release")
        return manifest

    def release_manifest(self, version: int) -> ReleaseManifest:
        """A release that was copied to another number knows nothing of those in between."""
        manifest = self.manifest(folder := f"v{version}")
        if not isinstance(manifest, ReleaseManifest):
            raise self._damaged(folder, f"{MANIFEST}: it is that of no release")
        if manifest.version != version:
            raise self._damaged(folder, f"{MANIFEST}: it is that of v{manifest.version}")
        return manifest

    def _damaged(self, folder: str, problem: str) -> DamagedReleaseError:
        return DamagedReleaseError(f"{self.place(folder)}: is damaged: {problem}")


class DamagedReleaseError(BlockedError):
    pass
