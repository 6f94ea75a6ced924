"""Let any class with `fit` and `predict` end a pipeline, and give it classes that it takes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metaestimators import available_if

from splitgate.scoring.metrics import Values


class PlainModel(BaseEstimator):  # type: ignore[misc]
    """A model with what scikit-learn asks of an estimator. Saved models name this class."""

    def __init__(self, model: Any, classifies: bool) -> None:
        self.model, self.classifies = model, classifies

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.classifies:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def fit(self, rows: Any, labels: Values) -> PlainModel:
        self.model.fit(rows, labels)
        self.is_fitted_ = True
        if self.classifies:
            own = getattr(self.model, "classes_", None)
            self.classes_ = np.unique(labels) if own is None else np.asarray(own)
        return self

    def predict(self, rows: Any) -> Values:
        predicted = np.asarray(self.model.predict(rows))
        wants_integers = self.classifies and self.classes_.dtype.kind in "iu"
        if wants_integers and np.isin(predicted, self.classes_).all():  # as 1.0, or True
            return predicted.astype(self.classes_.dtype)
        return predicted

    @available_if(lambda self: hasattr(self.model, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, rows: Any) -> Values:
        return np.asarray(self.model.predict_proba(rows))


def _innermost(pipeline: Pipeline) -> Pipeline:
    return _innermost(pipeline[-1]) if isinstance(pipeline[-1], Pipeline) else pipeline


def adapt_model(pipeline: Pipeline, *, classifies: bool, numbered: bool) -> None:
    """Wrap the last step only if it needs it, since a saved model then needs splitgate."""
    steps = _innermost(pipeline).steps
    name, model = steps[-1]
    if not hasattr(model, "__sklearn_tags__") or (numbered and not is_classifier(model)):
        steps[-1] = name, PlainModel(model, classifies)


def mark_fitted(pipeline: Pipeline) -> None:
    """A pipeline will not predict until its model has an attribute that ends in an underscore."""
    model = _innermost(pipeline)[-1]
    if isinstance(model, VotingClassifier) and isinstance(model.estimators_[0], Pipeline):
        mark_fitted(model.estimators_[0])
    elif not pipeline.__sklearn_is_fitted__():
        model.is_fitted_ = True


def with_numbered_classes(pipeline: Pipeline, *, probabilities: bool) -> Pipeline:
    """It is fitted on the numbers from 0, and predicts the classes that they stand for.

    A vote of one does just that, and leaves the saved model with no need of splitgate.
    """
    vote = VotingClassifier([("model", pipeline)], voting="soft" if probabilities else "hard")
    return Pipeline([("classes", vote)])


@contextmanager
def giving_probabilities(pipeline: Pipeline, *, numbered: bool) -> Iterator[None]:
    """Only a soft vote passes probabilities on, and only a hard one the model's own choice."""
    if not numbered:
        yield
        return
    vote = pipeline[-1]
    before = vote.voting
    vote.voting = "soft" if hasattr(vote.estimators_[0], "predict_proba") else before
    try:
        yield
    finally:
        vote.voting = before


def numberings(pipeline: Pipeline, labels: Values) -> tuple[bool, ...]:
    """For each way to fit it, in the order to try them: whether its classes are numbered.

    No estimator declares what it takes. All of scikit-learn's take any classes, and XGBoost only
    the numbers from 0.
    """
    if all(type(own).__module__.startswith("sklearn.") for own in _predictors(pipeline)):
        return (False,)
    classes = sorted(set(labels.tolist()))
    if classes == list(range(len(classes))):
        return (False,)
    return (True, False) if classes == list(map(str, range(len(classes)))) else (False, True)


def _predictors(pipeline: Pipeline) -> Iterator[Any]:
    return (own for own in pipeline.get_params().values() if hasattr(own, "predict"))
