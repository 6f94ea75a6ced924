"""Stage 7: refit the chosen candidate, save it, and write its predictions for test."""

from __future__ import annotations

from splitgate.competition.problems import SubmissionProblem
from splitgate.competition.submission import read_submission
from splitgate.competition.task_files import spelled, write_submission
from splitgate.inputs.cells import as_text
from splitgate.inputs.derived import own_columns
from splitgate.inputs.paths import column_of
from splitgate.inputs.schema import rows_within
from splitgate.keys.labels import class_names
from splitgate.keys.rows import Rows, join_rows
from splitgate.pipeline.erasure import without_erased_ids
from splitgate.pipeline.own_code import code_beside
from splitgate.pipeline.predictions import predictions_for
from splitgate.pipeline.sample import as_submitted, default_sample, read_sample, target_in
from splitgate.pipeline.scoring import (
    rank_predictions,
    record_mistakes,
    sample_for,
    trial_of,
    why_unscored,
)
from splitgate.pipeline.state import Run
from splitgate.releases.counts import SubmissionCounts
from splitgate.releases.manifest import StoredModel
from splitgate.releases.parts import SUBMISSION
from splitgate.scoring.features import on_stored_rows
from splitgate.scoring.fitting import CandidateError, Fitted, Trial, fit_and_predict
from splitgate.scoring.metrics import Predictions
from splitgate.scoring.saving import UnsavedModelError, save_model

# Of test, on which a saved model is compared with the one in memory.
_TRIED_ROWS, _TRIED_BYTES = 100, 2**23


def write_and_read_back(run: Run) -> tuple[Run, tuple[SubmissionProblem, ...] | None]:
    """Write the submission, validate the written file, and score it if test has labels.

    Returns the run and the file's problems, which are None if there is no file.
    """
    if not (chosen := run.results.chosen):
        return run.counted("submission", {"rows": 0}), None
    with code_beside(run.spec, run.base):
        return _write_and_read_back(run, chosen)


def _write_and_read_back(run: Run, chosen: str) -> tuple[Run, tuple[SubmissionProblem, ...] | None]:
    splits = run.load_all()
    test = splits[-1]  # with no test, the model is still saved, and tried on the last split
    known = join_rows("train", [rows for rows in splits if rows.name != "test"])
    trial = trial_of(run, splits)
    if chosen in run.spec.prediction_files:
        note = f"{chosen} is a file of predictions, so the release has no model"
        run = run.counted("submission", {}, [note])
        predicted = predictions_for(run, chosen, trial, test)
    else:
        try:
            run, predicted = _refit(run, chosen, trial, known, test)
        except CandidateError as error:
            problem = f"candidate {chosen} failed on {test.name} after its refit: {error}"
            return run.blocked_by([problem]), None
    if test.name != "test":
        note = "there is no test, so no submission was written"
        return run.counted("submission", {"rows": 0}, [note]), None

    # Ids and features both come from `test`, so no reordering can pair them wrongly.
    ids = (
        test.attributes["id"]
        if run.spec.columns.id
        else test.attributes.any.row_numbers().view(as_text)
    )
    seen = set(class_names([known], trial.task))
    taught = [name for name in trial.classes if name in seen]
    sample = read_sample(run.spec, run.base) or default_sample(run.spec, trial, taught, ids)
    sample = without_erased_ids(run, sample, ids)
    target = target_in(sample, trial, taught)
    path = run.workdir / SUBMISSION
    write_submission(
        path, sample, ids, spelled(target, predicted.values, as_submitted(trial, trial.classes))
    )
    problems = read_submission(path, sample, [target]).problems
    counts = SubmissionCounts(rows=len(ids), problems=len(problems))
    run = run.counted("submission", counts)

    if test.labelled:
        run, scored = sample_for(run, test, "test")
        test, predicted = test.pick(scored), predicted.of(scored)
        if why := why_unscored(run, trial, test, predicted):
            where = "on test," if run.spec.metric.function else "test"
            note = f"{where} {why}, so it was not scored"
            return run.counted("submission", {}, [note]), problems
        if taught and set(taught).isdisjoint(class_names([test])):
            note = "test has none of the classes of train, so it was not scored"
            return run.counted("submission", {}, [note]), problems
        ranking = rank_predictions(run, {chosen: predicted}, test, trial)
        record_mistakes(run, trial, test, predicted.values)
        notes = ranking.notes("test")
        if taught and (untaught := sorted(set(trial.classes) - set(taught))):
            first = run.results.labels.name_of(untaught[0])
            notes.append(f"test has {len(untaught)} class(es) that train lacks: '{first}'")
        score = ranking.scores[0]
        run = run.counted("submission", {"test_score": score.score}, notes, test_score=score)
    return run, problems


def _refit(run: Run, chosen: str, trial: Trial, known: Rows, test: Rows) -> tuple[Run, Predictions]:
    # Default candidates depend on the rows, so they are made from those that chose this one.
    train = run.load("train")
    candidates = run.spec.own_candidates or trial.candidates(
        {}, train.pick(sample_for(run, train, "train")[1])
    )
    run, fitted = sample_for(run, known, "refit")
    refit = fit_and_predict(candidates[chosen], trial, known.pick(fitted), test)
    run = _keep_model(run, refit, trial.of_candidate(candidates[chosen]), test)
    return run.counted("submission", {"refit_rows": int(fitted.sum())}), refit.predictions


def _keep_model(run: Run, refit: Fitted, trial: Trial, test: Rows) -> Run:
    stored, paths = own_columns(test.cells, trial.paths), set(trial.paths)
    read = dict.fromkeys(column_of(name, stored.columns) or name for name in trial.features)
    tried_on = (own := stored.select(read)).head(rows_within(own, _TRIED_ROWS, _TRIED_BYTES))
    followed = [name for name in trial.features if name in paths]
    fitted = on_stored_rows(refit.model, followed, trial.media)
    try:
        saved = save_model(fitted, trial.method, run.workdir, tried_on)
    except UnsavedModelError as error:
        note = f"skops cannot save {run.results.chosen}, so the release has no model: {error}"
        return run.counted("submission", {}, [note])
    model = StoredModel(saved.path, saved.method, saved.features, saved.trusted, refit.tags)
    return run.counted("submission", {}, model=model)
