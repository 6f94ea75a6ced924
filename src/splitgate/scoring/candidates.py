"""A spec's own candidates: how they are written, and the pipelines that their steps make."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from splitgate.errors import InputError
from splitgate.inputs.objects import is_reference, resolve

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

_IMPORT_PATH = re.compile(r"([A-Za-z_]\w*\.)+[A-Z]\w*")


@dataclass(frozen=True)
class Candidate:
    steps: tuple[Any, ...] = ()
    features: tuple[str, ...] = ()  # none: those under `columns`
    predictions: str | None = None  # a file of them, in place of a model

    @classmethod
    def of(cls, written: Any) -> Candidate:
        """Most are written as their steps alone."""
        if isinstance(written, cls):
            return written
        return cls(tuple(written) if type(written) in (list, tuple) else (written,))

    def require_sound(self) -> None:
        if self.predictions is not None:
            if self.steps or self.features:
                raise InputError("with `predictions` nothing is fitted; give no steps or features")
        elif not self.steps or not all(map(_is_step, self.steps)):
            raise InputError(
                "list its steps, each an import path or `import.path: {parameter: value}`, "
                "or give its `predictions`"
            )


def has_candidate_keys(written: Any) -> bool:
    """As against one step with its parameters, whose key is an import path."""
    if isinstance(written, dict):
        return bool(written) and not any(re.search("[.:]", str(key)) for key in written)
    return isinstance(written, Candidate)


def _is_step(step: Any) -> bool:
    if isinstance(step, dict) and len(step) == 1:
        ((path, parameters),) = step.items()
        return isinstance(path, str) and isinstance(parameters, dict | None)
    return isinstance(step, str) or callable(step) or hasattr(step, "fit")


def build_pipeline(steps: Sequence[Any]) -> Pipeline:
    """A new one, which shares no state with any object that it was made from."""
    from sklearn.pipeline import Pipeline, make_pipeline  # an unchanged run only hashes

    made = list(map(_estimator, steps))
    pipeline = made[0] if len(made) == 1 and type(made[0]) is Pipeline else make_pipeline(*made)
    if not hasattr(pipeline, "predict"):
        raise TypeError("the last step must be a model that can predict")
    return pipeline


def unfitted(value: Any) -> Any:
    """A copy. One of scikit-learn's kind also forgets what it was fitted on."""
    from sklearn.base import clone

    return value if inspect.isclass(value) else clone(value, safe=False)


def _estimator(step: str | dict[str, Any]) -> Any:
    ((path, parameters),) = ({step: None} if isinstance(step, str) else step).items()
    found = resolve(path)
    if hasattr(found, "fit") and not inspect.isclass(found):
        return unfitted(found).set_params(**parameters) if parameters else unfitted(found)
    if not (hasattr(found, "fit") or _is_factory(found, path)):
        raise TypeError(f"{path} is not an estimator class, or a function that makes an estimator")
    declared = inspect.signature(found).parameters
    arguments = {}
    for name, written in (parameters or {}).items():
        value = _parameter(written)
        # YAML has no tuples, and scikit-learn refuses a list for one such as ngram_range.
        wants_tuple = name in declared and isinstance(declared[name].default, tuple)
        arguments[name] = tuple(value) if wants_tuple and isinstance(value, list) else value
    made = found(**arguments)
    if not hasattr(made, "fit"):
        raise TypeError(f"{path} returned {type(made).__name__}, which has no `fit`")
    return made


def _is_factory(found: Any, path: str) -> bool:
    """A spec cannot call the standard library, or have a class without `fit` made."""
    if is_reference(path):
        return callable(found)
    package = str(getattr(found, "__module__", "")).partition(".")[0]
    is_function = callable(found) and not inspect.isclass(found) and not inspect.isbuiltin(found)
    return is_function and (package == "__main__" or package not in sys.stdlib_module_names)


def _parameter(value: Any) -> Any:
    """Parameters may hold estimators, written like steps, and scikit-learn's functions."""
    if isinstance(value, list):
        return [_parameter(item) for item in value]
    if is_reference(value):
        return unfitted(resolve(value))
    if isinstance(value, str) and value.startswith("sklearn."):
        found = resolve(value)
        return _estimator(value) if inspect.isclass(found) else found
    return _estimator(value) if _is_estimator(value) else value


def _is_estimator(value: Any) -> bool:
    if not isinstance(value, dict) or len(value) != 1:
        return False
    ((path, parameters),) = value.items()
    return bool(_IMPORT_PATH.fullmatch(str(path))) and isinstance(parameters, dict | None)


def resolved_in(step: str | dict[str, Any]) -> Iterator[str]:
    """The import paths that building this step resolves."""
    ((path, parameters),) = ({step: None} if isinstance(step, str) else step).items()
    yield path
    waiting = list((parameters or {}).values())
    for value in waiting:
        if isinstance(value, list):
            waiting += value
        elif is_reference(value) or (isinstance(value, str) and value.startswith("sklearn.")):
            yield value
        elif _is_estimator(value):
            yield from resolved_in(value)


def paths_in(written: Any, *, is_step: bool = True) -> Iterator[str]:
    """The import paths in a step, and in the estimators among its parameters."""
    if isinstance(written, str) and is_step:
        yield written
    elif isinstance(written, dict):
        for key, value in written.items():
            yield from paths_in(key, is_step=is_step or bool(re.search("[.:]", str(key))))
            yield from paths_in(value, is_step=False)
    elif isinstance(written, list):
        for item in written:
            yield from paths_in(item, is_step=False)


def texts_in(written: Any, *, is_given: bool = False) -> Iterator[str]:
    """The texts among the parameters of a step. Those of scikit-learn's own name no file."""
    if isinstance(written, str) and is_given:
        yield written
    elif isinstance(written, dict):
        for key, value in written.items():
            is_path = bool(re.search("[.:]", str(key)))
            is_own = not str(key).startswith("sklearn.") if is_path else is_given
            yield from texts_in(value, is_given=is_own)
    elif isinstance(written, list):
        for item in written:
            yield from texts_in(item, is_given=is_given)
