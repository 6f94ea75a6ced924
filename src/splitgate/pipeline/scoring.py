"""Stage 6: fit every candidate on train, and choose one on the holdout."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import cast

from splitgate.competition.rules import target_of
from splitgate.keys.labels import sample_mask
from splitgate.keys.rows import Mask, Rows
from splitgate.pipeline.sample import read_sample
from splitgate.pipeline.state import Run
from splitgate.releases.counts import ScoringCounts
from splitgate.report.mistakes import count_mistakes
from splitgate.scoring.fitting import CandidateError, Trial, fit_and_predict
from splitgate.scoring.metrics import METRICS, Values
from splitgate.scoring.ranking import Ranking, rank
from splitgate.scoring.scores import BASELINE, CandidateScore
from splitgate.splitting.groups import group_rows

_USES = {
    "train": "train: candidates were fitted on",
    "holdout": "holdout: candidates were scored on",
    "refit": "train and holdout: the chosen candidate was refitted on",
    "test": "test: the chosen candidate was scored on",
}


def score_candidates(run: Run) -> Run:
    """Rank the candidates and a baseline on the holdout. It blocks if none can be scored."""
    if not run.spec.columns.label or "holdout" not in run.splits:
        lacking = "holdout" if run.spec.columns.label else "label"
        note = f"there is no {lacking}, so no candidate was scored and no submission written"
        expected = run.spec.has_test or run.spec.columns.label
        return run.counted("scoring", {"candidates": 0}, [note] if expected else [])
    train, holdout = run.load("train"), run.load("holdout")
    trial = run.trial([train, holdout])
    if trial.probabilities and (sample := read_sample(run.spec, run.base)):
        target_of(trial.metric, sample.predictions, trial.classes, sample.origin)  # fail early
    run, fitted = sample_for(run, train, "train")
    run, scored = sample_for(run, holdout, "holdout")
    train, holdout = train.pick(fitted), holdout.pick(scored)
    predictions, warned, failed = {}, {}, []
    for name, candidate in trial.candidates(run.spec.candidates, train).items():
        try:
            tried = fit_and_predict(candidate, trial, train, holdout)
            predictions[name], warned[name] = tried.predictions, tried.warnings
            del tried  # or its model stays in memory while the next is fitted
        except CandidateError as error:
            failed.append(CandidateScore(name, None, error=str(error)))
    failures = [f"candidate {score.name} failed: {score.error}" for score in failed]
    counts = ScoringCounts(candidates=len(predictions) + len(failed), failed=len(failed))
    run = run.counted("scoring", counts, metric=run.metric, candidates=failed)
    if not predictions:
        return run.blocked_by(["no candidate works", *failures])

    predictions[BASELINE] = trial.baseline(train, len(holdout))
    if not metric_is_defined(trial, holdout, predictions[BASELINE]):
        return run.blocked_by([f"holdout: it has one class, on which {run.metric} is undefined"])
    ranking = rank_predictions(run, predictions, holdout, trial)
    verdict = ranking.verdict()
    record_mistakes(run, trial, holdout, predictions[ranking.leader])
    scores = [replace(score, warnings=warned.get(score.name, ())) for score in ranking.scores]
    by_metric = cast(ScoringCounts, {run.metric: {score.name: score.score for score in scores}})
    return run.counted(
        "scoring",
        {
            "train_rows": len(train),
            "holdout_rows": len(holdout),
            "holdout_groups": ranking.groups,
            **by_metric,
            "chosen": ranking.leader,
            "verdict": verdict,
        },
        [*failures, *ranking.notes("holdout")],
        candidates=[*scores, *failed],
        chosen=ranking.leader,
        lead=verdict,
    )


def rank_predictions(run: Run, predictions: dict[str, Values], rows: Rows, trial: Trial) -> Ranking:
    groups = group_rows(rows, run.comparison).by_contents()
    return rank(predictions, rows, groups, trial, run.spec.metric.points, _class_names(run, trial))


def _class_names(run: Run, trial: Trial) -> list[str]:
    return list(map(run.results.labels.name_of, trial.classes))


def record_mistakes(run: Run, trial: Trial, rows: Rows, predicted: Values) -> None:
    mistakes = count_mistakes(trial.truth(rows), predicted, _class_names(run, trial))
    run.keep_details(mistakes=(rows.name, mistakes))


def metric_is_defined(trial: Trial, rows: Rows, predicted: Values) -> bool:
    return not math.isnan(METRICS[trial.metric].score(trial.truth(rows), predicted))


def sample_for(run: Run, rows: Rows, use: str) -> tuple[Run, Mask]:
    """The rows for this use, and the run with a record of it if they are not all the rows."""
    most = run.spec.scoring.max_rows
    mask = sample_mask(rows, most, run.task)
    if len(rows) > most:
        sampled = {**run.results.sampled, use: {"rows": most, "of": len(rows)}}
        note = f"{_USES[use]} a sample of {most} of its {len(rows)} rows (scoring.max_rows)"
        run = run.counted("scoring", {}, [note], sampled=sampled)
    return run, mask
