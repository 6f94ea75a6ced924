"""What a leak costs: one baseline model's score on all, leaked and clean test rows."""

from __future__ import annotations

import math

from splitgate.errors import InputError
from splitgate.inputs.columns import Task
from splitgate.keys.comparison import Comparison
from splitgate.keys.labels import sample_mask, usable_labels
from splitgate.keys.rows import Mask, Rows
from splitgate.scoring.fitting import CandidateError, Trial, fit_and_predict
from splitgate.scoring.metrics import METRICS
from splitgate.scoring.ranking import draw_scores, interval
from splitgate.scoring.scores import Impact, SubsetScore
from splitgate.splitting.groups import group_rows

_METRICS: dict[Task, tuple[str, ...]] = {
    "classification": ("accuracy", "f1_macro"),
    "regression": ("rmse", "mae"),
}


def measure_impact(
    train: Rows, test: Rows, leaked: Mask, comparison: Comparison, trial: Trial, most: int
) -> tuple[Impact | None, list[str]]:
    """Rows with no usable label are left out. A model that fails gives only a note."""
    known, scored = (usable_labels(rows, trial.task) for rows in (train, test))
    if not known.any() or not scored.any():
        raise InputError(f"impact: both train and test need labels in '{trial.label}'")
    available = int(known.sum()), int(scored.sum())
    for split, usable in ((train, known), (test, scored)):
        usable[usable] = sample_mask(split.pick(usable), most, trial.task)
    train, test, leaked = train.pick(known), test.pick(scored), leaked[scored]
    name, model = next(iter(trial.candidates({}, train).items()))
    try:
        predicted = fit_and_predict(model, trial, train, test).predictions.values
    except CandidateError as error:
        return None, [f"the impact was not measured, because its model failed: {error}"]
    truth, groups = trial.truth(test), group_rows(test, comparison)
    scores = []
    usual = ("f1_micro", "f1_macro") if trial.tagged else _METRICS[trial.task]
    for metric_name in dict.fromkeys((*usual, trial.metric)):
        metric = METRICS[metric_name]
        for subset, rows in (("all", leaked | True), ("leaked", leaked), ("clean", ~leaked)):
            score = spread = None
            if rows.any() and not math.isnan(found := metric.score(truth[rows], predicted[rows])):
                score, among = found, groups.among(rows)
                draws = draw_scores(
                    metric, truth[rows], [predicted[rows]], among.by_contents(), trial.seed
                )
                spread = interval(draws[0]) if among.count > 1 else None
            scores.append(SubsetScore(metric_name, subset, int(rows.sum()), score, spread))
    sampled = (
        f"the impact is that of a sample: {len(train)} of {available[0]} train rows, "
        f"and {len(test)} of {available[1]} test rows"
    )
    return Impact(name, tuple(scores)), [sampled] if max(available) > most else []
