"""Templates: text that says nothing about one row, such as an instruction or a licence header."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from splitgate.engine.arrays import Mask
from splitgate.engine.hashing import Places
from splitgate.keys.runs import DISTINCTIVE_WORDS, Passages, Stretches
from splitgate.keys.spans import Offsets, SpanIndex, first_equal, may_recur, ranges
from splitgate.keys.texts import text_array
from splitgate.keys.words import TEXT_START, Words, words_of

_LONG_TEMPLATE = 13  # words, whatever the length of a run
MANY_ROWS = 10  # fewer may be the questions about one passage
_LONGEST_EDGE = 40  # words
_SHORTEST_TURN = 4  # a list of shorter texts is a list of words


class Candidates(NamedTuple):
    """The stretches that are templates if enough rows share them."""

    stretches: Stretches
    edges: int  # so many, at the start, are openings and closings; the others are windows

    @classmethod
    def of(cls, passages: Passages) -> Candidates:
        edges = _edges(passages)
        return cls(Stretches.joined(edges, passages.windows(DISTINCTIVE_WORDS)), len(edges.begin))


def _edges(passages: Passages) -> Stretches:
    """The first and the last sentences of each text, and all of it if it is short."""
    texts, breaks = Stretches.between(passages.words.firsts), passages.breaks
    is_alone = np.repeat(np.diff(passages.groups) == 1, np.diff(passages.groups))
    texts = texts.pick(is_alone | (passages.size(texts) >= _SHORTEST_TURN))
    text, place = ranges(*(np.searchsorted(breaks, side, "right") for side in texts))
    openings = Stretches(texts.begin[text], breaks[place])
    closings = Stretches(breaks[place], texts.end[text])
    edges = Stretches.joined(openings, closings.pick(closings.begin < closings.end))
    return edges.pick(passages.size(edges) <= _LONGEST_EDGE)


class Shared(NamedTuple):
    """The candidates that may be templates, each time that they occur."""

    stretches: Stretches
    rows: Places  # how many different rows have each
    is_common: Mask  # enough of them for a template
    in_most: Mask


def shared_in(passages: Passages, candidates: Candidates, owners: Places, same: Offsets) -> Shared:
    """`owners` has each row's first word, and `same` the first row that it is a duplicate of."""
    letters, total = passages.words.letters, count_distinct(same)
    fewest = min(MANY_ROWS, max(2, total // 10))
    which = np.flatnonzero(may_recur(letters, *passages.spans(candidates.stretches), fewest))
    stretches = candidates.stretches.pick(which)
    first = first_equal(letters, *passages.spans(stretches)).astype(np.int64)
    owner = same[np.searchsorted(owners, stretches.begin, "right") - 1]
    pairs = np.sort(first << 32 | owner)
    rows = np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] >> 32)[first]
    # A few words, such as "Why not?", recur by chance in a large table, unless they are a text.
    marks = passages.words.marks
    is_text = marks[stretches.begin] & marks[stretches.end] & TEXT_START > 0
    is_edge = which < candidates.edges
    is_telling = is_edge & (is_text | (passages.size(stretches) >= DISTINCTIVE_WORDS))
    is_window = ~is_edge & (rows >= MANY_ROWS)
    is_telling[is_window] = _chained_sizes(passages, stretches.pick(is_window)) >= _LONG_TEMPLATE
    is_common = (rows >= MANY_ROWS) & (is_telling | (100 * rows >= total))
    is_common |= is_edge & (rows >= 3) & (10 * rows >= total)
    in_most = (rows >= 2) & (2 * rows > total)
    return Shared(stretches, rows, is_common | in_most, in_most)


def _chained_sizes(passages: Passages, windows: Stretches) -> Places:
    """For each, the words of the stretch that it and those that overlap it cover."""
    is_first = windows.begin >= np.append(0, windows.end[:-1])
    chains = Stretches(windows.begin[is_first], windows.end[np.roll(is_first, -1)])
    return passages.size(chains.pick(np.cumsum(is_first) - 1))


def count_distinct(first: Offsets) -> int:
    return int(np.count_nonzero(first == np.arange(len(first))))


