"""Contained text: two rows share a run of tokens, or one holds the whole of a short text.

One split is indexed, a block at a time, and the other streams past each block. The later split
is indexed in full. Of the earlier one, which may be a corpus, only the short texts need to be.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from splitgate.checks.pairs import pairs_sharing
from splitgate.checks.protocol import (
    Checker,
    Control,
    Finding,
    Kind,
    Links,
    Matches,
    RowPairs,
    plant,
    require_text,
)
from splitgate.engine.arrays import positions
from splitgate.engine.frame import Frame
from splitgate.engine.joins import block_join
from splitgate.keys.comparison import Comparison
from splitgate.keys.passages import FirstKeyPassages, KeyPassages
from splitgate.keys.rows import Indices, Mask, Rows
from splitgate.keys.tokens import text_rules
from splitgate.policy import ContainedCheck

R = TypeVar("R")

_BLOCK_BYTES = 8 * 2**20  # of text, whose index takes about twenty times that
_BATCH_BYTES = 2**20
_NONE = np.iinfo(np.int32).max  # so that the first of several partners is their minimum


class _Search(NamedTuple):
    """What came of streaming rows past indexed ones."""

    of_indexed: Indices  # each row's first partner on the other side
    of_streamed: Indices
    usable_indexed: Mask  # the rows with a text that is long enough
    usable_streamed: Mask
    short_streamed: Mask  # the rows with a text that is looked for whole

    @classmethod
    def blank(cls, indexed: int, streamed: int) -> _Search:
        ours, theirs = (np.full(count, _NONE, np.int32) for count in (indexed, streamed))
        return cls(ours, theirs, *(np.zeros(n, bool) for n in (indexed, streamed, streamed)))


@dataclass(frozen=True, kw_only=True)
class ContainedText(Checker):
    settings: ContainedCheck

    @property
    def _as_first_recorded(self) -> bool:
        """Revision 1 looked only for the later row's cells, each as one text."""
        return self.comparison.revision == 1

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        found = self._search(later, earlier, only_short=False)
        partner, leaking = found.of_indexed, found.of_streamed != _NONE
        if found.short_streamed.any() and not self._as_first_recorded:
            short = positions(found.short_streamed)
            back = self._search(earlier.pick(found.short_streamed), later, only_short=True)
            leaking[short[back.of_indexed != _NONE]] = True
            holds = back.of_streamed != _NONE
            partner[holds] = np.minimum(partner[holds], short[back.of_streamed[holds]])
        matched = positions(partner != _NONE)
        compared = int(found.usable_streamed.sum()), int(found.usable_indexed.sum())
        return Matches(matched, partner[matched], leaking, compared)

    def count_comparable(self, rows: Rows) -> int:
        """Streamed past an index of one row, which shares the work out as a search does."""
        one = rows.pick(np.arange(len(rows)) < 1)
        return int(self._search(one, rows, only_short=True).usable_streamed.sum())

    def _search(self, indexed: Rows, streamed: Rows, *, only_short: bool) -> _Search:
        whole = _Search.blank(len(indexed), len(streamed))
        for block, run, part in self._join(partial(self._probe, only_short), indexed, streamed):
            for firsts, own, start in (
                (whole.of_indexed[block], part.of_indexed, run.start),
                (whole.of_streamed[run], part.of_streamed, block.start),
            ):
                hit = own != _NONE
                firsts[hit] = np.minimum(firsts[hit], own[hit] + start)
            whole.usable_indexed[block] = part.usable_indexed
            whole.usable_streamed[run] = part.usable_streamed
            whole.short_streamed[run] = part.short_streamed
        return whole

    def _probe(self, only_short: bool, block: Frame, run: Frame) -> _Search:
        indexed, part = self._passages(block.load()), _Search.blank(len(block), len(run))
        index = indexed.index(only_whole=only_short)
        part.usable_indexed[:] = indexed.comparable()
        for rows, streamed in self._stream(run):
            part.usable_streamed[rows] = streamed.comparable()
            if not only_short:
                part.short_streamed[rows] = streamed.rows_with(streamed.wholes)
            cells, owners, _ = index.best_pairs(streamed.passages.words, streamed.passages.bounds)
            holders = streamed.rows_of_cells(cells) + rows.start
            np.minimum.at(part.of_streamed, holders, owners)
            np.minimum.at(part.of_indexed, owners, holders)
        return part

    def matching_pairs(self, earlier: Rows, later: Rows) -> Iterator[RowPairs]:
        for owners, holders in self._held(later, earlier, only_short=False):
            yield RowPairs(holders, owners)
        if not self._as_first_recorded:
            for owners, holders in self._held(earlier, later, only_short=True):
                yield RowPairs(owners, holders)

    def _held(
        self, indexed: Rows, streamed: Rows, *, only_short: bool
    ) -> Iterator[tuple[Indices, Indices]]:
        """Each indexed row with each streamed row that holds a passage of it."""
        for start, block in self._cells(indexed).runs(_BLOCK_BYTES):
            index = self._passages(block.load()).index(only_whole=only_short)
            for rows, own in self._stream(self._cells(streamed)):
                cells, which, owned = index.shared_passages(own.passages.words, own.passages.bounds)
                holders = own.rows_of_cells(cells) + rows.start
                for pairs in pairs_sharing((owned.owner, owned.row), (holders, which)):
                    yield pairs.earlier + start, pairs.later

    def links(self, rows: Rows) -> Links:
        parts = []
        for block, run, pairs in self._join(self._pairs, rows, rows):
            starts, ends = pairs[:, 0] + block.start, pairs[:, 1] + run.start
            parts.append(Links.of("contained", starts[starts != ends], ends[starts != ends]))
        return Links.joined(parts)

    def _pairs(self, block: Frame, run: Frame) -> Indices:
        """Every owner of a run finds it too, so a link to its first owner joins them all."""
        index, pairs = self._passages(block.load()).index(only_whole=False), []
        for rows, streamed in self._stream(run):
            passages = streamed.passages
            cells, owners, _ = index.first_owners_in(passages.words, passages.bounds)
            pairs.append(owners << 32 | streamed.rows_of_cells(cells) + rows.start)
        return np.stack(np.divmod(np.unique(np.concatenate(pairs)), 2**32), axis=1)

    def _join(
        self, work: Callable[[Frame, Frame], R], indexed: Rows, streamed: Rows
    ) -> Iterator[tuple[slice, slice, R]]:
        sides = map(self._cells, (indexed, streamed))
        return block_join(work, *sides, block_bytes=_BLOCK_BYTES, label="contained", threads=True)

    def _cells(self, rows: Rows) -> Frame:
        return rows.cells.select(rule.name for rule in text_rules(self.comparison.key))

    def _passages(self, table: pa.Table) -> KeyPassages:
        kind = FirstKeyPassages if self._as_first_recorded else KeyPassages
        return kind(table, self.comparison.policy, self.comparison.stock)

    def _stream(self, run: Frame) -> Iterator[tuple[slice, KeyPassages]]:
        """A little at a time, since its words take many times the room of a text."""
        start = 0
        for table in run.tables():
            step = max(1, len(table) * _BATCH_BYTES // (table.nbytes + 1))
            for batch in (table[at : at + step] for at in range(0, len(table) or 1, step)):
                yield slice(start, start + len(batch)), self._passages(batch)
                start += len(batch)

    def notes(self, finding: Finding) -> list[str]:
        shortest = min(self.settings.tokens, self.settings.min_tokens)
        notes = [
            f"{len(rows) - usable} {rows.name} row(s) have fewer than {shortest} tokens, "
            "too few to look for inside longer texts"
            for rows, usable in zip(
                (finding.earlier, finding.later), finding.found.compared, strict=True
            )
            if usable < len(rows)
        ]
        return notes if self._as_first_recorded else notes + self._template_notes(finding.later)

    def _template_notes(self, rows: Rows) -> list[str]:
        distinct, counts = zip(*self._cells(rows).each(self._count_templates), strict=True)
        note = (
            f"{len(set().union(*distinct))} template(s), such as a shared instruction or a "
            f"licence, were set aside in {sum(counts)} {rows.name} row(s), which are matched by "
            "the rest of their text, or else whole"
        )
        return [note] if any(counts) else []

    def _count_templates(self, table: pa.Table) -> tuple[set[str], int]:
        passages = self._passages(table)
        return passages.distinct_templates(), int(passages.rows_with(passages.templates).sum())

    def lack_and_remedy(self) -> tuple[str, str]:
        shortest = min(self.settings.tokens, self.settings.min_tokens)
        lower = "lower --contained or policy.contained.min_tokens"
        return f"a text of {shortest} tokens or more", f"{lower}, {self._how_to_unblock}"

    def controls(self, rows: Rows) -> Iterator[Control]:
        length = self.settings.tokens
        shortest = min(length, self.settings.min_tokens)
        page = [f"planted{n}control" for n in range(length + 4)]
        parts = [
            ["before", *page[2 : 2 + length], "after"],
            page[-shortest:],
            ["before", *page[2 : 1 + length], "after"],
            page[: shortest - 1],
        ]
        whole, texts = " ".join(page), list(map(" ".join, parts))
        rules = text_rules(self.comparison.key)

        def planted(name: str, *sides: list[Any]) -> Iterator[Rows]:
            return (plant(self.comparison, {name: cells}) for cells in sides)

        earlier, later = planted(rules[0].name, [whole], texts)
        yield Control("runs that are long enough, and one token short", earlier, later, (0, 1))
        if self._as_first_recorded:
            return
        for text, expected in ((texts[1], (0,)), (texts[3], ())):
            earlier, later = planted(rules[0].name, [text], [whole])
            yield Control("a short text inside a later one", earlier, later, expected)
        for name in [rule.name for rule in rules if rule.kind == "nested"][:1]:
            earlier, later = planted(name, [_chat(whole, "")], [_chat(t, "reply") for t in texts])
            yield Control("the same, as turns of a chat", earlier, later, (0, 1))


def _chat(question: str, answer: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def _checkers(comparison: Comparison) -> Iterator[Checker]:
    require_text(CONTAINED.name, comparison)
    settings = CONTAINED.settings_in(comparison.policy)
    yield ContainedText(comparison, CONTAINED.name, settings.action, settings=settings)


CONTAINED = Kind("contained", _checkers, ContainedCheck, alike=True)
