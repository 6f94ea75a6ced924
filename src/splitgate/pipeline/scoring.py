"""Stage 6: fit every candidate on train, and choose one on the holdout or over the folds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from splitgate.engine.processes import side_by_side
from splitgate.keys.labels import sample_mask
from splitgate.keys.rows import Indices, Mask, Rows
from splitgate.pipeline.sample import read_sample, target_in
from splitgate.pipeline.state import Run
from splitgate.releases.counts import ScoringCounts
from splitgate.report.mistakes import count_mistakes
from splitgate.scoring.candidates import code_beside
from splitgate.scoring.fitting import CandidateError, Trial, fit_and_predict
from splitgate.scoring.metrics import METRICS, Values
from splitgate.scoring.ranking import Ranking, rank
from splitgate.scoring.scores import BASELINE, CandidateScore
from splitgate.scoring.svms import ends_in_svm
from splitgate.splitting.folds import folds_of
from splitgate.splitting.groups import group_rows

_Outcome = tuple[Values, tuple[str, ...]] | CandidateError  # predictions, and kinds of warning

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
    with code_beside(run.base, run.spec.candidates):
        return _score_candidates(run)


def _score_candidates(run: Run) -> Run:
    folded = run.spec.cross_validates
    if not run.spec.columns.label or not (folded or "holdout" in run.splits):
        lacking = "holdout" if run.spec.columns.label else "label"
        note = f"there is no {lacking}, so no candidate was scored and no submission written"
        expected = run.spec.has_test or run.spec.columns.label
        return run.counted("scoring", {"candidates": 0}, [note] if expected else [])
    train, *_ = known = run.load_all(["train", "holdout"])
    trial = run.trial(known)
    if trial.probabilities and (sample := read_sample(run.spec, run.base)):
        target_in(sample, trial, trial.classes)  # fail early
    run, fitted = sample_for(run, train, "train")
    unseen = train = train.pick(fitted)
    if not folded:
        run, scored = sample_for(run, known[1], "holdout")
        unseen = known[1].pick(scored)
    predictions, warned, failed = {}, {}, []
    candidates = trial.candidates(run.spec.own_candidates, train)
    for name, outcome in _try_all(candidates, trial, train, None if folded else unseen).items():
        if isinstance(outcome, CandidateError):
            failed.append(CandidateScore(name, None, error=str(outcome)))
        else:
            predictions[name], warned[name] = outcome
    failures = [f"candidate {score.name} failed: {score.error}" for score in failed]
    counts = ScoringCounts(candidates=len(predictions) + len(failed), failed=len(failed))
    if folded:
        counts["folds"] = run.spec.split.folds or 0
    run = run.counted("scoring", counts, metric=run.metric, candidates=failed)
    if not predictions:
        return run.blocked_by(["no candidate works", *failures])

    predictions[BASELINE] = trial.baseline(train, len(unseen))
    if not metric_is_defined(trial, unseen, predictions[BASELINE]):
        return run.blocked_by(
            [f"{unseen.name}: it has one class, on which {run.metric} is undefined"]
        )
    ranking = rank_predictions(run, predictions, unseen, trial)
    verdict = ranking.verdict()
    record_mistakes(run, trial, unseen, predictions[ranking.leader])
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
    return np.concatenate(parts)[order], tuple(sorted(warnings))


def rank_predictions(run: Run, predictions: dict[str, Values], rows: Rows, trial: Trial) -> Ranking:
    groups = group_rows(rows, run.comparison).by_contents()
    return rank(predictions, rows, groups, trial, run.spec.metric.points, _class_names(run, trial))


def _class_names(run: Run, trial: Trial) -> list[str]:
    return list(map(run.results.labels.name_of, trial.classes))


def record_mistakes(run: Run, trial: Trial, rows: Rows, predicted: Values) -> None:
    if trial.tagged:  # which are not confused with each other; each has its own scores
        return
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
