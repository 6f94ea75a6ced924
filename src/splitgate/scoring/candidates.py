"""A spec's own candidates: the pipelines that their import paths name, and their code's hashes.

With the hashes among a release's inputs, a run after an edit is not `unchanged`.
"""

from __future__ import annotations

import inspect
import pkgutil
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from splitgate.inputs.code import hash_modules
from splitgate.inputs.input import InputFile

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

_IMPORT_PATH = re.compile(r"([A-Za-z_]\w*\.)+[A-Z]\w*")


def build_pipeline(steps: Sequence[Any]) -> Pipeline:
    from sklearn.pipeline import make_pipeline  # late, since an unchanged run only hashes

    pipeline = make_pipeline(*map(_estimator, steps))
    if not hasattr(pipeline, "predict"):
        raise TypeError("the last step must be a model that can predict")
    return pipeline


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


def source_files(candidates: Mapping[str, Sequence[Any]]) -> tuple[InputFile, ...]:
    """The files that the candidates' code is in, with their hashes."""
    return hash_modules(path for steps in candidates.values() for s in steps for path in _paths(s))


def _paths(written: Any, *, is_step: bool = True) -> Iterator[str]:
    """The import paths in a step, and in the estimators among its parameters."""
    if isinstance(written, str) and is_step:
        yield written.replace(":", ".")
    elif isinstance(written, dict):
        for key, value in written.items():
            yield from _paths(key, is_step=is_step or "." in str(key))
            yield from _paths(value, is_step=False)
    elif isinstance(written, list):
        for item in written:
            yield from _paths(item, is_step=False)
