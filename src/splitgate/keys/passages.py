"""The passages of a key that the `contained` check looks for, and the templates that it does not.

Templates are worked out once, from all the inputs, and recorded as digests. So what a row is
matched by never depends on the rows that it is later compared with.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from splitgate.engine.arrays import Mask
from splitgate.engine.frame import Frame
from splitgate.engine.hashing import Places
from splitgate.inputs.cells import as_text, is_text, plain
from splitgate.inputs.input import Input
from splitgate.keys.normalize import normalizer
from splitgate.keys.rules import ColumnRule
from splitgate.keys.runs import RUN, PassageIndex, Passages, Stretches
from splitgate.keys.spans import Offsets, first_equal, hash_letters
from splitgate.keys.templates import (
    MANY_ROWS,
    Candidates,
    count_distinct,
    distinct_templates,
    duplicates,
    licences,
    shared_in,
)
from splitgate.keys.texts import SYSTEM, texts_of
from splitgate.keys.tokens import is_lone_character, stream_texts, text_rules, words
from splitgate.keys.words import Words, words_as_given, words_of
from splitgate.policy import Policy

_SAMPLE_ROWS, _SAMPLE_BYTES = 2000, 4 * 2**20  # of each input
_FEWEST_ROWS = 6  # with one template, unless it is in most rows of each of several inputs
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class KeyPassages:
    """Of some rows of a key's text columns. A run stays within one cell."""

    def __init__(self, table: pa.Table, policy: Policy, stock: Sequence[str] = ()) -> None:
        assert policy.contained
        self.length, self.stock = policy.contained.tokens, stock
        self.shortest = min(self.length, policy.contained.min_tokens)
        self._read(table, policy)

    def _read(self, table: pa.Table, policy: Policy) -> None:
        columns = [plain(column) for column in table.columns]
        columns = [
            c if is_text(c.type) or pa.types.is_nested(c.type) else as_text(c) for c in columns
        ]
        self._texts = texts = texts_of(pa.table(columns, table.column_names), as_key=True)
        cell = texts.row * table.num_columns + texts.column
        groups = np.append(np.flatnonzero(np.diff(cell, prepend=-1)), len(texts))
        self._start(words_of(texts.values, policy.normalize), groups, texts.firsts)

    def _start(self, cut: Words, groups: Places, first_texts: Places) -> None:
        self.passages = Passages(cut, groups, prose=False)
        self.owners: Places = cut.firsts[first_texts]  # each row's first word

    def rows_of(self, stretches: Stretches) -> Places:
        return np.searchsorted(self.owners, stretches.begin, "right") - 1

    def rows_of_cells(self, cells: Places) -> Places:
        return self.rows_of(Stretches.between(self.passages.bounds).pick(cells))

    def rows_with(self, stretches: Stretches) -> Mask:
        return np.bincount(self.rows_of(stretches), minlength=len(self.owners) - 1) > 0

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates.of(self.passages)

    @cached_property
    def same(self) -> Offsets:
        """For each row, the first one with the same texts."""
        texts = self._texts
        return duplicates(self.passages.words, texts.row, np.ones(len(texts), bool), texts.rows)

    @cached_property
    def templates(self) -> Stretches:
        """Those that are recorded, licences, and system prompts that are shorter than a run."""
        each = Stretches.between(self.passages.words.firsts)
        lengths = each.end - each.begin
        is_prompt = (self._texts.speaker == SYSTEM) & (lengths > 0) & (lengths < self.length)
        found = [each.pick(is_prompt), licences(self.passages)]
        if self.stock:
            found.append(self.recorded(self.stock)[0])
        return Stretches.joined(*found)

    def distinct_templates(self) -> set[str]:
        self.passages.set_aside(self.templates)
        return set(self.digests(distinct_templates(self.passages, self.templates)))

    def recorded(self, stock: Sequence[str]) -> tuple[Stretches, list[str]]:
        """The candidates that have these digests, and each one's."""
        stretches, known = self.candidates.stretches, set(stock)
        hashes = hash_letters(self.passages.words.letters, *self.passages.spans(stretches))
        stretches = stretches.pick(np.isin(hashes, [int(digest[:16], 16) for digest in known]))
        digests = self.digests(stretches)
        is_known = np.array([digest in known for digest in digests], bool)
        return stretches.pick(is_known), [digest for digest in digests if digest in known]

    def digests(self, stretches: Stretches) -> list[str]:
        """A quick hash to find it by, and then a strong one to be sure."""
        letters, spans = self.passages.words.letters, self.passages.spans(stretches)
        distinct, which = np.unique(first_equal(letters, *spans), return_inverse=True)
        starts, ends = (side[distinct] for side in spans)
        digests = [
            f"{quick:016x}{hashlib.sha256(letters[start:end].data).hexdigest()[:24]}"
            for quick, start, end in zip(
                hash_letters(letters, starts, ends), starts, ends, strict=True
            )
        ]
        return [digests[number] for number in which.tolist()]

    @cached_property
    def runs(self) -> Stretches:
        self.passages.set_aside(self.templates)
        return self.passages.runs(self.length)

    @cached_property
    def wholes(self) -> Stretches:
        """The texts and cells with no run, less their templates."""
        passages, runs = self.passages, self.runs
        cells = Stretches.between(passages.bounds)
        each = Stretches.between(passages.words.firsts)
        wholes = Stretches.joined(each, cells.pick(np.diff(passages.groups) > 1))
        rests = passages.without_templates(wholes.pick(~runs.within(wholes)))
        rests = rests.pick(rests.end - rests.begin >= self.shortest)
        # In a row with nothing else, the template is the example.
        has_own = self.rows_with(rests) | self.rows_with(cells.pick(runs.within(cells)))
        cells = cells.pick(cells.end - cells.begin >= self.shortest)
        return Stretches.joined(rests, cells.pick(~has_own[self.rows_of(cells)]))

    def comparable(self) -> Mask:
        """The rows with anything to look for."""
        cells = Stretches.between(self.passages.bounds)
        return self.rows_with(cells.pick(cells.end - cells.begin >= self.shortest))

    def index(self, *, only_whole: bool) -> PassageIndex:
        parts = [self.wholes] if only_whole else [self.wholes, self.runs]
        return PassageIndex([self.passages.sought(self.owners, [(RUN, part) for part in parts])])


