"""Temporary folders that a later run can clear away, and the one that rows spill to.

A run holds a lock in each of its folders. The system drops a lock when its process dies, so a
folder whose lock is free has no owner.
"""

from __future__ import annotations

import errno
import os
import shutil
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING

from splitgate.errors import InputError, SplitgateError

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from splitgate.engine.object_scratch import ObjectScratch

# The last of the room is for tiny pieces, which cost more as files than as memory.
_TINY, TINY_ROOM = 2**16, 2**23

# Only a folder that is always leased may have this name: a sweep takes any other for abandoned.
_PREFIX = "splitgate-leased-"
_making = threading.Lock()
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)


def _lock_in(folder: Path) -> BaseFileLock:
    from filelock import FileLock  # late, since a small audit makes no folder

    return FileLock(folder / "lock", thread_local=False, fallback_to_soft=False)


@contextmanager
def leased(folder: Path, *, private: bool = False) -> Iterator[Path]:
    """Make a folder that no sweep takes during the block, and remove it afterwards."""
    lock = _lock_in(folder)
    try:
        while not lock.is_locked:
            try:
                folder.mkdir(0o700 if private else 0o777, exist_ok=True)
                with suppress(FileNotFoundError):  # a sweep got to the folder before its lock did
                    lock.acquire()
            except FileExistsError:  # or it did so while mkdir was checking that this is a folder
                if folder.is_file():
                    raise
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
                break  # where there are no locks, nothing is swept either
        if private and folder.stat().st_mode & 0o077:  # filelock made it anew after a sweep
            with suppress(PermissionError):  # some file systems have no modes
                folder.chmod(0o700)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)  # Windows and NFS keep a file while it is open


def sweep(parent: Path, pattern: str) -> None:
    """Remove the matching folders that no process holds, as far as permissions allow."""
    for folder in parent.glob(pattern):
        with suppress(OSError):  # filelock's Timeout is one
            if not folder.is_symlink():
                with _lock_in(folder).acquire(blocking=False):
                    shutil.rmtree(folder, ignore_errors=True)
                folder.rmdir()  # only if empty, since its owner may just have arrived


@dataclass
class Scope:
    """Some of what a scratch holds, which can be deleted together: their names start alike."""

    start: str = field(default_factory=lambda: os.urandom(8).hex(), init=False)
    held: int = 0  # bytes that stayed in memory

    def new_name(self) -> str:
        return self.start + os.urandom(8).hex()


@dataclass
class Scratch:
    """Where rows spill to once the memory set aside for them is full.

    With `objects` they go to S3, and the folder has only files that the driver alone opens.
    """

    parent: Path | None = None  # None: the system's temporary folder
    private: bool = True
    room: int = sys.maxsize  # bytes that may still stay in memory
    # Never a caller's choice: the folder is removed whole, so it must be one that nobody had.
    name: str = field(default_factory=lambda: _PREFIX + os.urandom(8).hex(), init=False)
    lease: ExitStack | None = None
    closed: bool = False
    objects: ObjectScratch | None = None

    @classmethod
    def under(cls, parent: str | None, room: int, *, shared: bool) -> Scratch:
        folder = Path(parent).expanduser().absolute() if parent else None
        if folder and not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"scratch: {parent} is not a folder that can be written to")
        # The workers of a cluster may run as another user, in a folder that was chosen for them.
        private = not (folder and shared)
        return cls(folder, private, room)

    def __getstate__(self) -> dict[str, object]:
        """A worker's copy uses the folder, and leaves its lock and its removal to the run."""
        return vars(self) | {"lease": self.lease and ExitStack()}

    def fits(self, size: int) -> bool:
        """Claim memory for this many bytes, if there is any left."""
        self.require_open()
        if size + (TINY_ROOM if size > _TINY else 0) >= self.room:
            return False
        self.room -= size
        return True

    def folder(self) -> Path:
        """Made on first use."""
        if self.parent is None:
            self.parent = Path(gettempdir())
        with _making:
            if not self.lease:  # so that a straggler cannot bring it back once it is removed
                self.require_open()
                sweep(self.parent, _PREFIX + "[0-9a-f]" * 16)
                lease = ExitStack()
                lease.enter_context(leased(self.parent / self.name, private=self.private))
                weakref.finalize(self, lease.close)  # outside a run, nothing calls `remove`
                self.lease = lease
        return self.parent / self.name

    def free(self) -> int:
        """Bytes that rows may still take."""
        return sys.maxsize if self.objects else shutil.disk_usage(self.folder()).free

    def new_file(self, scope: Scope | None = None) -> Path:
        return self.folder() / (scope or Scope()).new_name()

    def clear(self, scope: Scope) -> None:
        self.room += scope.held
        if self.objects:
            self.objects.delete(self.objects.listed(scope.start))
        elif self.lease:
            for path in self.folder().glob(scope.start + "[0-9a-f]" * 16):
                with suppress(OSError):  # Windows keeps a file while it is mapped
                    path.unlink()

    def close(self) -> None:
        self.closed = True

    def require_open(self) -> None:
        """How a job that is still running learns that its run is over."""
        if self.closed:
            raise SplitgateError("splitgate: the run has ended")

    def remove(self) -> None:
        with _making:
            if self.lease:
                self.lease.close()


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """On this machine, for a job that cannot count on the driver's folder."""
    scratch = Scratch()
    try:
        yield scratch.folder()
    finally:
        scratch.remove()
