"""Stages 6 and 7: choose a candidate on the holdout, then refit, save and submit it."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from splitgate.competition.form import SUBMISSION
from splitgate.competition.problems import Problem
from splitgate.competition.rules import target_of
from splitgate.competition.submission import read_submission
from splitgate.competition.task_files import spelled, write_submission
from splitgate.inputs.cells import as_text
from splitgate.keys.labels import class_names, sample_mask
from splitgate.keys.rows import Mask, Rows, join_rows
from splitgate.pipeline.ingest import labels_of
from splitgate.pipeline.sample import default_sample, read_sample
from splitgate.pipeline.state import Run
from splitgate.releases.manifest import StoredModel
from splitgate.report.mistakes import count_mistakes
from splitgate.scoring.fitting import CandidateError, Fitted, Trial, fit_and_predict
from splitgate.scoring.metrics import METRICS, Values
from splitgate.scoring.ranking import Ranking, rank
from splitgate.scoring.saving import UnsavedModelError, save_model
from splitgate.scoring.scores import BASELINE, CandidateScore
from splitgate.splitting.groups import group_rows

_TRIED_ROWS = 100  # of test, on which a saved model is compared with the one in memory
_USES = {
    "train": "train: candidates were fitted on",
    "holdout": "holdout: candidates were scored on",
    "refit": "train and holdout: the chosen candidate was refitted on",
    "test": "test: the chosen candidate was scored on",
}


def _rank(run: Run, predictions: dict[str, Values], rows: Rows, trial: Trial) -> Ranking:
    groups = group_rows(rows, run.comparison).by_contents()
    return rank(predictions, rows, groups, trial, run.spec.metric.points, _names(run, trial))


def _names(run: Run, trial: Trial) -> list[str]:
    return list(map(labels_of(run).name_of, trial.classes))


def _show_mistakes(run: Run, trial: Trial, rows: Rows, predicted: Values) -> None:
    mistakes = count_mistakes(trial.truth(rows), predicted, _names(run, trial))
    run.exhibit(mistakes=(rows.name, mistakes))


def _is_defined(trial: Trial, rows: Rows, predicted: Values) -> bool:
    return not math.isnan(METRICS[trial.metric].score(trial.truth(rows), predicted))


def _sample(run: Run, rows: Rows, use: str) -> tuple[Run, Mask]:
    """The rows for this use, and the run with a record of it if they are not all the rows."""
    most = run.spec.scoring.max_rows
    mask = sample_mask(rows, most, run.task)
    if len(rows) > most:
        sampled = {**run.results.sampled, use: {"rows": most, "of": len(rows)}}
        note = f"{_USES[use]} a sample of {most} of its {len(rows)} rows (scoring.max_rows)"
        run = run.counted("scoring", {}, [note], sampled=sampled)
    return run, mask


def score_candidates(run: Run) -> Run:
    if not run.spec.columns.label or "holdout" not in run.splits:
        lacking = "holdout" if run.spec.columns.label else "label"
        note = f"there is no {lacking}, so no candidate was scored and no submission written"
        return run.counted("scoring", {"candidates": 0}, [note])
    train, holdout = run.load("train"), run.load("holdout")
    trial = run.trial([train, holdout])
    if trial.probabilities and (sample := read_sample(run.spec, run.base)):
        target_of(trial.metric, sample.predictions, trial.classes, sample.origin)  # fail early
    run, fitted = _sample(run, train, "train")
    run, scored = _sample(run, holdout, "holdout")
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
    counts = {"candidates": len(predictions) + len(failed), "failed": len(failed)}
    run = run.counted("scoring", counts, metric=run.metric, candidates=failed)
    if not predictions:
        return run.blocked_by(["no candidate works", *failures])

    predictions[BASELINE] = trial.baseline(train, len(holdout))
    if not _is_defined(trial, holdout, predictions[BASELINE]):
        return run.blocked_by([f"holdout: it has one class, on which {run.metric} is undefined"])
    ranking = _rank(run, predictions, holdout, trial)
    verdict = ranking.verdict()
    _show_mistakes(run, trial, holdout, predictions[ranking.leader])
    scores = [replace(score, warnings=warned.get(score.name, ())) for score in ranking.scores]
    return run.counted(
        "scoring",
        {
            "train_rows": len(train),
            "holdout_rows": len(holdout),
            "holdout_groups": ranking.groups,
            run.metric: {score.name: score.score for score in scores},
            "chosen": ranking.leader,
            "verdict": verdict,
        },
        [*failures, *ranking.notes("holdout")],
        candidates=[*scores, *failed],
        chosen=ranking.leader,
        lead=verdict,
    )


def _keep_model(run: Run, refit: Fitted, trial: Trial, test: Rows) -> Run:
    tried_on = trial.inputs(test).take(np.arange(min(len(test), _TRIED_ROWS)))
    try:
        saved = save_model(refit.model, trial.method, run.workdir, tried_on)
    except UnsavedModelError as error:
        note = f"skops cannot save {run.results.chosen}, so the release has no model: {error}"
        return run.counted("submission", {}, [note])
    model = StoredModel(saved.path, saved.method, saved.features, saved.trusted)
    return run.counted("submission", {}, model=model)


def write_and_read_back(run: Run) -> tuple[Run, tuple[Problem, ...] | None]:
    """Returns the problems of the written file, or None if there is no file to validate."""
    if not (chosen := run.results.chosen):
        return run.counted("submission", {"rows": 0}), None
    train, holdout, test = run.load_all()
    known, trial = join_rows("train", [train, holdout]), run.trial([train, holdout, test])
    # Default candidates depend on the rows, so they are made from those that chose this one.
    candidate = run.spec.candidates or trial.candidates(
        {}, train.pick(_sample(run, train, "train")[1])
    )
    run, fitted = _sample(run, known, "refit")
    try:
        refit = fit_and_predict(candidate[chosen], trial, known.pick(fitted), test)
    except CandidateError as error:
        problem = f"candidate {chosen} failed on test after its refit: {error}"
        return run.blocked_by([problem]), None
    run, predicted = _keep_model(run, refit, trial, test), refit.predictions

    # Ids and features both come from `test`, so no reordering can pair them wrongly.
    ids = test.facts["id"] if run.spec.columns.id else test.facts.any.row_numbers().view(as_text)
    taught = class_names([known], trial.task)
    sample = read_sample(run.spec, run.base) or default_sample(run.spec, trial, taught, ids)
    target = target_of(trial.metric, sample.predictions, taught, sample.origin)
    path = run.workdir / SUBMISSION
    write_submission(path, sample, ids, spelled(target, predicted, trial.classes))
    problems = read_submission(path, sample, [target]).problems
    counts = {"refit_rows": int(fitted.sum()), "rows": len(ids), "problems": len(problems)}
    run = run.counted("submission", counts)

    if test.labelled:
        run, scored = _sample(run, test, "test")
        test, predicted = test.pick(scored), predicted[scored]
        if not _is_defined(trial, test, predicted):
            note = f"test has one class, on which {run.metric} is undefined, so it was not scored"
            return run.counted("submission", {}, [note]), problems
        if taught and set(taught).isdisjoint(class_names([test])):
            note = "test has none of the classes of train, so it was not scored"
            return run.counted("submission", {}, [note]), problems
        ranking = _rank(run, {chosen: predicted}, test, trial)
        _show_mistakes(run, trial, test, predicted)
        notes = ranking.notes("test")
        if taught and (untaught := sorted(set(trial.classes) - set(taught))):
            first = labels_of(run).name_of(untaught[0])
            notes.append(f"test has {len(untaught)} class(es) that train lacks: '{first}'")
        score = ranking.scores[0]
        run = run.counted("submission", {"test_score": score.score}, notes, test_score=score)
    return run, problems
