"""The checks of `policy.match`: keys that are equal in any order, or that share one text.

Each runs beside the check for equal keys, so neither can lose a match that the default finds.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.equal import EqualFacts, link_equal
from splitgate.checks.group import SharedItems
from splitgate.checks.protocol import Checker, Control, Finding, Kind, Links, plant
from splitgate.engine.arrays import Indices, one_array
from splitgate.engine.frame import Column, kept_column
from splitgate.engine.joins import first_equal
from splitgate.keys.comparison import Comparison
from splitgate.keys.rows import MULTISET, TEXTS, Rows
from splitgate.keys.rules import REVISION, ColumnRule

_MANY_ROWS = 6


def _planted(comparison: Comparison, *sides: Sequence[Sequence[object]]) -> Iterator[Rows]:
    """Rows with a key of two columns, since the user's own may have one, and of any type."""
    key = tuple(ColumnRule(name, "nested", True, revision=REVISION) for name in "ab")
    alone = replace(comparison, key=key, groups=(), time=None, id=None, label=None)
    alone = replace(alone, policy=replace(alone.policy, near=None))
    for rows in sides:
        yield plant(alone, dict(zip("ab", map(list, zip(*rows, strict=True)), strict=True)))


class EqualInAnyOrder(EqualFacts):
    @property
    def by_digest(self) -> bool:
        """A release remembers each key in its own order."""
        return False

    @property
    def tied_by(self) -> str:
        return self.kind

    def links(self, rows: Rows) -> Links:
        return link_equal(self.kind, first_equal(self.values(rows)))

    def controls(self, rows: Rows) -> Iterator[Control]:
        pairs = [("two", "one"), ("one", "one"), ("one", "three")]
        earlier, later = _planted(self.comparison, [("one", "two")], pairs)
        yield Control("a swapped pair, and pairs with one side alike", earlier, later, (0,))
        lists = [("7.0", ["b", "a", "a"]), ("7", ["a", "b", "b"])]
        earlier, later = _planted(self.comparison, [(7, ["a", "a", "b"])], lists)
        yield Control("a shuffled list, and one with other counts", earlier, later, (0,))


@dataclass(frozen=True, kw_only=True)
class SharedTexts(SharedItems):
    def items(self, rows: Rows) -> tuple[Indices, Column]:
        return self._owned(rows.attributes[TEXTS], _flattened)

    def count_comparable(self, rows: Rows) -> int:
        return sum(rows.attributes[TEXTS].each(_count_filled))

    def controls(self, rows: Rows) -> Iterator[Control]:
        pairs = [("three", "one"), ("four", ""), ("one two", "five")]
        earlier, later = _planted(self.comparison, [("one", "two"), ("six", "")], pairs)
        yield Control("one side in the other column, and blank sides", earlier, later, (0,))
        first, *others = (
            (None, [{"role": "user", "content": text} for text in turns])
            for turns in (["one", "two"], ["two"], ["three"])
        )
        earlier, later = _planted(self.comparison, [first], others)
        yield Control("a chat with one turn alike, and one with none", earlier, later, (0,))

    def notes(self, finding: Finding) -> list[str]:
        stock = "system prompts that many rows share were set aside, and match nothing"
        notes = [stock] if self.comparison.stock_prompts else []
        if 2 * len(finding.found.matched) > len(finding.later) >= _MANY_ROWS:
            owners, texts = self.items(finding.later)
            first = first_equal(texts)
            holders = np.unique(owners[first == np.bincount(first).argmax()])
            if 2 * len(holders) > len(finding.later):
                notes.append(
                    f"one text is in {len(holders)} of {len(finding.later)} rows of "
                    f"{finding.later.name}; if it is an instruction or a stock answer, leave its "
                    "column out of the key, or name a path such as messages[role=user].content"
                )
        return notes

    def lack_and_remedy(self) -> tuple[str, str]:
        return "a text in its key", "name a key that has, or leave out --match or policy.match"


def _flattened(lists: pa.ChunkedArray) -> tuple[Indices, Column]:
    sizes = np.asarray(pc.list_value_length(lists))
    owners = np.repeat(np.arange(len(lists), dtype=np.int32), sizes)
    return owners, kept_column(one_array(lists).flatten())


def _count_filled(lists: pa.ChunkedArray) -> int:
    return int(np.count_nonzero(np.asarray(pc.list_value_length(lists))))


def _unordered(comparison: Comparison) -> Iterator[Checker]:
    yield EqualInAnyOrder(comparison, UNORDERED.name, "block", None, MULTISET, comparison.key)


def _any(comparison: Comparison) -> Iterator[Checker]:
    yield SharedTexts(comparison, ANY.name, "block")


UNORDERED = Kind(
    "unordered",
    _unordered,
    when=lambda policy: policy.match == "unordered",
    alike=True,
    same_example=True,
)
ANY = Kind("any", _any, when=lambda policy: policy.match == "any", alike=True)
