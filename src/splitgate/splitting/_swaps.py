"""Swap groups between the sides while that improves the size, and then the class shares."""

from __future__ import annotations

import numpy as np

from splitgate.keys._rows import Indices, Mask
from splitgate.splitting._problem import Bounds, Problem

_OFFERED = 128  # groups from each side that one round weighs against each other
_ROUNDS = 12
_SWAPS_PER_ROUND = 64
_WORST = np.iinfo(np.int64).max


def improve(problem: Problem, chosen: Mask, bounds: Bounds) -> None:
    """Change `chosen` in place, never breaking `bounds`."""
    for _ in range(_ROUNDS):
        excess = problem.counts.T @ chosen.astype(np.int64) - problem.quotas
        if not excess.any() or not _swap_round(problem, chosen, bounds, excess):
            return


def _offer(problem: Problem, side: Mask, surplus: Indices) -> Indices:
    """Pick groups of varied class and size, mostly of classes that `side` has too much of."""
    groups = np.flatnonzero(side)
    if len(groups) <= _OFFERED:
        return groups
    strata, sizes = problem.strata[groups], problem.sizes[groups]
    first = np.sort(np.unique(strata * (sizes.max() + 1) + sizes, return_index=True)[1])
    needed = first[np.lexsort((sizes[first], -surplus[strata[first]]))][: _OFFERED // 2]
    varied = np.unique(sizes, return_index=True)[1][: _OFFERED // 4]
    return groups[np.union1d(np.union1d(needed, varied), np.arange(_OFFERED // 2))]


def _swap_round(problem: Problem, chosen: Mask, bounds: Bounds, excess: Indices) -> bool:
    offered = np.concatenate([_offer(problem, chosen, excess), _offer(problem, ~chosen, -excess)])
    counts = problem.counts[offered]
    labels = np.unique(counts.indices)
    # The added empty group is on both sides: swapping with it moves a single group.
    dense = np.vstack([counts[:, labels].toarray(), np.zeros(len(labels), np.int64)])
    empty, has, sizes = len(offered), dense > 0, dense.sum(axis=1)
    products = np.pad((counts @ counts.T).toarray(), (0, 1))
    size, excess = problem.target + excess.sum(), excess[labels]
    taken = (problem.has.T @ chosen.astype(np.int64))[labels]
    for swaps in range(_SWAPS_PER_ROUND):
        leave = np.append(np.flatnonzero(chosen[offered]), empty)
        enter = np.append(np.flatnonzero(~chosen[offered]), empty)
        new_size = size - sizes[leave, None] + sizes[enter]
        pull, own = 2 * (dense @ excess), products.diagonal()
        change = (
            (own - pull)[leave, None] + (own + pull)[enter] - 2 * products[np.ix_(leave, enter)]
        )
        allowed = _replaces(has[leave], has[enter], taken <= bounds.fewest[labels])
        allowed &= _replaces(has[enter], has[leave], taken >= bounds.most[labels]).T
        miss = np.where(allowed, problem.miss(new_size), _WORST)
        cost = np.where(miss == miss.min(), problem.imbalance(new_size, change), _WORST)
        if cost[-1, -1] == cost.min():
            return swaps > 0
        row, column = np.unravel_index(np.argmin(cost), cost.shape)
        for index, sign in ((leave[row], -1), (enter[column], 1)):
            if index != empty:
                chosen[offered[index]] = sign > 0
                size += sign * sizes[index]
                excess += sign * dense[index]
                taken += sign * has[index]
    return True


def _replaces(going: Mask, coming: Mask, scarce: Mask) -> Mask:
    """For each pair: does the coming group have every scarce class that the going one has?"""
    lost = going[:, scarce].astype(np.float32) @ (~coming[:, scarce]).astype(np.float32).T
    return np.asarray(lost == 0)