class FirstKeyPassages(KeyPassages):
    """As revision 1 of the rules had them: each cell is one text of tokens, with no templates."""

    def _read(self, table: pa.Table, policy: Policy) -> None:
        normalize = normalizer(policy.normalize)
        rows = zip(*map(stream_texts, table.columns), strict=True)
        cells = [words(normalize(text)) for row in rows for text in row]
        groups = np.arange(len(cells) + 1)
        self._start(words_as_given(cells), groups, groups[:: table.num_columns])
        firsts = self.passages.words.firsts
        self._trimmed = Stretches(firsts[:-1].copy(), firsts[1:].copy())
        for cell, tokens in enumerate(cells):
            head = len(tokens) > self.shortest and is_lone_character(tokens[0])
            self._trimmed.begin[cell] += head
            self._trimmed.end[cell] -= len(tokens) - head > self.shortest and is_lone_character(
                tokens[-1]
            )

    @cached_property
    def templates(self) -> Stretches:
        return self._trimmed.pick(np.empty(0, np.int64))

    @cached_property
    def runs(self) -> Stretches:
        runs = self.passages.runs(self.length)
        cells = self._trimmed.pick(np.searchsorted(self.passages.bounds, runs.begin, "right") - 1)
        return runs.pick((cells.begin <= runs.begin) & (runs.end <= cells.end))

    @cached_property
    def wholes(self) -> Stretches:
        lengths = self._trimmed.end - self._trimmed.begin
        return self._trimmed.pick((self.shortest <= lengths) & (lengths < self.length))


def stock_texts(
    inputs: Sequence[Input], key: Sequence[ColumnRule], policy: Policy
) -> tuple[str, ...]:
    """The digests of the templates: what many rows of some input share."""
    names = [rule.name for rule in text_rules(key)]
    if not policy.contained or not names:
        return ()
    samples = [KeyPassages(_sample(found.table.select(names)), policy) for found in inputs]
    common, dominant, in_most = set[str](), set[str](), []
    for sample in samples:
        shared = shared_in(sample.passages, sample.candidates, sample.owners, sample.same)
        enough = shared.rows >= max(_FEWEST_ROWS, count_distinct(sample.same) / 100)
        common.update(sample.digests(shared.stretches.pick(shared.is_common & enough)))
        is_dominant = shared.in_most & (shared.rows >= MANY_ROWS)
        dominant.update(sample.digests(shared.stretches.pick(is_dominant)))
        in_most.append(set(sample.digests(shared.stretches.pick(shared.in_most))))
    if len(samples) > 1:
        common |= set.intersection(*in_most)
    # Many variants of one row of another input are that row's leak, and no template.
    for sample in samples:
        if doubtful := sorted(common - dominant):
            stretches, digests = sample.recorded(doubtful)
            pairs = set(zip(digests, sample.same[sample.rows_of(stretches)].tolist(), strict=True))
            counts = Counter(digest for digest, _ in pairs)
            common -= {digest for digest, rows in counts.items() if rows == 1}
    return tuple(sorted(common))


def _sample(table: Frame) -> pa.Table:
    """From all over, and in step with no pattern of the rows."""
    count = max(min(_SAMPLE_ROWS, _SAMPLE_BYTES * len(table) // (table.size + 1)), 2 * MANY_ROWS)
    if count >= len(table):
        return table.load()
    return table.take(
        np.unique((np.arange(count) * _GOLDEN_RATIO % 1 * len(table)).astype(np.int64))
    )
