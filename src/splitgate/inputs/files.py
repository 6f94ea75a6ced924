"""Find the files behind a path, folder, glob or URL, and hash them."""

from __future__ import annotations

import glob
import hashlib
import io
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import BinaryIO, cast

from splitgate.engine.runtime import current, run_each
from splitgate.engine.scratch import temporary_folder
from splitgate.errors import InputError, changed_during_run, reading, without_credentials, writing
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.lakes import DeltaFile, current_files
from splitgate.inputs.media_files import MediaFile, hash_files, list_folder
from splitgate.inputs.names import may_hold_data, medium_named
from splitgate.inputs.remote import RemoteFile, is_remote, list_files, local_path

Stamp = tuple[int, int]  # a file's size, and when it was last written

_REQUEST_BYTES = 8 * 2**20


@dataclass(frozen=True)
class FoundFile:
    path: Path
    shown: str
    partitions: tuple[str, ...] = ()  # the `name=value` folders between the root and the file
    sheet: str | None = None  # or the list in a JSON object
    delta: DeltaFile | None = None
    relative: str = ""  # its path below the folder that was given, or else its name
    remote: RemoteFile | None = None  # until it is fetched, `path` is only its name
    # Of a folder of images or clips, which counts as one file: their names are cells.
    members: tuple[MediaFile, ...] = field(default=(), repr=False)

    def open(self, buffer: int = 2**20) -> BinaryIO:
        return self.remote.open(self.shown, buffer) if self.remote else self.path.open("rb")

    def fetched(self) -> FoundFile:
        """On this machine, so that what is hashed is what is read."""
        return replace(self, path=self.remote.fetch(), remote=None) if self.remote else self

    def for_workers(self) -> FoundFile:
        """Where every job can read it: in the scratch, if it is here and no folder is shared."""
        objects = current().scratch.objects
        if self.remote or not (objects and current().remote):
            return self
        stamp = stamp_of(self)
        with reading(self.shown):
            self.open().close()  # or the scratch would be blamed
        key = objects.write(current().scope.new_name(), self.path)
        require_unchanged(self, stamp)
        copy = RemoteFile.listed(objects.url, objects.path(key), objects.describe(key))
        return replace(self, remote=copy)

    @contextmanager
    def on_disk(self) -> Iterator[FoundFile]:
        """For a reader that takes only a path. A copy lasts until the block ends."""
        if not self.remote:
            yield self
            return
        with temporary_folder() as folder:
            path = folder / "copy" / self.path.name
            with writing(folder.parent):
                path.parent.mkdir()
                with self.open(_REQUEST_BYTES) as source, path.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            yield replace(self, path=path, remote=None)

    @property
    def size(self) -> int:
        return stamp_of(self)[0]


@dataclass(frozen=True)
class Request:
    """What the reader of a format is handed."""

    file: FoundFile
    start: bytes  # its first bytes
    stamp: Stamp  # for a reader that goes back to the file later, and must find it unchanged
    options: ReadOptions
    only: Collection[str] | None  # the columns that are needed; a reader may ignore this
    streamed: bool


def find_files(location: str, base: Path) -> list[FoundFile]:
    """List the data files at `location`, which is relative to `base`, in a stable order.

    Remote ones are fetched, unless both they and the scratch are on S3.
    """
    path, members = base / location, list[MediaFile]()
    with reading(location):
        if not is_remote(location):
            path = base / os.path.expanduser(local_path(location))  # noqa: PTH111
            members = list_folder(path) if path.is_dir() else []  # far quicker than what follows
        files = [] if members else locate_files(location, base)
        has_media = any(medium_named(file.relative) for file in files)
        # Only a file with an ETag can be read in parts that are sure to be of one version.
        in_place = current().scratch.objects and not has_media
        files = [f if in_place and f.remote and f.remote.etag else f.fetched() for f in files]
        if has_media:
            members = [MediaFile.at(file.relative, os.fspath(file.path)) for file in files]
    if members:
        return [FoundFile(path.absolute(), without_credentials(location), members=tuple(members))]
    return files


def locate_files(
    location: str, base: Path, wanted: Callable[[PurePath], bool] = may_hold_data
) -> list[FoundFile]:
    """Like `find_files`, but all remote files stay where they are."""
    named = re.fullmatch(r"(?i)(.+\.(?:xls[xm]|json(?:\.gz|\.zst)?))#([^/]+)", location)
    if not named or os.path.lexists(base / location):
        return _find(location, base, wanted)
    files, sheet = _find(named[1], base, wanted), named[2]
    return [replace(file, shown=f"{file.shown}#{sheet}", sheet=sheet) for file in files]


