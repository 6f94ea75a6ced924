"""Images and clips on disk: list them, hash them, and make a column that reads them as needed."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from splitgate.engine.arrays import Indices, Mask, positions
from splitgate.engine.frame import Column, Frame
from splitgate.engine.pieces import Piece
from splitgate.engine.runtime import current, run_each
from splitgate.errors import InputError, changed_during_run, reading
from splitgate.inputs.names import may_hold_data, medium_named

# As Hugging Face stores a file. Its `datasets` takes no wider type for an Image or an Audio.
FILE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
MOST_FILE_BYTES = 10**9

Files = Iterable[tuple[bytes | None, str | None]]  # the bytes and the name of each

_TINY_BYTES = 20_000  # threads that hash such files only wait for each other
_PIECE_FILES = 2048  # so that even small pictures are shared among the cores
# A class may be called `license`, so fewer folders are passed over than among tables.
_NO_CLASS = re.compile(r"\..*|__\w+__|__MACOSX|@eaDir", re.DOTALL)


class MediaFile(NamedTuple):
    """A file as it was when it was listed. Millions are, so it holds no Path."""

    name: str  # below the folder, or as a table spells it
    path: str
    size: int
    written: int

    @classmethod
    def at(cls, name: str, path: str) -> MediaFile:
        status = os.stat(path)  # noqa: PTH116
        return cls(name, path, status.st_size, status.st_mtime_ns)

    def read(self) -> bytes:
        if not self.size:  # and so a pipe is never opened
            return b""
        with reading(self.path), open(self.path, "rb", buffering=0) as file:  # noqa: PTH123
            data, status = file.readall(), os.fstat(file.fileno())
        if (len(data), status.st_mtime_ns) != (self.size, self.written):
            raise changed_during_run(self.path)
        return data


def list_folder(folder: Path) -> list[MediaFile]:
    """Every file that may be data, in order, or none if there is no image or clip among them."""
    listed = sorted(_walk(os.fspath(folder.absolute()), ""))
    if not any(medium_named(name) for name, _ in listed):
        return []
    try:
        return [MediaFile.at(name, path) for name, path in listed]
    except FileNotFoundError as error:
        raise InputError(f"{error.filename}: is a link to no file; mend or remove it") from None


def _walk(folder: str, prefix: str) -> Iterator[tuple[str, str]]:
    with os.scandir(folder) as entries:
        for entry in list(entries):
            name = entry.name
            if entry.is_dir():
                if not _NO_CLASS.fullmatch(name):
                    yield from _walk(entry.path, f"{prefix}{name}/")
            elif name[:2] != "._" if medium_named(name) else may_hold_data(Path(entry.path)):
                yield prefix + name, entry.path


def _batches(files: Sequence[MediaFile | None]) -> list[slice]:
    sizes, cuts, filled = current().sizes, [0], 0
    most = min(_PIECE_FILES, sizes.piece_rows)
    for number, file in enumerate(files):
        size = file.size if file else 0
        if file and size > MOST_FILE_BYTES:
            raise InputError(f"{file.path}: is over the limit of 1 GB for an image or a clip")
        if number - cuts[-1] == most or (filled and filled + size > sizes.piece_bytes):
            cuts.append(number)
            filled = 0
        filled += size
    return list(map(slice, cuts, [*cuts[1:], len(files)]))


def hash_files(files: Sequence[MediaFile]) -> str:
    """The SHA-256 of a list of their hashes and names, as `sha256sum` prints one."""
    digest = hashlib.sha256()
    are_tiny = sum(file.size for file in files) < _TINY_BYTES * len(files)
    batches = [files[span] for span in _batches(files)]
    for lines in run_each(_hash_lines, batches, small=are_tiny):
        digest.update(lines)
    return digest.hexdigest()


def _hash_lines(files: Sequence[MediaFile]) -> bytes:
    current().scratch.require_open()
    return os.fsencode(
        "".join(f"{hashlib.sha256(file.read()).hexdigest()}  {file.name}\n" for file in files)
    )


def as_text(name: str) -> str:
    """A file's name need not be UTF-8, and a cell must be."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


class OnDisk(Piece):
    """The files are never copied to the scratch, and only those that are asked for are read."""

    def __init__(self, files: Sequence[MediaFile | None]) -> None:
        size = sum(file.size + len(file.name) for file in files if file)
        super().__init__(len(files), size, files.count(None))
        self.files = files

    def each_file(self) -> Files:
        return ((file.read(), as_text(file.name)) if file else (None, None) for file in self.files)

    def read(self) -> pa.Array:
        return pa.array([None if cell[0] is None else cell for cell in self.each_file()], FILE)

    def take(self, indices: Indices) -> pa.Array:
        return OnDisk([self.files[index] for index in indices.tolist()]).read()

    def filter(self, mask: Mask) -> Piece:
        return OnDisk([self.files[index] for index in positions(mask).tolist()])


def with_files(table: pa.Table, name: str, files: Sequence[MediaFile | None]) -> Frame:
    """The table with a file for each row, cut so that the files of a piece fit in memory."""
    spans = _batches(files)
    others = Frame.joined([Frame.whole(table[span]) for span in spans])
    return others.with_column(name, Column(FILE, (OnDisk(files[span]) for span in spans)))
