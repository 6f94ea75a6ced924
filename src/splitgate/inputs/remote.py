"""Files behind fsspec URLs: copied to the scratch, or read where they are."""

from __future__ import annotations

import errno
import glob
import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, BinaryIO

from splitgate.engine.runtime import current
from splitgate.engine.urls import explained, is_s3
from splitgate.engine.urls import is_remote as is_remote
from splitgate.engine.urls import open_url as open_url
from splitgate.errors import (
    InputError,
    SplitgateError,
    changed_during_run,
    without_credentials,
    writing,
)
from splitgate.inputs.lakes import kind_of_table, unreadable

Details = dict[str, Any]  # what fsspec knows about a file

_VERSION_MARKS = ("name", "size", "ETag", "etag", "generation", "LastModified", "mtime", "created")

# In a folder while files are copied into it, since object storage cannot rename one.
UNFINISHED = "_UNFINISHED"


def local_path(location: str) -> str:
    return location.removeprefix("file://")


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Say why a request failed, or why its answer could not be saved."""
    try:
        yield
    except SplitgateError:
        raise
    except Exception as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            with writing(current().scratch.parent):
                raise
        raise explained(error, url) from None


@dataclass(frozen=True, repr=False)
class RemoteFile:
    """A file as it was listed. It pickles, so another machine can read it."""

    url: str  # that was given, which may be its folder's
    path: str  # within the file system
    size: int | None
    version: str
    etag: str = ""  # on S3, where a read gives the bytes that were listed or else fails

    @classmethod
    def listed(cls, url: str, path: str, details: Details) -> RemoteFile:
        marks = [url, path, *(details.get(mark) for mark in _VERSION_MARKS)]
        etag = details.get("ETag", "").strip('"') if is_s3(url) else ""
        return cls(url, path, details.get("size"), repr(marks), etag)

    @property
    def seekable(self) -> bool:
        """Many web servers cannot send part of a file, and an archive would unpack it anew."""
        return not self.url.startswith("http") and "::" not in self.url and self.size is not None

    @property
    def name(self) -> str:
        is_web = self.url.startswith("http")
        return PurePosixPath(without_credentials(self.url) if is_web else self.path).name

    def fetch(self) -> Path:
        """Copy it once a run, and again if the server says that it has changed."""
        copy = mirror_of(self.version) / self.name
        with reaching(self.url):
            download(open_url(self.url)[0], self.path, copy)
        return copy

    def open(self, shown: str, buffer: int) -> BinaryIO:
        """`buffer` is the least that one request asks for."""
        return io.BufferedReader(_Stream(self, shown), buffer)

    def stamp(self, shown: str) -> str:
        """Differs once the file has changed. A listing has other marks than this request."""
        with reaching(shown):
            details = open_url(self.url)[0].info(self.path)
        return RemoteFile.listed(self.url, self.path, details).version


class _Stream(io.RawIOBase):
    def __init__(self, file: RemoteFile, shown: str) -> None:
        self.file, self.shown, self.place = file, shown, 0
        self.body: Any = None
        self.system = open_url(file.url)[0]
        with reaching(shown):
            if file.url.startswith("http"):
                # Given a size, which a stream does not use, fsspec asks for none.
                self.body = self.system.open(file.path, block_size=0, size=1)
            elif not file.seekable:
                self.body = self.system.open(file.path)
            elif file.etag:
                with suppress(FileNotFoundError):
                    self.body = self.system.open(file.path, cache_type="none")
                if not self.body or self.body.details.get("ETag", "").strip('"') != file.etag:
                    raise changed_during_run(shown)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.file.seekable

    def tell(self) -> int:
        return self.place

    def seek(self, offset: int, whence: int = 0) -> int:
        self.place = offset + (0, self.place, self.file.size or 0)[whence]
        return self.place

    def readinto(self, buffer: Any) -> int:
        with reaching(self.shown):
            if self.file.etag and self.file.seekable:
                data = self._read_listed(len(buffer))
            elif self.body is not None:
                data = self.body.read(len(buffer))
            elif (end := min(self.place + len(buffer), self.file.size or 0)) > self.place:
                data = self.system.cat_file(self.file.path, start=self.place, end=end)
            else:
                data = b""
        buffer[: len(data)] = data
        self.place += len(data)
        return len(data)

    def _read_listed(self, size: int) -> bytes:
        from s3fs.utils import FileExpired

        self.body.seek(self.place)
        try:
            return bytes(self.body.read(size))
        except OSError as error:
            # A shorter object in its place lacks the range, and a deleted one has no ETag.
            answer = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if isinstance(error, FileExpired | FileNotFoundError) or answer == "InvalidRange":
                raise changed_during_run(self.shown) from None
            raise

    def close(self) -> None:
        if self.body is not None:
            self.body.close()
        super().close()


def list_files(url: str, wanted: Callable[[PurePath], bool]) -> list[tuple[RemoteFile, str, int]]:
    """Each `wanted` file, its URL without credentials, and how far below `url` it is."""
    system, path = open_url(url)
    shown = without_credentials(url)
    with reaching(url):
        if url.startswith("http"):  # one file: a web server has no listing that can be trusted
            details = system.info(path)
            return [(RemoteFile.listed(url, details["name"], details), shown, 0)]
        is_glob = glob.has_magic(path) and not system.exists(path)
        matches = system.glob(path, detail=True) if is_glob else {path: system.info(path)}
        files: dict[str, Details] = {}
        for root, details in matches.items():
            if not is_glob or wanted(PurePosixPath(root)):
                is_folder = details["type"] == "directory"
                files |= _walk(system, root, wanted) if is_folder else {root: details}
        if not files:
            cause = "the pattern matches" if is_glob else "the folder holds"
            raise InputError(f"{url}: {cause} no data file; check the URL")
        if any(PurePosixPath(name).name == UNFINISHED for name in files):
            raise InputError(
                f"{url}: holds {UNFINISHED}, so some files may be missing; wait for the run that "
                "writes it, or if that was stopped, delete the folder and write it again"
            )
        _require_no_lake(system, files, url)
        parts = path.rstrip("/").split("/") if path else []
        depth = next((n for n, p in enumerate(parts) if is_glob and glob.has_magic(p)), len(parts))
        scheme, (_, chained, outer) = shown.partition("://")[0], shown.partition("::")
        found = []
        for key in sorted(files, key=lambda key: (PurePosixPath(key), key)):
            # A key is kept as it is spelled: to an object store, `a//b` is not `a/b`.
            name = f"{scheme}://{key}{chained}{outer}" if key != path else shown
            remote = RemoteFile.listed(url, key, files[key])
            found.append((remote, name, len(key.split("/")) - depth))
        return found


def _walk(system: Any, root: str, wanted: Callable[[PurePath], bool]) -> dict[str, Details]:
    return {
        name: details
        for name, details in system.find(root, detail=True).items()
        if not name.endswith("/")  # consoles make empty objects to stand for folders
        and all(wanted(PurePosixPath(part)) for part in PurePosixPath(name).relative_to(root).parts)
    }


def _require_no_lake(system: Any, files: dict[str, Details], url: str) -> None:
    def has(folder: PurePosixPath, log: str) -> bool:
        try:
            place = folder / log
            if "*" not in log:
                return bool(system.exists(str(place)))
            return bool(system.exists(str(place.parent)) and system.glob(str(place)))
        except PermissionError:  # a key may open only its own prefix
            return False

    tabular = (PurePosixPath(name) for name in files if name.endswith((".parquet", ".avro")))
    for folder in sorted(
        {f for file in tabular for f in file.parents if f.name and "=" not in f.name}
    ):
        if kind := kind_of_table(partial(has, folder)):
            raise unreadable(url, kind)


def mirror_of(identity: str) -> Path:
    return current().scratch.folder() / hashlib.sha256(identity.encode()).hexdigest()[:32]


def download(system: Any, path: str, copy: Path) -> None:
    if not copy.exists():
        unfinished = current().scratch.new_file()
        system.get_file(path, str(unfinished))
        copy.parent.mkdir(parents=True, exist_ok=True)
        unfinished.rename(copy)
