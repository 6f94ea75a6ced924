"""Choose whole groups for one side of a split. Arrays in, a mask out, no I/O."""

from __future__ import annotations

import hashlib
from functools import partial

import numpy as np
from numpy.typing import NDArray

from splitgate.keys._rows import Mask
from splitgate.splitting._cover import cover_classes
from splitgate.splitting._problem import Bounds, Problem
from splitgate.splitting._subset_sum import reach_size
from splitgate.splitting._swaps import improve

EXHAUSTIVE_GROUPS = 14
_RESTARTS = 40
_RESTART_GROUPS = 20_000  # restarts times groups: large inputs get few or none


def choose_groups(problem: Problem, reserve: int) -> Mask:
    """Mark the groups that go to the smaller side.

    The aims, in order: unless `reserve` is 0, every stratum on both sides, with that many of its
    groups left for later splits; the target, within 1%; each stratum's share.
    With up to EXHAUSTIVE_GROUPS groups no other choice meets the last two better.
    """
    target = problem.target
    chosen = _proportional(problem)
    if reserve:
        bounds = cover_classes(problem, chosen, reserve)
    else:
        bounds = Bounds(np.zeros_like(problem.totals), problem.groups_per_class)
    if len(chosen) <= EXHAUSTIVE_GROUPS:
        return _best_of_all(problem, bounds)
    best = _search(problem, chosen, bounds)
    for attempt in range(min(_RESTARTS, _RESTART_GROUPS // len(chosen))):
        if not _miss(problem, best):
            break
        # Few large groups leave few good choices, and another start may find one.
        start = _scattered(len(chosen), attempt) < target / problem.totals.sum()
        if not reserve or cover_classes(problem, start, reserve).matches(bounds):
            best = min(best, _search(problem, start, bounds), key=partial(_miss, problem))
    return best


def _miss(problem: Problem, chosen: Mask) -> int:
    return int(problem.miss(problem.sizes[chosen].sum()))


def _search(problem: Problem, chosen: Mask, bounds: Bounds) -> Mask:
    improve(problem, chosen, bounds)
    if not _miss(problem, chosen):
        return chosen
    other = chosen.copy()
    reach_size(problem, other, bounds)
    improve(problem, other, bounds)
    return min(chosen, other, key=partial(_miss, problem))


def _scattered(count: int, attempt: int) -> NDArray[np.float64]:
    """Uniform numbers that are the same with every version of NumPy."""
    noise = hashlib.shake_128(bytes([attempt])).digest(2 * count)
    return np.frombuffer(noise, "<u2").astype(np.float64) / 2**16


def _proportional(problem: Problem) -> Mask:
    """Take the same fraction from the front of each stratum, or what each still lacks.

    The order inside a stratum is random, so large groups are as likely to be taken as small
    ones, except those too large to fit.
    """
    sizes, strata = problem.sizes, problem.strata
    room = np.minimum(np.maximum(problem.quotas[strata], 2 * np.median(sizes)), problem.target)
    order = np.lexsort((np.where(sizes > room, sizes, 0), strata))
    rows = np.bincount(strata, sizes).astype(np.int64)
    reached = np.cumsum(sizes[order]) - (np.cumsum(rows) - rows)[strata[order]]
    midpoint = np.empty(len(sizes))
    midpoint[order] = reached - sizes[order] / 2
    if problem.placed or problem.outside.any():
        midpoint -= problem.quotas[strata]
    else:
        midpoint /= rows[strata]
    queue = np.argsort(midpoint, kind="stable")
    queue = queue[sizes[queue] <= problem.target]
    chosen = np.zeros(len(sizes), bool)
    chosen[queue[np.cumsum(sizes[queue]) <= problem.target]] = True
    return chosen


def _best_of_all(problem: Problem, bounds: Bounds) -> Mask:
    count = len(problem.sizes)
    options = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
    # Classes with the same groups and bounds need only one test.
    rules = np.unique(np.vstack([problem.has.toarray(), bounds.fewest, bounds.most]), axis=1)
    for rule in rules.T:
        taken = options @ rule[:-2]
        options = options[(taken >= rule[-2]) & (taken <= rule[-1])]
    size = options @ problem.sizes
    products = (problem.counts @ problem.counts.T).toarray()
    errors = ((options @ products - 2 * (problem.counts @ problem.quotas)) * options).sum(axis=1)
    best = np.lexsort((problem.imbalance(size, errors), problem.miss(size)))[0]
    return np.asarray(options[best], bool)
