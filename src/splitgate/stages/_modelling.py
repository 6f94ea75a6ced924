"""Stages 6 and 7: choose a candidate on the holdout, then refit it and write the submission."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from splitgate.competition._submission import Problem, Sample, check_submission, write_submission
from splitgate.keys._labels import class_names
from splitgate.keys._rows import Rows, join_rows
from splitgate.scoring._fitting import CandidateError, Trial, fit_and_predict
from splitgate.scoring._metrics import Values
from splitgate.scoring._ranking import Ranking, rank
from splitgate.scoring._scores import BASELINE, CandidateScore
from splitgate.splitting._groups import group_rows
from splitgate.stages._ingest import read_sample
from splitgate.stages._run import Run

SUBMISSION = "submission.csv"


def _rank(run: Run, predictions: dict[str, Values], rows: Rows, trial: Trial) -> Ranking:
    groups = group_rows(rows, run.comparison)
    return rank(predictions, rows, groups, trial, run.spec.metric.points)


def score_candidates(run: Run) -> Run:
    if not run.spec.columns.label or "holdout" not in run.splits:
        lacking = "holdout" if run.spec.columns.label else "label"
        note = f"there is no {lacking}, so no candidate was scored and no submission written"
        return run.counted("scoring", {"candidates": 0}, [note])
    train, holdout = run.load("train"), run.load("holdout")
    trial = run.trial([train, holdout])
    predictions, warned, failed = {}, {}, []
    for name, candidate in trial.candidates(run.spec.candidates, train).items():
        try:
            predictions[name], warned[name] = fit_and_predict(candidate, trial, train, holdout)
        except CandidateError as error:
            failed.append(CandidateScore(name, None, error=str(error)))
    failures = [f"candidate {score.name} failed: {score.error}" for score in failed]
    counts = {"candidates": len(predictions) + len(failed), "failed": len(failed)}
    run = run.counted("scoring", counts, metric=run.metric, candidates=failed)
    if not predictions:
        return run.blocked_by(["no candidate works", *failures])

    predictions[BASELINE] = np.full(len(holdout), trial.constant(train))
    ranking = _rank(run, predictions, holdout, trial)
    verdict = ranking.verdict()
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


def write_and_read_back(run: Run) -> tuple[Run, list[Problem] | None]:
    """Returns the problems of the written file, or None if there is no file to validate."""
    if not (chosen := run.results.get("chosen")):
        return run.counted("submission", {"rows": 0}), None
    train, holdout, test = run.load_all()
    known, trial = join_rows("train", [train, holdout]), run.trial([train, holdout, test])
    candidate = trial.candidates(run.spec.candidates, train)[chosen]
    try:
        predicted, _ = fit_and_predict(candidate, trial, known, test)
    except CandidateError as error:
        problem = f"candidate {chosen} failed on test after its refit: {error}"
        return run.blocked_by([problem]), None

    columns = run.spec.columns
    # Ids and features both come from `test`, so no reordering can pair them wrongly.
    ids = test.facts["id"].to_pylist() if columns.id else [str(i) for i in range(len(test))]
    id_column = columns.id or ("row" if trial.label == "id" else "id")
    sample = read_sample(run.spec, run.base) or Sample(
        (id_column, trial.label), id_column, tuple(ids)
    )
    values = [trial.classes[code] for code in predicted] if trial.classes else predicted.tolist()
    path = run.workdir / SUBMISSION
    write_submission(path, sample, zip(ids, values, strict=True))
    taught = set(class_names([known])) if trial.classes else None
    problems = check_submission(path, sample, taught)
    counts = {"refit_rows": len(known), "rows": len(ids), "problems": len(problems)}
    run = run.counted("submission", counts)

    if test.labelled:
        ranking = _rank(run, {chosen: predicted}, test, trial)
        notes = ranking.notes("test")
        if taught and (untaught := sorted(set(trial.classes) - taught)):
            notes.append(f"test has {len(untaught)} class(es) that train lacks: '{untaught[0]}'")
        score = ranking.scores[0]
        run = run.counted("submission", {"test_score": score.score}, notes, test_score=score)
    return run, problems
