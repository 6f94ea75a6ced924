"""A spec's own candidates: the pipelines that their import paths name, and their code's hashes.

With the hashes among a release's inputs, a run after an edit is not `unchanged`.
"""

from __future__ import annotations

import inspect
import pkgutil
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from splitgate.errors import InputError
from splitgate.inputs.code import failing_line, hash_modules, importing_beside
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
    return _estimator(value) if _is_estimator(value) else value


def _is_estimator(value: Any) -> bool:
    if not isinstance(value, dict) or len(value) != 1:
        return False
    ((path, parameters),) = value.items()
    return bool(_IMPORT_PATH.fullmatch(str(path))) and isinstance(parameters, dict | None)


def source_files(candidates: Mapping[str, Sequence[Any]], base: Path) -> tuple[InputFile, ...]:
    """The files that the candidates' code is in, with their hashes."""
    with code_beside(base, candidates):
        return hash_modules(_all_paths(candidates))


def code_beside(
    base: Path, candidates: Mapping[str, Sequence[Any]]
) -> AbstractContextManager[None]:
    """Inside, the candidates' modules are looked for in the spec's folder first."""
    return importing_beside(base, _all_paths(candidates))


def require_importable(candidates: Mapping[str, Sequence[Any]], base: Path) -> None:
    with code_beside(base, candidates):
        for name, steps in candidates.items():
            for path in (path for step in steps for path in _classes(step)):
                try:
                    pkgutil.resolve_name(path)
                except (Exception, SystemExit) as error:
                    cause = f"{type(error).__name__}: {error}"
                    if not isinstance(error, ImportError | SyntaxError | AttributeError):
                        cause += f" ({failing_line(error)})"
                    raise InputError(
                        f"candidates.{name}: cannot import {path}: {cause}; check the name, and "
                        "that its module is installed or beside the spec"
                    ) from None


def _classes(step: str | dict[str, Any]) -> Iterator[str]:
    """The import paths that building this step resolves."""
    ((path, parameters),) = ({step: None} if isinstance(step, str) else step).items()
    yield path
    waiting = list((parameters or {}).values())
    for value in waiting:
        if isinstance(value, list):
            waiting += value
        elif isinstance(value, str) and value.startswith("sklearn."):
            yield value
        elif _is_estimator(value):
            yield from _classes(value)


def _all_paths(candidates: Mapping[str, Sequence[Any]]) -> list[str]:
    return [path for steps in candidates.values() for step in steps for path in _paths(step)]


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
