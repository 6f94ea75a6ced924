"""Unpack a zipped or gzipped submission, and stop early if it is a bomb."""

from __future__ import annotations

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO

_ZIP, _GZIP = (b"PK\x03\x04", b"PK\x05\x06"), b"\x1f\x8b"
_BLOCK_BYTES = 2**20
# zipfile unpacks the other methods with no bound on the memory that one read takes.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED = 1  # a bit of a member's flags


class ArchiveError(Exception):
    """Why no CSV file can be had from an archive, and the fix."""


def is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4).startswith((*_ZIP, _GZIP))


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    if "[Content_Types].xml" in archive.namelist():
        raise ArchiveError("the file is a workbook; save it as CSV")
    members = [  # macOS adds hidden files of its own
        member
        for member in archive.infolist()
        if not member.filename.endswith("/")
        and not PurePosixPath(member.filename).name.startswith(("._", ".DS_Store"))
    ]
    if len(members) != 1:
        raise ArchiveError(f"the archive holds {len(members)} files; zip the CSV file alone")
    if members[0].flag_bits & _ENCRYPTED or members[0].compress_type not in _METHODS:
        raise ArchiveError(
            "the archive has a password or a rare compression; use plain zip or gzip"
        )
    return members[0]


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes] | BufferedIOBase]:
    with path.open("rb") as file:
        if file.peek(2).startswith(_GZIP):
            with gzip.open(file) as contents:
                yield contents
        else:
            with zipfile.ZipFile(file) as archive, archive.open(_only_member(archive)) as member:
                yield member


def _blocks(path: Path) -> Iterator[bytes]:
    try:
        with _opened(path) as contents:
            yield from iter(partial(contents.read, _BLOCK_BYTES), b"")
    except (OSError, EOFError, ValueError, NotImplementedError, zlib.error, zipfile.BadZipFile):
        raise ArchiveError("the archive is cut short or damaged; pack the file again") from None


def first_block(path: Path) -> bytes:
    return next(_blocks(path), b"")


@contextmanager
def unpacked(path: Path, most_bytes: int, most_lines: int) -> Iterator[Path]:
    """The file itself, or a temporary copy of what it packs. No size that it states is believed."""
    if not is_packed(path):
        yield path
        return
    with TemporaryDirectory(prefix="splitgate-") as folder:
        with (plain := Path(folder, "submission.csv")).open("wb") as file:
            lines = 0
            for block in _blocks(path):
                lines += (breaks := max(block.count(b"\n"), block.count(b"\r")))
                passed = {
                    f"more than {most_bytes >> 20} MiB": file.tell() + len(block) > most_bytes,
                    f"more than {most_lines} lines": lines > most_lines,
                    "a line of over 1 MiB": not breaks and len(block) == _BLOCK_BYTES,
                }
                for limit in filter(passed.get, passed):
                    raise ArchiveError(
                        f"the archive unpacks to {limit}, which is past the limit for this "
                        "sample; pack only the predictions, or send the plain file"
                    )
                file.write(block)
        yield plain