def duplicates(words: Words, rows: Places, counted: Mask, total: int) -> Offsets:
    """For each row, the first one with the same `counted` texts, in any order."""
    bounds = words.starts[words.firsts].astype(np.int32)
    counted = counted & (bounds[:-1] < bounds[1:])
    texts, rows = first_equal(words.letters, bounds[:-1], bounds[1:])[counted], rows[counted]
    listed = np.concatenate([texts[np.lexsort((texts, rows))], np.zeros(4, np.int32)])
    bounds = (np.searchsorted(rows, np.arange(total + 1)) * listed.itemsize).astype(np.int32)
    return first_equal(listed.view(np.uint8), bounds[:-1], bounds[1:])


def distinct_templates(passages: Passages, templates: Stretches) -> Stretches:
    """A stretch for each different template: the commonest of those that make it up."""
    first = first_equal(passages.words.letters, *passages.spans(templates))
    starts = passages.aside.copy()
    starts[1:] &= ~passages.aside[:-1]
    starts[passages.bounds[passages.bounds < len(starts)]] = True
    within = np.searchsorted(np.flatnonzero(starts), templates.begin, "right")
    commonest = np.zeros(within.max(initial=0) + 1, np.int64)
    np.maximum.at(commonest, within, np.bincount(first)[first] << 32 | first)
    return templates.pick(np.unique(commonest[commonest > 0] & 0xFFFFFFFF))


# A licence is known by its wording, since only one row of a table may carry it. The phrases of
# the common ones are at most a paragraph apart. Words that other texts have too only extend one.
_LEGAL_WORDS = (
    "copyright; license; licenses; licence; licensing; licensed under; released under; "
    "distributed under; under the terms of the; consequential damages; in no event shall; "
    "fitness for a particular purpose"
)
_LICENCE_PHRASES = (
    "copyright c; all rights reserved; spdx license identifier; spdx filecopyrighttext; "
    "permission is hereby granted; without restriction including without limitation; "
    "the above copyright notice; provided as is; without warranty of any kind; "
    "dealings in the software; licensed to the apache software foundation; the notice file; "
    "in compliance with the license; obtain a copy of the license; mit license; bsd license; "
    "apache license; unless required by applicable law; limitations under the license; "
    "redistribution and use in source; redistributions in binary form; "
    "endorse or promote products; this software is provided; possibility of such damage; "
    "theory of liability; is free software; any later version; general public license; "
    "free software foundation; without any warranty; www gnu org licenses; 02110 1301 usa; "
    "02111 1307 usa; mozilla public license; a copy of the mpl; mozilla org mpl 2 0; "
    "permission to use copy modify; disclaims all warranties; performance of this software; "
    "eclipse public license; www eclipse org legal; use of this source code is governed; "
    "in the license file; see the license file; the file license; this source code is licensed; "
    "root directory of this source tree; free and unencumbered software; unlicense org; "
    "copyright interest in the software; boost software license; permission is granted to anyone; "
    "altered source versions; any source distribution; licensed to psf; this file is part of; "
    "this module is part of; you can redistribute it; "
    "without warranties or conditions of any kind"
)
_PHRASE_GAP, _WORD_GAP = 60, 20  # words


@cache
def _legal_wording() -> SpanIndex:
    words = words_of(text_array(f"{_LEGAL_WORDS}; {_LICENCE_PHRASES}".split("; ")), ())
    bounds = words.starts[words.firsts].astype(np.int32)
    return SpanIndex(words.letters, bounds[:-1], bounds[1:], np.zeros(len(bounds) - 1, bool))


def licences(passages: Passages) -> Stretches:
    """The sentences of each stretch of legal wording that has a licence's phrase, and more."""
    words, wording = passages.words, _legal_wording()
    begin, which, _ = wording.find(words, passages.bounds)
    if not len(begin):
        return Stretches(begin, begin)
    lengths = wording.ends - wording.starts
    end = np.maximum.accumulate(np.searchsorted(words.starts, words.starts[begin] + lengths[which]))
    is_phrase, gap = which > _LEGAL_WORDS.count(";"), begin - np.roll(end, 1)
    is_first = np.diff(np.searchsorted(passages.bounds, begin, "right"), prepend=0) > 0
    is_first |= gap > np.where(is_phrase, _PHRASE_GAP, _WORD_GAP)
    firsts = np.flatnonzero(is_first)
    has_more = np.logical_or.reduceat(~is_first & (gap >= 0), firsts)
    found = Stretches(begin[firsts], np.maximum.reduceat(end, firsts))
    return passages.sentences(found.pick(has_more & np.logical_or.reduceat(is_phrase, firsts)))
