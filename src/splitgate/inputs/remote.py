"""Files behind fsspec URLs. They are copied to the scratch, so that what is hashed is read."""

from __future__ import annotations

import errno
import glob
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from splitgate.engine.runtime import current
from splitgate.errors import (
    InputError,
    SplitgateError,
    TransientError,
    without_credentials,
    writing,
)
from splitgate.inputs.lakes import kind_of_table, unreadable
from splitgate.inputs.names import may_hold_data

Details = dict[str, Any]  # what fsspec knows about a file

_VERSION_MARKS = ("name", "size", "ETag", "etag", "generation", "LastModified", "mtime", "created")
_NO_CREDENTIALS = ("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound")


def is_remote(location: str) -> bool:
    return bool(re.match(r"(?!file://)(\w+::)*[a-z][a-z0-9+]+://", location))


def local_path(location: str) -> str:
    return location.removeprefix("file://")


def open_url(url: str) -> tuple[Any, str]:
    """The file system, and the path within it."""
    from fsspec.core import url_to_fs

    is_s3 = url.startswith(("s3://", "s3a://"))
    if is_s3 and without_credentials(url.partition("?")[0]) != url.partition("?")[0]:
        raise InputError(f"{url}: S3 takes its credentials from the environment, not the URL")
    try:
        system, path = url_to_fs(url)
    except ImportError:
        package = "splitgate's `s3` extra" if is_s3 else "the fsspec package for this scheme"
        raise InputError(f"{url}: to open this URL, install {package}") from None
    except Exception as error:
        unknown = str(error).startswith("Protocol not known")
        cause = "fsspec knows no such scheme" if unknown else type(error).__name__
        raise InputError(f"{url}: cannot be opened: {cause}") from None
    system.invalidate_cache()  # fsspec remembers listings for as long as the process lives
    return system, path


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Say why a request failed. A library's own words may hold credentials, and are dropped."""
    try:
        yield
    except SplitgateError:
        raise
    except Exception as error:
        name, status = type(error).__name__, getattr(error, "status", None)
        if isinstance(error, FileNotFoundError):
            raise InputError(f"{url}: no such file or bucket answers; check the URL") from None
        if isinstance(error, PermissionError) or name in _NO_CREDENTIALS or status in (401, 403):
            raise InputError(f"{url}: access is denied; check the credentials") from None
        if name == "ParamValidationError":
            raise InputError(f"{url}: is not a valid bucket and key; check the URL") from None
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            with writing(current().scratch.parent):
                raise
        raise TransientError(f"{url}: the server did not answer, or failed ({name})") from None


def fetch_files(url: str) -> list[tuple[Path, str, int]]:
    """Each data file's copy, its URL without credentials, and how far below `url` it is."""
    system, path = open_url(url)
    shown = without_credentials(url)
    with reaching(url):
        if url.startswith("http"):  # one file: a web server has no listing that can be trusted
            return [(_copy(system, url, system.info(path), shown), shown, 0)]
        is_glob = glob.has_magic(path) and not system.exists(path)
        matches = system.glob(path, detail=True) if is_glob else {path: system.info(path)}
        files: dict[str, Details] = {}
        for root, details in matches.items():
            if not is_glob or may_hold_data(PurePosixPath(root)):
                files |= _walk(system, root) if details["type"] == "directory" else {root: details}
        if not files:
            cause = "the pattern matches" if is_glob else "the folder holds"
            raise InputError(f"{url}: {cause} no data file; check the URL")
        _require_no_lake(system, files, url)
        parts = PurePosixPath(path).parts
        depth = next((n for n, p in enumerate(parts) if is_glob and glob.has_magic(p)), len(parts))
        scheme, (_, chained, outer) = shown.partition("://")[0], shown.partition("::")
        found = []
        for file in sorted(map(PurePosixPath, files)):
            name = f"{scheme}://{file}{chained}{outer}" if str(file) != path else shown
            copy = _copy(system, url, {**files[str(file)], "name": str(file)}, str(file))
            found.append((copy, name, len(file.parts) - depth))
        return found


def _walk(system: Any, root: str) -> dict[str, Details]:
    return {
        name: details
        for name, details in system.find(root, detail=True).items()
        if not name.endswith("/")  # consoles make empty objects to stand for folders
        and all(
            may_hold_data(PurePosixPath(part))
            for part in PurePosixPath(name).relative_to(root).parts
        )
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


def _copy(system: Any, url: str, details: Details, name: str) -> Path:
    """Fetched once a run, and again if the server says that it has changed."""
    version = repr([url, *(details.get(mark) for mark in _VERSION_MARKS)])
    copy = mirror_of(version) / PurePosixPath(name).name
    download(system, details["name"], copy)
    return copy


def mirror_of(identity: str) -> Path:
    return current().scratch.folder() / hashlib.sha256(identity.encode()).hexdigest()[:32]


def download(system: Any, path: str, copy: Path) -> None:
    if not copy.exists():
        unfinished = current().scratch.new_file()
        system.get_file(path, str(unfinished))
        copy.parent.mkdir(parents=True, exist_ok=True)
        unfinished.rename(copy)
