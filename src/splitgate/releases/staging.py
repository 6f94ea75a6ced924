"""Make a folder appear whole or not at all."""

from __future__ import annotations

import errno
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from splitgate.engine.scratch import leased, sweep
from splitgate.errors import InputError, SplitgateError, writing
from splitgate.inputs.remote import is_remote

_HIDDEN = ".staging-"


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A hidden folder beside the destination, since a rename is atomic only on one file system."""
    with writing(parent):
        make_durably(parent)
        clear_staging(parent)
        with leased(parent / f"{_HIDDEN}{uuid.uuid4().hex}") as folder:
            (folder / "staged").mkdir()
            yield folder / "staged"


@contextmanager
def new_folder(out: str | os.PathLike[str]) -> Iterator[Path]:
    """What is written inside appears at `out`, which must be new or empty, when the block ends."""
    if is_remote(os.fspath(out)):
        raise InputError(f"{out}: give a local folder; only releases are written to URLs")
    folder = Path(out).resolve()
    occupied = InputError(f"{out}: exists and is not an empty folder; choose a new one")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise occupied
    with staging(folder.parent) as staged:
        yield staged
        if not commit(staged, folder):
            raise occupied


def clear_staging(parent: Path) -> None:
    """Remove what killed runs left. A run that is still writing keeps its folder."""
    sweep(parent, _HIDDEN + "[0-9a-f]" * 32)


def make_durably(folder: Path) -> None:
    if not folder.is_dir():
        make_durably(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def require_sound(place: object, problems: Sequence[str]) -> None:
    if problems:
        raise SplitgateError(
            f"{place}: the written splits failed their own check, so nothing was "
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
    try:
        sync(destination.parent)
    except OSError as error:
        raise SplitgateError(
            f"{destination}: is in place and whole, but may not outlast a power cut: "
            f"{error.strerror}; check the disk, then verify it"
        ) from None
    return True


def sync(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
