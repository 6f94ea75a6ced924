"""Contained text: two rows share a run of tokens, or one holds the whole of a short text.

One split is indexed, a block at a time, and the other streams past each block. The later split
is indexed in full. Of the earlier one, which may be a corpus, only the short texts need to be.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from splitgate.checks.protocol import (
    Checker,
    Control,
    Finding,
    Kind,
    Links,
    Matches,
    plant,
    require_text,
)
from splitgate.engine.arrays import positions
from splitgate.engine.frame import Frame
from splitgate.engine.joins import block_join
from splitgate.keys.comparison import Comparison
from splitgate.keys.normalize import normalizer
from splitgate.keys.passages import Passages, Tokens, passages_of
from splitgate.keys.rows import Indices, Mask, Rows
from splitgate.keys.tokens import is_lone_character, stream_texts, text_rules, words
from splitgate.policy import ContainedCheck

R = TypeVar("R")

_BLOCK_BYTES = 8 * 2**20  # of text, whose index takes about a hundred times that
_NONE = np.iinfo(np.int32).max  # so that the first of several partners is their minimum


class _Runs:
    """The runs of tokens to look for, and the rows that each comes from."""

    def __init__(self, settings: ContainedCheck) -> None:
        self.length, self.shortest = settings.tokens, min(settings.min_tokens, settings.tokens)
        self.owners: dict[Tokens, list[int]] = defaultdict(list)
        self.lengths: dict[Tokens, set[int]] = defaultdict(set)  # of the runs with each beginning

    def trimmed(self, tokens: Tokens) -> Tokens:
        if len(tokens) > self.shortest and is_lone_character(tokens[0]):
            tokens = tokens[1:]
        if len(tokens) > self.shortest and is_lone_character(tokens[-1]):
            tokens = tokens[:-1]
        return tokens

    def is_short(self, tokens: Tokens) -> bool:
        """Whether it is looked for whole."""
        return self.shortest <= len(self.trimmed(tokens)) < self.length

    def add(self, row: int, tokens: Tokens) -> None:
        if len(tokens) >= self.shortest:
            for run in set(_windows(tokens, min(self.length, len(tokens)))):
                self.owners[run].append(row)
                self.lengths[run[: self.shortest]].add(len(run))

    def found_in(self, tokens: Tokens) -> set[Tokens]:
        if self.lengths.keys().isdisjoint(_windows(tokens, self.shortest)):
            return set()
        return self.owners.keys() & {
            tokens[start : start + length]
            for start, beginning in enumerate(_windows(tokens, self.shortest))
            for length in self.lengths.get(beginning, ())
        }


def _windows(tokens: Tokens, size: int) -> Iterator[Tokens]:
    return zip(*(tokens[offset:] for offset in range(size)), strict=False)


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
        runs, part = self._index(block, only_short), _Search.blank(len(block), len(run))
        part.usable_indexed[list({row for rows in runs.owners.values() for row in rows})] = True
        seen: set[Tokens] = set()
        for row, passages in enumerate(self._passages(run)):
            part.usable_streamed[row] = any(len(t) >= runs.shortest for t in passages.sought)
            part.short_streamed[row] = any(map(runs.is_short, passages.sought))
            if found := set[Tokens]().union(*map(runs.found_in, passages)):
                part.of_streamed[row] = min(runs.owners[tokens][0] for tokens in found)
                for tokens in found - seen:
                    np.minimum.at(part.of_indexed, runs.owners[tokens], row)
                seen |= found
        return part

    def links(self, rows: Rows) -> Links:
        parts = []
        for block, run, pairs in self._join(self._pairs, rows, rows):
            starts, ends = pairs[:, 0] + block.start, pairs[:, 1] + run.start
            parts.append(Links.of("contained", starts[starts != ends], ends[starts != ends]))
        return Links.joined(parts)

    def _pairs(self, block: Frame, run: Frame) -> Indices:
        """Every owner of a run finds it too, so a link to its first owner joins them all."""
        runs = self._index(block, only_short=False)
        pairs = {
            (runs.owners[found][0], row)
            for row, passages in enumerate(self._passages(run))
            for tokens in passages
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
        shortest = min(self.settings.tokens, self.settings.min_tokens)
        return [
            f"{len(rows) - usable} {rows.name} row(s) have fewer than {shortest} tokens, "
            "too few to look for inside longer texts"
            for rows, usable in zip(
                (finding.earlier, finding.later), finding.found.compared, strict=True
            )
            if usable < len(rows)
        ]

    def lack_and_remedy(self) -> tuple[str, str]:
        shortest = min(self.settings.tokens, self.settings.min_tokens)
        lower = "lower --contained or policy.contained.min_tokens"
        return f"a text of {shortest} tokens or more", f"{lower}, {self._how_to_unblock}"

    def controls(self, rows: Rows) -> Iterator[Control]:
        length = self.settings.tokens
        shortest = min(length, self.settings.min_tokens)
        page = [f"word{n}" for n in range(length + 4)]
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

    def _index(self, cells: Frame, only_short: bool) -> _Runs:
        runs = _Runs(self.settings)
        for row, passages in enumerate(self._passages(cells)):
            for tokens in passages.sought:
                if runs.is_short(tokens) or self._as_first_recorded:
                    runs.add(row, runs.trimmed(tokens))
                elif not only_short:
                    runs.add(row, tokens)
        return runs

    def _passages(self, cells: Frame) -> Iterator[Passages]:
        policy = self.comparison.policy
        normalize = normalizer(policy.normalize)
        for table in cells.tables():
            if not self._as_first_recorded:
                yield from passages_of(table, policy, self.comparison.stock)
                continue
            for texts in zip(*map(stream_texts, table.columns), strict=True):
                yield Passages([tuple(words(normalize(text))) for text in texts], [])


def _chat(question: str, answer: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def _checkers(comparison: Comparison) -> Iterator[Checker]:
    require_text(CONTAINED.name, comparison)
    settings = CONTAINED.settings_in(comparison.policy)
    yield ContainedText(comparison, CONTAINED.name, settings.action, settings=settings)


CONTAINED = Kind("contained", _checkers, ContainedCheck, alike=True)
