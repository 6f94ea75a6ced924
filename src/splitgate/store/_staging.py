"""Make a folder appear whole or not at all."""

from __future__ import annotations

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from splitgate._errors import InputError, SplitgateError
from splitgate.store._damage import find_damage


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A hidden folder beside the destination, since a rename is atomic only on one file system."""
    folder = parent / f".staging-{uuid.uuid4().hex}"
    try:
        folder.mkdir(parents=True)
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"{parent}: cannot be written to: {error.strerror}") from None
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def audit_staged(folder: Path) -> None:
    if problems := find_damage(folder):
        raise SplitgateError(
            f"{folder.parent}: the written splits failed their own check, so nothing was "
            f"published: {'; '.join(problems)}"
        )


def commit(staged: Path, destination: Path) -> bool:
    """Rename `staged` to `destination`. Returns False, and changes nothing, if that has files."""
    for path in (*staged.rglob("*"), staged):
        sync(path)
    try:
        staged.rename(destination)
    except OSError as error:
        if error.errno in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
            return False
        raise
    sync(destination.parent)
    return True


def sync(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
