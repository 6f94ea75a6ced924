"""A release as Croissant 1.0 metadata: one file set and one record set for each split."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
from pyarrow import types

from splitgate.describing._types import is_list, stored
from splitgate.store._manifest import Manifest

Node = dict[str, Any]

_TERMS = (
    "citeAs column equivalentProperty extract field fileObject fileProperty fileSet format "
    "includes isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated "
    "replace samplingRate separator source subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}
_ABOUT = {"description": "description", "license": "license", "url": "url", "citation": "citeAs"}
_DATA_TYPES = {
    "sc:Boolean": [types.is_boolean],
    "sc:Integer": [types.is_integer],
    "sc:Float": [types.is_floating, types.is_decimal],
    "sc:Date": [types.is_date],
    "sc:DateTime": [types.is_timestamp],
    "sc:Time": [types.is_time],
    # Croissant has no type for bytes, and its reader gives text as bytes.
    "sc:Text": [
        *(types.is_string, types.is_large_string, types.is_null),
        *(types.is_binary, types.is_large_binary, types.is_fixed_size_binary),
    ],
}


def croissant(
    manifest: Manifest, schemas: Mapping[str, pa.Schema], private: Collection[str]
) -> Node:
    """The `private` columns are left out, since each of their fields would have to be named."""
    about = manifest["spec"].get("about", {})
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": manifest["name"],
        "version": f"{manifest['version']}.0.0",
        "datePublished": manifest["created"].partition("T")[0],
        "description": f"The splits of {manifest['name']}, version {manifest['version']}.",
        **{term: about[key] for key, term in _ABOUT.items() if about.get(key)},
        "distribution": [
            {
                "@type": "cr:FileSet",
                "@id": f"{split}-parts",
                "name": f"{split}-parts",
                "encodingFormat": "application/x-parquet",
                "includes": f"{split}/*.parquet",
            }
            for split in schemas
        ],
        "recordSet": [
            _record_set(split, schema, manifest["splits"][split]["rows"], private)
            for split, schema in schemas.items()
        ],
    }


def _record_set(split: str, schema: pa.Schema, rows: int, private: Collection[str]) -> Node:
    fields, left_out = [], []
    for column, name in zip(schema, _ids(schema.names), strict=True):
        source = {"fileSet": {"@id": f"{split}-parts"}, "extract": {"column": column.name}}
        if column.name not in ("", *private) and (
            field := _field(f"{split}/{name}", column, source)
        ):
            fields.append(field)
        else:
            left_out.append(repr(column.name))
    lacking = f" Croissant cannot express the column(s) {', '.join(left_out)}." * bool(left_out)
    return {
        "@type": "cr:RecordSet",
        "@id": split,
        "name": split,
        "description": f"The {rows} rows of {split}.{lacking}",
        "field": fields,
    }


def _ids(names: Iterable[str]) -> list[str]:
    """Distinct, and fit for an IRI. A name that is so already stays as it is."""
    names = list(names)
    ids, taken = [], set(names)
    for name in names:
        if (fit := re.sub(r"[^\w-]", "_", name) or "_") != name:
            while fit in taken:
                fit += "_"
            taken.add(fit)
        ids.append(fit)
    return ids


def _field(place: str, column: pa.Field, source: Node) -> Node | None:
    """None if any part of the column has no form in Croissant."""
    kind, repeated = _items(column.type)
    field: Node = {"@type": "cr:Field", "@id": place, "name": column.name}
    field |= {"repeated": True} if repeated else {}
    if data_type := _data_type(kind):
        return field | {"dataType": data_type, "source": source}
    leaves = list(_leaves(column.type if types.is_map(column.type) else kind, "", "$"))
    if repeated > 1 or not all(_data_type(_items(leaf)[0]) for *_, leaf in leaves):
        return None
    field["subField"] = [
        _field(f"{place}/{fit}", pa.field(name, leaf), source | {"transform": {"jsonPath": path}})
        for fit, (name, path, leaf) in zip(_ids(name for name, *_ in leaves), leaves, strict=True)
    ]
    return field


def _items(kind: pa.DataType) -> tuple[pa.DataType, int]:
    """What is inside any lists, and how deep."""
    if isinstance(kind, pa.UuidType):  # which pandas reads as objects, not as their bytes
        return kind, 0
    if types.is_map(kind := stored(kind)):
        return kind.field(0).type, 1
    if not is_list(kind):
        return kind, 0
    inner, depth = _items(kind.value_type)
    return inner, depth + 1


def _leaves(kind: pa.DataType, name: str, path: str) -> Iterator[tuple[str, str, pa.DataType]]:
    """The dotted name, JSON path and type of each member that is not itself a struct."""
    if types.is_map(kind) and not name:  # an entry is read as a pair
        yield from (("key", "$[0]", kind.key_type), ("value", "$[1]", kind.item_type))
    elif types.is_struct(kind) and all(re.fullmatch(r"[^'\"\\*.\n]+", f.name) for f in kind):
        for member in kind:
            dotted = f"{name}.{member.name}" if name else member.name
            yield from _leaves(member.type, dotted, f"{path}['{member.name}']")
    else:
        yield name, path, kind


def _data_type(kind: pa.DataType) -> str | None:
    return next((name for name, tests in _DATA_TYPES.items() if any(t(kind) for t in tests)), None)
