"""Bootstrap scores by whole groups, since rows of one group are not independent."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from splitgate.engine._arrays import Floats
from splitgate.keys._rows import Indices
from splitgate.scoring._metrics import Metric
from splitgate.scoring._tally import Tally, Values

DRAWS = 2000
_WEIGHTS_AT_ONCE = 2_000_000

Interval = tuple[float, float]


def draw_scores(
    metric: Metric, truth: Values, predictions: Sequence[Values], groups: Indices, seed: int
) -> Floats:
    """One row of DRAWS scores for each prediction, all on the same draws, so they pair up."""
    return bootstrap([metric.tally(truth, predicted) for predicted in predictions], groups, seed)


def bootstrap(tallies: Sequence[Tally], groups: Indices, seed: int, draws: int = DRAWS) -> Floats:
    count, random = int(groups.max()) + 1, np.random.default_rng(seed)

    def weights(size: int) -> Values:
        drawn = (random.integers(count, size=count) for _ in range(size))
        return np.array([np.bincount(picks, minlength=count) for picks in drawn])

    return scores_under([tally.summed(groups, count) for tally in tallies], weights, draws)


def scores_under(tallies: Sequence[Tally], weights: Callable[[int], Values], draws: int) -> Floats:
    """A row of scores for each tally. `weights` makes so many draws of the tallies' rows."""
    scores = np.empty((len(tallies), draws))
    step = max(1, _WEIGHTS_AT_ONCE // max(max(tally.terms.shape) for tally in tallies))
    for start in range(0, draws, step):
        drawn = weights(min(step, draws - start)).astype(np.float64)
        for row, tally in zip(scores, tallies, strict=True):
            row[start : start + step] = tally.scores(drawn)
    return scores


def interval(draws: Floats) -> Interval:
    """The central 95% of the draws that have a score."""
    low, high = np.nanquantile(draws, [0.025, 0.975])
    return float(low), float(high)
