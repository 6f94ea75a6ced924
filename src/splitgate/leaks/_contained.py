"""Contained text: a run of a later row's tokens, or all of a short one's, inside an earlier row.

Only the later split is indexed. The earlier one, which may be a corpus, streams past it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from splitgate._policy import ContainedCheck
from splitgate.keys._normalize import normalizer
from splitgate.keys._rows import Rows
from splitgate.keys._tokens import is_lone_character, stream_texts, text_rules, words
from splitgate.leaks._controls import plant
from splitgate.leaks._finding import Checker, Control, Finding, Links, Matches

Run = tuple[str, ...]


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

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        runs = self._index(later)
        partner, leaking = np.full(len(later), len(earlier)), np.zeros(len(earlier), bool)
        seen: set[Run] = set()
        for row, tokens in self._texts(earlier):
            if found := runs.found_in(tokens):
                leaking[row] = True
                for run in found - seen:
                    np.minimum.at(partner, runs.owners[run], row)
                seen |= found
        matched = np.flatnonzero(partner < len(earlier))
        long_enough = len({row for rows in runs.owners.values() for row in rows})
        compared = len(earlier), long_enough
        return Matches(matched, partner[matched], np.flatnonzero(leaking), compared)

    def links(self, rows: Rows) -> Links:
        runs = self._index(rows)
        pairs = {
            (runs.owners[run][0], row)
            for row, tokens in self._texts(rows)
            for run in runs.found_in(tokens)
            if runs.owners[run][0] != row
        }
        starts, ends = np.array(sorted(pairs), np.int64).reshape(-1, 2).T
        return Links("contained", starts, ends)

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

    def _index(self, rows: Rows) -> _Runs:
        runs = _Runs(self.settings.tokens, self.settings.min_tokens)
        for row, tokens in self._texts(rows):
            runs.add(row, tokens)
        return runs

    def _texts(self, rows: Rows) -> Iterator[tuple[int, Run]]:
        """Each text cell of the key by itself, in the order of the rows."""
        normalize = normalizer(self.comparison.policy.normalize)
        columns = (stream_texts(rows.cells[r.name]) for r in text_rules(self.comparison.key))
        for row, cells in enumerate(zip(*columns, strict=True)):
            for text in cells:
                yield row, tuple(words(normalize(text)))
