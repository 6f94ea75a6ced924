"""The records that the readers return."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from splitgate._errors import InputError
from splitgate.engine._frame import Frame


@dataclass(frozen=True)
class ReadOptions:
    """What a text file cannot say about itself."""

    encoding: str | None = None
    delimiter: str | None = None
    header: bool = True


@dataclass(frozen=True)
class Parsed:
    """One file's contents."""

    table: Frame
    read_as: dict[str, str | bool]
    untyped: frozenset[str] = frozenset()  # columns whose text may stand for numbers or dates
    notes: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()  # columns that the file has and nothing needs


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
    table: Frame
    read_as: tuple[dict[str, str | bool], ...] = ()  # for each file
    hashed: Callable[[], tuple[InputFile, ...]] = tuple  # waits, since hashing runs alongside
    untyped: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()

    @property
    def files(self) -> tuple[InputFile, ...]:
        return self.hashed()

    @property
    def width(self) -> int:
        return len(self.table.columns) + len(self.unread)


def require_distinct(names: list[str], shown: str) -> list[str]:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{shown}: the column '{name}' appears {count} times; rename one")
    return names
