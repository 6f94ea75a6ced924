"""The user's key function: load it, and derive each key column's canonical text with it.

It runs on the calling thread of this process only, so it need not be thread-safe, pickle, or be
installed on a Dask worker. Every check then reads the derived columns, and none calls it.
"""

from __future__ import annotations

import hashlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from splitgate.engine.arrays import one_array
from splitgate.engine.frame import Column, kept_column
from splitgate.engine.progress import tracked
from splitgate.errors import InputError
from splitgate.inputs.cells import plain
from splitgate.inputs.code import hash_modules, importing_from
from splitgate.inputs.derived import canonical_name, is_flat_list, with_derived
from splitgate.inputs.input import Input, InputFile

Function = Callable[[Any], str | None]

_NAME = re.compile(r"([^\W\d]\w*(?:\.\w+)*):\w+(\.\w+)*")
_REMEMBERED_BYTES, _ENTRY_BYTES = 64 * 2**20, 200


class KeyFunctionError(InputError):
    """The function failed on a cell."""


@dataclass(frozen=True)
class KeyFunction:
    """What a result and a manifest say of the function."""

    name: str
    sha256: str | None  # of its source; None for a callable that has none


@dataclass
class Canonicalizer:
    function: Function
    identity: KeyFunction
    folder: Path
    files: tuple[InputFile, ...] = ()  # its module, and those of the user's that it imports
    _known: dict[Any, str | None] = field(default_factory=dict, repr=False)
    _bytes: int = 0

    @classmethod
    def load(cls, given: str | Function, folder: Path) -> Canonicalizer:
        if callable(given):
            return cls(given, _identity_of(given), folder)
        if not isinstance(given, str) or not (named := _NAME.fullmatch(given)):
            raise InputError("key function: give MODULE:NAME, as chem:canonical is for chem.py")
        module = named[1]
        with importing_from(folder, module):
            files = hash_modules([given.replace(":", ".")])
            try:
                function = pkgutil.resolve_name(given)
            except (Exception, SystemExit) as error:  # it has seen no cell, so can quote none
                raise InputError(
                    f"key function: {given} cannot be imported ({type(error).__name__}: {error}); "
                    f"it is sought in {folder.resolve()}, and then among the installed packages"
                ) from None
        if not callable(function):
            raise InputError(f"key function: {given} is not a function")
        listed = "".join(f"{file.sha256}  {file.path}\n" for file in files)
        sha256 = files[0].sha256 if len(files) == 1 else _sha256(listed)
        return cls(function, KeyFunction(given, sha256), folder, files)

    def applied_to(self, inputs: Sequence[Input], key: Sequence[str]) -> list[Input]:
        """The inputs with the canonical text of each of these columns."""
        inputs = list(inputs)
        for name in key:
            is_path = any(name in found.derived for found in inputs)
            inputs = [
                with_derived(found, canonical_name(name), self.column(found, name, is_path=is_path))
                for found in inputs
            ]
        return inputs

    def column(self, found: Input, name: str, *, is_path: bool) -> Column:
        """A path through a list gives the function each value that it finds."""
        cells, pieces = found.table[name], []
        by_item = is_path and is_flat_list(cells.type)
        chunks = tracked(cells.chunks(), len(cells.pieces), f"key function on {found.name}")
        with importing_from(self.folder):
            for span, chunk in zip(cells.spans, chunks, strict=True):
                array = one_array(plain(chunk))
                texts: list[str | None] = []
                try:
                    for cell in (array.flatten() if by_item else array).to_pylist():
                        texts.append(self._of(cell))
                except (_FaultError, UnicodeError) as fault:
                    at = array.value_parent_indices()[len(texts)].as_py() if by_item else len(texts)
                    cause = fault if isinstance(fault, _FaultError) else "met invalid Unicode"
                    raise KeyFunctionError(
                        f"{_place(found, span.start + at)}, '{name}': the key function "
                        f"{self.identity.name} {cause}; it must return text, or None for a blank"
                    ) from None
                values = pa.array(texts, pa.large_string())
                pieces.append(kept_column(_regrouped(values, array) if by_item else values))
        return Column.joined(pieces)

    def _of(self, cell: Any) -> str | None:
        if cell is None or cell == "":
            return None
        is_plain = type(cell) in (str, bytes, int)
        if is_plain and cell in self._known:
            return self._known[cell]
        try:
            text = self.function(cell)
        except (Exception, SystemExit) as error:  # whose message may quote the cell
            raise _FaultError(f"raised {type(error).__name__}") from None
        if not isinstance(text, str | None):
            raise _FaultError(f"returned {type(text).__name__}")
        size = len((text or "").encode()) + (
            0 if isinstance(cell, int) or not is_plain else len(cell)
        )
        if is_plain and self._bytes < _REMEMBERED_BYTES:
            self._known[cell], self._bytes = text or None, self._bytes + size + _ENTRY_BYTES
        return text or None


class _FaultError(Exception):
    pass


def _regrouped(items: pa.Array, lists: pa.Array) -> pa.Array:
    """The items in lists like these, without the blank ones."""
    owners = lists.value_parent_indices().filter(items.is_valid())
    counts = np.bincount(np.asarray(owners, np.int64), minlength=len(lists))
    offsets = np.append(0, np.cumsum(counts))
    return pa.LargeListArray.from_arrays(offsets, items.drop_null(), mask=pa.array(counts == 0))


def _place(found: Input, row: int) -> str:
    for number, end in enumerate(accumulate(found.file_rows) if len(found.file_rows) > 1 else ()):
        if row < end:
            return f"{found.files[number].path}: row {row - end + found.file_rows[number]}"
    return f"{found.origin}: row {row}"


def _identity_of(function: Function) -> KeyFunction:
    named = function if hasattr(function, "__qualname__") else type(function)
    module, sha256 = getattr(named, "__module__", None) or "builtins", None
    with suppress(OSError, TypeError):
        sha256 = _sha256(inspect.getsource(function))
    return KeyFunction(f"{module}:{named.__qualname__}", sha256)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
