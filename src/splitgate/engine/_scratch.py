"""The folder that rows spill to once the memory set aside for them is full."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from splitgate._errors import InputError

# The last of the room is for tiny pieces, which cost more as files than as memory.
_TINY, _RESERVE = 2**16, 2**23


@dataclass
class Scratch:
    name: str = ""
    parent: Path | None = None  # None: the system's temporary folder
    mode: int = 0o700
    room: int = sys.maxsize  # bytes that may still stay in memory

    @classmethod
    def under(cls, parent: str | None, room: int) -> Scratch:
        folder = Path(parent).expanduser().absolute() if parent else None
        if folder and not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"scratch: {parent} is not a folder that can be written to")
        # A folder that was chosen may be shared with workers that run as another user.
        return cls(f"splitgate-{os.urandom(8).hex()}", folder, 0o777 if folder else 0o700, room)

    def fits(self, size: int) -> bool:
        """Claim memory for this many bytes, if there is any left."""
        if size + (_RESERVE if size > _TINY else 0) >= self.room:
            return False
        self.room -= size
        return True

    def folder(self) -> Path:
        """Made on first use."""
        if self.parent is None:
            from tempfile import gettempdir

            self.parent = Path(gettempdir())
        (self.parent / self.name).mkdir(self.mode, exist_ok=True)
        return self.parent / self.name

    def new_file(self) -> Path:
        return self.folder() / os.urandom(12).hex()

    def remove(self) -> None:
        if self.parent:
            shutil.rmtree(self.parent / self.name, ignore_errors=True)
