"""Tally: a score as a function of sums over rows, so that a draw of rows is one matrix product."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from splitgate.engine._arrays import Floats, Indices, Mask

# Class codes, numbers, or a row of probabilities with one for each class.
Values = NDArray[Any]


@dataclass(frozen=True)
class Tally:
    terms: csr_array  # of each row
    from_sums: Callable[[Floats], Floats]  # summed terms of each draw -> its score

    def scores(self, weights: Values) -> Floats:
        """One for each row of `weights`. NaN where the rows drawn do not define the metric."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.from_sums(weights @ self.terms)

    def score(self, rows: Mask | None = None) -> float:
        weights = np.ones(self.terms.shape[0]) if rows is None else rows.astype(np.float64)
        return float(self.scores(weights[None, :])[0])

    def of(self, rows: Indices) -> Tally:
        return Tally(self.terms[rows], self.from_sums)

    def summed(self, groups: Indices, count: int) -> Tally:
        """With one row for each of `count` groups."""
        cells = np.ones(len(groups)), (groups, np.arange(len(groups)))
        return Tally(csr_array(cells, (count, len(groups))) @ self.terms, self.from_sums)
