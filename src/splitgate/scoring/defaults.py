"""The candidates for a spec that names none, chosen from the kinds of its features."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from splitgate.inputs.columns import Task
from splitgate.inputs.schema import ColumnTypes
from splitgate.scoring import features
from splitgate.scoring.features import FeatureKind, feature_kind
from splitgate.scoring.metrics import METRICS
from splitgate.scoring.tfidf import QuickTfidf

_WORD = r"(?u)\b\w+\b"  # the default pattern drops one-character words


def default_candidates(
    train: pd.DataFrame, types: ColumnTypes, task: Task, metric: str, *, wide: bool = False
) -> dict[str, Pipeline]:
    """`wide` rows have hundreds of numbers, over which trees and many iterations take minutes."""
    alone = train.shape[1] == 1
    kinds = {name: feature_kind(types[name], train[name], alone=alone) for name in train.columns}
    classify = task == "classification"

    def pipeline(vectorizer: TfidfVectorizer | None, model: Any, *, dense: bool) -> Pipeline:
        if metric == "rmsle":
            model = TransformedTargetRegressor(model, func=np.log1p, inverse_func=np.expm1)
        return make_pipeline(_preprocessing(train, kinds, vectorizer, dense=dense), model)

    candidates = {}
    if "text" in kinds.values():
        vectorizers = {
            "word_tfidf": QuickTfidf(ngram_range=(1, 2), token_pattern=_WORD),
            "character_tfidf": QuickTfidf(analyzer="char_wb", ngram_range=(2, 4)),
        }
        for name, vectorizer in vectorizers.items():
            model = LinearSVC() if classify else Ridge()
            if METRICS[metric].probabilities:  # which an SVM does not give
                model = LogisticRegression(C=10, max_iter=1000)
            candidates[name] = pipeline(
                vectorizer.set_params(sublinear_tf=True), model, dense=False
            )
    else:
        model = LogisticRegression(max_iter=1000) if classify else Ridge()
        if wide and classify:
            model = (
                model.set_params(tol=0.01) if METRICS[metric].probabilities else RidgeClassifier()
            )
        candidates["linear"] = pipeline(None, model, dense=False)
    if set(kinds.values()) != {"text"} and not wide:
        boosting = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
        # Early stopping would split train by rows, across groups, and fails on rare classes.
        trees = boosting(
            early_stopping=False,
            l2_regularization=1.0,
            min_samples_leaf=min(20, 1 + len(train) // 50),
        )
        frequent_words = TfidfVectorizer(max_features=200, token_pattern=_WORD)
        candidates["boosted_trees"] = pipeline(frequent_words, trees, dense=True)
    return candidates


def _preprocessing(
    train: pd.DataFrame,
    kinds: dict[str, FeatureKind],
    vectorizer: TfidfVectorizer | None,
    *,
    dense: bool,
) -> ColumnTransformer:
    def scaled() -> list[Any]:
        fill = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        return [fill, StandardScaler()]

    one_hot = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=100)
    steps: dict[FeatureKind, tuple[Any, ...]] = {
        "number": (features.numbers, *scaled()),
        "grouped": (features.grouped_numbers, *scaled()),
        "duration": (features.durations, *scaled()),
        "time": (features.times, *scaled()),
        "day_first": (partial(features.spelled_times, day_first=True), *scaled()),
        "month_first": (partial(features.spelled_times, day_first=False), *scaled()),
        "category": (features.categories, one_hot),
        "text": (features.documents, vectorizer),
    }
    branches = []
    for kind in sorted(set(kinds.values())):
        names, (present, *encode) = [name for name in kinds if kinds[name] == kind], steps[kind]
        branch = make_pipeline(present(train[names]), *encode)
        if kind == "text":  # under the name of the class that it is saved as
            branch.steps[-1] = ("tfidfvectorizer", vectorizer)
        branches.append((kind, branch, names))
    return ColumnTransformer(branches, sparse_threshold=0 if dense else 0.3)
