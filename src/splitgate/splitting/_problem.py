"""The splitter's problem: class counts of each group, and the size to reach."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from splitgate.keys._rows import Indices

# One row off the size costs as much as this many classes that are each one row off their share.
_SIZE_WEIGHT = 4


@dataclass(frozen=True)
class Bounds:
    """For each class, the fewest and the most of its groups that may be chosen."""

    fewest: Indices
    most: Indices

    def matches(self, other: Bounds) -> bool:
        return np.array_equal(self.fewest, other.fewest) and np.array_equal(self.most, other.most)


@dataclass(frozen=True)
class Problem:
    """Groups come in a random order, and every tie goes to the earlier one.

    Costs are integers, so that no choice depends on how a machine rounds.
    """

    counts: csr_array  # rows of each class (columns) in each group (rows)
    target: int  # rows to choose; negative if too many are on that side already
    inside: Indices  # rows of each class that are on the chosen side already
    outside: Indices  # and on the other

    @cached_property
    def sizes(self) -> Indices:
        return np.asarray(self.counts.sum(axis=1), np.int64)

    @cached_property
    def totals(self) -> Indices:
        return np.asarray(self.counts.sum(axis=0), np.int64)

    @cached_property
    def has(self) -> csr_array:
        return (self.counts > 0).astype(np.int64)

    @cached_property
    def groups_per_class(self) -> Indices:
        return np.asarray(self.has.sum(axis=0), np.int64)

    @cached_property
    def strata(self) -> Indices:
        """The most frequent class of each group."""
        classes = self.counts.shape[1]
        ranked = self.counts.data * classes + (classes - 1 - self.counts.indices)
        best = np.maximum.reduceat(ranked, self.counts.indptr[:-1])
        return np.asarray(classes - 1 - best % classes, np.int64)

    @cached_property
    def quotas(self) -> Indices:
        """The whole size shared out among the classes by largest remainder, less what is there."""
        totals, size = self.totals + self.inside + self.outside, self.target + self.placed
        quotas, remainders = np.divmod(totals * size, totals.sum())
        quotas[np.argsort(-remainders, kind="stable")[: size - quotas.sum()]] += 1
        return np.asarray(quotas - self.inside, np.int64)

    @cached_property
    def placed(self) -> int:
        return int(self.inside.sum())

    def miss(self, size: Indices) -> Indices:
        """Rows by which `size` is more than 1% off. Under half, or everything, is worst."""
        rows, wanted = self.totals.sum() + self.outside.sum(), self.target + self.placed
        beyond = np.maximum(np.abs(size - self.target) - wanted // 100, 0)
        useless = (2 * (size + self.placed) < wanted) | (size >= rows)
        return np.asarray(beyond + rows * useless, np.int64)

    def imbalance(self, size: Indices, squared_class_errors: Indices) -> Indices:
        return squared_class_errors + _SIZE_WEIGHT * (size - self.target) ** 2
