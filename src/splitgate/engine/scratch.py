"""The folder that rows spill to once the memory set aside for them is full."""

from __future__ import annotations

import os
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from splitgate.engine.leases import Lease, sweep
from splitgate.errors import InputError, SplitgateError

# The last of the room is for tiny pieces, which cost more as files than as memory.
_TINY, TINY_ROOM = 2**16, 2**23

# Only a folder that is always leased may have this name: a sweep takes any other for abandoned.
_PREFIX = "splitgate-leased-"
_making = threading.Lock()


@dataclass
class Scratch:
    name: str = ""
    parent: Path | None = None  # None: the system's temporary folder
    mode: int = 0o700
    room: int = sys.maxsize  # bytes that may still stay in memory
    lease: Lease | None = None
    closed: bool = False

    @classmethod
    def under(cls, parent: str | None, room: int, *, shared: bool) -> Scratch:
        folder = Path(parent).expanduser().absolute() if parent else None
        if folder and not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"scratch: {parent} is not a folder that can be written to")
        # The workers of a cluster may run as another user, in a folder that was chosen for them.
        mode = 0o777 if folder and shared else 0o700
        return cls(f"{_PREFIX}{os.urandom(8).hex()}", folder, mode, room)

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
            from tempfile import gettempdir

            self.parent = Path(gettempdir())
        with _making:
            if not self.lease:  # so that a straggler cannot bring it back once it is removed
                self.require_open()
                sweep(self.parent, _PREFIX + "[0-9a-f]" * 16)
                self.lease = Lease.take(self.parent / self.name, self.mode)
        return self.parent / self.name

    def new_file(self) -> Path:
        return self.folder() / os.urandom(12).hex()

    def close(self) -> None:
        self.closed = True

    def require_open(self) -> None:
        """How a job that is still running learns that its run is over."""
        if self.closed:
            raise SplitgateError("splitgate: the run has ended")

    def remove(self) -> None:
        with _making:
            if self.lease:
                self.lease.end()
