"""Load a spec, listing everything that is wrong with it at once."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import ValidationError
from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from splitgate.adapters import adapter
from splitgate.checks.registry import added_settings, kinds
from splitgate.engine.runtime import start_engine
from splitgate.errors import InputError, reading, suggest
from splitgate.inputs.columns import require_names
from splitgate.inputs.files import FoundFile, find_files
from splitgate.inputs.input import MOST_LEVELS
from splitgate.inputs.read import read_files
from splitgate.inputs.ready_made import require_no_rows, require_splits
from splitgate.policy import POLICY_KEYS, Policy
from splitgate.results import as_json
from splitgate.spec.model import Metric, Spec, SuiteFile

# Read a YAML or JSON document, within limits that a file of aliases cannot get round.

_MOST_BYTES = 5 * 10**6
_MOST_EXPANDED = 20 * 10**6  # characters, with every alias written out
_CHARACTERS_PER_VALUE = 20
_SLIPS = {
    r" *\t": "is indented with a tab; use spaces",
    r" *([\w-]+:|-)?\xa0": "has a non-breaking space; type an ordinary one",
    r"```": "is a Markdown fence; delete it, and the one at the end",
}


def load_document(path: Path, shown: str) -> Any:
    """Read YAML 1.2, in which `no` is a word, `1e-3` is a number and JSON is valid."""
    with reading(shown), path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise InputError(
            f"{shown}: is over the limit of 5 MB for a spec or a suite; check the path"
        )
    try:
        _require_small(data, shown)
        return YAML(typ="safe", pure=True).load(data)
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or "save it as UTF-8 text"
        cause = cause.partition(" with value ")[0]  # of a repeated key, and perhaps a secret
        if mark and (slip := _typing_slip(data.splitlines()[: mark.line + 1])):
            cause += f"; {slip}"
        raise InputError(f"{shown}: invalid YAML or JSON{place}: {cause}") from None


def _typing_slip(lines: list[bytes]) -> str | None:
    """What an editor or a web page put into the lines up to an error, and is hard to see."""
    for number, line in reversed(list(enumerate(lines, start=1))):
        for pattern, advice in _SLIPS.items():
            if re.match(pattern, line.decode("utf-8-sig", "replace")):
                return f"line {number} {advice}"
    return None


def _require_small(data: bytes, shown: str) -> None:
    """Measure the document from its events, before anything is built."""
    size, opened = 0.0, []
    sizes: dict[str | None, float] = {}
    for event in YAML(typ="safe", pure=True).parse(data):
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, size))
            sizes[event.anchor] = float("inf")  # until it ends, an alias of it is a loop
            size += _CHARACTERS_PER_VALUE
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = size - start
        elif isinstance(event, events.AliasEvent):
            size += sizes.get(event.anchor, 0)
        elif isinstance(event, events.ScalarEvent):
            sizes[event.anchor] = _CHARACTERS_PER_VALUE + len(event.value)
            size += sizes[event.anchor]
        if size > _MOST_EXPANDED or len(opened) > MOST_LEVELS:
            raise InputError(
                f"{shown}: at line {event.start_mark.line + 1} it passes the limit of "
                f"{MOST_LEVELS} levels, or of 20 MB with its aliases written out; simplify it"
            )


R = TypeVar("R")

_NAME_THE_SPLITS = "give `data` the keys `train`, `test` and any `holdout`, or else `pool`"

# Records that may be written as their first key's value alone, as in `near: 0.75`.
SHORT_FORMS = (Metric, SuiteFile, *(kind.settings for kind in kinds() if kind.settings))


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
        added = added_settings() if record is Policy else {}
        hints = get_type_hints(record) | added
        known = [*POLICY_KEYS, *added] if record is Policy else [f.name for f in fields(record)]
        problems += [
            f"{place}{name}: unknown key; {suggest(str(name), known)}"
            for name in value
            if name not in known
        ]
        keys = {
            name: _tidy(item, hints[name], f"{place}{name}.", problems)
            for name, item in value.items()
            if name in known and item is not None
        }
        for name in filter(keys.__contains__, added):
            keys[name] = _settled(keys[name], added[name], f"{place}{name}", problems)
        return keys
    if get_origin(kind) is dict and isinstance(value, dict):
        return {
            str(name): _tidy(item, get_args(kind)[1], place, []) for name, item in value.items()
        }
    is_name = type(value) in (int, dt.date) and str in (kind, *get_args(kind))
    if isinstance(value, bool) and bool not in (kind, *get_args(kind)) and kind is not Any:
        return str(value).lower()  # else it would pass for the number 0 or 1
    return str(value) if is_name else value


def _settled(value: Any, kind: type, place: str, problems: list[str]) -> dict[str, Any]:
    """The settings of a check as JSON, with their defaults, so that the manifest has them all."""
    try:
        return as_json(adapter(kind).validate_python(value))
    except ValidationError as error:
        found = ({**problem, "loc": (place, *problem["loc"])} for problem in error.errors())
        problems += dict.fromkeys(map(_describe, found))
        return {}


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
