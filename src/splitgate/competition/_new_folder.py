"""Write a pack or a board into a folder that appears whole, and replaces nothing."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from splitgate._errors import InputError
from splitgate.store._staging import commit, staging


@contextmanager
def new_folder(out: str | os.PathLike[str]) -> Iterator[Path]:
    folder = Path(out).resolve()
    occupied = InputError(f"{out}: exists and is not an empty folder; choose a new one")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise occupied
    with staging(folder.parent) as staged:
        yield staged
        if not commit(staged, folder):
            raise occupied
