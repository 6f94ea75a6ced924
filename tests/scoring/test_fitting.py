import datetime as dt
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pytest
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

from splitgate.inputs.input import Input
from splitgate.inputs.schema import Schema
from splitgate.scoring.candidates import Candidate, build_pipeline
from splitgate.scoring.fitting import CandidateError, Trial, fit_and_predict, redact
from splitgate.scoring.metrics import METRICS
from splitgate.scoring.ranking import rank
from splitgate.scoring.scorers import BuiltIn
from splitgate.scoring.scores import BASELINE

TRIAL = Trial(("text",), "y", "f1_macro", ("a", "b"), 0)


def ranked(predictions, rows, trial):
    each_alone = np.arange(len(rows))
    return rank(
        predictions,
        trial.truth(rows),
        each_alone,
        BuiltIn(trial.metric, trial),
        None,
        trial.classes,
    )


class Scripted(BaseEstimator):
    fitted_on: ClassVar[list] = []

    def __init__(self, answer=None):
        self.answer = answer

    def fit(self, features, target):
        self.fitted_on[:] = features["text"]
        self.fitted_ = True
        return self

    def predict(self, features):
        return self.answer(features)


@pytest.fixture
def four(rows_of):
    texts = ["my secret plan for the weekend", "tiny", "three", "four"]
    return rows_of({"text": texts, "y": list("aabb")}, label="y")


def test_only_train_is_fitted_on(four):
    model = make_pipeline(Scripted(lambda features: ["b"] * len(features)))
    predicted = fit_and_predict(model, TRIAL, four.pick(np.array([1, 2])), four).predictions.values
    assert (Scripted.fitted_on, predicted.tolist()) == (["tiny", "three"], [1] * 4)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(list("aabc"), "1 of its predictions are not among the declared"), (["a"], "shape")],
)
def test_senseless_predictions_are_rejected(four, answer, cause):
    with pytest.raises(CandidateError, match=cause):
        fit_and_predict(make_pipeline(Scripted(lambda _: answer)), TRIAL, four, four)


@pytest.mark.parametrize("quote", [repr, str, lambda cell: cell[:15], lambda cell: [cell.upper()]])
@pytest.mark.parametrize("row", [0, 1])
def test_an_error_keeps_its_cause_and_loses_the_cell(four, quote, row):
    def fail(features):
        raise ValueError(f"cannot handle {quote(features['text'][row])}")

    message = r"^ValueError: cannot handle <redacted> \(test_fitting.py, line \d+\)$"
    with pytest.raises(CandidateError, match=message):
        fit_and_predict(make_pipeline(Scripted(fail)), TRIAL, four, four)


@pytest.mark.parametrize("cell", ["Ann Lee, 42", "Ann (nurse) Lee", "moved to 12 Elm Row"])
def test_a_number_or_a_bracket_leaves_no_other_part_of_its_cell(cell):
    said = redact(ValueError(f"bad row: {cell}"), [pa.chunked_array([[cell]])])
    assert said == "ValueError: bad row: <redacted>"


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("sklearn.svm.Missing", "has no attribute 'Missing'"),
        ("sklearn.preprocessing.StandardScaler", "last step must be a model"),
        ("pathlib.Path", "not an estimator class"),
        ({"sklearn.svm.SVC": {"colour": 1}}, "unexpected keyword argument 'colour'"),
        ({"sklearn.svm.SVC": {"C": -1}}, "'C' parameter of SVC must be"),
    ],
)
def test_a_mistake_in_a_candidate_is_explained(four, step, cause):
    with pytest.raises(CandidateError, match=cause):
        fit_and_predict(Candidate((step,)), TRIAL, four, four)


def test_parameters_may_be_tuples_and_estimators():
    vectorizer, bagging = build_pipeline(
        [
            {"sklearn.feature_extraction.text.TfidfVectorizer": {"ngram_range": [1, 2]}},
            {"sklearn.ensemble.BaggingClassifier": {"estimator": {"sklearn.svm.SVC": {"C": 3}}}},
        ]
    )
    assert (vectorizer.ngram_range, bagging.estimator.C) == ((1, 2), 3)


