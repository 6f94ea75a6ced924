"""Unpack a zipped or gzipped submission, and stop early if it is a bomb."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

_ZIP, _GZIP = (b"PK\x03\x04", b"PK\x05\x06"), b"\x1f\x8b"
_BLOCK_BYTES, _PIECE_BYTES = 2**20, 2**14
_SPARE_BYTES = 2**18  # to find the file in a zip
_MEMBERS_A_BLOCK = 1000  # bgzip writes 17
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_PADDED = "the archive holds much that is not the CSV file; pack that file alone"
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


class _Rationed(io.FileIO):
    """An archive of which only so much is read for each block that it unpacks to. Bytes that
    unpack to nothing, such as padding or a zip's directory, cost time too."""

    left = _SPARE_BYTES

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(self.left + 1 if size is None or not 0 <= size <= self.left else size)
        self.left -= len(data)
        if self.left < 0:
            raise ArchiveError(_PADDED)
        return data

    def ration(self, unpack: Callable[[int], bytes]) -> Iterator[bytes]:
        while True:
            self.left = 2 * _BLOCK_BYTES
            if not (block := unpack(_BLOCK_BYTES)):
                return
            yield block


class _Gunzipped:
    """The module `gzip` walks through padding, names and empty members in Python, for minutes."""

    def __init__(self, file: _Rationed) -> None:
        self._file, self._member, self._rest = file, zlib.decompressobj(_GZIP_WINDOW), b""

    def read(self, size: int) -> bytes:
        block, members = bytearray(), 0
        while len(block) < size:
            data = self._rest or self._file.read(_PIECE_BYTES)
            if self._member.eof:
                if not data:
                    break
                self._rest = data.lstrip(b"\0")
                if self._rest:
                    self._member, members = zlib.decompressobj(_GZIP_WINDOW), members + 1
                if members > _MEMBERS_A_BLOCK:
                    raise ArchiveError(_PADDED)
                continue
            block += (piece := self._member.decompress(data, size - len(block)))
            self._rest = self._member.unused_data or self._member.unconsumed_tail
            if not (data or piece or self._member.eof):
                raise EOFError
        return bytes(block)


def _blocks(path: Path) -> Iterator[bytes]:
    try:
        with _Rationed(path) as file:
            is_gzip = file.read(2) == _GZIP
            file.seek(0)
            if is_gzip:
                yield from file.ration(_Gunzipped(file).read)
                return
            with zipfile.ZipFile(file) as archive, archive.open(_only_member(archive)) as member:
                yield from file.ration(member.read)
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
