"""Keep the machine code that numba makes, and call it without numba.

Importing numba and readying it to read its own cache takes over a second, where loading an
object file through llvmlite takes a tenth of that.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding as llvm

_SUCCESS = (0, -2)  # numba's statuses for a value and for None
_SYMBOL = "splitgate_kernel"
_C_TYPES = {"ptr": ctypes.c_void_p, "i64": ctypes.c_int64, "i8": ctypes.c_int8}

_engines: list[Any] = []  # each owns the memory that its code runs from


def flatten(value: Any) -> Iterator[tuple[str, int | None]]:
    """An argument as numba's calling convention spells it: LLVM types with their values."""
    if isinstance(value, np.ndarray):
        yield from (("ptr", None), ("ptr", None), ("i64", value.size), ("i64", value.itemsize))
        yield "ptr", value.ctypes.data
        yield from (("i64", number) for number in (*value.shape, *value.strides))
    elif isinstance(value, tuple):
        for item in value:
            yield from flatten(item)
    else:
        yield "i8" if isinstance(value, bool | np.bool_) else "i64", int(value)


@cache
def _target() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _machine() -> Any:
    cpu, features = _target()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu, features, opt=3, codemodel="jitdefault", jit=True)


def object_code(jitted: Any, arguments: tuple[Any, ...]) -> bytes | None:
    """How many integers it returns, in a byte, and then its code.

    None unless it stands alone, takes just what `flatten` gives, and returns only integers.
    """
    signature = tuple(map(jitted.typeof_pyval, arguments))
    jitted.compile(signature)
    description = jitted.overloads[signature].fndesc
    returned = re.fullmatch(r"none|int64|UniTuple\(int64 x (\d)\)", str(description.restype))
    if not returned:
        return None
    module = llvm.parse_assembly(jitted.inspect_llvm(signature))
    function = module.get_function(description.mangled_name)
    expected = ["ptr", "ptr", *(kind for kind, _ in flatten(arguments))]
    outside = (f.name for f in module.functions if f.is_declaration)
    if [str(argument.type) for argument in function.arguments] != expected or any(
        not other.startswith("llvm.") for other in outside
    ):
        return None
    function.name, function.linkage = _SYMBOL, "external"
    return bytes([int(returned[1] or 1), *_machine().emit_object(module)])


def load(code: bytes, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """For arguments of the same types. A call releases the GIL."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code[1:]))
    engine.finalize_object()
    _engines.append(engine)
    kinds = [_C_TYPES[kind] for kind, _ in flatten(arguments)]
    prototype = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, *kinds)
    function = prototype(engine.get_function_address(_SYMBOL))

    def call(*given: Any) -> Any:
        result, error = (ctypes.c_int64 * code[0])(), ctypes.c_void_p()
        values = (value for _, value in flatten(given))
        if function(ctypes.byref(result), ctypes.byref(error), *values) not in _SUCCESS:
            raise ArithmeticError("a compiled loop raised an exception")
        return tuple(result) if len(result) > 1 else result[0]

    return call


def cache_file(identity: str) -> Path:
    """Code is reused only for the same source, argument types, LLVM and processor."""
    name = hashlib.sha256(repr((identity, llvmlite.__version__, _target())).encode()).hexdigest()
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(home, "splitgate", f"{name[:40]}.o")


def read_cached(path: Path) -> bytes | None:
    """A damaged file counts as absent, since running it could give any answer."""
    with suppress(OSError):
        stored = path.read_bytes()
        if path.is_absolute() and hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    return None


def write_cached(path: Path, code: bytes) -> None:
    """Where nothing can be written, each process compiles for itself."""
    with suppress(OSError):
        if path.is_absolute():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.urandom(8).hex()}")
            partial.write_bytes(hashlib.sha256(code).digest() + code)
            partial.replace(path)
