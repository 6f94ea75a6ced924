"""Stage 6: fit every candidate on train, and choose one on the holdout or over the folds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from splitgate.engine.processes import side_by_side
from splitgate.keys.labels import sample_mask
from splitgate.keys.rows import Indices, Mask, Rows
from splitgate.pipeline.own_code import code_beside
from splitgate.pipeline.predictions import predictions_for
from splitgate.pipeline.sample import read_sample, target_in
from splitgate.pipeline.state import Run
from splitgate.releases.counts import ScoringCounts
from splitgate.report.mistakes import count_mistakes
from splitgate.scoring.fitting import CandidateError, Trial, fit_and_predict
from splitgate.scoring.metrics import Predictions, Values
from splitgate.scoring.ranking import Ranking, rank
from splitgate.scoring.scorers import other_score, scorer_of
from splitgate.scoring.scores import BASELINE, CandidateScore
from splitgate.scoring.svms import ends_in_svm
from splitgate.splitting.folds import folds_of
from splitgate.splitting.groups import group_rows

_Outcome = tuple[Predictions, tuple[str, ...]] | CandidateError  # with the kinds of warning

_SLOW_BYTES = 4 * 10**6  # of features, from which a fit outlasts another process's imports
_MOST_FITS = 4  # at once, since each may take a gigabyte
_USES = {
    "train": "train: candidates were fitted on",
    "holdout": "holdout: candidates were scored on",
    "refit": "train and holdout: the chosen candidate was refitted on",
    "test": "test: the chosen candidate was scored on",
}


def score_candidates(run: Run) -> Run:
    """Rank the candidates and a baseline on rows that they never saw. It blocks if none can be."""
    with code_beside(run.spec, run.base):
        return _score_candidates(run)


def _score_candidates(run: Run) -> Run:
    folded = run.spec.cross_validates
    if not run.spec.columns.label or not (folded or "holdout" in run.splits):
        lacking = "holdout" if run.spec.columns.label else "label"
        note = f"there is no {lacking}, so no candidate was scored and no submission written"
        expected = run.spec.has_test or run.spec.columns.label
        return run.counted("scoring", {"candidates": 0}, [note] if expected else [])
    train, *_ = known = run.load_all(["train", "holdout"])
    trial = trial_of(run, known)
    if trial.probabilities and (sample := read_sample(run.spec, run.base)):
        target_in(sample, trial, trial.classes)  # fail early
    run, fitted = sample_for(run, train, "train")
    unseen = train = train.pick(fitted)
    if not folded:
        run, scored = sample_for(run, known[1], "holdout")
        unseen = known[1].pick(scored)
    for other in run.spec.metric.also:  # fail early
        scorer_of(other, trial)
    candidates = trial.candidates(run.spec.own_candidates, train)
    outcomes: dict[str, _Outcome] = {
        name: (predictions_for(run, name, trial, unseen), ()) for name in run.spec.prediction_files
    }
    models = {name: own for name, own in candidates.items() if name not in outcomes}
    outcomes |= _try_all(models, trial, train, None if folded else unseen)
    predictions, warned, failed = {}, {}, []
    for name in candidates:
        if isinstance(outcome := outcomes[name], CandidateError):
            failed.append(CandidateScore(name, None, error=str(outcome)))
        elif run.spec.metric.function and (why := why_unscored(run, trial, unseen, outcome[0])):
            failed.append(CandidateScore(name, None, error=why))
        else:
            predictions[name], warned[name] = outcome
    failures = [f"candidate {score.name} failed: {score.error}" for score in failed]
    counts = ScoringCounts(candidates=len(predictions) + len(failed), failed=len(failed))
    if folded:
        counts["folds"] = run.spec.split.folds or 0
    run = run.counted("scoring", counts, metric=run.metric, candidates=failed)
    if not predictions:
        return run.blocked_by(["no candidate works", *failures])

    baseline = trial.baseline(train, len(unseen))
    if not (why := why_unscored(run, trial, unseen, baseline)):
        predictions[BASELINE] = baseline
    elif run.spec.metric.function:  # such as a correlation, which no constant has
        failures.append(f"the {BASELINE} has no score: {why}")
    else:
        return run.blocked_by([f"{unseen.name}: it {why}"])
    ranking = rank_predictions(run, predictions, unseen, trial)
    verdict = ranking.verdict()
    record_mistakes(run, trial, unseen, predictions[ranking.leader].values)
    scores = [replace(score, warnings=warned.get(score.name, ())) for score in ranking.scores]
    by_metric = cast(ScoringCounts, {run.metric: {score.name: score.score for score in scores}})
    sizes = ScoringCounts(holdout_rows=len(unseen), holdout_groups=ranking.groups)
    notes = [*failures, *ranking.notes(unseen.name)]
    if folded:
        sizes = ScoringCounts(train_groups=ranking.groups)
        if time := run.comparison.time:
            notes.append(
                f"folds are not in order of '{time.name}', so their scores may be too good"
            )
    return run.counted(
        "scoring",
        {
            "train_rows": len(train),
            **sizes,
            **by_metric,
            "chosen": ranking.leader,
            "verdict": verdict,
        },
        notes,
        candidates=[*scores, *failed],
        chosen=ranking.leader,
        lead=verdict,
    )


def _try_all(
    candidates: Mapping[str, Any], trial: Trial, train: Rows, holdout: Rows | None
) -> dict[str, _Outcome]:
    """With no holdout, each row of train is predicted by a model of the other folds."""
    folds = None if holdout is not None else folds_of(train)
    tests = [(train, holdout)]
    if folds is not None:
        tests = [(train.pick(folds != n), train.pick(folds == n)) for n in np.unique(folds)]
    is_slow = not trial.tagged and train.cells.select(trial.features).size > _SLOW_BYTES
    apart = [name for name, own in candidates.items() if is_slow and ends_in_svm(own)]
    jobs = [(candidates[name], *rows) for name in apart for rows in tests]
    done = iter(side_by_side(partial(_predict, trial), jobs, _MOST_FITS))
    outcomes = {}
    for name, candidate in candidates.items():
        in_turn = (_predict(trial, (candidate, *rows)) for rows in tests)
        outcomes[name] = _joined([next(done) for _ in tests] if name in apart else in_turn, folds)
    return outcomes


def _predict(trial: Trial, job: tuple[Any, Rows, Any]) -> _Outcome:
    """Without the model, which would stay in memory while the next is fitted."""
    candidate, train, unseen = job
    try:
        tried = fit_and_predict(candidate, trial, train, unseen)
    except CandidateError as error:
        return CandidateError(str(error))  # whose traceback would hold the model
    return tried.predictions, tried.warnings


def _joined(outcomes: Iterable[_Outcome], folds: Indices | None) -> _Outcome:
    """The folds' predictions in the order of train's rows, or else the first failure."""
    parts, warnings = [], set[str]()
    for outcome in outcomes:
        if isinstance(outcome, CandidateError) or folds is None:
            return outcome
        parts.append(outcome[0])
        warnings.update(outcome[1])
    assert folds is not None
    order = np.argsort(np.argsort(folds, kind="stable"))
    return Predictions.joined(parts).of(order), tuple(sorted(warnings))


def rank_predictions(
    run: Run, predictions: Mapping[str, Predictions], rows: Rows, trial: Trial
) -> Ranking:
    groups, truth = group_rows(rows, run.comparison).by_contents(), trial.truth(rows)
    values, metric = {name: own.values for name, own in predictions.items()}, run.spec.metric
    scorer, names = scorer_of(metric, trial), _class_names(run, trial)
    ranking = rank(values, truth, groups, scorer, metric.points, names)

    def with_others(score: CandidateScore) -> CandidateScore:
        given = trial, truth, predictions[score.name], groups
        return replace(score, also=tuple(other_score(other, *given) for other in metric.also))

    return replace(ranking, scores=tuple(map(with_others, ranking.scores)))


def _class_names(run: Run, trial: Trial) -> list[str]:
    return list(map(run.results.labels.name_of, trial.classes))


def record_mistakes(run: Run, trial: Trial, rows: Rows, predicted: Values) -> None:
    if trial.tagged:  # which are not confused with each other; each has its own scores
        return
    mistakes = count_mistakes(trial.truth(rows), predicted, _class_names(run, trial))
    run.keep_details(mistakes=(rows.name, mistakes))


def why_unscored(run: Run, trial: Trial, rows: Rows, predicted: Predictions) -> str | None:
    """Why the choosing metric gives these predictions no score, if it gives none."""
    try:
        score = scorer_of(run.spec.metric, trial).score(trial.truth(rows), predicted.values)
    except CandidateError as error:
        return f"the metric {run.metric} failed: {error}"
    if not math.isnan(score):
        return None
    if run.spec.metric.function:
        return f"the metric {run.metric} gave no finite number"
    return f"has one class, on which {run.metric} is undefined"


def trial_of(run: Run, splits: Sequence[Rows]) -> Trial:
    wanted = any(other.needs_probabilities for other in run.spec.metric.also)
    return replace(run.trial(splits), also_probabilities=wanted)


def sample_for(run: Run, rows: Rows, use: str) -> tuple[Run, Mask]:
    """The rows for this use, and the run with a record of it if they are not all the rows."""
    most = run.spec.scoring.max_rows
    mask = sample_mask(rows, most, run.task)
    if len(rows) > most:
        sampled = {**run.results.sampled, use: {"rows": most, "of": len(rows)}}
        note = f"{_USES[use]} a sample of {most} of its {len(rows)} rows (scoring.max_rows)"
        run = run.counted("scoring", {}, [note], sampled=sampled)
    return run, mask
