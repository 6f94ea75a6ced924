"""A spec's own candidates: the pipelines that their import paths name, and their code's hashes.

With the hashes among a release's inputs, a run after an edit is not `unchanged`.
"""

from __future__ import annotations

import ast
import hashlib
import importlib.util
import inspect
import logging
import os
import pkgutil
import re
import site
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline, make_pipeline

from splitgate.inputs.input import InputFile

_IMPORT_PATH = re.compile(r"([A-Za-z_]\w*\.)+[A-Z]\w*")
_LIBRARIES = {"sklearn", "splitgate", *sys.stdlib_module_names}
_hashed: dict[Path, str] = {}  # as this process last saw each file


def build_pipeline(steps: Sequence[Any]) -> Pipeline:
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
    """The modules that candidates name, those that they import, and files named beside them.

    Other installed packages are not followed. If any file has been edited, the modules are
    forgotten, or a long-lived process would score old code under the new hash.
    """
    importlib.invalidate_caches()
    waiting = [path for steps in candidates.values() for step in steps for path in _paths(step)]
    named = {path.partition(".")[0] for path in waiting}
    seen, modules, files = set(), dict[str, Path](), dict[str, Path]()
    while waiting:
        if (name := waiting.pop()) in seen or name.partition(".")[0] in _LIBRARIES:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0] or name)
        if not (path := _file_of(name)) or (
            _is_installed(path) and name.split(".")[0] not in named
        ):
            continue
        modules[name] = files[name] = path
        with suppress(SyntaxError, ValueError):  # compiled, or the candidate will fail and say why
            tree = ast.parse(path.read_bytes())
            waiting += _imports(tree, name if path.stem == "__init__" else name.rpartition(".")[0])
            if name != "__main__":  # a script names its outputs too
                files |= {f"{name}: {text}": path.parent / text for text in _beside(tree, path)}
    hashes = {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files.values()}
    if any(_was_edited(path, sha256) for path, sha256 in hashes.items()):
        _forget(modules)
    _hashed.update(hashes)
    found = [InputFile(name, hashes[path]) for name, path in sorted(files.items())]
    if "__main__" in named and "__main__" not in modules:
        # A notebook's classes have no file, so nothing shows that they are the same.
        found.append(InputFile("__main__", hashlib.sha256(uuid.uuid4().bytes).hexdigest()))
    return tuple(found)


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


def _file_of(name: str) -> Path | None:
    """Found without importing anything. None for a name that is no module's."""
    top, *parts = name.split(".")
    origin: str | None = getattr(sys.modules.get(name), "__file__", None)
    if not origin and top.isidentifier():
        spec: ModuleSpec | None = None
        with suppress(ValueError):  # a module made in memory
            spec = importlib.util.find_spec(top)
        for part in parts:
            spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
        origin = spec.origin if spec else None
    return Path(origin) if origin and Path(origin).is_file() else None


def _is_installed(path: Path) -> bool:
    folders = (*site.getsitepackages(), site.getusersitepackages())
    return "site-packages" in path.parts or any(map(path.is_relative_to, folders))


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                with suppress(ImportError):
                    relative = "." * node.level + (node.module or "")
                    module = importlib.util.resolve_name(relative, package)
                    yield from (f"{module}.{alias.name}" for alias in node.names)
            case ast.Call(args=[ast.Constant(value=str(module)), *_]):
                if ast.unparse(node.func).endswith(("import_module", "__import__")):
                    yield package + module if module.startswith(".") else module


def _beside(tree: ast.AST, module: Path) -> set[str]:
    """Files in its folder that a module names, such as a list of stop words."""
    texts = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    names = {text for text in texts if isinstance(text, str) and not Path(text).anchor}
    # Path.is_file raises on a text that is too long for a name.
    return {n for n in names if ".." not in n and os.path.isfile(module.parent / n)}  # noqa: PTH113


def _was_edited(path: Path, sha256: str) -> bool:
    if path in _hashed:
        return _hashed[path] != sha256
    now = logging.makeLogRecord({})  # which knows how long the program has run
    return path.stat().st_mtime > now.created - now.relativeCreated / 1000


def _forget(modules: Mapping[str, Path]) -> None:
    for name, path in modules.items():
        if name != "__main__" and path.suffix == ".py" and not _is_installed(path):
            sys.modules.pop(name, None)
            package, _, own = name.rpartition(".")
            getattr(sys.modules.get(package), "__dict__", {}).pop(own, None)
            # Python would reuse the bytecode of an edit that kept the size and the second.
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(path))).unlink()
