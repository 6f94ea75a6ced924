"""What a public score is worth: redraw the public rows, or resample them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from splitgate.engine._arrays import Floats, Indices, Mask
from splitgate.engine._hashing import Words, mix
from splitgate.scoring._bootstrap import bootstrap, scores_under
from splitgate.scoring._tally import Tally, Values

_LADDER_DRAWS = 500
_CELL_COST = 8  # of drawing from a cell, against that of drawing one group


def leads(ours: Floats, theirs: Floats) -> Mask:
    """By more than rounding, so that equal scores tie. Higher is better."""
    return np.asarray(ours - theirs > 1e-12 * np.abs(ours))


def redrawn_scores(
    tallies: Sequence[Tally], groups: Indices, public: Mask, draws: int, seed: int
) -> Floats:
    """A row of scores for each tally, on draws of as many whole groups as are public.

    Groups on which every submission does the same form one cell of a joint confusion table, and
    a draw only counts how many it takes from each cell.
    """
    count, taken = int(groups.max()) + 1, len(np.unique(groups[public]))
    summed = [tally.summed(groups, count) for tally in tallies]
    marks = np.zeros(count, np.uint64)
    for tally in summed:
        marks = mix(marks + _hash_rows(tally))
    _, firsts, sizes = np.unique(marks, return_index=True, return_counts=True)
    random = np.random.default_rng(seed)
    method: Literal["marginals", "count"] = "count"
    if _CELL_COST * len(sizes) < taken:
        method = "marginals"

    def weights(size: int) -> Values:
        return random.multivariate_hypergeometric(sizes, taken, size, method)

    return scores_under([tally.of(firsts) for tally in summed], weights, draws)


def _hash_rows(tally: Tally) -> Words:
    terms = tally.terms
    hashed = mix(mix(terms.indices.astype(np.uint64) + np.uint64(1)) ^ terms.data.view(np.uint64))
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashed)])
    return np.asarray(np.diff(running[terms.indptr]))


def climbs(new: Tally, best: Tally, sign: int, groups: Indices, public: Mask) -> bool:
    """The Ladder's test: a gain on the public rows of more than its paired standard error."""
    rows = np.flatnonzero(public)
    new, best = new.of(rows), best.of(rows)
    drawn = bootstrap(
        [new, best], np.unique(groups[rows], return_inverse=True)[1], 0, _LADDER_DRAWS
    )
    noise = np.nanstd(drawn[0] - drawn[1])
    return bool(leads(np.array(sign * new.score()), sign * best.score() + noise))