def types_of(rows):
    return Schema([Input("rows", "rows", rows.cells)]).types(rows.cells.columns)


def awkward_features(signal):
    """Columns that each tell `signal`, but for a few nulls."""
    columns = {
        "number": [s * 10 + i % 7 / 10 for i, s in enumerate(signal)],
        "marked": [str(s * 10) if i % 40 else "NA" for i, s in enumerate(signal)],
        "flag": [bool(s) for s in signal],
        "colour": [("red", "blue")[s] if i % 99 else f"rare{i}" for i, s in enumerate(signal)],
        "day": [dt.date(2020 + 5 * s, 1, 1 + i % 28) for i, s in enumerate(signal)],
        "note": [
            f"{('send it back', 'where is it')[s]} please {i % 7}" for i, s in enumerate(signal)
        ],
        "clock": [dt.time(12 * s, i % 7) for i, s in enumerate(signal)],
        "tags": [[("x", "y")[s]] for s in signal],
    }
    nulled = {n: [c if i % 50 != 7 else None for i, c in enumerate(v)] for n, v in columns.items()}
    return nulled | {"empty": [None] * len(signal), "text": list(map(str, range(len(signal))))}


@pytest.mark.parametrize("metric", ["accuracy", "r2"])
@pytest.mark.parametrize(
    "features",
    [
        *(("number",), ("marked",), ("flag",), ("colour",), ("day",), ("note",), ("tags",)),
        ("clock",),
        ("number", "colour", "note", "empty"),
    ],
    ids="+".join,
)
def test_default_candidates_learn_from_every_kind_of_feature(rows_of, features, metric):
    signal = [i % 2 for i in range(200)]
    rows = rows_of(awkward_features(signal) | {"y": signal}, label="y")
    train, holdout = rows.pick(np.arange(150)), rows.pick(np.arange(150, 200))
    trial = Trial(
        features, "y", metric, ("0", "1") if metric == "accuracy" else (), 0, types_of(rows)
    )
    candidates = trial.candidates({}, train)
    assert len(candidates) >= 2
    for name, candidate in candidates.items():
        predicted = fit_and_predict(candidate, trial, train, holdout).predictions.values
        assert METRICS[metric].score(trial.truth(holdout), predicted) > 0.8, name


def test_where_lower_is_better_the_lowest_leads(rows_of):
    truth = np.arange(100.0)
    rows = rows_of({"text": list(map(str, truth)), "y": truth}, label="y")
    predictions = {"far": truth + 9, "near": truth + 1, BASELINE: np.full(100, 50.0)}
    ranking = ranked(predictions, rows, Trial(("text",), "y", "rmse", (), 0))
    assert [score.name for score in ranking.scores] == ["near", "far", BASELINE]
    assert ranking.verdict().startswith("near leads far by 8.000, which is a clear gap")


def test_the_baseline_is_never_chosen_but_its_win_is_said(four):
    predictions = {"wrong": np.array([1, 1, 0, 0]), BASELINE: np.zeros(4, int)}
    ranking = ranked(predictions, four, TRIAL)
    assert ranking.leader == "wrong"
    said = "wrong trails constant baseline by 0.333, which is within noise for only 4 group(s)."
    assert ranking.verdict() == said


def test_a_small_clear_loss_to_the_baseline_is_not_called_noise(rows_of):
    rows = rows_of({"text": list(map(str, range(20))), "y": [0.0] * 20}, label="y")
    predictions = {"model": np.full(20, 2e-5), BASELINE: np.zeros(20)}
    ranking = ranked(predictions, rows, Trial(("text",), "y", "mae", (), 0))
    assert ranking.scores[0].lead.within_noise is False
    assert ranking.verdict().startswith("model trails constant baseline by 2e-05, which is a clear")
