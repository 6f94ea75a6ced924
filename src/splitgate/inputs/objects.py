"""Python objects in a spec, such as a pipeline or a function that a notebook defines.

A spec is plain data, so it holds a reference: the object's name and a digest of all that it could
depend on. The object stays in this process, and is never pickled, stored or sent to Prefect.
"""

from __future__ import annotations

import copyreg
import dis
import hashlib
import os
import pkgutil
import re
import sys
import types
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, reduce
from itertools import filterfalse
from pathlib import Path
from typing import Any

from splitgate.inputs.code import hash_modules, is_library
from splitgate.inputs.input import InputFile

_REFERENCE = re.compile(r"<(?P<name>.+) (?P<kind>sha256|unique):[0-9a-f]{64}>")
_PATH = re.compile(r"[^\0\n]{1,255}")
# What Python adds to a class or a module, some of it only on first use.
_BOOKKEEPING = re.compile(
    r"_abc_impl|__(annot\w+|builtins|cached|dict|file|firstlineno|loader|path|slotnames|spec"
    r"|warningregistry|weakref)__"
)
_MOST_FILES = 100_000  # that are listed in a folder
_HEAP_TYPE = 1 << 9  # among the flags of a class
_in_use: dict[object, dict[str, Any]] = {}  # for each run, its objects by reference


@contextmanager
def holding_objects() -> Iterator[dict[str, Any]]:
    """Until the block ends, `resolve` finds what is put in the dict under its `reference`."""
    run = object()
    try:
        yield _in_use.setdefault(run, {})
    finally:
        del _in_use[run]


def reference(value: Any, name: str) -> str:
    try:
        return f"<{name} sha256:{_Digests().of(value).hex()}>"
    except Exception:  # it holds something like a connection, so nothing shows that it is the same
        return f"<{name} unique:{uuid.uuid4().hex}{uuid.uuid4().hex}>"


def hash_named(texts: Iterable[str], base: Path) -> tuple[InputFile, ...]:
    """Those of the texts that name a file or a folder, from here or from `base`."""
    digests = _Digests(base.resolve())
    found = {text: sorted({*digests.named_files(text)}) for text in sorted(texts)}
    return tuple(InputFile(text, own.hex()) for text, each in found.items() for own in each)


def is_reference(text: object) -> bool:
    return isinstance(text, str) and bool(_REFERENCE.fullmatch(text))


def is_unique(text: str) -> bool:
    """Whether this refers to an object that has no digest, and so differs in every run."""
    return bool((found := _REFERENCE.fullmatch(text)) and found["kind"] == "unique")


def name_in(text: str) -> str:
    """What a reference or an import path calls its object."""
    found = _REFERENCE.fullmatch(text)
    return found["name"] if found else re.split("[.:]", text)[-1]


def resolve(text: str) -> Any:
    """The object of a reference or an import path."""
    if not is_reference(text):
        return pkgutil.resolve_name(text)
    for held in list(_in_use.values()):
        if text in held:
            return held[text]
    raise ImportError("it stands for an object that an earlier run was given in Python")


