"""Choose the passages of texts to look for, and find which rows hold whose passages."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from splitgate.engine.arrays import Mask
from splitgate.engine.compile import Kernel
from splitgate.engine.hashing import Bytes, Places
from splitgate.errors import InputError
from splitgate.keys.spans import MOST_LETTERS, Found, Offsets, SpanIndex, ranges
from splitgate.keys.words import FIGURE, PREDICTABLE, PROSE, WORD, Weights, Words

# How a passage is sought, and so the strongest way in which it can match.
EQUAL, INSIDE, RUN = 0, 1, 2
DISTINCTIVE_WORDS = 8  # fewer may well turn up by chance
_LONGEST_SENTENCE = 12  # the words by which the rest of a text is widened, at either end
_LONGEST_RUN = 16  # times its length, with the words that do not count


class Stretches(NamedTuple):
    """Of words: from each `begin` up to its `end`."""

    begin: NDArray[np.signedinteger[Any]]
    end: NDArray[np.signedinteger[Any]]

    @classmethod
    def between(cls, bounds: Places) -> Stretches:
        return cls(bounds[:-1], bounds[1:])

    @classmethod
    def joined(cls, *parts: Stretches) -> Stretches:
        return cls(*_end_to_end(parts))

    def pick(self, which: slice | Mask | NDArray[np.integer[Any]]) -> Stretches:
        return Stretches(self.begin[which], self.end[which])

    def within(self, others: Stretches) -> Mask:
        """Which of the others hold the first of these that begins in them. These are in order."""
        first = np.searchsorted(self.begin, others.begin)
        holds = first < len(self.begin)
        holds[holds] = self.end[first[holds]] <= others.end[holds]
        return holds


class Passages:
    """Texts in groups, such as the sentences of one cell. A run may cross texts but not groups.

    `groups` has each one's first text, and then the number of texts. With `prose`, what is
    counted is words as a reader would, and not tokens.
    """

    def __init__(self, words: Words, groups: Places, *, prose: bool) -> None:
        if len(words.letters) > MOST_LETTERS:
            raise too_much_text()
        self.words, self.groups, self.bounds = words, groups, words.firsts[groups]
        self.weights = words.weights() if prose else np.full(len(words), WORD, np.uint8)
        self.kinds = words.kinds() if prose else np.full(len(words), PROSE, np.uint8)
        self._is_prose = prose
        self.aside = np.zeros(len(words), bool)  # the words of templates
        self._offsets = words.starts.astype(np.int32)

    @cached_property
    def breaks(self) -> Places:
        return self.words.breaks()

    @cached_property
    def _sizes(self) -> Places:
        counted = self.weights
        if self._is_prose:
            counted = counted * ((self.kinds != PREDICTABLE) & ~self.words.endings())
        sizes = np.zeros(len(counted) + 1, np.int64)
        np.cumsum(counted, out=sizes[1:])
        return sizes

    def size(self, stretches: Stretches) -> Places:
        """In whole words, less those that are predictable or only end a contraction."""
        sizes: Places = self._sizes[stretches.end] - self._sizes[stretches.begin]
        return sizes // WORD

    def spans(self, stretches: Stretches) -> tuple[Offsets, Offsets]:
        """Where they start and end in the letters."""
        return self._offsets.take(stretches.begin), self._offsets.take(stretches.end)

    def set_aside(self, stretches: Stretches) -> None:
        if len(stretches.begin):
            furthest = np.zeros(len(self.aside), np.int32)
            np.maximum.at(furthest, stretches.begin, stretches.end.astype(np.int32))
            self.aside |= np.maximum.accumulate(furthest) > np.arange(len(furthest), dtype=np.int32)

    def windows(self, length: int) -> Stretches:
        """Every stretch of so many words."""
        return _from_each(self._ends(self.weights, length * WORD))

    def runs(self, length: int) -> Stretches:
        """Every stretch with so many words that are not set aside.

        Where most of them are not prose, a figure counts half, and a predictable word nothing.
        """
        own, need = self.weights * ~self.aside, length * WORD
        ends = self._ends(own, need)
        if self._is_prose:
            half = self._ends(own * (self.kinds != PROSE), need // 2 + 1, from_any=True)
            if (is_thin := (half > 0) & (half <= ends)).any():
                halved = (own >> (self.kinds == FIGURE)) * (self.kinds != PREDICTABLE)
                ends[is_thin] = self._ends(halved, need)[is_thin]
        runs = _from_each(ends)
        is_too_long = runs.end - runs.begin > _LONGEST_RUN * length
        return runs.pick(~is_too_long) if is_too_long.any() else runs

    def _ends(self, weights: Weights, need: int, *, from_any: bool = False) -> Offsets:
        ends = np.zeros(len(weights), np.int32)
        _REACH.sized(len(weights) * 1e-6)(weights, self.bounds, need, from_any, ends)
        return ends

    def without_templates(self, stretches: Stretches) -> Stretches:
        """From the first word that is not set aside to the last, if any.

        A template takes in the words that often follow it, such as "what is the", so a rest that
        is too short to be distinctive gets back its whole sentences.
        """
        if not self.aside.any():
            return stretches
        rest, is_short = self._rests(stretches)
        wide = self.sentences(rest)
        return Stretches(*(np.where(is_short, *sides) for sides in zip(wide, rest, strict=True)))

    def other_starts(self, stretches: Stretches) -> Stretches:
        """Each short rest from each of the words before it, since no stop may show its start."""
        if not self.aside.any():
            return stretches.pick(slice(0))
        rest, is_short = self._rests(stretches)
        is_short &= rest.begin > stretches.begin
        rest, first = rest.pick(is_short), stretches.begin[is_short]
        which, begins = ranges(np.maximum(first, rest.begin - DISTINCTIVE_WORDS), rest.begin + 1)
        return Stretches(begins, self.sentences(rest).end[which])

    def _rests(self, stretches: Stretches) -> tuple[Stretches, Mask]:
        """And which of them are short, but not empty."""
        own = np.append(np.flatnonzero(~self.aside), len(self.aside))
        low, high = np.searchsorted(own, stretches.begin), np.searchsorted(own, stretches.end)
        is_left = low < high
        rest = Stretches(*(np.where(is_left, at, 0) for at in (own[low], own[high - 1] + 1)))
        return rest, is_left & (self.size(rest) < DISTINCTIVE_WORDS)

    def sentences(self, stretches: Stretches) -> Stretches:
        """Widened to the nearest start and end of a sentence or line, where that is near."""
        before = self.breaks[np.searchsorted(self.breaks, stretches.begin, "right") - 1]
        after = self.breaks[np.searchsorted(self.breaks, stretches.end)]
        begin, end = stretches
        return Stretches(
            np.where(self.size(Stretches(before, begin)) <= _LONGEST_SENTENCE, before, begin),
            np.where(self.size(Stretches(end, after)) <= _LONGEST_SENTENCE, after, end),
        )

    def sought(self, owners: Places, parts: Sequence[tuple[int, Stretches]]) -> Sought:
        """`owners` has each row's first word, and then the number of words."""
        starts, ends = _end_to_end([self.spans(stretches) for _, stretches in parts])
        counts = [len(stretches.begin) for _, stretches in parts]
        ways = np.repeat(np.array([way for way, _ in parts], np.uint8), counts)
        return Sought(self.words.letters, starts, ends, ways, self.words.starts[owners[:-1]])


