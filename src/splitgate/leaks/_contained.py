"""Contained text: a run of a later row's tokens, or all of a short one's, inside an earlier row.

Only the later split is indexed, a block at a time. The earlier one, which may be a corpus,
streams past each block.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import numpy as np

from splitgate._policy import ContainedCheck
from splitgate.engine._arrays import positions
from splitgate.engine._block_join import block_join
from splitgate.engine._frame import Frame
from splitgate.keys._normalize import normalizer
from splitgate.keys._rows import Indices, Mask, Rows
from splitgate.keys._tokens import is_lone_character, stream_texts, text_rules, words
from splitgate.leaks._controls import plant
from splitgate.leaks._finding import Checker, Control, Finding, Links, Matches

Run = tuple[str, ...]
R = TypeVar("R")

_BLOCK_BYTES = 8 * 2**20  # of text, whose index takes about a hundred times that


class _Runs:
    """The runs of tokens to look for, and the rows that each comes from."""

    def __init__(self, length: int, shortest: int) -> None:
        self.length, self.shortest = length, min(shortest, length)
        self.owners: dict[Run, list[int]] = defaultdict(list)
        self.lengths: dict[Run, set[int]] = defaultdict(set)  # of the runs with each beginning

    def add(self, row: int, tokens: Run) -> None:
        if len(tokens) > self.shortest and is_lone_character(tokens[0]):
            tokens = tokens[1:]
        if len(tokens) > self.shortest and is_lone_character(tokens[-1]):
            tokens = tokens[:-1]
        if len(tokens) >= self.shortest:
            for run in set(_windows(tokens, min(self.length, len(tokens)))):
                self.owners[run].append(row)
                self.lengths[run[: self.shortest]].add(len(run))

    def found_in(self, tokens: Run) -> set[Run]:
        if self.lengths.keys().isdisjoint(_windows(tokens, self.shortest)):
            return set()
        return self.owners.keys() & {
            tokens[start : start + length]
            for start, beginning in enumerate(_windows(tokens, self.shortest))
            for length in self.lengths.get(beginning, ())
        }


def _windows(tokens: Run, size: int) -> Iterator[Run]:
    return zip(*(tokens[offset:] for offset in range(size)), strict=False)


@dataclass(frozen=True, kw_only=True)
class ContainedText(Checker):
    settings: ContainedCheck

    symmetric = False

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        partner, leaking = np.full(len(later), len(earlier), np.int32), np.zeros(len(earlier), bool)
        long_enough = {}
        for block, run, (first, leaks, usable) in self._join(self._search, later, earlier):
            found = np.where(first >= 0, first + run.start, len(earlier))
            partner[block], long_enough[block.start] = np.minimum(partner[block], found), usable
            leaking[run] |= leaks
        matched = positions(partner < len(earlier))
        compared = len(earlier), sum(long_enough.values())
        return Matches(matched, partner[matched], leaking, compared)

    def _search(self, block: Frame, run: Frame) -> tuple[Indices, Mask, int]:
        runs = self._index(block)
        first, leaking = np.full(len(block), len(run)), np.zeros(len(run), bool)
        seen: set[Run] = set()
        for row, tokens in self._texts(run):
            if found := runs.found_in(tokens):
                leaking[row] = True
                for tokens_run in found - seen:
                    np.minimum.at(first, runs.owners[tokens_run], row)
                seen |= found
        long_enough = len({row for rows in runs.owners.values() for row in rows})
        return np.where(first < len(run), first, -1), leaking, long_enough

    def links(self, rows: Rows) -> Links:
        parts = []
        for block, run, pairs in self._join(self._pairs, rows, rows):
            starts, ends = pairs[:, 0] + block.start, pairs[:, 1] + run.start
            parts.append(Links.of("contained", starts[starts != ends], ends[starts != ends]))
        return Links.joined(parts)

    def _pairs(self, block: Frame, run: Frame) -> Indices:
        """Every owner of a run finds it too, so a link to its first owner joins them all."""
        runs = self._index(block)
        pairs = {
            (runs.owners[found][0], row)
            for row, tokens in self._texts(run)
            for found in runs.found_in(tokens)
        }
        return np.array(sorted(pairs), np.int64).reshape(-1, 2)

    def _join(
        self, work: Callable[[Frame, Frame], R], indexed: Rows, streamed: Rows
    ) -> Iterator[tuple[slice, slice, R]]:
        names = [rule.name for rule in text_rules(self.comparison.key)]
        sides = (rows.cells.select(names) for rows in (indexed, streamed))
        return block_join(work, *sides, block_bytes=_BLOCK_BYTES, label="contained", threads=False)

    def notes(self, finding: Finding) -> list[str]:
        if not (short := len(finding.later) - finding.found.compared[1]):
            return []
        shortest = min(self.settings.tokens, self.settings.min_tokens)
        return [
            f"{short} {finding.later.name} row(s) have fewer than {shortest} tokens, "
            "too few to look for inside longer texts"
        ]

    def controls(self, rows: Rows) -> Iterator[Control]:
        length = self.settings.tokens
        shortest = min(length, self.settings.min_tokens)
        document = [f"word{n}" for n in range(length + 4)]
        texts = [
            ["before", *document[2 : 2 + length], "after"],
            document[-shortest:],
            ["before", *document[2 : 1 + length], "after"],
            document[: shortest - 1],
        ]
        name = text_rules(self.comparison.key)[0].name
        earlier, later = (
            plant(self.comparison, {name: list(map(" ".join, side))})
            for side in ([document], texts)
        )
        yield Control("runs that are long enough, and one token short", earlier, later, (0, 1))

    def _index(self, cells: Frame) -> _Runs:
        runs = _Runs(self.settings.tokens, self.settings.min_tokens)
        for row, tokens in self._texts(cells):
            runs.add(row, tokens)
        return runs

    def _texts(self, cells: Frame) -> Iterator[tuple[int, Run]]:
        """Each text cell of the key by itself, in the order of the rows."""
        normalize = normalizer(self.comparison.policy.normalize)
        tables = (zip(*map(stream_texts, table.columns), strict=True) for table in cells.tables())
        for row, texts in enumerate(chain.from_iterable(tables)):
            for text in texts:
                yield row, tuple(words(normalize(text)))
