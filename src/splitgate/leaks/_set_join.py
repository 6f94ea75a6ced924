"""An exact Jaccard join: index a block of sets, then stream others past it. No match is missed.

Pairs are never listed, because n rows from one template have n * n of them. Each method returns
at most an edge a set.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from splitgate.engine._arrays import Floats
from splitgate.engine._hashing import Words
from splitgate.keys._rows import Indices, Mask
from splitgate.leaks._postings import build_postings
from splitgate.leaks._set_search import CLAIM, LINK, SEARCH, WITHIN, Forest
from splitgate.leaks._token_ranks import RankedSets, TokenRanks

Edges = tuple[Indices, Indices, Floats]

_LARGEST_DENOMINATOR = 10**6  # so that no bound overflows 64 bits
_SECONDS_PER_TOKEN = 2e-6
_SECONDS_PER_PROBE_AND_POSTING = 1e-7  # few of these pairs meet, but any might


@dataclass(frozen=True)
class Sets:
    """Token hashes end to end, distinct within a set. An empty set is similar to nothing."""

    tokens: Words
    sizes: Indices

    def __post_init__(self) -> None:
        # Compiled code checks no bounds.
        if self.sizes.min(initial=0) < 0:
            raise ValueError(f"sizes include {self.sizes.min()}, but must be at least 0")
        if self.sizes.sum() != len(self.tokens):
            raise ValueError(f"sizes add up to {self.sizes.sum()}, not {len(self.tokens)} tokens")


def as_ratio(threshold: float) -> Fraction:
    """Bounds use integers, because in floats ceil(0.55 * 100) is 56."""
    return Fraction(float(threshold)).limit_denominator(_LARGEST_DENOMINATOR)


class SetIndex:
    """Sets are similar if shared / union >= threshold, and they share a token. For one thread."""

    def __init__(self, sets: Sets, threshold: Fraction) -> None:
        if not 0 <= threshold <= 1 or threshold.denominator > _LARGEST_DENOMINATOR:
            raise ValueError(f"threshold is {threshold}, but must be as_ratio of 0 to 1")
        self._threshold = threshold
        self._ranks = TokenRanks(sets.tokens, sets.sizes)
        self._sets = self._ranks.sort(sets.tokens, sets.sizes)
        self._postings = build_postings(self._sets, self._ranks.count, threshold)
        # For each indexed set, the lowest similar row that `probe` has seen, and how similar.
        self.partners: Indices = np.full(len(sets.sizes), -1, np.int64)
        self.similarity: Floats = np.zeros(len(sets.sizes))

    def probe(self, sets: Sets, first_row: int) -> Mask:
        """Which of these sets are similar to any indexed set? Give pieces in row order."""
        probes = self._ranks.sort(sets.tokens, sets.sizes)
        matched, (indexed, rows, similarity) = self._search(probes, self._claims, CLAIM)
        self.partners[indexed], self.similarity[indexed] = rows + first_row, similarity
        return matched

    def link_within(self) -> Edges:
        """A spanning forest of the indexed sets, less the edges that `link` made needless."""
        return self._search(self._sets, self._links, WITHIN)[1]

    def link(self, sets: Sets) -> Edges:
        """Edges of (indexed set, place in `sets`, similarity) that close no cycle.

        With all edges returned before, they connect each of these sets to every similar indexed
        set. They do not compare `sets` with one another.
        """
        return self._search(self._ranks.sort(sets.tokens, sets.sizes), self._links, LINK)[1]

    @cached_property
    def _claims(self) -> Forest:
        return self._unconnected()

    @cached_property
    def _links(self) -> Forest:
        return self._unconnected()

    def _unconnected(self) -> Forest:
        return Forest(
            parents=np.arange(len(self.partners) + 1, dtype=np.int32),
            stretch_ends=np.arange(1, len(self._postings.owners) + 1, dtype=np.int32),
        )

    def _search(self, probes: RankedSets, forest: Forest, mode: int) -> tuple[Mask, Edges]:
        count, indexed = len(probes.bounds) - 1, len(self.partners)
        starts, ends = np.empty(count + indexed, np.int64), np.empty(count + indexed, np.int64)
        matched, similarity = np.zeros(count, bool), np.empty(count + indexed)
        last_probe = np.full(indexed, -1, np.int32)  # so that no pair is counted twice
        search = SEARCH.sized(
            (count + len(probes.ranks)) * _SECONDS_PER_TOKEN
            + count * len(self._postings.owners) * _SECONDS_PER_PROBE_AND_POSTING
        )
        above, below = self._threshold.as_integer_ratio()
        out = last_probe, matched, starts, ends, similarity
        edges = search(self._sets, self._postings, forest, probes, above, below, mode, out)
        return matched, (starts[:edges].copy(), ends[:edges].copy(), similarity[:edges].copy())