def _end_to_end(parts: Sequence[tuple[Any, ...]]) -> list[Any]:
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


def too_much_text() -> InputError:
    return InputError("the texts to look for are over 2 GB; look for them a part at a time")


def _from_each(ends: Offsets) -> Stretches:
    has_end = ends > 0
    return Stretches(np.arange(len(ends), dtype=np.int32)[has_end], ends[has_end])


def _reach(weights: Weights, bounds: Places, need: int, from_any: bool, ends: Offsets) -> None:
    """From each word that has weight, or `from_any`, the nearest end that gives enough."""
    for group in range(len(bounds) - 1):
        end, last, total = bounds[group], bounds[group + 1], np.int64(0)
        for word in range(bounds[group], last):
            while total < need and end < last:
                total, end = total + np.int64(weights[np.uint64(end)]), end + 1
            if total < need:
                break
            weight = np.int64(weights[np.uint64(word)])
            ends[np.uint64(word)] = end if from_any or weight else 0
            total -= weight


_REACH = Kernel(_reach)


class Sought(NamedTuple):
    """The passages of one table's rows, which own them."""

    letters: Bytes
    starts: Offsets
    ends: Offsets
    ways: Bytes  # EQUAL, INSIDE or RUN
    owners: Places  # where each row starts in the letters


class Pairs(NamedTuple):
    row: Places
    owner: Places  # counting on through all the tables
    kind: Bytes  # EQUAL, INSIDE or RUN

    def pick(self, which: Places | Mask) -> Pairs:
        return Pairs(self.row[which], self.owner[which], self.kind[which])

    def best(self, *per: Places) -> Pairs:
        """For each value of `per`, the pair of the strongest kind, and then the first."""
        keys: list[NDArray[Any]] = [self.owner, self.row, self.kind, *per[::-1]]
        order = np.lexsort(keys)
        is_first = np.arange(len(order)) == 0
        for values in per:
            is_first[1:] |= np.diff(values[order]) != 0
        return self.pick(order[is_first])


