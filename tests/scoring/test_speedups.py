"""What makes fitting quick must give the very numbers that scikit-learn gives."""

import os
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import skops.io
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from splitgate.engine.processes import side_by_side
from splitgate.engine.runtime import current, running
from splitgate.pipeline import scoring
from splitgate.scoring import saving, svms, tfidf
from splitgate.scoring.fitting import Trial
from splitgate.scoring.tfidf import QuickTfidf

WAYS = [
    {"ngram_range": (1, 2), "token_pattern": r"(?u)\b\w+\b", "sublinear_tf": True},
    {"analyzer": "char_wb", "ngram_range": (2, 4), "sublinear_tf": True},
]
TEXTS = st.lists(st.text("abAB ,\t\n\0\x1c\xa0İßΣς語\uffff😀", max_size=12), min_size=1, max_size=8)


def cells(matrix):
    return matrix.shape, matrix.data.tolist(), matrix.indices.tolist(), matrix.indptr.tolist()


@pytest.mark.parametrize("way", WAYS, ids=["words", "characters"])
@settings(max_examples=100, derandomize=True, deadline=None)
@given(known=TEXTS, asked=TEXTS)
@example(known=["", " "], asked=["a"])
@example(known=["a b a b"], asked=["", "語"])
def test_quick_tfidf_is_scikit_learns_to_the_last_bit(way, known, asked):
    ours, theirs = QuickTfidf(**way), TfidfVectorizer(**way)
    if not any(map(theirs.build_analyzer(), known)):
        with pytest.raises(ValueError, match="empty vocabulary"):
            ours.fit(known)
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfidf, "_CHARACTERS_AT_ONCE", 10)
        assert cells(ours.fit_transform(known)) == cells(theirs.fit_transform(known))
        assert cells(ours.transform(asked)) == cells(theirs.transform(asked))
    assert ours.plain().vocabulary_ == theirs.vocabulary_
    assert cells(ours.plain().transform(asked)) == cells(theirs.transform(asked))


@pytest.fixture
def two_cores():
    with running(replace(current(), width=2)):
        yield


@pytest.mark.usefixtures("two_cores")
def test_jobs_run_in_two_processes_and_come_back_in_order():
    def work(job):
        return job, os.getpid()

    jobs, processes = zip(*side_by_side(work, range(5), 9), strict=True)
    assert (jobs, len(set(processes)), processes[-1]) == ((0, 1, 2, 3, 4), 2, os.getpid())
    with running(replace(current(), limit=10**10)):
        assert side_by_side(work, range(2), 9) == [(0, os.getpid()), (1, os.getpid())]


@pytest.mark.usefixtures("two_cores")
def test_tags_that_are_fitted_side_by_side_get_the_same_svms(monkeypatch):
    monkeypatch.setattr(svms, "_CELLS_A_PROCESS", 1)
    random = np.random.default_rng(0)
    rows, marks = pd.DataFrame(random.random((30, 50))), random.integers(2, size=(30, 3))
    each = OneVsRestClassifier(LinearSVC(random_state=1, max_iter=3))
    ours = make_pipeline(FunctionTransformer(), make_pipeline(FunctionTransformer(), each))
    with warnings.catch_warnings(action="ignore"):
        theirs, in_turn = clone(ours).fit(rows, marks), clone(ours)
        with running(replace(current(), width=1)):
            svms.fit_tags(in_turn, rows, marks)
    with pytest.warns(ConvergenceWarning, match="while a tag was fitted"):
        svms.fit_tags(ours, rows, marks)
    assert (ours.decision_function(rows) == theirs.decision_function(rows)).all()
    assert vars(each).keys() == vars(theirs[-1][-1]).keys()
    assert len({saving._repeatable(skops.io.dumps(model)) for model in (ours, in_turn)}) == 1


@pytest.mark.usefixtures("two_cores")
def test_candidates_that_are_fitted_side_by_side_predict_and_fail_alike(rows_of, monkeypatch):
    random = np.random.default_rng(0)
    texts = [" ".join(map(str, words)) for words in random.integers(300, size=(90, 5))]
    rows = rows_of({"text": texts, "y": random.choice(list("abc"), 90)}, label="y")
    trial, seen = Trial(("text",), "y", "accuracy", tuple("abc"), 0), np.arange(90) < 60
    candidates = {str(n): make_pipeline(QuickTfidf(**w), LinearSVC()) for n, w in enumerate(WAYS)}
    candidates = {"bad": make_pipeline(QuickTfidf(), LinearSVC(C=-1)), **candidates}

    def outcomes():
        tried = scoring._try_all(candidates, trial, rows.pick(seen), rows.pick(~seen))
        return str(tried.pop("bad")), {
            name: own.values.tolist() for name, (own, _) in tried.items()
        }

    in_turn = outcomes()
    monkeypatch.setattr(scoring, "_SLOW_BYTES", 0)
    assert outcomes() == in_turn
    assert "'C' parameter" in in_turn[0]
    assert in_turn[1]["0"] != in_turn[1]["1"]
