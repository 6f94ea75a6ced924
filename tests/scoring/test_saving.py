import datetime as dt
import json
import operator
import re
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.dummy import DummyClassifier
from threadpoolctl import threadpool_limits

import splitgate
from splitgate.scoring import features as _features
from splitgate.scoring import fitting
from splitgate.scoring.candidates import Candidate
from splitgate.scoring.fitting import Trial, fit_and_predict
from splitgate.scoring.saving import save_model
from splitgate.scoring.scores import MODEL, TRUSTED
from tests.competition.conftest import published as published
from tests.scoring.test_fitting import types_of

WORDS = "sklearn.feature_extraction.text.TfidfVectorizer"
LINEAR = "sklearn.linear_model.LogisticRegression"


def mixed(start, rows):
    numbers = range(start, start + rows)
    features = {
        "count": [n % 3 + n % 5 for n in numbers],
        "price": [Decimal(n % 3 + n % 4) / 10 for n in numbers],
        "day": [dt.date(2020 + n % 3, 1, 1 + n % 28) for n in numbers],
        "clock": [dt.time(n % 3, n % 7) for n in numbers],
        "wait": [dt.timedelta(n % 4) for n in numbers],
        "flag": [n % 3 == 0 for n in numbers],
        "colour": [f"c{n % 6}" for n in numbers],
        "bytes": [bytes([250 + n % 2]) for n in numbers],
        "tags": [[f"t{n % 3}"] for n in numbers],
        "note": [f"say w{n % 3} and w{n % 7}" for n in numbers],
    }
    table = {n: [c if i % 9 != 4 else None for i, c in enumerate(v)] for n, v in features.items()}
    table["colour"] = pa.array(table["colour"]).dictionary_encode()
    return table | {"id": list(numbers), "y": [("a", "007", "c")[n % 3] for n in numbers]}


FEATURES = list(mixed(0, 1))[:-2]


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, OpenMP's threads wait far longer than these tiny fits take."""
    with threadpool_limits(1):
        yield


def follow_the_card(folder, monkeypatch):
    code = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[-1]
    monkeypatch.chdir(folder)
    exec(code, names := {})
    return names["model"], names["predicted"]