class PassageIndex:
    """The passages of several tables, which other rows are searched for in one pass."""

    def __init__(self, tables: Sequence[Sought]) -> None:
        *shifts, size = np.cumsum([0, *(len(table.letters) for table in tables)]).tolist()
        if size > MOST_LETTERS:
            raise too_much_text()
        letters, starts, ends, self._ways, self._owners = _end_to_end(tables)
        self.first_owners = np.cumsum([0, *(len(table.owners) for table in tables)])
        self._owners += np.repeat(shifts, np.diff(self.first_owners))
        firsts = np.cumsum([0, *(len(table.starts) for table in tables)])
        for shift, first, last in zip(shifts, firsts, firsts[1:], strict=False):
            starts[first:last] += shift
            ends[first:last] += shift
        self.spans = SpanIndex(letters, starts, ends, self._ways == EQUAL)

    def table_of(self, owners: Places) -> Places:
        return np.searchsorted(self.first_owners, owners, "right") - 1

    def best_pairs(self, words: Words, bounds: Places) -> Pairs:
        """Each row's best owner in each table, and each owner's best row, by row and owner.

        Where many owners share a passage that many rows have, these are far fewer than all.
        """
        rows, which, owned = self._search(words, bounds)
        of_rows = _spread(rows, which, owned.best(owned.row, self.table_of(owned.owner)))
        of_rows = of_rows.best(of_rows.row, self.table_of(of_rows.owner))
        first_rows = rows[np.unique(which, return_index=True)[1]]
        of_owners = owned._replace(row=first_rows[owned.row]).best(owned.owner)
        both = Pairs(*_end_to_end([of_rows, of_owners]))
        return both.best(both.row, both.owner)

    def all_pairs(self, words: Words, bounds: Places) -> Pairs:
        rows, which, owned = self._search(words, bounds)
        pairs = _spread(rows, which, owned.best(owned.row, owned.owner))
        return pairs.best(pairs.row, pairs.owner)

    def shared_passages(self, words: Words, bounds: Places) -> tuple[Places, Places, Pairs]:
        """What `all_pairs` multiplies out: rows, a passage of each, and each passage's owners."""
        return self._search(words, bounds)

    def first_owners_in(self, words: Words, bounds: Places) -> Pairs:
        """Each row, with the first owner of each passage in it."""
        rows, which, owned = self._search(words, bounds)
        pairs = _spread(rows, which, owned.best(owned.row))
        return pairs.best(pairs.row, pairs.owner)

    def shared_with(self, words: Words, owner: int) -> tuple[Places, Places, Places]:
        """The passages of one owner in one row: their starts in each's letters, and lengths."""
        found = self.spans.find(words, np.array([0, len(words)]))
        spans, owned = self._owned(found.span, found.is_whole)
        spans, which = spans[owned.owner == owner], owned.row[owned.owner == owner]
        starts = self.spans.starts[spans].astype(np.int64)
        lengths = self.spans.ends[spans] - starts
        return words.starts[found.word[which]], starts - self._owners[owner], lengths

    def _search(self, words: Words, bounds: Places) -> tuple[Places, Places, Pairs]:
        """Rows, ascending; which distinct passage each holds; and those passages' owners."""
        found: Found = self.spans.find(words, bounds)
        rows = np.searchsorted(bounds, found.word, "right") - 1
        held = np.sort(rows << 32 | found.span.astype(np.int64) << 1 | found.is_whole)
        held = held[np.diff(held, prepend=-1) != 0]
        passages, which = np.unique(held & 0xFFFFFFFF, return_inverse=True)
        return held >> 32, which, self._owned(passages >> 1, passages & 1 > 0)[1]

    def _owned(self, found: NDArray[Any], is_whole: Mask) -> tuple[Places, Pairs]:
        """The spans that these occurrences match. The `row` of each pair is its occurrence."""
        spans, which = self.spans.equal_to(found)
        ways, whole = self._ways[spans], is_whole[which]
        owners = np.searchsorted(self._owners, self.spans.starts[spans], "right") - 1
        kinds = np.where(whole & (ways == INSIDE), np.uint8(EQUAL), ways)
        counts = whole | (ways != EQUAL)
        return spans[counts], Pairs(which, owners, kinds).pick(counts)


def _spread(rows: Places, which: Places, owned: Pairs) -> Pairs:
    """Pair each row with the owners of its passage. `owned` is sorted by passage."""
    firsts = np.searchsorted(owned.row, np.arange(which.max(initial=0) + 2))
    held, places = ranges(firsts[which], firsts[which + 1])
    return Pairs(rows[held], owned.owner[places], owned.kind[places])
