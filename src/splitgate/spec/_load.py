"""Load a spec, listing everything that is wrong with it at once."""

from __future__ import annotations

import datetime as dt
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from splitgate._errors import InputError, reading, suggest
from splitgate._policy import ContainedCheck, NearCheck, SemanticCheck
from splitgate.spec._model import Spec, SuiteFile
from splitgate.spec._scoring import Metric

T = TypeVar("T")

# Records that may be written as their first key's value alone, as in `near: 0.75`.
_SHORT_FORMS = (Metric, SuiteFile, NearCheck, ContainedCheck, SemanticCheck)


def load_document(path: Path, shown: str) -> Any:
    """Read YAML 1.2, in which `no` is a word, `1e-3` is a number and JSON is valid."""
    with reading(shown):
        data = path.read_bytes()
    try:
        return YAML(typ="safe", pure=True).load(data)
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or "save it as UTF-8 text"
        raise InputError(f"{shown}: invalid YAML or JSON{place}: {cause}") from None


def load_spec(path: Path) -> Spec:
    document = load_document(path, str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected the keys `name`, `data` and `columns`")
    return parse_record(document, Spec, path)


def parse_record(document: dict[Any, Any], kind: type[T], path: Path) -> T:
    problems: list[str] = []
    document = _tidy(document, kind, "", problems)
    try:
        spec = TypeAdapter(kind).validate_python(document)
    except ValidationError as error:
        # A union such as `int | float` fails once for each of its types.
        problems += dict.fromkeys(map(_describe, error.errors()))
    if problems:
        raise InputError("\n".join(f"{path}: {problem}" for problem in problems))
    return spec


def _tidy(value: Any, kind: Any, place: str, problems: list[str]) -> Any:
    """Note unknown keys, and accept the short forms: one item for a list, a number for a name."""
    record = next((option for option in (kind, *get_args(kind)) if is_dataclass(option)), None)
    if record and record in _SHORT_FORMS and isinstance(value, str | int | float):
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
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list) else [value]
        return [_tidy(item, get_args(kind)[0], place, problems) for item in items]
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
