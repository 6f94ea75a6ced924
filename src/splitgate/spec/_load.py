"""Load a spec, listing everything that is wrong with it at once."""

from __future__ import annotations

import datetime as dt
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import ValidationError

from splitgate._adapters import adapter
from splitgate._errors import InputError, suggest
from splitgate._policy import ContainedCheck, NearCheck, SemanticCheck
from splitgate.spec._model import Spec, SuiteFile
from splitgate.spec._scoring import Metric
from splitgate.spec._yaml import load_document as load_document
from splitgate.tables._ready_made import require_splits

R = TypeVar("R")


# Records that may be written as their first key's value alone, as in `near: 0.75`.
SHORT_FORMS = (Metric, SuiteFile, NearCheck, ContainedCheck, SemanticCheck)


def load_spec(path: Path) -> Spec:
    document = load_document(path, str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected the keys `name`, `data` and `columns`")
    if isinstance(document.get("data"), str):
        document["data"] = _splits_in(document["data"], path)
    return validated(document, Spec, path)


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


def _splits_in(folder: str, spec: Path) -> dict[str, str]:
    """`data: FOLDER` is short for the ready-made splits there."""
    fix = "give `data` the key `pool`, or `train` and `test`"
    try:
        splits, others = require_splits(folder, spec.parent, fix)
        if others:
            raise InputError(f"{others[0]}: is in no split, so it would go unchecked; {fix}")
    except InputError as error:
        raise InputError(f"{spec}: data: {error}") from None
    return splits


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
