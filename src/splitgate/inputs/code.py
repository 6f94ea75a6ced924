"""The user's own code as an input: find its modules, import them afresh, and hash them."""

from __future__ import annotations

import ast
import hashlib
import importlib.util
import logging
import os
import site
import sys
import threading
import traceback
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from splitgate.inputs.input import InputFile

_LIBRARIES = {"sklearn", "splitgate", *sys.stdlib_module_names}
_hashed: dict[Path, str] = {}  # as this process last saw each file
_importing = threading.RLock()


@contextmanager
def importing_from(folder: Path, module: str = "") -> Iterator[None]:
    """Import from this folder first, and then forget what came from it.

    So two folders may each have a `module` of one name, and an edit is seen by the next run.
    """
    folder, top = folder.resolve(), module.partition(".")[0]
    with _importing:
        replaced = _holds(folder, top) and top != "__main__" and top not in _LIBRARIES
        names = [name for name in list(sys.modules) if replaced and name.partition(".")[0] == top]
        hidden = {name: sys.modules.pop(name) for name in names}
        before, wrote_none = set(sys.modules), sys.dont_write_bytecode
        sys.path.insert(0, str(folder))
        sys.dont_write_bytecode = True
        try:
            yield
        finally:
            sys.path.remove(str(folder))
            sys.dont_write_bytecode = wrote_none
            for name in set(sys.modules) - before:
                if _comes_from(folder, name) or (replaced and name == top):
                    del sys.modules[name]
            sys.modules.update(hidden)


@contextmanager
def importing_beside(folder: Path, paths: Iterable[str]) -> Iterator[None]:
    """Let import paths name this folder's modules. One that Python finds there anyway is kept."""
    folder = folder.resolve()
    with ExitStack() as stack:
        for top in sorted({path.partition(".")[0] for path in paths} - _LIBRARIES):
            if _holds(folder, top):
                found = _file_of(top)
                if not found or found.resolve().parent not in (folder, folder / top):
                    stack.enter_context(importing_from(folder, top))
        yield


def _holds(folder: Path, top: str) -> bool:
    return bool(top) and ((folder / f"{top}.py").is_file() or any((folder / top).glob("*.py")))


def failing_line(error: BaseException) -> str:
    """The last line of the user's own code that an error passed through, or else of any code."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame
        for frame, (running, _) in zip(frames, traceback.walk_tb(error.__traceback__), strict=False)
        if running.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
        and not _is_installed(Path(frame.filename))
    ]
    last = (own or frames)[-1]
    return f"{Path(last.filename).name}, line {last.lineno}"


def _comes_from(folder: Path, name: str) -> bool:
    path, own = Path(getattr(sys.modules[name], "__file__", None) or ""), name.partition(".")[0]
    is_own = path == folder / f"{own}.py" or path.is_relative_to(folder / own)
    return is_own and path.suffix == ".py" and own not in _LIBRARIES


def hash_modules(paths: Iterable[str]) -> tuple[InputFile, ...]:
    """The modules that import paths name, those that they import, and files named beside them.

    Other installed packages are not followed. If any file has been edited, the modules are
    forgotten, or a long-lived process would run old code under the new hash.
    """
    importlib.invalidate_caches()
    waiting = list(paths)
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
        with suppress(SyntaxError, ValueError):  # compiled, or importing it will fail and say why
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


def is_library(module: str) -> bool:
    """Whether this module is installed, and not the user's own."""
    top = module.partition(".")[0]
    if top in _LIBRARIES or top == "__main__":
        return top != "__main__"
    return bool((file := _file_of(module) or _file_of(top)) and _is_installed(file))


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
