"""The benchmarks check: a row of a release that holds an item of an outside test set.

`benchmarks.py` is the search, which `scan` uses too. This is what makes a gate of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.protocol import (
    Check,
    Checker,
    Control,
    Finding,
    Kind,
    Matches,
    Outside,
    Pair,
    plant,
)
from splitgate.engine.arrays import Indices, Mask, as_arrow
from splitgate.engine.frame import Frame
from splitgate.engine.hashing import Words
from splitgate.keys.comparison import Comparison
from splitgate.keys.marks import marks_of_texts
from splitgate.keys.rows import Rows
from splitgate.keys.texts import texts_of
from splitgate.keys.waivers import OF_TEXTS, WaivedPairs, Waiver

if TYPE_CHECKING:
    from splitgate.checks.benchmarks import BenchmarkIndex, Hits, Sifted

BENCHMARK = "benchmark "  # before its name, which may well be "test"

TextsOf = Callable[[pa.Table], pa.Table]
_PLANTED = "Which question of a benchmark was planted outside the key?"


@dataclass(frozen=True)
class Search:
    """Looks for the items of a spec's benchmarks in every text of a row, whatever its key."""

    index: BenchmarkIndex
    texts_of: TextsOf
    # By input and row: the lines of plain text that hold only a part of an item.
    wrapped: Mapping[str, Hits] = field(default_factory=dict)
    waivers: tuple[Waiver, ...] = ()
    _found: dict[int, tuple[Rows, list[Sifted]]] = field(
        default_factory=dict, init=False, compare=False
    )

    def hits(self, rows: Rows) -> Hits:
        """Enough pairs to name every row and every item that matches. One pass serves them all."""
        parts = [part.hits for part in self.sifted(rows)]
        return type(parts[0]).joined(parts)

    def sifted(self, rows: Rows) -> list[Sifted]:
        if id(rows) not in self._found:
            self.index.expect(rows.cells.size)
            waivers = WaivedPairs(self.waivers, OF_TEXTS)
            search = partial(_search, self.index, self.texts_of, waivers)
            found = zip(rows.cells.each(search, "benchmarks"), rows.cells.any.spans, strict=True)
            parts = [_placed(part, np.arange(at.start, at.stop)) for part, at in found]
            for hits in (hits for hits in self._wrapped_among(rows) if len(hits.row)):
                lines, places = np.unique(hits.row, return_inverse=True)
                texts = self.texts_of(rows.cells.take(lines))
                parts.append(
                    _placed(self.index.sift(texts, hits._replace(row=places), waivers), lines)
                )
            self._found[id(rows)] = rows, parts
        return self._found[id(rows)][1]

    def matched(self, rows: Rows) -> Mask:
        matched = np.zeros(len(rows), bool)
        if len(rows):
            matched[self.hits(rows).row] = True
        return matched

    def _wrapped_among(self, rows: Rows) -> Iterator[Hits]:
        for source, hits in self.wrapped.items():
            own = np.flatnonzero(rows.attributes["source"].gather(partial(_is, source), bool))
            numbers = pa.array(rows.attributes["row"].gather(np.asarray, np.int64)[own])
            places = np.asarray(pc.index_in(as_arrow(hits.row), numbers).fill_null(-1))
            here = hits.where(places >= 0)
            yield here._replace(row=own[places[places >= 0]])

    def items(self, number: int) -> Items:
        """One benchmark as rows, of which only the numbers are known."""
        name, count = BENCHMARK + self.index.names[number], self.index.coverage[number].items
        numbers = Frame.of(pa.table({"row": as_arrow(np.arange(count))}))
        known = {"source": name, "id": None, "label": None}
        same = {n: numbers.any.repeat(pa.scalar(v, pa.large_string())) for n, v in known.items()}
        return Items(name, numbers, Frame(numbers.columns | same), self, number)


def _search(index: BenchmarkIndex, read: TextsOf, waivers: WaivedPairs, cells: pa.Table) -> Sifted:
    texts = read(cells)
    return index.unwaived(texts, index.search(texts), waivers)


