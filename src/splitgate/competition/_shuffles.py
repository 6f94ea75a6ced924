"""Notice a valid file whose predictions stand beside the wrong ids, by shuffling them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from splitgate._records import figure
from splitgate.competition._grader import Grader
from splitgate.engine._arrays import Mask
from splitgate.scoring._metrics import METRICS
from splitgate.scoring._tally import Values

# A score passes if at most one shuffle of 199 does as well: a test at the 1% level.
_SHUFFLES, _ALLOWED = 199, 1
_FIRST_SHUFFLES, _FAR = 20, 10  # a lead of so many standard deviations needs no more of them
_FIRST_ROWS = 10_000
MISALIGNED = "so the rows may be misaligned; check that each prediction stands beside its own id"

Goodness = Callable[[Values, Values], float]


def beats_shuffles(goodness: Goodness, truth: Values, predicted: Values) -> bool:
    random = np.random.default_rng(0)
    if len(truth) > 2 * _FIRST_ROWS:  # a sample shows all but the faintest signal
        some = random.choice(len(truth), _FIRST_ROWS, replace=False)
        if beats_shuffles(goodness, truth[some], predicted[some]):
            return True
    observed, shuffled = goodness(truth, predicted), []
    for _ in range(_SHUFFLES):
        shuffled.append(goodness(truth, predicted[random.permutation(len(truth))]))
        if np.count_nonzero(~np.less(shuffled, observed - 1e-12 * abs(observed))) > _ALLOWED:
            return False
        if len(shuffled) == _FIRST_SHUFFLES and 0 < _FAR * np.std(shuffled) < observed - max(
            shuffled
        ):
            break
    return True


def _goodness(metric: str, truth: Values, predicted: Values) -> float:
    return METRICS[metric].sign * METRICS[metric].score(truth, predicted)


def is_constant(values: Values) -> bool:
    return bool((values == values[0]).all())


def shuffle_warnings(
    grader: Grader, predictions: Sequence[Values], rows: Mask | None = None
) -> Iterator[str]:
    """Only `rows` of the answers are looked at."""
    for part, predicted in zip(grader.parts, predictions, strict=True):
        shown = slice(None) if rows is None else rows[part.rows]
        truth, predicted, name = part.truth[shown], predicted[shown], part.subtask.metric_name
        score = part.metric.score(truth, predicted)
        subject = f"subtask '{part.subtask.name}': " if grader.rules.subtasks else ""
        if part.metric.is_perfect(score) or is_constant(truth):
            continue
        if is_constant(predicted):
            yield f"{subject}every row has the same prediction"
        elif not beats_shuffles(partial(_goodness, name), truth, predicted):
            yield (
                f"{subject}{name} {figure(score)} cannot be told from that of shuffled "
                f"predictions, {MISALIGNED}"
            )
