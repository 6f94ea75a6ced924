"""Where a run's work happens, and in how much memory. None of it changes a result."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path

from splitgate.engine.urls import is_remote
from splitgate.errors import InputError

_SIZE = re.compile(r"(?i)(\d+\.?\d*) *(?:([kmgt])(i?)b?|b?)")
# With no credentials, which a record would keep, and nothing that could stand for another place.
_S3_PREFIX = re.compile(r"s3a?://[\w.-]+(/(?!\.\.?(/|$))[\w.=+-]+)*/?")
_SMALLEST_LIMIT = 400 * 10**6


@dataclass(frozen=True)
class Sizes:
    """How work is cut up. Small ones make a few rows behave like millions."""

    piece_rows: int = 2**17  # the same on every machine, so a table is always cut alike
    block_rows: int = 2**19  # of an array with an entry for every row
    small_rows: int = 2**15  # for fewer, threads cost more than they save
    held_bytes: int = 160 * 2**20  # of rows, before the rest spill
    job_bytes: int = 192 * 2**20  # that one job may gather in memory
    piece_bytes: int = 8 * 2**20  # at which a piece ends before it has all its rows


@dataclass(frozen=True)
class EngineSettings:
    memory_limit: str | int | None = None
    dask: str | None = None  # a scheduler's address, or `local`
    scratch: str | None = None  # a folder, or a prefix on S3

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < _SMALLEST_LIMIT:
            raise InputError(
                f"memory_limit: {self.memory_limit} is less than the libraries need; "
                f"give at least {_SMALLEST_LIMIT // 10**6}MB"
            )
        if self.dask is not None and not self.dask.strip():
            raise InputError("dask: give a scheduler's address, or `local`")
        if self.scratch and is_remote(self.scratch) and not _S3_PREFIX.fullmatch(self.scratch):
            raise InputError(
                "scratch: give a folder, or a URL such as s3://bucket/scratch whose names have "
                "only letters, digits and ._=+-; S3 takes its credentials from the environment"
            )

    def relative_to(self, base: Path) -> EngineSettings:
        """As a spec in this folder means them."""
        if not self.scratch or is_remote(self.scratch):
            return self
        return replace(self, scratch=str(base / Path(self.scratch).expanduser()))

    @classmethod
    def of(
        cls, memory_limit: str | int | None, dask: str | None, scratch: str | PathLike[str] | None
    ) -> EngineSettings:
        return cls(memory_limit, dask, None if scratch is None else fspath(scratch))

    @property
    def limit(self) -> int | None:
        """In bytes. A GB is 10^9 of them and a GiB is 2^30."""
        if self.memory_limit is None:
            return None
        if not (size := _SIZE.fullmatch(str(self.memory_limit).strip())):
            raise InputError(f"memory_limit: '{self.memory_limit}' is not a size such as 2GB")
        power = "kmgt".index(size[2].lower()) + 1 if size[2] else 0
        return int(float(size[1]) * (1024 if size[3] else 1000) ** power)


def peak_bytes() -> int | None:
    """Only Linux tells: `ru_maxrss` would include the peak of the process that started this one."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) * 1024
    return None


def limit_notes(memory_limit: str | int | None) -> list[str]:
    limit = EngineSettings(memory_limit).limit
    if not limit or (peak := peak_bytes() or 0) <= limit:
        return []
    return [
        f"the run took {peak / 10**9:.2f}GB, more than its memory limit; models and lists of "
        "matches do not spill, so lower max_rows or raise the limit"
    ]
