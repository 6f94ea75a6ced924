"""Which keys differ between the specs of two manifests."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from splitgate.adapters import adapter
from splitgate.results import as_json
from splitgate.spec.model import Spec


@dataclass(frozen=True)
class Change:
    key: str  # such as policy.near.threshold
    before: Any
    after: Any


def spec_changes(old: dict[str, Any], new: dict[str, Any]) -> tuple[Change, ...]:
    return tuple(_changes(_completed(old), _completed(new)))


def _completed(spec: dict[str, Any]) -> dict[str, Any]:
    """With today's defaults, so that a key added in an upgrade is no change."""
    whole = as_json(adapter(Spec).validate_python(spec))
    return {key: value for key, value in whole.items() if key not in ("store", "engine")}


def _changes(old: Any, new: Any, key: str = "") -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _changes(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield Change(key, old, new)