def _placed(part: Sifted, rows: Indices) -> Sifted:
    hits, waived = (own._replace(row=rows[own.row]) for own in (part.hits, part.waived))
    return part._replace(hits=hits, waived=waived)


def _is(name: str, sources: pa.ChunkedArray) -> Mask:
    return np.asarray(pc.equal(sources, name), bool)


@dataclass(frozen=True)
class Items(Rows):
    search: Search
    number: int  # of the benchmark, in the search's index


@dataclass(frozen=True, kw_only=True)
class Contaminated(Checker):
    search: Search
    waiting: Sequence[Rows]

    applies_waivers = True

    def marks(self, rows: Rows) -> Words:
        if rows.name.startswith(BENCHMARK):
            number = self.search.index.names.index(rows.name.removeprefix(BENCHMARK))
            return self.search.index.item_marks(number, np.asarray(rows.cells["row"].load()))
        return marks_of_texts(texts_of(self.search.texts_of(rows.cells.load())))

    def pairs(self, splits: Sequence[Rows]) -> Iterator[tuple[Rows, Rows]]:
        for items in map(self.search.items, range(len(self.search.index.names))):
            yield from ((items, rows) for rows in (*self.waiting, *splits))

    def why_set_aside(self, finding: Finding) -> str:
        return f"{finding.earlier.name}: the row holds one of its items, so no cell is kept"

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        assert isinstance(earlier, Items)
        hits = earlier.search.hits(later)
        own = hits.where(hits.benchmark == earlier.number)
        order = np.lexsort((own.item, own.kind, own.row))
        rows, best = np.unique(own.row[order], return_index=True)
        leaking = np.zeros(len(earlier), bool)
        leaking[own.item] = True
        searched = len(earlier) - len(earlier.search.index.coverage[earlier.number].unsearched)
        matched, partners = rows.astype(np.int32), own.item[order][best].astype(np.int32)
        parts = earlier.search.sifted(later)
        excused = np.concatenate(
            [p.waived.row[p.waived.benchmark == earlier.number] for p in parts]
        )
        used = frozenset(name for part in parts for name in part.waivers)
        return Matches(matched, partners, leaking, (searched, len(later)), None, excused, used)

    def controls(self, rows: Rows) -> Iterator[Control]:
        """The index proves its own rules. These prove the way from a split's cells to it."""
        index = type(self.search.index)({"control": pa.table({"question": [_PLANTED]})})
        items = replace(self.search, index=index, wrapped={}, waivers=()).items(0)
        name = max(self.comparison.columns, key=len) + " and more"
        turns = [[{"role": "user", "content": text}] for text in ("Hello", f"So: {_PLANTED}")]
        for how, cells in (("a column", ["Hello", _PLANTED.upper()]), ("a chat", turns)):
            planted = plant(self.comparison, {name: cells})
            yield Control(f"an item in {how} outside the key", items, planted, (1,))


def _checkers(comparison: Comparison, outside: Outside) -> Iterator[Checker]:
    if search := outside.search:
        yield Contaminated(
            comparison, BENCHMARKS.name, "block", search=search, waiting=outside.waiting
        )


def _pairs(splits: Sequence[str], outside: Outside) -> Iterator[Pair]:
    return ((BENCHMARK + name, split) for name in outside.benchmarks for split in splits)


def _advice(blocking: Sequence[Check]) -> str | None:
    if not any(check.kind == BENCHMARKS.name and check.pair[1] == "test" for check in blocking):
        return None
    return (
        "Test holds items of a benchmark, whose text is never published, and drop-from-train does "
        "not touch a ready-made test. Take those rows out of it. If it is that benchmark, name it "
        "only under `benchmarks`: the release then needs no test."
    )


BENCHMARKS = Kind(
    "benchmarks",
    must_compare=True,
    implied=True,
    advice=_advice,
    repairs={"drop-from-train": "set aside the rows that match, and publish the others"},
    outside_checkers=_checkers,
    outside_pairs=_pairs,
)
