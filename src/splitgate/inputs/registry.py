"""The file formats that have readers of their own. Any other file is read as text."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    # `module:function` in this package, imported only for such a file. It takes a `Request` and
    # returns `Parsed`.
    reader: str
    suffixes: tuple[str, ...]  # which mark the data files in a folder
    starts: tuple[bytes, ...]  # which mark such a file, whatever its name
    by_suffix: bool = False  # its reader also gets any other file with such a name
    in_place: bool = False  # its reader needs no local path, so a file on S3 is not copied for it


ZIP = b"PK\x03\x04"

FORMATS = (
    Format(
        "parquet:read_parquet", (".parquet", ".pq"), (b"PAR1\x15",), by_suffix=True, in_place=True
    ),
    Format("ipc:read_ipc", (".arrow", ".feather"), (b"ARROW1\0", b"\xff\xff\xff\xff")),
    Format("workbook:read_workbook", (".xlsx", ".xlsm"), (ZIP,)),
)


def format_of(start: bytes, suffix: str) -> Format | None:
    is_pointer = start.startswith(b"version ")  # of Git LFS, under the name of the data
    for known in FORMATS:
        named = known.by_suffix and suffix in known.suffixes and not is_pointer
        if named or start.startswith(known.starts):
            return known
    return None
