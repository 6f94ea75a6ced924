"""Candidates that are objects, factories or plain classes, and when they count as changed."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest
import skops.io
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import splitgate
from splitgate.inputs.objects import is_unique, reference
from splitgate.spec import load_spec

CELL = """
import dataclasses, functools, re
from pathlib import Path
from sklearn.base import BaseEstimator

WORDS = {"refund", "money", "back"}
PATTERN = re.compile("[a-z]+")

@functools.cache
def words(text):
    return set(PATTERN.findall(text))

@dataclasses.dataclass
class Options:
    least: int = 1

class Base(BaseEstimator):
    @property
    def extra(self):
        return set(Path("extra.txt").read_text().split())

class Rule(Base):
    def __init__(self, options, then):
        self.options, self.then = options, then
    def fit(self, rows, labels):
        import late
        return super().__init__()
    def predict(self, rows):
        return [len(words(t) & (WORDS | self.extra)) >= self.options.least for t in rows["text"]]

def closing(over):
    return lambda: over

model = Rule(Options(), closing("this"))
"""


class Keyword:
    """No base class, and `fit` returns nothing."""

    def __init__(self, word="refund"):
        self.word = word

    def fit(self, rows, labels):
        assert not hasattr(self, "found"), "fitted twice"
        has = rows["text"].str.contains(self.word).to_numpy()
        self.found, self.other = labels[has][0], labels[~has][0]

    def predict(self, rows):
        return [self.found if self.word in text else self.other for text in rows["text"]]


def words(alpha=1.0):
    return make_pipeline(CountVectorizer(), MultinomialNB(alpha=alpha))


@pytest.fixture
def given(spec_file):
    spec = json.loads(json.dumps(load_spec(Path(spec_file())).stored()))
    return lambda prefect=False, **own: splitgate.release(
        spec | {"candidates": own}, prefect=prefect
    )


def predicts_test(result):
    model = json.loads((result.path / "manifest.json").read_text())["model"]
    loaded = skops.io.load(result.path / "model.skops", trusted=model["trusted"])
    test = pd.read_parquet(result.path / "test")
    return list(loaded.predict(test)) == list(test["label"])


def test_every_form_of_candidate_is_scored(given, write):
    write(
        "made.py",
        "from sklearn.naive_bayes import MultinomialNB\ndef nb(a): return MultinomialNB(alpha=a)",
    )
    result = given(
        instance=Keyword(),
        of_class=Keyword,
        pipeline=words(),
        factory=words,
        steps=[CountVectorizer(), "sklearn.naive_bayes.MultinomialNB"],
        named_factory=[CountVectorizer, {"made:nb": {"a": 0.5}}],
        parameter=[
            {"sklearn.feature_extraction.text.CountVectorizer": {"analyzer": str.split}},
            MultinomialNB(),
        ],
    )
    scores = {c.name: c.error or c.score for c in result.candidates if not c.baseline}
    assert list(scores.values()) == [1] * 7, scores
    assert result.chosen == "instance"
    assert predicts_test(result)


def test_a_pipeline_is_unchanged_until_a_parameter_changes(given):
    pipeline = words().set_params(countvectorizer__stop_words=["private"])
    first = given(own=pipeline)
    assert not hasattr(pipeline[0], "vocabulary_")
    manifest = (first.path / "manifest.json").read_text()
    assert "<Pipeline(CountVectorizer, MultinomialNB) sha256:" in manifest
    assert "private" not in manifest
    assert given(own=pipeline.fit(["some text"], ["x"])).status == "unchanged"
    assert given(own=pipeline.set_params(multinomialnb__alpha=0.5)).version == 2
    assert splitgate.verify(first.path).ok


def test_a_spec_object_may_hold_a_model(spec_file):
    spec = splitgate.Spec.read(spec_file()).replace(candidates={"own": words()})
    assert splitgate.release(spec, prefect=False).test_score.score == 1


def test_prefect_is_given_no_object(given, prefect_client):
    assert given(prefect=True, own=Keyword()).test_score.score == 1


def test_a_model_that_cannot_be_saved_is_released_without_its_file(given):
    lower = FunctionTransformer(lambda rows: rows["text"].str.lower())
    result = given(own=make_pipeline(lower, *words()))
    assert (result.status, result.test_score.score) == ("published", 1)
    assert not (result.path / "model.skops").exists()
    assert any("the release has no model" in note for note in result.notes)


def test_an_object_that_cannot_be_copied_needs_a_factory_and_is_never_unchanged(given):
    lock, model = threading.Lock(), Keyword()
    model.lock = lock
    with pytest.raises(splitgate.InputError, match=r"Keyword cannot be copied.*give a function"):
        given(own=model)
    results = [given(own=lambda: lock and Keyword()) for _ in range(2)]
    assert [result.version for result in results] == [1, 2]


def in_a_notebook(cell):
    scope = {"__name__": "__main__"}
    exec(cell, scope)
    return reference(scope["model"], "model")


@pytest.fixture
def beside(write, monkeypatch, tmp_path):
    write("extra.txt", "return")
    write("late.py", "")
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"money"', '"cash"'),
        ("[a-z]+", "[a-y]+"),
        ("findall", "split"),
        ("int = 1", "int = 2"),
        ("Options(),", "Options(3),"),
        (">=", ">"),
        ("split()", "splitlines()"),
        ('"this"', '"that"'),
    ],
)
def test_any_edit_changes_the_digest(beside, old, new):
    assert CELL.count(old) == 1
    before = in_a_notebook(CELL)
    assert not is_unique(before)
    assert in_a_notebook(f"# a comment\n{CELL}\nunused = 1") == before
    assert in_a_notebook(CELL.replace(old, new)) != before


@pytest.mark.parametrize("name", ["extra.txt", "late.py"])
def test_so_does_a_file_that_it_names_or_imports(beside, write, name):
    before = in_a_notebook(CELL)
    write(name, "edited = 1")
    assert in_a_notebook(CELL) != before


def test_so_does_a_file_deep_in_a_folder_that_it_names(publish):
    weights = Path("out/best/weights.txt")
    weights.parent.mkdir(parents=True)
    weights.write_text("1")
    before = reference("out", "model")
    publish(store="out/releases")
    assert reference("out", "model") == before
    weights.write_text("22")
    assert reference("out", "model") != before


def test_so_does_a_file_that_a_parameter_names(publish, write):
    write(
        "loaded.py",
        "from pathlib import Path\nfrom sklearn.dummy import DummyClassifier\n"
        "def model(saved):\n"
        "    return DummyClassifier(strategy='constant', constant=Path(saved).read_text())\n",
    )
    columns = {"id": "id", "key": ["text"], "label": "label"}
    keys = {"columns": columns, "candidates": {"own": {"loaded.model": {"saved": "class.txt"}}}}
    versions = []
    for saved in ("refund", "refund", "delivery"):
        Path("class.txt").write_text(saved)
        versions.append(publish(**keys).version)
    assert versions == [1, 1, 2]


def test_the_digest_is_the_same_in_another_process(beside):
    script = (
        f"{CELL}\nfrom splitgate.inputs.objects import reference\nprint(reference(model, 'model'))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == in_a_notebook(CELL)
