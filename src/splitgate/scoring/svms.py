"""Fit linear SVMs side by side, with the results that they give in turn.

liblinear uses one core, and keeps one random state for the whole process. So two fits in threads
would change each other's results, and each needs a process.
"""

from __future__ import annotations

import pickle
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

from splitgate.engine.processes import side_by_side

_CELLS_A_PROCESS = 6 * 10**7  # features times tags, which take longer to fit than it takes to start
_MOST_PROCESSES = 8


def ends_in_svm(candidate: Any) -> bool:
    """Never true of a spec's list of steps, which may name code that only this process has."""
    return isinstance(candidate, Pipeline) and type(candidate[-1]) is LinearSVC


def fit_tags(model: Pipeline, rows: pd.DataFrame, marks: Any) -> None:
    """As `model.fit`, for a model of two steps: what presents the rows, and the candidate."""
    present, candidate = model
    *before, each = candidate
    is_svms = type(each) is OneVsRestClassifier and type(each.estimator) is LinearSVC
    if not (before and is_svms) or each.n_jobs or marks.all(axis=0).any():
        model.fit(rows, marks)
        return
    features, svm = candidate[:-1].fit_transform(present.fit_transform(rows), marks), each.estimator
    most = min(1 + features.size * marks.shape[1] // _CELLS_A_PROCESS, _MOST_PROCESSES)
    fitted = side_by_side(partial(_fit_tag, svm, features), list(marks.T), most)
    # A model that costs nothing to fit gives it the rest of its state.
    each.set_params(estimator=DummyClassifier()).fit(features, marks).set_params(estimator=svm)
    # skops records which objects are shared, and the file must not tell where each was fitted.
    each.estimators_ = [pickle.loads(pickle.dumps(own)) for own, _ in fitted]
    for kind in {kind for _, kinds in fitted for kind in kinds}:
        warnings.warn("while a tag was fitted", kind, stacklevel=1)


def _fit_tag(svm: LinearSVC, features: Any, marks: Any) -> tuple[LinearSVC, set[type[Warning]]]:
    with warnings.catch_warnings(record=True, action="always") as raised:
        fitted = clone(svm).fit(features, marks.astype(np.int64))
    return fitted, {warning.category for warning in raised}
