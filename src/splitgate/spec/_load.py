"""Load a spec, listing everything that is wrong with it at once."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import ValidationError

from splitgate._adapters import adapter
from splitgate._errors import InputError, suggest
from splitgate._policy import ContainedCheck, NearCheck, SemanticCheck
from splitgate.engine._engine import start_engine
from splitgate.spec._model import Spec, SuiteFile
from splitgate.spec._scoring import Metric
from splitgate.spec._yaml import load_document as load_document
from splitgate.tables._columns import require_names
from splitgate.tables._files import FoundFile, find_files
from splitgate.tables._read import read_files
from splitgate.tables._ready_made import require_splits
from splitgate.tables._strays import require_no_rows

R = TypeVar("R")

_NAME_THE_SPLITS = "give `data` the keys `train`, `test` and any `holdout`, or else `pool`"

# Records that may be written as their first key's value alone, as in `near: 0.75`.
SHORT_FORMS = (Metric, SuiteFile, NearCheck, ContainedCheck, SemanticCheck)


def load_spec(path: Path) -> Spec:
    document = load_document(path, str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected the keys `name`, `data` and `columns`")
    if not isinstance(document.get("data"), str):
        return validated(document, Spec, path)
    # `data: FOLDER` is short for the ready-made splits there.
    with _about_data(path):
        folder = require_splits(document["data"], path.parent, _NAME_THE_SPLITS)
    spec = validated(document | {"data": folder.splits}, Spec, path)
    if folder.doubtful:
        with _about_data(path):
            _require_no_rows(folder.doubtful, spec, path.parent)
    return spec


def validated(document: dict[str, Any], kind: type[R], path: Path) -> R:
    problems: list[str] = []
    document = _tidy(document, kind, "", problems)
    try:
        record = adapter(kind).validate_python(document)
    except ValidationError as error:
        # A union such as `int | float` fails once for each of its types.
        problems += dict.fromkeys(map(_describe, error.errors()))
    if problems:
        raise InputError("\n".join(f"{path}: {problem}" for problem in problems))
    return record


@contextmanager
def _about_data(spec: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{spec}: data: {error}") from None


def _require_no_rows(files: list[FoundFile], spec: Spec, base: Path) -> None:
    place, options = spec.data.locations["train"], spec.data.options_for(spec.columns)
    scratch = spec.engine.scratch and str(base / Path(spec.engine.scratch).expanduser())
    with start_engine(replace(spec.engine, dask=None, scratch=scratch)):
        train = read_files("train", place, find_files(place, base), options, streamed=True)
        require_names(train, spec.columns.key)
        require_no_rows(files, train, spec.columns.key, options, _NAME_THE_SPLITS)


def _tidy(value: Any, kind: Any, place: str, problems: list[str]) -> Any:
    """Note unknown keys, and accept the short forms: one item for a list, a number for a name."""
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list) else [value]
        return [_tidy(item, get_args(kind)[0], place, problems) for item in items]
    record = next((option for option in (kind, *get_args(kind)) if is_dataclass(option)), None)
    if record and record in SHORT_FORMS and isinstance(value, str | int | float):
        value = {fields(record)[0].name: value}
    if record and isinstance(value, dict):
        hints = get_type_hints(record)
        known = [field.name for field in fields(record)]
        problems += [
            f"{place}{name}: unknown key; {suggest(str(name), known)}"
            for name in value
            if name not in known
        ]
        return {
            name: _tidy(item, hints[name], f"{place}{name}.", problems)
            for name, item in value.items()
            if name in known and item is not None
        }
    if get_origin(kind) is dict and isinstance(value, dict):
        return {
            str(name): _tidy(item, get_args(kind)[1], place, []) for name, item in value.items()
        }
    is_name = type(value) in (int, dt.date) and str in (kind, *get_args(kind))
    if isinstance(value, bool) and bool not in (kind, *get_args(kind)) and kind is not Any:
        return str(value).lower()  # else it would pass for the number 0 or 1
    return str(value) if is_name else value


def _describe(error: Any) -> str:
    place = ".".join(str(part) for part in error["loc"] if part not in ("int", "float"))
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
        names_its_key = ":" in cause.split()[0]
        return f"{place}{'.' if names_its_key else ': '}{cause}" if place else cause
    if error["type"] == "missing":
        return f"{place}: this key is required"
    if error["type"] == "dataclass_type":
        return f"{place}: expected keys with values"
    if error["type"].startswith(("int_", "float_")) and error["loc"][-1] in ("int", "float"):
        return f"{place}: expected a number"
    return f"{place}: {error['msg'].replace('Input should be', 'expected')}"
