"""The records that the readers return."""

from __future__ import annotations

from dataclasses import dataclass, field

import pyarrow as pa


@dataclass(frozen=True)
class ReadOptions:
    """What a text file cannot say about itself."""

    encoding: str | None = None
    delimiter: str | None = None
    header: bool = True


@dataclass(frozen=True)
class Parsed:
    """One file's contents."""

    table: pa.Table
    read_as: dict[str, str | bool]
    untyped: frozenset[str] = frozenset()  # columns whose text may stand for numbers or dates
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class InputFile:
    path: str
    sha256: str
    rows: int | None = None
    read_as: dict[str, str | bool] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Input:
    """All the rows of one split or pool, with the files they came from."""

    name: str
    origin: str  # how messages refer to it
    table: pa.Table
    files: tuple[InputFile, ...] = ()
    untyped: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
