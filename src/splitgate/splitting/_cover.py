"""Move groups until each class is on both sides, as far as its groups allow."""

from __future__ import annotations

import numpy as np

from splitgate.keys._rows import Indices, Mask
from splitgate.splitting._problem import Bounds, Problem

# With groups of mixed classes this is NP-hard, so the search for one class is capped.
_MOVES_PER_CLASS = 5_000
_MOVES_IN_ALL = 200_000
_LONGEST_CHAIN = 200


def cover_classes(problem: Problem, chosen: Mask, reserve: int) -> Bounds:
    """Change `chosen` in place, and return the bounds that it now meets.

    In order of priority, each class keeps one group unchosen, has one chosen, and keeps
    `reserve` groups unchosen. Rarer classes are served first. Rows that are placed already count.
    """
    search = _Search(problem, chosen)
    groups = problem.groups_per_class
    spare = np.where(problem.outside > 0, groups, np.maximum(groups - 1, 0))
    needed = np.minimum(spare, problem.inside == 0)
    search.tighten(search.bounds.most, spare)
    search.tighten(search.bounds.fewest, needed)
    search.tighten(
        search.bounds.most,
        np.where(problem.outside > 0, groups, np.maximum(groups - reserve, needed)),
    )
    return search.bounds


class _Search:
    def __init__(self, problem: Problem, chosen: Mask) -> None:
        self.problem, self.chosen = problem, chosen
        self.by_class = problem.has.tocsc()
        self.taken: Indices = problem.has.T @ chosen.astype(np.int64)
        self.bounds = Bounds(np.zeros_like(self.taken), problem.groups_per_class.copy())
        self.moves_left = _MOVES_IN_ALL
        self.stop_at = 0

    def tighten(self, bound: Indices, wanted: Indices) -> None:
        """Raise or lower one of the bounds to `wanted`, for each class where that can be met."""
        before = bound.copy()
        bound[:] = wanted
        unmet = self._broken(np.arange(len(bound)))
        bound[unmet] = before[unmet]
        for label in unmet[np.argsort(self.problem.totals[unmet], kind="stable")]:
            bound[label] = wanted[label]
            self.moves_left = max(self.moves_left, _LONGEST_CHAIN)
            self.stop_at = max(self.moves_left - _MOVES_PER_CLASS, 0)
            start = np.array([label])
            if not any(self._mend(start, set(), depth) for depth in (1, 3, _LONGEST_CHAIN)):
                bound[label] = before[label]

    def _broken(self, labels: Indices) -> Indices:
        taken = self.taken[labels]
        return labels[(taken < self.bounds.fewest[labels]) | (taken > self.bounds.most[labels])]

    def _flip(self, group: int) -> Indices:
        has = self.problem.has
        labels: Indices = has.indices[has.indptr[group] : has.indptr[group + 1]]
        self.taken[labels] += -1 if self.chosen[group] else 1
        self.chosen[group] = not self.chosen[group]
        return labels

    def _mend(self, suspects: Indices, fixed: set[int], depth: int) -> bool:
        """Backtrack over the groups of a class that breaks its bounds: one of them must move."""
        broken = self._broken(suspects)
        if not len(broken):
            return True
        if not depth:
            return False
        label = broken[np.argmin(self.problem.groups_per_class[broken])]
        members = self.by_class.indices[
            self.by_class.indptr[label] : self.by_class.indptr[label + 1]
        ]
        movable = members[self.chosen[members] == (self.taken[label] > self.bounds.most[label])]
        fixed = set(fixed)
        for group in movable[np.argsort(self.problem.sizes[movable], kind="stable")]:
            if self.moves_left <= self.stop_at:
                break
            if group not in fixed:
                self.moves_left -= 1
                fixed.add(group)
                if self._mend(np.union1d(broken, self._flip(group)), fixed, depth - 1):
                    return True
                self._flip(group)
        return False
