"""Score predictions, rank them, and say whether the leader's lead is more than noise.

Scores are bootstrapped by whole groups, since the rows of one group are not independent.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from splitgate.engine.arrays import Floats
from splitgate.keys.rows import Indices
from splitgate.results import figure
from splitgate.scoring.metrics import Metric, Points, Tally, Values, class_scores
from splitgate.scoring.scores import BASELINE, CandidateScore, Lead

if TYPE_CHECKING:
    from splitgate.scoring.scorers import Scorer

DRAWS = 2000
_WEIGHTS_AT_ONCE = 2_000_000
FEW_GROUPS = 10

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
    return intervals(draws[np.newaxis])[0]


def intervals(draws: Floats) -> list[Interval]:
    """The `interval` of each row."""
    # NumPy leaves out NaN in a Python loop over the rows.
    quantile = np.nanquantile if np.isnan(draws).any() else np.quantile
    return [(low, high) for low, high in quantile(draws, [0.025, 0.975], axis=1).T.tolist()]


@dataclass(frozen=True)
class Ranking:
    scores: tuple[CandidateScore, ...]  # best first; ties keep the order they came in
    leader: str  # never the baseline
    groups: int

    def notes(self, split: str) -> list[str]:
        if self.groups >= FEW_GROUPS:
            return []
        return [f"{split} has only {self.groups} group(s), too few for a reliable interval"]

    def verdict(self) -> str:
        rivals = [score for score in self.scores if score.lead]
        runner_up = next((score for score in rivals if not score.baseline), None)
        unbeaten = [
            s for s in rivals if s.baseline and s.lead and (s.lead.within_noise or s.lead.by < 0)
        ]
        shown = [runner_up, *unbeaten] if runner_up else rivals
        return "\n".join(self._sentence(score.name, score.lead) for score in shown if score.lead)

    def _sentence(self, rival: str, lead: Lead) -> str:
        if not lead.by:
            return f"{self.leader} ties with {rival}, so the choice is within noise."
        verb = "leads" if lead.by > 0 else "trails"
        said = f"{self.leader} {verb} {rival} by {figure(abs(lead.by))}"
        if self.groups < FEW_GROUPS:
            return f"{said}, which is within noise for only {self.groups} group(s)."
        if lead.interval is None:
            return f"{said}, which may be noise: the metric fails on rows that are drawn again."
        low, high = map(figure, lead.interval)
        size = "within noise" if lead.within_noise else "a clear gap"
        return f"{said}, which is {size} (95% interval {low} to {high})."


def rank(
    predictions: Mapping[str, Values],
    truth: Values,
    groups: Indices,
    scorer: Scorer,
    points: Points | None,
    names: Sequence[str],
) -> Ranking:
    """`names` are what the classes are called."""
    count, sign = int(groups.max()) + 1, scorer.sign
    drawn = scorer.draws(truth, list(predictions.values()), groups)
    draws = dict(zip(predictions, drawn, strict=True))
    exact = {name: scorer.score(truth, predicted) for name, predicted in predictions.items()}
    order = sorted(exact, key=lambda name: -sign * exact[name])
    leader = next(name for name in order if name != BASELINE)

    def spread(values: Values) -> Interval | None:
        return interval(values) if count > 1 and not np.isnan(values).all() else None

    scores = []
    for name in order:
        classes = class_scores(truth, predictions[name], names) if names else []
        score = CandidateScore(
            name,
            exact[name],
            baseline=name == BASELINE,
            points=points.award(exact[name]) if points else None,
            interval=spread(draws[name]),
            classes=tuple(classes),
        )
        if name != leader:
            paired = spread(sign * (draws[leader] - draws[name]))
            by = sign * (exact[leader] - exact[name])
            noise = not paired or count < FEW_GROUPS or paired[0] <= 0 <= paired[1]
            score = replace(score, lead=Lead(by, paired, noise))
        scores.append(score)
    return Ranking(tuple(scores), leader, count)
