"""Near duplicates: keys whose token sets have a Jaccard similarity of at least the threshold."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.checks.differences import differences
from splitgate.checks.pairs import batches, pairs_sharing
from splitgate.checks.protocol import (
    Checker,
    Control,
    Explanation,
    Finding,
    Kind,
    Links,
    Matches,
    RowPairs,
    last_row_with,
    plant,
)
from splitgate.checks.set_filter import candidates
from splitgate.checks.set_join import SetIndex, Sets, as_ratio
from splitgate.checks.set_partition import ROW, each_part
from splitgate.engine.arrays import Floats, one_array, positions, raw_values
from splitgate.engine.frame import Frame
from splitgate.engine.joins import block_join
from splitgate.engine.runtime import current
from splitgate.errors import InputError
from splitgate.inputs.derived import is_decoded
from splitgate.keys.comparison import Comparison
from splitgate.keys.rows import KEY, TOKENS, Indices, Mask, Rows
from splitgate.keys.tokens import text_rules
from splitgate.policy import NearCheck

_CONTROL_TOKENS = 100
_BLOCK_BYTES = 32 * 2**20  # of token hashes
_LISTED_BYTES = 8 * 2**20  # the same, where every pair is listed

# Later rows, the first partner of each and its similarity; and the earlier rows that have one.
Probed = tuple[Indices, Indices, Floats, Indices]


def _as_sets(lists: pa.ChunkedArray) -> Sets:
    whole = one_array(lists)
    return Sets(
        raw_values(whole.flatten(), np.uint64), np.diff(raw_values(whole.offsets, np.int64))
    )


def _sets_of(rows: Rows) -> Frame:
    return Frame({TOKENS: rows.attributes[TOKENS], ROW: rows.attributes.any.row_numbers()})


def _count_filled(lists: pa.ChunkedArray) -> int:
    return int(np.count_nonzero(_as_sets(lists).sizes))


def _similar_pairs(ours: Sets, theirs: Sets, threshold: Fraction) -> Iterator[RowPairs]:
    """A prefix filter: similar sets share one of their few rarest tokens. Each is then counted."""
    from scipy.sparse import csr_array  # which is slow to import

    (above, below), count = threshold.as_integer_ratio(), len(ours.sizes)
    sizes = np.concatenate([ours.sizes, theirs.sizes])
    _, codes, holders = np.unique(
        np.concatenate([ours.tokens, theirs.tokens]), return_inverse=True, return_counts=True
    )
    ranks, ends = np.argsort(np.argsort(holders))[codes], np.append(0, np.cumsum(sizes))
    sets = csr_array((np.ones(len(ranks), bool), ranks, ends), (len(sizes), len(holders)))
    sets.sort_indices()
    rows = np.repeat(np.arange(len(sizes)), sizes)
    in_prefix = np.arange(len(rows)) - ends[rows] <= (sizes + -sizes * above // below)[rows]
    rows, tokens = rows[in_prefix], sets.indices[in_prefix]
    is_ours = rows < count
    prefixes = ((rows[side], tokens[side]) for side in (is_ours, ~is_ours))
    for pairs in pairs_sharing(*prefixes):
        totals = sizes[pairs.earlier] + sizes[pairs.later]
        for batch in batches(totals // 8):
            own, other = pairs.earlier[batch], pairs.later[batch]
            shared = np.diff(sets[own].multiply(sets[other]).indptr).astype(np.int64)
            union = totals[batch] - shared
            near = shared * below >= union * above
            yield RowPairs(own[near], other[near] - count, (shared / union)[near])


@dataclass(frozen=True, kw_only=True)
class NearDuplicates(Checker):
    settings: NearCheck

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        partner, similarity = np.full(len(later), -1, np.int32), np.zeros(len(later))
        leaking = np.zeros(len(earlier), bool)
        for rows, firsts, scores, leaks in self._probes(earlier, later):
            new = (partner[rows] < 0) | (firsts < partner[rows])
            partner[rows[new]], similarity[rows[new]] = firsts[new], scores[new]
            leaking[leaks] = True
        matched = positions(partner >= 0)
        ours, theirs = map(self.count_comparable, (earlier, later))
        return Matches(matched, partner[matched], leaking, (ours, theirs), similarity[matched])

    def count_comparable(self, rows: Rows) -> int:
        return sum(rows.attributes[TOKENS].each(_count_filled))

    def _probes(self, earlier: Rows, later: Rows) -> Iterator[Probed]:
        ours, theirs = _sets_of(earlier), _sets_of(later)
        for own, other in candidates(ours.any, theirs.any, self._threshold):
            if not (own.any() and other.any()):
                continue
            # The later rows are numbered below zero, to tell the two sides of a part apart.
            below = theirs.with_column(ROW, theirs[ROW].view(pc.bit_wise_not))
            sets = Frame.joined([ours.filter(own), below.filter(other)])
            if min(own.sum(), other.sum()) < current().sizes.small_rows:
                yield from self._probe_part(sets)
            else:
                yield from chain.from_iterable(each_part(self._probe_part, sets, self._threshold))

    def _probe_part(self, sets: Frame) -> list[Probed]:
        rows, found = sets[ROW].gather(np.asarray, np.int32), []
        if (is_ours := rows >= 0).any() and not is_ours.all():
            sides = (sets.select([TOKENS]).filter(side) for side in (~is_ours, is_ours))
            own, other = rows[is_ours], ~rows[~is_ours]
            for block, run, (partners, scores, leaks) in block_join(
                self._probe, *sides, block_bytes=_BLOCK_BYTES, label="near", threads=True
            ):
                has = partners >= 0
                found.append(
                    (other[block][has], own[run][partners[has]], scores[has], own[run][leaks])
                )
        return found

    def _probe(self, block: Frame, run: Frame) -> tuple[Indices, Floats, Mask]:
        index, sets = SetIndex(_as_sets(block[TOKENS].load()), self._threshold), run[TOKENS]
        pieces = zip(sets.chunks(), sets.spans, strict=True)
        leaks = np.concatenate([index.probe(_as_sets(chunk), at.start) for chunk, at in pieces])
        return index.partners, index.similarity, leaks

    def matching_pairs(self, earlier: Rows, later: Rows) -> Iterator[RowPairs]:
        for start, block in _sets_of(later).runs(_LISTED_BYTES):
            theirs = _as_sets(block[TOKENS].load())
            for first, run in _sets_of(earlier).runs(_LISTED_BYTES):
                for pairs in _similar_pairs(_as_sets(run[TOKENS].load()), theirs, self._threshold):
                    yield pairs._replace(earlier=pairs.earlier + first, later=pairs.later + start)

    def links(self, rows: Rows) -> Links:
        parts = each_part(self._link_part, _sets_of(rows), self._threshold)
        none = Links.of("near", np.arange(0), np.arange(0), np.empty(0))
        return Links.joined([none, *chain.from_iterable(parts)])

    def _link_part(self, sets: Frame) -> list[Links]:
        found = block_join(
            self._link, sets, sets, block_bytes=_BLOCK_BYTES, label="near", threads=True
        )
        return [links for _, _, parts in found for links in parts]

    def _link(self, block: Frame, run: Frame) -> list[Links]:
        """Link a block's rows to those from it on, so that each pair is compared once."""
        own, other = (np.asarray(frame[ROW].load()) for frame in (block, run))
        if not len(own) or other[-1] < own[0]:
            return []
        index, links = SetIndex(_as_sets(block[TOKENS].load()), self._threshold), []
        if other[0] <= own[0]:
            starts, ends, similarity = index.link_within()
            links.append(Links.of("near", own[starts], own[ends], similarity))
        for piece, at in zip(run[TOKENS].pieces, run[TOKENS].starts, strict=False):
            if other[at] > own[-1]:
                starts, ends, similarity = index.link(_as_sets(piece.read()))
                links.append(Links.of("near", own[starts], other[ends + at], similarity))
        return links

    def explain(self, earlier: Rows, later: Rows) -> list[Explanation]:
        return differences(earlier, later, self.comparison)

    def notes(self, finding: Finding) -> list[str]:
        sides = zip((finding.earlier, finding.later), finding.found.compared, strict=True)
        return [
            f"no key in {rows.name} has a token, so none is near another"
            for rows, n in sides
            if not n
        ]

    def lack_and_remedy(self) -> tuple[str, str]:
        return "a letter or a digit in its key", f"name a key that has, {self._how_to_unblock}"

    def controls(self, rows: Rows) -> Iterator[Control]:
        if not (rules := text_rules(self.comparison.key)):
            row = last_row_with(rows, KEY)
            assert row is not None
            yield Control("an exact copy", row, self.comparison.index("control", row.cells), (0,))
            return
        size = min(self._threshold.denominator, _CONTROL_TOKENS)
        enough = math.ceil(self._threshold * size)
        texts = [self._text_of(count) for count in (size, enough, enough - 1)]
        earlier, later = (
            plant(self.comparison, {rules[0].name: t}) for t in (texts[:1], texts[1:])
        )
        yield Control("a text at the threshold, and one just below", earlier, later, (0,))

    def _text_of(self, tokens: int) -> str:
        """A text with this many distinct tokens, which include those of every shorter one."""
        if self.settings.tokenizer == "words" or not tokens:
            return " ".join(f"word{n}" for n in range(tokens))
        return "".join(chr(0x4E00 + n) for n in range(tokens + self.settings.ngram - 1))

    @property
    def _threshold(self) -> Fraction:
        return as_ratio(self.settings.threshold)


def _checkers(comparison: Comparison) -> Iterator[Checker]:
    if all(is_decoded(rule.name) for rule in comparison.key):
        raise InputError("near: this check compares words, and the key is an image or a clip")
    settings = NEAR.settings_in(comparison.policy)
    yield NearDuplicates(comparison, NEAR.name, settings.action, settings=settings)


NEAR = Kind("near", _checkers, NearCheck, alike=True)