@pytest.mark.parametrize(
    ("features", "steps", "metric", "label"),
    [
        (FEATURES, None, "f1_macro", "y"),
        (["note", "count", "day"], [WORDS, LINEAR], "log_loss", "y"),
        (["price", "clock", "count"], ["sklearn.impute.SimpleImputer", LINEAR], "accuracy", "n"),
        (["price", "colour"], None, "rmsle", "n"),
    ],
)
def test_the_saved_model_gives_the_submission(
    published, write, monkeypatch, features, steps, metric, label
):
    monkeypatch.setattr(fitting, "_PREDICTED_BYTES", 150 * len(features) // 2)  # some lack nulls
    data = {}
    for name, start, rows in (("train", 0, 60), ("test", 100, 12)):
        table = mixed(start, rows) | {"n": [10 + n % 3 for n in range(start, start + rows)]}
        data[name] = write(f"{name}.parquet", table)
    spec = {"name": "mixed", "data": data, "metric": {"name": metric}, "split": {"holdout": 0.2}}
    spec["columns"] = {"key": ["id"], "label": label, "features": features}
    folder = published(
        write("s.yaml", spec | {"candidates": {"mine": steps} if steps else {}})
    ).path
    model, predicted = follow_the_card(folder, monkeypatch)
    written = pd.read_csv("submission.csv", dtype={"y": str})
    if metric == "log_loss":
        assert predicted == pytest.approx(written[model.classes_].to_numpy())
    else:
        assert predicted.tolist() == pytest.approx(written[label].tolist())
    assert len(np.unique(predicted)) > 1


@pytest.mark.parametrize(
    ("features", "metric"),
    [(FEATURES, "log_loss"), (["count", "colour"], "rmsle"), (["bytes"], "accuracy")],
)
def test_every_default_candidate_loads_with_the_fixed_list(rows_of, features, metric):
    import skops.io

    labels = ("0", "1", "2")  # boosting grows a hundred trees for each class
    rows = rows_of(mixed(0, 30) | {"text": list(map(str, range(30))), "n": labels * 10}, label="n")
    classes = () if metric == "rmsle" else labels
    trial = Trial(tuple(features), "n", metric, classes, 0, types_of(rows))
    shuffled = rows.cells.load().to_pandas().iloc[::-1]
    for candidate in trial.candidates({}, rows).values():
        fitted = fit_and_predict(candidate, trial, rows, rows)
        save_model(fitted.model, "predict", Path(), trial.inputs(rows).load())
        loaded = skops.io.load(MODEL, trusted=list(TRUSTED))
        expected = fitted.model.predict(shuffled.sort_index())[::-1]
        assert loaded.predict(shuffled) == pytest.approx(expected)
        with zipfile.ZipFile(MODEL) as saved:
            assert b"splitgate" not in saved.read("schema.json")


def test_the_docs_give_the_fixed_list(repository):
    listed = (repository / "docs/other-tools.md").read_text().split("trusted = [")[1].split("]")[0]
    assert tuple(re.findall('"(.+?)"', listed)) == TRUSTED


def test_a_vocabulary_is_one_entry_of_the_file_and_loads_as_a_dict(rows_of):
    import skops.io

    rows = rows_of({"text": [f"word{n}" for n in range(2000)], "y": list("ab") * 1000}, label="y")
    trial = Trial(("text",), "y", "accuracy", ("a", "b"), 0)
    model = fit_and_predict(
        Candidate.of([{WORDS: {"max_features": 1500}}, LINEAR]), trial, rows, rows
    ).model
    saved = save_model(model, "predict", Path(), trial.inputs(rows).load())
    with zipfile.ZipFile(MODEL) as file:
        assert file.read("schema.json").count(b"__loader__") < 1500
    ours, theirs = (
        m[-1][0].vocabulary_ for m in (model, skops.io.load(MODEL, list(saved.trusted)))
    )
    assert (type(ours), type(theirs), len(theirs), theirs) == (dict, dict, 1500, ours)


def test_the_same_fit_gives_the_same_file(rows_of):
    rows = rows_of(mixed(0, 30) | {"text": list(map(str, range(30)))}, label="y")
    trial, files = Trial(("note", "count"), "y", "accuracy", ("007", "a", "c"), 0), set()
    # Each list of stop words has its own address, as None has in each process.
    steps = [[{WORDS: {"stop_words": ["and"]}}, LINEAR] for _ in range(2)]
    models = [
        fit_and_predict(Candidate.of(candidate), trial, rows, rows).model for candidate in steps
    ]
    for model in models:
        save_model(model, "predict", Path(), trial.inputs(rows).load())
        files.add(Path(MODEL).read_bytes())
    assert len(files) == 1


def test_cells_are_presented_as_plain_values():
    cells = pa.table(
        {
            "price": [Decimal("1.5"), None],
            "clock": [dt.time(0, 0, 2), None],
            "day": [dt.date(1970, 1, 3), None],
            "wait": pa.array([5, None], pa.duration("s")),
            "note": ["a b", None],
        }
    )
    frame = _features.feature_frame(cells)

    def shown(present, *names):
        return np.asarray(present(frame[list(names)]).fit_transform(frame[list(names)]))

    np.testing.assert_equal(shown(_features.numbers, "price", "clock"), [[1.5, 2e9], [np.nan] * 2])
    np.testing.assert_equal(shown(_features.durations, "wait"), [[5e6], [np.nan]])
    np.testing.assert_equal(shown(_features.times, "day"), [[2 * 86_400e6], [np.nan]])
    assert shown(_features.documents, "note", "price").tolist() == ["a b 1.5", " "]


def test_far_dates_nanoseconds_and_text_for_a_decimal_do_not_stop_a_candidate(rows_of):
    columns = {"text": list("pqrs"), "y": list("aabb"), "price": list(map(Decimal, "1199"))}
    columns["day"] = pa.array([4_000_000] * 4, pa.date32())
    columns["clock"] = pa.array([1] * 4, pa.time64("ns"))
    train = rows_of(columns, label="y")
    test = rows_of(columns | {"price": ["1", "unknown", "9", "9"]}, label="y")
    trial = Trial(("price", "day", "clock"), "y", "accuracy", ("a", "b"), 0, types_of(train))
    predicted = fit_and_predict(
        trial.candidates({}, train)["linear"], trial, train, test
    ).predictions.values
    assert predicted[[0, 2]].tolist() == [0, 1]


class Unsavable(DummyClassifier):
    def __getstate__(self):
        raise TypeError("cannot keep refund my order number 100")


class Forgetful(DummyClassifier):
    def __setstate__(self, state):
        super().__setstate__(state | {"classes_": np.array(["other", "another"])})


class Calling(DummyClassifier):
    def fit(self, features, target):
        self.tidy_ = operator.methodcaller("strip")
        return super().fit(features, target)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (Unsavable, "TypeError: cannot keep<redacted>"),
        (Forgetful, "predicts something else"),
        (Calling, "it holds operator.methodcaller"),
    ],
)
def test_a_model_that_cannot_be_saved_is_a_note(published, spec_file, kind, cause):
    folder = published(spec_file(candidates={"odd": [f"{__name__}.{kind.__name__}"]})).path
    manifest = json.loads((folder / "manifest.json").read_text())
    (note,) = (note for note in manifest["notes"] if note.startswith("skops cannot save odd"))
    assert cause.replace(" ", "") in note.replace(" ", "")
    assert "refund" not in note
    assert (manifest["model"], (folder / MODEL).exists()) == (None, False)
    assert splitgate.verify(folder).ok


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["3.1", "3.10", "12E3", "NA"], "number"),
        ([*"123456", "Total"], "number"),
        (["7,101,250", "980", "1,250.5"], "grouped"),
        (["1", "2", "3", "more"] * 5, "category"),
        (["007", "12", "13"], "category"),
        (["1,2", "3,4,5", "6"], "category"),
    ],
)
def test_a_text_column_is_numbers_only_where_that_is_plain(rows_of, cells, kind):
    column = types_of(rows_of({"text": cells}))["text"]
    assert _features.feature_kind(column, pd.Series(cells), alone=False) == kind


def test_marked_thousands_are_read_by_a_model_that_loads_with_the_fixed_list():
    import skops.io

    frame = pd.DataFrame({"a": ["7,101,250", None], "b": ["Total", "-1\u202f250.5"]})
    saved = skops.io.dumps(_features.grouped_numbers(frame).fit(frame))
    read = skops.io.loads(saved, trusted=list(TRUSTED)).transform(frame)
    np.testing.assert_equal(read, [[7101250, np.nan], [np.nan, -1250.5]])