def _find(location: str, base: Path, wanted: Callable[[PurePath], bool]) -> list[FoundFile]:
    if is_remote(location):
        return _named(list_files(location, wanted))
    location = local_path(location)
    given = Path(os.path.expanduser(location))  # noqa: PTH111 (Path raises on an unknown user)
    with reading(location):
        is_glob = glob.has_magic(location) and not (base / given).exists()
        matches = glob.glob(str(given), root_dir=base, recursive=True) if is_glob else [str(given)]  # noqa: PTH207
        roots = [Path(m) for m in matches if not is_glob or wanted(Path(m))]
        shown = sorted({file for root in roots for file in _walk(root, base, wanted)})
        current = current_files(shown, base, location)
    if not current and (shown or (base / given / "_delta_log").is_dir()):
        raise InputError(f"{location}: its Delta Lake table has no current rows there")
    if not shown:
        cause = "the pattern matches no data file" if is_glob else "the folder holds no data file"
        raise InputError(f"{location}: {cause}; check the path")
    fixed = next(
        (i for i, part in enumerate(given.parts) if is_glob and glob.has_magic(part)), None
    )
    depth = len(given.parts) if fixed is None else fixed
    named = _named([((base / f).absolute(), str(f), len(f.parts) - depth) for f in current])
    return [replace(file, delta=delta) for file, delta in zip(named, current.values(), strict=True)]


def _named(files: Sequence[tuple[Path | RemoteFile, str, int]]) -> list[FoundFile]:
    """Each file comes with its name, and how many parts of that are below the location."""
    found = []
    numbers: dict[str, int] = {}
    for place, name, below in files:
        parts = name.replace(os.sep, "/").split("/")
        partitions = [part for part in parts[len(parts) - below : -1] if "=" in part]
        # A partition's value is a cell, so records and messages get a number in its place.
        masks = {p: f"{p.split('=')[0]}=#{numbers.setdefault(p, len(numbers))}" for p in partitions}
        shown = "/".join(masks.get(p, p) for p in parts)
        path, remote = (place, None) if isinstance(place, Path) else (Path(place.name), place)
        relative = "/".join(filter(None, (remote.path.split("/") if remote else parts)[-below:]))
        relative = relative if below else path.name
        found.append(FoundFile(path, shown, tuple(partitions), relative=relative, remote=remote))
    return found


def _walk(root: Path, base: Path, wanted: Callable[[PurePath], bool]) -> Iterator[Path]:
    if not (base / root).is_dir():
        yield root
        return
    for child in (base / root).iterdir():
        if wanted(child):
            yield from _walk(root / child.name, base, wanted)


def sha256_of(path: Path) -> str:
    return _sha256(FoundFile(path, path.name))


def _sha256(found: FoundFile) -> str:
    digest, block = hashlib.sha256(), bytearray(2**20)
    with cast(io.BufferedReader, found.open(_REQUEST_BYTES)) as file:
        while size := file.readinto(block):
            current().scratch.require_open()
            digest.update(memoryview(block)[:size])
    return digest.hexdigest()


def hash_unchanged(stamped: tuple[FoundFile, Stamp]) -> str:
    if stamped[0].members:
        return hash_files(stamped[0].members)
    with reading(stamped[0].shown):
        digest = _sha256(stamped[0])
    require_unchanged(*stamped)
    return digest


def hash_found(files: Sequence[FoundFile]) -> list[str]:
    """Each one's SHA-256, worked out here if the workers could not open it."""
    stamped = [(file, stamp_of(file)) for file in files]
    if current().shares_no_folder and not all(file.remote for file in files):
        return list(map(hash_unchanged, stamped))
    return list(run_each(hash_unchanged, stamped, "hashing"))


def stamp_of(file: FoundFile) -> Stamp:
    if file.remote:  # each read of it finds out whether it has changed
        return file.remote.size or 0, 0
    if file.members:
        return sum(own.size for own in file.members), max(own.written for own in file.members)
    with reading(file.shown):
        if file.path.exists() and not file.path.is_file():
            raise InputError(f"{file.shown}: is a pipe or a device; save the data to a file")
        status = file.path.stat()
    return status.st_size, status.st_mtime_ns


def require_unchanged(file: FoundFile, stamp: Stamp) -> None:
    if stamp_of(file) != stamp:
        raise changed_during_run(file.shown)
