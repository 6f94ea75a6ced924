"""Bootstrap scores by whole groups, since rows of one group are not independent."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from splitgate.keys._rows import Indices
from splitgate.scoring._metrics import Floats, Metric, Values

DRAWS = 2000
_WEIGHTS_AT_ONCE = 2_000_000

Interval = tuple[float, float]


def draw_scores(
    metric: Metric, truth: Values, predictions: Sequence[Values], groups: Indices, seed: int
) -> Floats:
    """One row of DRAWS scores for each prediction, all on the same draws, so they pair up."""
    count = int(groups.max()) + 1
    members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    tallies = [members @ metric.tally(truth, predicted) for predicted in predictions]
    random = np.random.default_rng(seed)
    scores = np.empty((len(tallies), DRAWS))
    step = max(1, _WEIGHTS_AT_ONCE // max(count, *(tally.shape[1] for tally in tallies)))
    for start in range(0, DRAWS, step):
        draws = range(start, min(start + step, DRAWS))
        weights = np.array(
            [np.bincount(random.integers(count, size=count), minlength=count) for _ in draws]
        )
        for row, tally in zip(scores, tallies, strict=True):
            row[draws.start : draws.stop] = metric.from_sums(weights @ tally)
    return scores


def interval(draws: Floats) -> Interval:
    """The central 95%."""
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)
