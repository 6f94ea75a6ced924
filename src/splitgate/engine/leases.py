"""Temporary folders that a later run can clear away, even if their own run was killed.

The system drops a lock when its process dies, so a folder whose lock is free has no owner.
"""

from __future__ import annotations

import os
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_LOCK = "lock"  # a file, because a lock on a folder does not reach other NFS clients


@dataclass(frozen=True)
class Lease:
    folder: Path
    descriptor: int

    @classmethod
    def take(cls, folder: Path, mode: int = 0o777) -> Lease:
        while True:  # a sweep may get to the folder before its lock does
            folder.mkdir(mode, exist_ok=True)
            try:
                lease = cls._open(folder)
            except FileNotFoundError:
                continue
            except OSError:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            with suppress(OSError):  # where there are no locks, nothing is swept either
                lease._lock(wait=True)
            if lease._is_current():
                return lease
            os.close(lease.descriptor)

    @classmethod
    def _open(cls, folder: Path) -> Lease:
        return cls(folder, os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o666))

    def _lock(self, *, wait: bool) -> None:
        if sys.platform == "win32":
            raise OSError
        import fcntl

        fcntl.flock(self.descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))

    def _is_current(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self.descriptor), (self.folder / _LOCK).stat())
        except FileNotFoundError:
            return False

    def end(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        os.close(self.descriptor)
        # Windows and NFS keep a file for as long as it is open.
        shutil.rmtree(self.folder, ignore_errors=True)


def sweep(parent: Path, pattern: str) -> None:
    """Remove the matching folders that no process holds, as far as permissions allow."""
    for folder in parent.glob(pattern):
        with suppress(OSError):
            if folder.is_symlink():
                continue
            lease = Lease._open(folder)
            try:
                lease._lock(wait=False)
                # Under another name, so that an owner who is just arriving starts afresh.
                if lease._is_current():
                    digits = os.urandom(8).hex()
                    doomed = folder.rename(folder.with_name(folder.name[: -len(digits)] + digits))
                    shutil.rmtree(doomed, ignore_errors=True)
            finally:
                os.close(lease.descriptor)
