"""The store: a dataset's numbered releases, in a folder or in object storage.

In a folder, the commit is a rename. In object storage it is a conditional write of the manifest.
"""

from __future__ import annotations

import errno
import hashlib
import json
import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from splitgate.engine.progress import tracked
from splitgate.engine.runtime import current
from splitgate.errors import (
    InputError,
    SplitgateError,
    newer_format,
    reading,
    without_credentials,
    writing,
)
from splitgate.inputs.remote import download, is_remote, local_path, mirror_of, open_url, reaching
from splitgate.keys.rows import SPLITS
from splitgate.releases.manifest import (
    CANONICAL,
    MANIFEST,
    BlockedManifest,
    DamagedManifestError,
    DamagedReleaseError,
    Manifest,
    ReleaseManifest,
    SplitManifest,
    parse_manifest,
)
from splitgate.releases.parts import listed_files, present_files
from splitgate.releases.staging import clear_staging, commit, make_durably, staging, sync

BLOCKED = "blocked"
RECEIPTS = ".published"  # a file for each version, which outlasts the version's folder

_RECEIPT_FORMAT = 1

_STAGING, _CLAIMS = ".staging", ".claims"
_WRITE_TRIES = 3
_ABSENT = FileNotFoundError, NotADirectoryError  # other runs remove things between any two calls

Location = str | os.PathLike[str]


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
        """List a folder's files at any depth, relative to it."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """A file's bytes, or None if there is no such file."""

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

    @abstractmethod
    def create(self, name: str, data: bytes) -> bool:
        """Make a small file appear in a folder of its own. Returns False if another is there."""

    @abstractmethod
    def move(self, source: str, target: str) -> None:
        """Replace `target` in one step, unless `source` is gone. The source may stay behind."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Delete a file, if it is there."""

    @abstractmethod
    def remove_folder(self, folder: str) -> None:
        """Delete a folder and all that is in it."""

    def discard_uploads(self) -> None:
        """Delete the files of runs that have committed nothing, and may have been killed."""
        self.recover()

    def forget(self) -> None:
        """Drop what was fetched of any folder that an erasure may since have changed."""
        return

    def write_receipt(self, version: int) -> None:
        """Record that a version was published. Call it only once its manifest is in place."""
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
        """The number of a version that is given as 2, "v2" or "latest"."""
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
        """The versions, without one whose files are still arriving and which is not damaged."""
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
        """Read a folder's manifest. Raises DamagedReleaseError unless it is as it was written."""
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


@dataclass(frozen=True)
class FolderStore(Versions):
    root: Path

    def place(self, *names: str) -> Path:
        return self.root.joinpath(*names)

    def names(self, folder: str = "") -> list[str]:
        with reading(path := self.root / folder), suppress(*_ABSENT):
            return sorted(child.name for child in path.iterdir())
        return []

    def files(self, folder: str) -> list[str]:
        return sorted(present_files(self.root / folder))

    def read(self, name: str) -> bytes | None:
        with reading(path := self.root / name), suppress(*_ABSENT):
            return path.read_bytes() if path.is_file() else None
        return None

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

    def create(self, name: str, data: bytes) -> bool:
        folder, _, file = name.rpartition("/")
        with self.staging() as staged:
            (staged / file).write_bytes(data)
            return self.commit(staged, folder)

    def move(self, source: str, target: str) -> None:
        with writing(path := self.root / target):
            with suppress(FileNotFoundError):  # another run has moved it
                (self.root / source).replace(path)
            sync(path.parent)

    def remove(self, name: str) -> None:
        with writing(path := self.root / name), suppress(FileNotFoundError):
            path.unlink(missing_ok=True)
            sync(path.parent)
            with suppress(OSError):  # unless it has other files
                path.parent.rmdir()

    def remove_folder(self, folder: str) -> None:
        with writing(path := self.root / folder):
            while path.exists():
                with suppress(FileNotFoundError):  # another run is removing it too
                    shutil.rmtree(path)

    def recover(self) -> None:
        clear_staging(self.root)


class _UnconditionalError(SplitgateError):
    """The server does not honour conditional writes, so reading back settles nothing."""


