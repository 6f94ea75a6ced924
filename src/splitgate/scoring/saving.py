"""Save a fitted model with skops, and prove that the file predicts as the model did."""

from __future__ import annotations

import io
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np
import pyarrow as pa
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.pipeline import Pipeline

from splitgate.errors import SplitgateError, writing
from splitgate.scoring.features import as_read
from splitgate.scoring.fitting import as_matrix, redact
from splitgate.scoring.scores import MODEL
from splitgate.scoring.tfidf import QuickTfidf

_SCHEMA = "schema.json"
# Whoever trusts one of these lets the file choose what is called.
_CALLERS = re.compile(
    r"_?operator\.(methodcaller|attrgetter|call)|builtins\.(eval|exec|getattr|__import__)"
)


class UnsavedModelError(SplitgateError):
    """The release can go on without the file."""


@dataclass(frozen=True)
class SavedModel:
    path: str
    method: str  # the one that gave the submission
    features: tuple[str, ...]
    trusted: tuple[str, ...]  # the types in it that skops does not trust by itself


def save_model(model: Pipeline, method: str, folder: Path, tried_on: pa.Table) -> SavedModel:
    import skops.io  # it loads every estimator of scikit-learn

    try:
        with warnings.catch_warnings(action="ignore"):  # they can quote cells
            with _portable_vectorizers(model):
                data = _repeatable(skops.io.dumps(model))
            trusted = skops.io.get_untrusted_types(data=data)
            loaded = skops.io.loads(data, trusted=trusted)
            ours, theirs = (getattr(m, method)(as_read(tried_on)) for m in (model, loaded))
            same = _agree(as_matrix(ours), as_matrix(theirs))
    except Exception as error:
        raise UnsavedModelError(redact(error, tried_on.columns)) from None
    if caller := next(filter(_CALLERS.fullmatch, trusted), None):
        raise UnsavedModelError(f"it holds {caller}, through which a forged file could run code")
    if not same:
        raise UnsavedModelError("loaded again, it predicts something else")
    with writing(folder):
        (folder / MODEL).write_bytes(data)
    return SavedModel(MODEL, method, tuple(tried_on.column_names), tuple(trusted))


def _repeatable(data: bytes) -> bytes:
    """Compressed, and without the memory addresses and times that would change its hash."""
    ids: dict[int, int] = {}
    files: dict[str, str] = {}

    def renumbered(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(address := node.get("__id__"), int):
            node["__id__"] = ids.setdefault(address, len(ids) + 1)
        if isinstance(name := node.get("file"), str):
            node["file"] = files.setdefault(name, f"{len(files)}{Path(name).suffix}")
        return node

    with ZipFile(io.BytesIO(data)) as old, ZipFile(written := io.BytesIO(), "w") as new:
        schema = json.loads(old.read(_SCHEMA), object_hook=renumbered)
        new.writestr(ZipInfo(_SCHEMA), json.dumps(schema), ZIP_DEFLATED, 1)
        for name, number in files.items():
            new.writestr(ZipInfo(number), old.read(name), ZIP_DEFLATED, 1)
    return written.getvalue()


def _agree(ours: Any, theirs: Any) -> bool:
    if ours.dtype.kind == "f":  # threads may add in another order
        return bool(np.allclose(ours, theirs, rtol=1e-6, atol=1e-12))
    return np.array_equal(ours, theirs)


class _Packed(dict[str, int]):
    """skops writes a dict as a node for each entry, and what it does not know as one JSON text.

    That text loads as a plain dict, in a small part of the time and space.
    """

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return object


@contextmanager
def _portable_vectorizers(model: Pipeline) -> Iterator[None]:
    """As scikit-learn's own, with packed vocabularies and no address noted for stop words."""
    states = {found: (type(found), dict(vars(found))) for found in _vectorizers(model, set())}
    try:
        for found in states:
            if isinstance(found, QuickTfidf):
                plain = found.plain()
                found.__class__, found.__dict__ = type(plain), vars(plain)
            vars(found).pop("_stop_words_id", None)
            words = getattr(found, "vocabulary_", None)
            if words and all(type(word) is str for word in words):
                found.vocabulary_ = _Packed(zip(words, map(int, words.values()), strict=True))
        yield
    finally:
        for found, state in states.items():
            found.__class__, found.__dict__ = state


def _vectorizers(part: Any, seen: set[int]) -> Iterator[Any]:
    """Fitted copies are not among an estimator's parameters, so this walks its attributes."""
    if isinstance(part, CountVectorizer | HashingVectorizer):
        yield part
    elif id(part) not in seen and (isinstance(part, list | tuple) or hasattr(part, "fit")):
        seen.add(id(part))
        inner = part if isinstance(part, list | tuple) else getattr(part, "__dict__", {}).values()
        for child in inner:
            yield from _vectorizers(child, seen)
