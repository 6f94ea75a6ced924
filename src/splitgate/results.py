"""Put results in writing: as the plain values of strict JSON, and for people to read."""

from __future__ import annotations

import datetime as dt
import math
import re
from dataclasses import fields, is_dataclass
from functools import cache
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any

# Controls, marks that reorder text, and what XML or UTF-8 cannot hold.
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_AS_THEY_ARE = (str, int)
UNLESS_DEFAULT = "unless default"  # in a field's metadata: its default is not written
INLINE = "inline"  # in a field's metadata: its items are written as keys of the record itself


class Result:
    """The base of the dataclass that each command returns."""

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return as_json(self)


def figure(value: float | None) -> str:
    """Three decimals, or more where those would show nothing."""
    if value is None:
        return "-"
    return f"{value:.3f}" if not value or abs(value) >= 0.001 else f"{value:.2g}"


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def as_json(record: Any) -> dict[str, Any]:
    converted: dict[str, Any] = _plain(record)
    return converted


@cache
def _field_names(kind: Any, inline: bool) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind) if (INLINE in field.metadata) == inline)


@cache
def _unwritten_defaults(kind: Any) -> tuple[tuple[str, Any], ...]:
    return tuple((f.name, f.default) for f in fields(kind) if UNLESS_DEFAULT in f.metadata)


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, _AS_THEY_ARE):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if is_dataclass(value):
        kind = value.__class__
        record = {name: _plain(getattr(value, name)) for name in _field_names(kind, False)}
        for name, default in _unwritten_defaults(kind):
            if getattr(value, name) == default:
                del record[name]
        for name in _field_names(kind, True):
            record |= _plain(getattr(value, name))
        return record
    if isinstance(value, Real):  # NumPy's, which a caller may give as a seed or a threshold
        return int(value) if isinstance(value, Integral) else _plain(float(value))
    if isinstance(value, PurePath | dt.date):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
