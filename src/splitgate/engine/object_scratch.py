"""A run's own prefix on S3, through which machines that share no folder exchange rows.

S3 has no locks, so a run holds a lease: an object that it writes first, renews every minute and
deletes first. A prefix with no lease, or with an old one, has no owner.
"""

from __future__ import annotations

import errno
import logging
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from splitgate.engine.urls import explained, open_url
from splitgate.errors import InputError, SplitgateError

_LEASE, _PREFIX = "lease", "splitgate-scratch-"
# No key is deleted unless this is all of it that follows the place that the user chose.
_OWN_KEY = re.compile(rf"({_PREFIX}[0-9a-f]{{32}})/(?:{_LEASE}|[0-9a-f]{{32}})")
_RENEWAL, _EXPIRY = timedelta(minutes=1), timedelta(hours=1)
_NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class ObjectScratch:
    """It pickles without credentials: each machine uses its own."""

    url: str  # that the user chose, which may hold anything else too
    name: str

    @property
    def _parent(self) -> str:
        return self.url.partition("://")[2].rstrip("/")

    def path(self, key: str) -> str:
        return f"{self._parent}/{self.name}/{key}"

    @contextmanager
    def _reaching(self) -> Iterator[Any]:
        system, _ = open_url(self.url)
        try:
            yield system
        except SplitgateError:
            raise
        except Exception as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise  # this machine's disk, which the caller names
            raise explained(error, f"scratch: {self.url}") from None

    def write(self, key: str, data: bytes | Path) -> str:
        """Store these bytes, or this file's, under a key of 32 hex digits, and return it."""
        path = self.path(key)
        with self._reaching() as system:
            if isinstance(data, Path):
                system.put_file(str(data), path)
            else:
                system.pipe_file(path, data)
        # Afterwards, so that either the removal lists this object or this sees the lease gone.
        if not self.is_leased():
            self.delete([key])
            raise self._gone()
        return key

    def read(self, key: str, start: int, stop: int) -> bytes:
        with self._reaching() as system, suppress(FileNotFoundError):
            return bytes(system.cat_file(self.path(key), start=start, end=stop))
        raise self._gone()

    def download(self, key: str, copy: Path) -> None:
        with self._reaching() as system:
            system.get_file(self.path(key), str(copy))

    def describe(self, key: str) -> dict[str, Any]:
        with self._reaching() as system:
            return dict(system.info(self.path(key), refresh=True))

    def delete(self, keys: Iterable[str]) -> None:
        if paths := [self.path(key) for key in keys if _OWN_KEY.fullmatch(f"{self.name}/{key}")]:
            with self._reaching() as system:
                system.rm(paths)

    def is_leased(self) -> bool:
        return self._renewed() is not None

    def _renewed(self) -> datetime | None:
        """By the server's clock, since those of two machines may differ."""
        with self._reaching() as system, suppress(FileNotFoundError):
            lease: dict[str, datetime] = system.info(self.path(_LEASE), refresh=True)
            return lease.get("LastModified")
        return None

    def _gone(self) -> SplitgateError:
        return SplitgateError(
            f"scratch: {self.url} has lost the run's objects; run again, and let nothing else "
            "delete them meanwhile"
        )

    def _renew(self) -> None:
        with self._reaching() as system:
            system.pipe_file(self.path(_LEASE), b"")

    def _keep_renewing(self, ended: threading.Event) -> None:
        while not ended.wait(_RENEWAL.total_seconds()):
            with suppress(SplitgateError):  # there are many more tries before it expires
                self._renew()

    def listed(self, start: str = "") -> list[str]:
        with self._reaching() as system:
            paths = system.find(self.path(""), prefix=start)
        below = (path.removeprefix(self.path("")) for path in paths)
        return [key for key in below if _OWN_KEY.fullmatch(f"{self.name}/{key}")]

    def _remove(self) -> None:
        self.delete([_LEASE])
        self.delete(self.listed())
        # A writer that was killed leaves parts that no listing shows. Few keys may look for them.
        with suppress(SplitgateError), self._reaching() as system:
            bucket, _, prefix = self.path("").partition("/")
            found = system.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=prefix)
            for upload in found.get("Uploads", ()):
                if _OWN_KEY.fullmatch(f"{self.name}/{upload['Key'].removeprefix(prefix)}"):
                    named = {"Key": upload["Key"], "UploadId": upload["UploadId"]}
                    system.call_s3("abort_multipart_upload", Bucket=bucket, **named)

    def _require_deletion(self) -> None:
        """Before any cell is written, find out whether it could be taken away again."""
        probe = self.write(os.urandom(16).hex(), b"")
        if self.describe(probe).get("VersionId") not in (None, "null"):
            raise InputError(
                f"scratch: {self.url} keeps old versions, so the rows would outlast the run; "
                "choose a bucket without versioning"
            )
        with suppress(InputError):
            self.delete([probe])
        if probe in self.listed():
            raise InputError(
                f"scratch: {self.url} does not let these credentials delete, so the rows would "
                "outlast the run; allow it, or choose another place"
            )

    def _sweep(self) -> None:
        """Remove what killed runs left beside this one, as far as permissions allow."""
        with suppress(SplitgateError), self._reaching() as system:
            now, paths = self._renewed(), system.ls(self._parent, detail=False)
            for name in {path.rstrip("/").rpartition("/")[2] for path in paths} - {self.name}:
                if now and _OWN_KEY.fullmatch(f"{name}/{_LEASE}"):
                    other = ObjectScratch(self.url, name)
                    # In this order: objects that were there while no lease is have no owner.
                    if other.listed() and now - (other._renewed() or _NEVER) > _EXPIRY:
                        other._remove()


@contextmanager
def leased_prefix(url: str) -> Iterator[ObjectScratch]:
    """Make a prefix under `url` that no sweep takes during the block, and remove it afterwards."""
    scratch, ended = ObjectScratch(url, _PREFIX + os.urandom(16).hex()), threading.Event()
    scratch._renew()
    renewing = threading.Thread(target=scratch._keep_renewing, args=[ended], daemon=True)
    try:
        renewing.start()
        scratch._require_deletion()
        scratch._sweep()
        yield scratch
    finally:
        ended.set()
        renewing.join()
        try:
            scratch._remove()
            if scratch.listed():  # S3 may refuse some keys of a request, and still answer 200
                raise SplitgateError(f"scratch: {url} did not delete every object")
        except SplitgateError as error:  # which must not hide the run's own verdict
            logging.getLogger("splitgate").warning(
                "%s; %s may still hold rows, until a later run removes it", error, scratch.name
            )
