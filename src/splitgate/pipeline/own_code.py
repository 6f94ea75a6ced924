"""The user's code that a spec names: candidates, metrics, and steps that set rows aside.

With its hashes among a release's inputs, a run after an edit is not `unchanged`.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from splitgate.errors import InputError, reading
from splitgate.inputs.code import failing_line, hash_modules, importing_beside
from splitgate.inputs.input import InputFile
from splitgate.inputs.objects import hash_named, is_reference, is_unique, name_in, resolve
from splitgate.scoring.candidates import paths_in, resolved_in, texts_in
from splitgate.spec import Spec

_SCORED = "y_true", "y_pred"
_ARGUMENTS = {"metric": _SCORED, "metric.also": _SCORED, "set_aside": ("rows",)}


def _functions(spec: Spec) -> dict[str, list[str]]:
    """By the key that names them."""
    return {
        "metric": [spec.metric.function] if spec.metric.function else [],
        "metric.also": [other.function for other in spec.metric.also if other.function],
        "set_aside": [step.function for step in spec.set_aside.values()],
    }


def _paths(spec: Spec) -> dict[str, list[str]]:
    steps = (step for own in spec.own_candidates.values() for step in own.steps)
    named = {"candidates": [path for step in steps for path in paths_in(step)], **_functions(spec)}
    return {
        key: [path.replace(":", ".") for path in paths if not is_reference(path)]
        for key, paths in named.items()
    }


def code_beside(spec: Spec, base: Path) -> AbstractContextManager[None]:
    """Inside, the spec's modules are looked for in its folder first."""
    return importing_beside(base, (path for paths in _paths(spec).values() for path in paths))


def code_inputs(spec: Spec, base: Path) -> dict[str, tuple[InputFile, ...]]:
    """The files that each kind of code is in, and those that a parameter names, with hashes."""
    with code_beside(spec, base):
        files = {key: hash_modules(paths) for key, paths in _paths(spec).items()}
    texts = {text for own in spec.own_candidates.values() for text in texts_in(list(own.steps))}
    with reading(base):
        files["candidates"] += hash_named(texts, base)
    return files


def _resolved(spec: Spec) -> Iterator[tuple[str, str]]:
    for name, candidate in spec.own_candidates.items():
        yield from ((f"candidates.{name}", p) for s in candidate.steps for p in resolved_in(s))
    yield from ((key, path) for key, paths in _functions(spec).items() for path in paths)


def require_importable(spec: Spec, base: Path) -> None:
    with code_beside(spec, base):
        for key, path in _resolved(spec):
            found = _imported(key, path)
            if not key.startswith("candidates") and not callable(found):
                raise InputError(f"{key}: {path} is not a function; write it as MODULE:NAME")
            if arguments := _ARGUMENTS.get(key):
                _require_call(key, path, found, arguments)


def _require_call(key: str, path: str, function: Any, arguments: tuple[str, ...]) -> None:
    """A scorer of scikit-learn's, which wants an estimator too, would fail after every fit."""
    try:
        with suppress(ValueError):  # a compiled function may not tell
            inspect.signature(function).bind(*arguments)
    except TypeError as error:
        name = name_in(path) if is_reference(path) else path
        raise InputError(
            f"{key}: {name} is called with ({', '.join(arguments)}), and cannot be: {error}"
        ) from None


def _imported(key: str, path: str) -> Any:
    try:
        return resolve(path)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        if not isinstance(error, ImportError | SyntaxError | AttributeError):
            cause += f" ({failing_line(error)})"
        raise InputError(
            f"{key}: cannot import {path}: {cause}; check the name, and that its module is "
            "installed or beside the spec"
        ) from None


def object_notes(spec: Spec) -> list[str]:
    return [
        f"{key}: {name_in(path)} uses something that cannot be hashed, such as a lock or a "
        "connection, so each run with it publishes a new version"
        for key, path in _resolved(spec)
        if is_unique(path)
    ]
