"""Build a scikit-learn pipeline from the import paths in a spec."""

from __future__ import annotations

import inspect
import pkgutil
import re
from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.utils import get_tags

_IMPORT_PATH = re.compile(r"([A-Za-z_]\w*\.)+[A-Z]\w*")


def build_pipeline(steps: Sequence[Any]) -> Pipeline:
    pipeline = make_pipeline(*map(_estimator, steps))
    if not hasattr(pipeline, "predict"):
        raise TypeError("the last step must be a model that can predict")
    return pipeline


def seed_pipeline(pipeline: Pipeline, seed: int) -> Pipeline:
    """Seed every step that was not given a seed, so that a run can be repeated."""
    unseeded = [
        name
        for name, value in pipeline.get_params().items()
        if name.endswith("__random_state") and value is None
    ]
    return pipeline.set_params(**dict.fromkeys(unseeded, seed))


def _estimator(step: str | dict[str, Any]) -> Any:
    ((path, parameters),) = ({step: None} if isinstance(step, str) else step).items()
    found = pkgutil.resolve_name(path)
    if not (inspect.isclass(found) and hasattr(found, "fit")):
        raise TypeError(f"{path} is not an estimator class")
    declared = inspect.signature(found).parameters
    arguments = {}
    for name, written in (parameters or {}).items():
        value = _parameter(written)
        # YAML has no tuples, and scikit-learn refuses a list for one such as ngram_range.
        wants_tuple = name in declared and isinstance(declared[name].default, tuple)
        arguments[name] = tuple(value) if wants_tuple and isinstance(value, list) else value
    return found(**arguments)


def _parameter(value: Any) -> Any:
    """Parameters may hold estimators, written like steps, and scikit-learn's functions."""
    if isinstance(value, list):
        return [_parameter(item) for item in value]
    if isinstance(value, str) and value.startswith("sklearn."):
        found = pkgutil.resolve_name(value)
        return _estimator(value) if inspect.isclass(found) else found
    if isinstance(value, dict) and len(value) == 1:
        ((path, parameters),) = value.items()
        if _IMPORT_PATH.fullmatch(str(path)) and isinstance(parameters, dict | None):
            return _estimator(value)
    return value


def reads_documents(estimator: Any) -> bool:
    """Whether the first step takes a list of texts and not a table."""
    if isinstance(estimator, Pipeline):
        return reads_documents(estimator.steps[0][1])
    if isinstance(estimator, FeatureUnion):
        return reads_documents(estimator.transformer_list[0][1])
    if not hasattr(estimator, "__sklearn_tags__"):
        return False
    takes = get_tags(estimator).input_tags
    return bool(takes.string and not takes.two_d_array)
