"""Waiver: the record that a key, or one pair of rows, is no leak; and how a match's id is spelled.

An id is the marks of two rows, the lower first. A mark is a 64-bit word, in hexadecimal without its
trailing zeros. Its fields are hashes of the row's key, id, label, and groups with time. A field is
zero if the run names no such column.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.hashing import Words
from splitgate.results import UNLESS_DEFAULT

MATCH_ID = re.compile(r"[0-9a-f]{6,16}-[0-9a-f]{6,16}")
TEXT_DIGEST = re.compile(r"sha256:[0-9a-f]{32}")

OF_KEY, OF_ID = 0xFFFFFF_0000_000_000, 0x000000_FFFF_000_000
OF_LABEL, OF_OTHERS = 0x000000_0000_FFF_000, 0x000000_0000_000_FFF
EVERY_FIELD = OF_KEY | OF_ID | OF_LABEL | OF_OTHERS
OF_TEXTS = OF_KEY | OF_ID  # the bits of a mark that is made from all the texts of a row

_NOBODY = "000000"


@dataclass(frozen=True, kw_only=True)
class Waiver:
    """It has either `text` or `match`. These fields are also the format of a manifest's waivers."""

    text: str | None = field(default=None, metadata={UNLESS_DEFAULT: True})  # the key's digest
    match: str | None = field(default=None, metadata={UNLESS_DEFAULT: True})
    reason: str
    date: str | None = None

    @property
    def name(self) -> str:
        return self.text or self.match or ""

    @property
    def names(self) -> list[str]:
        """What its use may be recorded as: its name, or its id with only one of the rows."""
        return [self.name, *map(one_sided, halves_of(self.match) if self.match else ())]

    def __str__(self) -> str:
        return f"{'text' if self.text else 'match'} {self.name} ({self.reason})"


def marks_in(match: str, fields: int = EVERY_FIELD) -> tuple[int, int]:
    """The two marks of an id, as a run would make them that has only these fields."""
    low, high = sorted(int(half.ljust(16, "0"), 16) & fields for half in match.split("-"))
    return low, high


def halves_of(match: str) -> list[str]:
    """Those that stand for a row."""
    return [half for half in match.split("-") if half != _NOBODY]


def one_sided(half: str) -> str:
    """The id of a pair whose other row is no longer named."""
    return f"{_NOBODY}-{half}"


def fields_in(match: str) -> int:
    """The fields that the run which made this id had."""
    low, high = marks_in(match)
    return sum(own for own in (OF_KEY, OF_ID, OF_LABEL, OF_OTHERS) if (low | high) & own)


def match_ids(ours: Words, theirs: Words) -> pa.Array:
    """The id of each pair. It is the same whichever row is the earlier."""
    halves = (_spelled(pick(ours, theirs)) for pick in (np.minimum, np.maximum))
    return pc.binary_join_element_wise(*halves, "-")


def _spelled(marks: Words) -> pa.Array:
    digits = pa.py_buffer(marks.byteswap().tobytes().hex().encode())
    texts = pa.Array.from_buffers(pa.binary(16), len(marks), [None, digits]).cast(pa.binary())
    return pc.ascii_rpad(pc.ascii_rtrim(texts.view(pa.string()), "0"), 6, "0")


class WaivedPairs:
    """The match waivers, by the marks that a run with these fields gives their rows."""

    def __init__(self, waivers: Iterable[Waiver], fields: int) -> None:
        self._names: dict[tuple[int, int], list[str]] = {}
        self._of_mark: dict[int, list[str]] = {}
        for match in filter(None, (waiver.match for waiver in waivers)):
            self._names.setdefault(marks_in(match, fields), []).append(match)
            for name in map(one_sided, halves_of(match)):
                self._of_mark.setdefault(marks_in(name, fields)[1], []).append(name)

    def __bool__(self) -> bool:
        return bool(self._names)

    def names_row(self, marks: Words) -> np.ndarray:
        return np.isin(marks, np.array(list(self._of_mark), np.uint64))

    def of_row(self, mark: int) -> list[str]:
        """The one-sided ids of the waivers that name it, whichever row they pair it with."""
        return self._of_mark.get(mark, [])

    def of_pair(self, ours: int, theirs: int) -> list[str]:
        return self._names.get((min(ours, theirs), max(ours, theirs)), [])

    def covering(self, ours: Words, theirs: Words) -> Iterator[tuple[int, list[str]]]:
        """The place of each pair that is waived, with the waivers that cover it."""
        for at in np.flatnonzero(self.names_row(ours) & self.names_row(theirs)).tolist():
            if names := self.of_pair(int(ours[at]), int(theirs[at])):
                yield at, names


def unused(waivers: Iterable[Waiver], used: Iterable[str]) -> tuple[Waiver, ...]:
    names = set(used)
    return tuple(waiver for waiver in waivers if names.isdisjoint(waiver.names))


def unused_notes(waivers: Iterable[Waiver]) -> list[str]:
    return [f"this waiver matches nothing: {waiver}" for waiver in waivers]
