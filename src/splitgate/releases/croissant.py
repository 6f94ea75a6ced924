"""A release as Croissant 1.0 metadata: one file set and one record set for each split."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from splitgate.inputs.cells import type_name
from splitgate.inputs.parallel import LANGUAGES
from splitgate.releases.licenses import for_croissant
from splitgate.releases.manifest import ReleaseManifest

_BATCH_ROWS = 1024
# Nothing but its words tells {"width": 1, "height": 2} from {"ann": 1, "bob": 2}.
_FIELD_WORDS = (
    "id idx index key value name type kind class label tag category score weight rank count "
    "total number size length width height depth area box bbox x y z w h start end offset span "
    "min max mean median std low high text content body title subject description summary note "
    "comment question answer prompt response reply choice option context passage sentence token "
    "word input output source target role from to speaker turn message author user customer "
    "first last full path bytes file url link format array sampling rate duration image audio "
    "date time timestamp year month day hour created updated at is has language lang code "
    "version status level model tool call function argument parameter meta metadata data info "
    "item entity address street city state region country zip lat lon lng latitude longitude "
    "price amount currency quantity unit age gender email phone rating reason"
)
_PLAIN_WORDS = {*_FIELD_WORDS.split(), *(f"{word}s" for word in _FIELD_WORDS.split())}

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
_ABOUT = {"description": "description", "url": "url", "citation": "citeAs"}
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
    manifest: ReleaseManifest, schemas: Mapping[str, pa.Schema], private: Collection[str]
) -> Node:
    """The `private` columns are left out, since each of their fields would have to be named."""
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": manifest.name,
        "version": f"{manifest.version}.0.0",
        "datePublished": manifest.created.partition("T")[0],
        "description": f"The splits of {manifest.name}, version {manifest.version}.",
        **_about(manifest.about),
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
            _record_set(split, schema, manifest.splits[split].rows, private)
            for split, schema in schemas.items()
        ],
    }


def _about(about: Mapping[str, str | None]) -> Node:
    terms: Node = {term: about[key] for key, term in _ABOUT.items() if about.get(key)}
    if name := about.get("license"):
        terms["license"] = for_croissant(name)
    if name := about.get("creator"):
        terms["creator"] = {"@type": "sc:Organization", "name": name}
    return terms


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
    """A column as a Croissant field, or None if any part of it has no form there."""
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


def stored(kind: pa.DataType) -> pa.DataType:
    """The type of the values, without a dictionary or an extension around it."""
    if isinstance(kind, pa.BaseExtensionType):
        return stored(kind.storage_type)
    return stored(kind.value_type) if types.is_dictionary(kind) else kind


def is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def keyed_by_data(parts: Sequence[Path]) -> set[str]:
    """The columns whose structs have a field that may be named by data, such as a user's name.

    A record's own fields have usual names, and are filled in most records.
    """
    records, filled = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
    for part in parts:
        with pq.ParquetFile(part) as file:
            names = [field.name for field in file.schema_arrow if "struct" in type_name(field.type)]
            for batch in file.iter_batches(_BATCH_ROWS, columns=names) if names else ():
                for name in names:
                    for path, held, given in struct_fields(batch[name], (name,)):
                        records[path] += held
                        filled[path] += given
    return {p[0] for p in records if 2 * filled[p] <= records[p] or not _is_plain(p[-1])}


def _is_plain(name: str) -> bool:
    words = re.split(r"[_ ]", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    return name in LANGUAGES.split() or _PLAIN_WORDS.issuperset(words)


def struct_fields(
    cells: pa.Array, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], int, int]]:
    """Each field at any depth, how many structs have it, and in how many it is filled."""
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        yield from struct_fields(cells.storage, path)
    elif types.is_map(kind):
        pairs = cells.cast(pa.list_(kind.field(0))).flatten()
        for side in pairs.flatten():
            yield from struct_fields(side, path)
    elif types.is_struct(kind):
        for field, values in zip(kind, cells.flatten(), strict=True):
            own = (*path, field.name)
            yield own, len(cells) - cells.null_count, len(values) - values.null_count
            yield from struct_fields(values, own)
    elif types.is_nested(kind):
        yield from struct_fields(cells.flatten(), path)