class _Digests:
    """Digests that are equal in every process. A pickle's are not, and it leaves out code.

    The user's code is taken as it is in memory, since its file may be newer, or may not exist.
    """

    def __init__(self, *folders: Path) -> None:
        self._seen: dict[int, tuple[Any, bytes]] = {}  # with the value, which keeps its id its own
        self._depth = 0
        self._folders: dict[Path, set[str]] = {}  # where a text may name a file, and their entries
        for folder in (Path.cwd(), *folders):
            self._look_in(folder)

    def _look_in(self, folder: Path) -> None:
        if folder not in self._folders:
            self._folders[folder] = {"", ".", "..", *(own.name for own in folder.glob("*"))}

    def of(self, value: Any) -> bytes:
        kind = type(value)
        if value is None or value is ... or kind in (bool, int, float, complex):
            return _hash(repr(value).encode())
        if kind in (bytes, bytearray):
            return _hash(b"bytes", value)
        if kind is str or isinstance(value, Path):
            return _hash(ascii(value).encode(), *self.named_files(str(value)))
        if id(value) not in self._seen:
            self._seen[id(value)] = value, _hash(b"cycle %d" % self._depth)
            self._depth += 1
            parts = [self.of(part) for part in self._parts(value)]
            self._depth -= 1
            order = sorted if isinstance(value, set | frozenset) else list
            self._seen[id(value)] = value, _hash(kind.__name__.encode(), *order(parts))
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        kind = type(value)
        if kind in (list, tuple, set, frozenset):
            return value
        if kind in (dict, types.MappingProxyType):
            return [part for item in value.items() for part in item]
        if library := _library_name(value):
            return library
        match value:
            case types.ModuleType():
                return _members(value)
            case type():
                return kind, value.__qualname__, value.__bases__, _members(value)
            case types.FunctionType():
                return self._function(value)
            case types.CodeType():  # without its place, which a new cell or a comment changes
                arguments = value.co_argcount, value.co_kwonlyargcount, value.co_flags
                names = value.co_names, value.co_varnames, value.co_freevars
                spelled = ascii((arguments, names)).encode()
                return value.co_code, value.co_exceptiontable, value.co_consts, spelled
            case types.MethodType():
                return value.__func__, value.__self__
            case property():
                return value.fget, value.fset
            case cached_property():
                return [value.func]
            case staticmethod() | classmethod():
                return [value.__func__]
        reduced = copyreg.dispatch_table.get(kind, lambda own: own.__reduce_ex__(4))(value)
        if isinstance(reduced, str):  # a global, such as a ufunc or a cached function
            return kind, reduced, getattr(value, "__wrapped__", None)
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _function(self, function: types.FunctionType) -> Iterator[Any]:
        scope = function.__globals__
        is_own = not is_library(scope.get("__name__", ""))
        if is_own and scope.get("__file__"):
            self._look_in(Path(scope["__file__"]).absolute().parent)
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        yield vars(function)
        yield [cell.cell_contents for cell in function.__closure__ or ()]
        if is_own:
            steps = list(_instructions(function.__code__))
            used = (s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
            yield {name: scope[name] for name in used if name in scope}
            imported = _imports(steps, scope.get("__package__") or "")
            yield [file.sha256 for file in hash_modules(filterfalse(is_library, imported))]

    def named_files(self, text: str) -> Iterator[bytes]:
        """A text may name weights or a list of words. Of a folder, the listing stands for it."""
        if not (_PATH.fullmatch(text) and re.search(r"\w", text)):
            return
        start = text.partition("/")[0]  # a vocabulary has too many words to ask the disk of each
        for path in (folder / text for folder, names in self._folders.items() if start in names):
            # Path's own methods raise on a text that cannot be a name.
            if os.path.isfile(path):  # noqa: PTH113
                with path.open("rb") as file:
                    yield hashlib.file_digest(file, "sha256").digest()
            elif os.path.isdir(path):  # noqa: PTH112
                yield _listing(path)


def _listing(folder: Path) -> bytes:
    """Of its files at any depth. Below the current folder, a text names each file that counts."""
    files, is_above = [], Path.cwd().is_relative_to(folder.resolve())
    for parent, inner, names in os.walk(folder):
        inner[:] = [] if is_above else [n for n in inner if not _is_by_product(Path(parent, n))]
        for path in filter(os.path.isfile, (Path(parent, name) for name in names)):
            found = path.stat()
            files.append((path.relative_to(folder).as_posix(), found.st_size, found.st_mtime_ns))
        if len(files) > _MOST_FILES:
            return _hash(uuid.uuid4().bytes)  # so it counts as changed
    return _hash(ascii(sorted(files)).encode())


def _is_by_product(folder: Path) -> bool:
    """Caches and a dataset's releases, which a run itself changes."""
    return folder.name.startswith((".", "__pycache__")) or any(folder.glob("v*/manifest.json"))


def _hash(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


def _library_name(value: Any) -> list[bytes] | None:
    """An installed module, class or function is known by its name, its version and its file."""
    if isinstance(value, types.ModuleType):
        module, name = value.__name__, ""
    elif isinstance(value, type | types.FunctionType):
        module, name = value.__module__ or "", value.__qualname__
    else:
        return None
    loaded = sys.modules.get(module)
    found = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), loaded)
    is_compiled = isinstance(value, type) and not value.__flags__ & _HEAP_TYPE
    # One that was made while the program ran may hold anything, whatever module it claims.
    if not is_library(module) or (name and found is not value and not is_compiled):
        return None
    version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", "")
    file = Path(getattr(loaded, "__file__", None) or "")
    source = file.read_bytes() if file.suffix == ".py" and file.is_file() else b""
    return [f"{module}:{name} {version}".encode(), source]


def _members(owner: Any) -> dict[str, Any]:
    return {name: own for name, own in vars(owner).items() if not _BOOKKEEPING.fullmatch(name)}


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _instructions(inner)


def _imports(steps: list[dis.Instruction], package: str) -> Iterator[str]:
    """What a function may import when it is called. A name that is no module's does no harm."""
    parents = [package.rsplit(".", up)[0] for up in range(package.count(".") + 1) if package]
    modules: list[str] = []
    for step in steps:
        if step.opname == "IMPORT_NAME":
            modules = [f"{parent}.{step.argval}".strip(".") for parent in ("", *parents)]
            yield from filter(None, modules)
        elif step.opname == "IMPORT_FROM":
            yield from (f"{module}.{step.argval}" for module in modules if module)
