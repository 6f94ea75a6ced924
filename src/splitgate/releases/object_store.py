"""Releases in object storage, where the commit is a conditional write of the manifest.

There is no rename, and racing runs must not write into one folder. So a run uploads to a
staging prefix of its own, and claims the version with a conditional write that names that
prefix. From then on the version's bytes are settled, and any run can finish the job: copy the
files into place, and write the manifest last. No run ever waits for another.
"""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from splitgate.engine.progress import tracked
from splitgate.engine.runtime import current
from splitgate.errors import InputError, SplitgateError, without_credentials, writing
from splitgate.inputs.remote import download, mirror_of, open_url, reaching
from splitgate.releases.manifest import MANIFEST, DamagedManifestError, parse_manifest
from splitgate.releases.published import listed_files
from splitgate.releases.versions import Versions, number_of

_STAGING, _CLAIMS = ".staging", ".claims"
_WRITE_TRIES = 3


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
        mirror = mirror_of(f"{self.url}/{folder}")
        files = [f for f in self.files(folder) if only is None or f.split("/")[0] in only]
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
            self._create(f"{_CLAIMS}/{folder}", upload.encode())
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
            raise SplitgateError(
                f"{self.url}: the server ignores conditional writes, so a release there could be "
                "overwritten; use one that honours If-None-Match"
            )

    def _create(self, name: str, data: bytes) -> bool:
        """Write the file unless it exists. Returns whether it now holds `data`."""
        failure = SplitgateError(f"{self.place(name)}: was written, and cannot be read back")
        for _ in range(_WRITE_TRIES):
            try:
                with reaching(self.url):
                    self.system.pipe_file(self._path(name), data, mode="create")
                return True
            except SplitgateError as error:
                failure = error
            # A refusal may answer the repeat of our own request, whose response was lost.
            if (found := self.read(name)) is not None:
                return found == data
        raise failure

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
        """Once a version is published, its receipt takes the place of its claim and uploads."""
        with suppress(SplitgateError):  # a later run will
            if self.is_written(folder):
                self.write_receipt(int(folder[1:]))
                for name in self.names(_STAGING):
                    if name.startswith(f"{folder}-"):
                        self._remove(f"{_STAGING}/{name}")
                with reaching(self.url):
                    self.system.rm_file(self._path(f"{_CLAIMS}/{folder}"))

    def _remove(self, folder: str) -> None:
        with suppress(SplitgateError), reaching(self.url):
            for name in self.files(folder):
                self.system.rm_file(self._path(f"{folder}/{name}"))