class ObjectStore(Versions):
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self.system, self.root = open_url(self.url)

    def place(self, *names: str) -> str:
        return "/".join((without_credentials(self.url), *names))

    def _path(self, name: str) -> str:
        self.system.invalidate_cache()  # other runs write here too
        return f"{self.root.rstrip('/')}/{name}".rstrip("/")

    def names(self, folder: str = "") -> list[str]:
        with reaching(self.url), suppress(FileNotFoundError):
            own = self._path(folder)
            listed = {path.rstrip("/") for path in self.system.ls(own, detail=False)} - {own}
            return sorted(path.rpartition("/")[2] for path in listed)
        return []

    def numbers(self) -> list[int]:
        numbers = super().numbers()
        # Some servers still list a folder whose files are all gone.
        while numbers and not self.files(f"v{numbers[-1]}"):
            numbers.pop()
        return numbers

    def files(self, folder: str) -> list[str]:
        with reaching(self.url), suppress(FileNotFoundError):
            own = self._path(folder) + "/"
            paths = (path for path in self.system.find(own) if path.startswith(own))
            return [path.removeprefix(own) for path in paths if not path.endswith("/")]
        return []

    def read(self, name: str) -> bytes | None:
        with reaching(self.url), suppress(FileNotFoundError):
            return bytes(self.system.cat_file(self._path(name)))
        return None

    def is_under_way(self, folder: str) -> bool:
        return self.read(f"{_CLAIMS}/{folder}") is not None

    def fetch(self, folder: str, only: Collection[str] | None = None) -> Path:
        mirror = mirror_of(self.url) / folder
        files = [f for f in self.files(folder) if only is None or _folder_of(f) in only]
        for name in tracked(iter(files), len(files), f"fetching {folder}"):
            if not (mirror / name).resolve().is_relative_to(mirror.resolve()):
                raise InputError(f"{self.place(folder)}: has a file whose name leads outside it")
            with reaching(self.url):
                download(self.system, self._path(f"{folder}/{name}"), mirror / name)
        return mirror

    @contextmanager
    def staging(self) -> Iterator[Path]:
        folder = current().scratch.new_file()
        try:
            with writing(current().scratch.parent):
                folder.mkdir()
                yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def commit(self, staged: Path, folder: str) -> bool:
        if not number_of(folder):  # evidence, whose name no other run has
            self._upload(staged, folder)
            return True
        upload = f"{_STAGING}/{folder}-{uuid.uuid4().hex}"
        try:
            self._upload(staged, upload)
            self._require_conditional_writes(upload)
        except BaseException as error:
            self._remove(upload)
            if isinstance(error, SplitgateError) and self.is_written(folder):
                return False  # and the winner cleared our files away
            raise
        try:
            is_ours = self._create(f"{_CLAIMS}/{folder}", upload.encode())
            try:
                self._finish(folder)
            except InputError:
                if not is_ours:
                    raise
                self._upload(staged, upload)  # an erasure took it for that of a killed run
                self._finish(folder)
        except SplitgateError as error:
            raise type(error)(
                f"{error}; {folder} is either absent or whole, and the next run settles it"
            ) from None
        won = self.read(f"{folder}/{MANIFEST}") == (staged / MANIFEST).read_bytes()
        self._clear(folder)
        return won

    def write(self, name: str, data: bytes) -> None:
        with reaching(self.url):
            self.system.pipe_file(self._path(name), data)

    def create(self, name: str, data: bytes) -> bool:
        return self._create(name, data)

    def move(self, source: str, target: str) -> None:
        with reaching(self.url), suppress(FileNotFoundError):  # another run has finished
            self.system.cp_file(self._path(source), self._path(target))

    def remove(self, name: str) -> None:
        with reaching(self.url), suppress(FileNotFoundError):
            self.system.rm_file(self._path(name))

    def remove_folder(self, folder: str) -> None:
        for name in self.files(folder):
            self.remove(f"{folder}/{name}")

    def discard_uploads(self) -> None:
        """Nothing tells a dead run's upload from a live one's. `commit` uploads its own again."""
        self.recover()
        for upload in self.names(_STAGING):
            if not self.is_under_way(upload.split("-")[0]):
                self.remove_folder(f"{_STAGING}/{upload}")

    def forget(self) -> None:
        for mirror in mirror_of(self.url).glob("*"):
            copy = mirror / MANIFEST
            if not copy.is_file() or copy.read_bytes() != self.read(f"{mirror.name}/{MANIFEST}"):
                shutil.rmtree(mirror)

    def recover(self) -> None:
        # By their files, since some servers still list a folder that was emptied.
        left = {*self.names(_CLAIMS), *(name.split("-")[0] for name in self.files(_STAGING))}
        for folder in sorted(filter(number_of, left)):
            self._finish(folder)
            self._clear(folder)

    def _upload(self, staged: Path, folder: str) -> None:
        files = [path for path in staged.rglob("*") if path.is_file()]
        files.sort(key=lambda path: path == staged / MANIFEST)
        with reaching(self.url):
            for path in tracked(iter(files), len(files), "uploading"):
                name = path.relative_to(staged).as_posix()
                self.system.put_file(str(path), self._path(f"{folder}/{name}"))

    def _require_conditional_writes(self, upload: str) -> None:
        """A server that ignores the condition would let one release overwrite another."""
        if self._create(f"{upload}/{MANIFEST}", b""):
            raise self._unconditional("ignores")

    def _unconditional(self, how: str) -> _UnconditionalError:
        return _UnconditionalError(
            f"{self.url}: the server {how} conditional writes, so a release there could be "
            "overwritten; use one that honours If-None-Match"
        )

    def _create(self, name: str, data: bytes) -> bool:
        """Write the file unless it exists. Returns whether it now holds `data`."""
        failure = SplitgateError(f"{self.place(name)}: was written, and cannot be read back")
        for _ in range(_WRITE_TRIES):
            try:
                with reaching(self.url):
                    self._put_if_absent(name, data)
                return True
            except _UnconditionalError:
                raise
            except SplitgateError as error:
                failure = error
            # A refusal may answer the repeat of our own request, whose response was lost.
            if (found := self.read(name)) is not None:
                return found == data
        raise failure

    def _put_if_absent(self, name: str, data: bytes) -> None:
        try:
            self.system.pipe_file(self._path(name), data, mode="create")
        except OSError as error:
            if error.errno == errno.ENOSYS:  # as s3fs gives HTTP 501
                raise self._unconditional("answers 501 Not Implemented to") from None
            raise

    def _finish(self, folder: str) -> None:
        # In this order: a claim is removed only once there is a manifest, so one that is
        # read while there is still none is the first.
        claim = self.read(f"{_CLAIMS}/{folder}")
        if claim is None or self.is_written(folder):
            return
        upload = claim.decode(errors="replace")
        try:
            files = self.files(upload)
            manifest = self.read(f"{upload}/{MANIFEST}")
            if manifest is None or not self._is_whole(upload, manifest, files):
                raise InputError(
                    f"{self.place(_CLAIMS, folder)}: names an upload that has lost files; remove "
                    f"this file and {folder}, which is incomplete"
                )
            with reaching(self.url):
                for name in (name for name in files if name != MANIFEST):
                    source = self._path(f"{upload}/{name}")
                    self.system.cp_file(source, self._path(f"{folder}/{name}"))
            self._create(f"{folder}/{MANIFEST}", manifest)
        except SplitgateError:
            if not self.is_written(folder):  # else another run finished first, and tidied up
                raise

    def _is_whole(self, upload: str, manifest: bytes, files: list[str]) -> bool:
        """A bucket's expiry rule, or a person, may have deleted some of an upload."""
        try:
            return listed_files(parse_manifest(manifest, self.place(upload))).keys() <= {*files}
        except DamagedManifestError:
            return False

    def _clear(self, folder: str) -> None:
        """Delete the claim and the uploads of a published version, which its receipt replaces."""
        with suppress(SplitgateError):  # a later run will
            if self.is_written(folder):
                self.write_receipt(int(folder[1:]))
                for name in self.names(_STAGING):
                    if name.startswith(f"{folder}-"):
                        self._remove(f"{_STAGING}/{name}")
                with reaching(self.url):
                    self.system.rm_file(self._path(f"{_CLAIMS}/{folder}"))

    def _remove(self, folder: str) -> None:
        with suppress(SplitgateError):
            self.remove_folder(folder)


def open_versions(location: Location, name: str = "", base: Path = Path()) -> Versions:
    """The dataset's folder is `name` under `location`, which is relative to `base`."""
    text = os.fspath(location)
    if is_remote(text):
        return ObjectStore(f"{text.rstrip('/')}/{name}")
    return FolderStore((base / Path(local_path(text)).expanduser() / name).resolve())


def open_release(location: Location) -> tuple[Versions, str]:
    """The folder above a release, which may be damaged, and the release's name in it."""
    given = open_versions(location)
    if not {MANIFEST, *SPLITS} & {*given.names()}:
        example = given.place(f"v{latest}") if (latest := given.latest()) else "releases/NAME/v1"
        raise InputError(f"{location}: is not a release; give a folder such as {example}")
    if isinstance(given, FolderStore):
        return FolderStore(given.root.parent), given.name
    return ObjectStore(os.fspath(location).rstrip("/").rpartition("/")[0]), given.name


def _folder_of(file: str) -> str:
    """A split's canonical texts go with it."""
    return file.removeprefix(f"{CANONICAL}/").split("/")[0]
