"""A record's facts and fields, and what a JSON Schema says about comparing them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from splitgate.errors import InputError

Json = Any
Scalar = str | int | float | bool


@dataclass(frozen=True)
class Fact:
    """One value of a record that is not null."""

    place: str  # items[2].price
    field: str  # items.price
    value: Scalar


def shown(value: Scalar) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def is_null(value: Json) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def joined(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def facts_of(value: Json, place: str = "", field: str = "") -> Iterator[Fact]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from facts_of(item, joined(place, key), joined(field, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from facts_of(item, f"{place}[{index}]", field)
    elif not is_null(value):
        yield Fact(place, field, value)


def rewritten(
    value: Json, change: Callable[[Fact], Json], place: str = "", field: str = ""
) -> Json:
    """A copy with what `change` gives in place of each fact."""
    if isinstance(value, dict):
        return {
            k: rewritten(v, change, joined(place, k), joined(field, k)) for k, v in value.items()
        }
    if isinstance(value, list):
        return [rewritten(v, change, f"{place}[{n}]", field) for n, v in enumerate(value)]
    return value if is_null(value) else change(Fact(place, field, value))


def outline(values: Iterable[Json]) -> Json:
    """The keys and lists that any of these has, with null for every value."""
    values = list(values)
    if any(isinstance(value, list) for value in values):
        items = [item for v in values for item in (v if isinstance(v, list) else [v])]
        return [] if (inner := outline(items)) is None else [inner]
    inside: dict[str, list[Json]] = {}
    for value in values:
        for key, item in value.items() if isinstance(value, dict) else ():
            inside.setdefault(key, []).append(item)
    return {key: outline(items) for key, items in inside.items()} or None


def fields_of(sketch: Json, field: str = "") -> list[str]:
    """The fields of an outline, in its order."""
    if not sketch:
        return [field] if field else []
    if isinstance(sketch, list):
        return fields_of(sketch[0], field)
    return [found for key, item in sketch.items() for found in fields_of(item, joined(field, key))]


@dataclass(frozen=True, eq=False)
class Shape:
    """The parts of a schema that may describe one value, with references followed."""

    root: Json = None
    nodes: tuple[Mapping[str, Json], ...] = ()

    @classmethod
    def of(cls, schema: Json) -> Shape:
        return cls(schema)._at([schema])

    def _at(self, pending: list[Json]) -> Shape:
        found: dict[int, Mapping[str, Json]] = {}
        while pending:
            if isinstance(node := pending.pop(), dict) and id(node) not in found:
                found[id(node)] = node
                pending += [one for key in ("allOf", "anyOf", "oneOf") for one in node.get(key, ())]
                pending += [resolve(self.root, node["$ref"])] if "$ref" in node else []
        return Shape(self.root, tuple(found.values()))

    def key(self, name: str) -> Shape:
        inner = (
            node.get("properties", {}).get(name, node.get("additionalProperties"))
            for node in self.nodes
        )
        return self._at(list(inner)) if self.nodes else self

    def item(self) -> Shape:
        """Its own shape if it is no list, for an answer that puts one value in a list."""
        inner = [node[k] for node in self.nodes for k in ("items", "prefixItems") if k in node]
        flat = [one for node in inner for one in (node if isinstance(node, list) else [node])]
        return self._at(flat) if inner else self

    @property
    def is_tuple(self) -> bool:
        return any("prefixItems" in n or isinstance(n.get("items"), list) for n in self.nodes)

    @property
    def is_ordered(self) -> bool:
        return any(node.get("x-ordered") or node.get("ordered") for node in self.nodes)

    @property
    def is_text(self) -> bool:
        return any(node.get("x-text") for node in self.nodes)


def resolve(schema: Json, reference: str) -> Json:
    found, (start, *keys) = schema, unquote(reference).split("/")
    try:
        if start != "#":
            raise LookupError
        for key in keys:
            name = key.replace("~1", "/").replace("~0", "~")
            found = found[int(name) if isinstance(found, list) else name]
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"$ref {reference}: expected a place in this file, as #/$defs/NAME"
        ) from None
    return found
