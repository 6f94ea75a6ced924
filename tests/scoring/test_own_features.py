"""What a candidate is given: its own features, and classes in a form that it takes."""

import json

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.base import BaseEstimator
from xgboost import XGBClassifier

import splitgate

TREE = "sklearn.tree.DecisionTreeClassifier"


def release(candidates, classes=("no", "yes"), suffix="csv", show_text=False, **keys):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.random((300, 3)), columns=["a", "b", "noise"])
    codes = ((rows.a > 0.5).astype(int) + (rows.b > 0.5)) % len(classes)
    rows = rows.assign(id=range(300), y=np.array(classes)[codes], code=codes)
    rows = rows if keys.pop("leaking", False) else rows.drop(columns="code")
    getattr(rows, f"to_{suffix}")(f"pool.{suffix}", index=False)
    columns = {"id": "id", "key": ["a", "b"], "label": "y"} | keys.pop("columns", {})
    spec = {"name": "d", "data": {"pool": f"pool.{suffix}"}, "columns": columns}
    return splitgate.release(
        spec | {"candidates": candidates} | keys, prefect=False, show_text=show_text
    )


def saved(result):
    model = json.loads((result.path / "manifest.json").read_text())["model"]
    return model, skops.io.load(result.path / "model.skops", trusted=model["trusted"])


def test_each_candidate_sees_its_own_features():
    candidates = {"shared": TREE, "own": {"steps": TREE, "features": ["b", "a"]}}
    result = release(candidates, columns={"key": ["noise"]})
    scores = {candidate.name: candidate.score for candidate in result.candidates}
    assert scores["own"] > 0.9 > 0.7 > scores["shared"]
    record, model = saved(result)
    assert record["features"] == ["b", "a"]
    assert list(model.predict(pd.DataFrame({"a": [0.9, 0.9], "b": [0.1, 0.9]}))) == ["yes", "no"]
    assert release(candidates, columns={"key": ["noise"]}).status == "unchanged"
    assert splitgate.verify(result.path).ok


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"steps": TREE, "features": ["y"]}, "candidates.own: features: 'y' is the label"),
        ({"steps": TREE, "features": ["nois"]}, "no column 'nois'; did you mean 'noise'"),
        ({"steps": TREE, "feature": ["a"]}, "candidates.own.feature: unknown key; did you mean"),
        ({"features": ["a"]}, "candidates.own: list its steps"),
    ],
)
def test_features_that_cannot_be_used_are_refused(own, message):
    with pytest.raises(splitgate.InputError, match=message):
        release({"own": own})


def test_a_feature_that_gives_the_label_away_blocks_as_a_shared_one_does():
    policy = {"target": {"action": "block"}}
    result = release({"own": {"steps": TREE, "features": "code"}}, leaking=True, policy=policy)
    assert result.status == "blocked"
    assert "the column 'code' predicts the label" in result.problems[0]


@pytest.mark.parametrize(
    ("classes", "suffix", "metric"),
    [
        ((0, 1), "csv", "accuracy"),
        ((0, 1), "csv", "roc_auc"),
        (("spam", "ham", "eggs"), "csv", "accuracy"),
        (("spam", "ham", "eggs"), "csv", "roc_auc"),
        ((10, -1, 2), "parquet", "accuracy"),
    ],
)
def test_xgboost_takes_any_classes_and_gives_them_back(classes, suffix, metric):
    boosted = XGBClassifier(n_estimators=30, n_jobs=1)
    result = release({"own": boosted}, classes, suffix, metric=metric)
    assert result.test_score.score > 0.85
    test = pd.read_parquet(result.path / "test")
    submission = pd.read_csv(result.path / "submission.csv", dtype=str, index_col="id")
    said = submission.y if metric == "accuracy" else submission.astype(float).idxmax(axis=1)
    record, model = saved(result)
    predicted = model.predict(test)
    assert (predicted == test.y).mean() > 0.85
    assert list(said) == list(map(str, predicted))
    assert not [name for name in record["trusted"] if name.startswith("splitgate")]


class Share(BaseEstimator):
    """It would be wrong in silence about the texts 0 and 1, and sets no attribute like `x_`."""

    def fit(self, rows, labels):
        self.share = pd.Series(labels == 1).groupby(self.corner(rows)).mean().to_dict()

    def predict(self, rows):
        return np.round([self.share[corner] for corner in self.corner(rows)])

    def corner(self, rows):
        return (2 * (rows.a > 0.5) + (rows.b > 0.5)).tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_class_of_the_users_gets_0_and_1_as_numbers(suffix):
    assert release({"own": Share()}, (0, 1), suffix).test_score.score == 1


def test_a_refusal_that_is_overcome_shows_no_traceback(capsys):
    release({"own": XGBClassifier(n_estimators=2, n_jobs=1)}, show_text=True)
    assert "Traceback" not in capsys.readouterr().err


class Coin:
    random_state = None

    def fit(self, rows, labels):
        assert self.random_state == 5

    def predict(self, rows):
        return ["no"] * len(rows)


class Usual:
    def fit(self, rows, tags):
        self.tags = tags.mean(axis=0) > 0.9

    def predict(self, rows):
        return np.tile(self.tags, (len(rows), 1))


def test_a_plain_class_gets_a_column_for_each_tag():
    data = {"pool": "pool.csv", "label_separator": ","}
    result = release({"own": Usual}, ("all,odd", "all,even"), data=data)
    assert set(pd.read_csv(result.path / "submission.csv").y) == {"all"}


def test_a_plain_class_is_seeded():
    assert release({"own": Coin}, split={"seed": 5}).status == "published"


def test_a_failure_in_both_forms_gives_both_causes():
    result = release({"own": XGBClassifier(max_depth=-1, n_jobs=1)})
    first, second = result.candidates[0].error.split("; and with its classes numbered from 0, ")
    assert "Invalid classes" in first
    assert "max_depth" in second
